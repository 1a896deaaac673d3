//! The pods that were deleted a short while ago. A controller often makes a pod only once the one before it is gone.

use std::collections::VecDeque;

use crate::model::{Body, Kind, Meta, Object, Pack, Packer, Pod, PodSpec, TypeMeta, Unpacker};
use crate::text::Str;
use crate::work::{Cost, Work};

const MAX_PODS: usize = 2_048;
/// A limit for each namespace, so that a busy one does not push out the pods of the others.
const MAX_PODS_OF_A_NAMESPACE: usize = 64;
/// Larger pods are not kept. A typical pod packs into a few hundred bytes.
const MAX_BYTES_OF_A_POD: usize = 8 << 10;
/// How many calls of `age` a pod outlives.
const MAX_AGE: u8 = 10;

/// Recently deleted pods, oldest first.
#[derive(Default)]
pub struct Departed(VecDeque<Entry>);

struct Entry {
    namespace: Str,
    packed: Box<[u8]>,
    age: u8,
}

impl Departed {
    /// Keeps a pod that had a node.
    pub(super) fn add(&mut self, pod: &Object) {
        let Some(spec) = pod.as_pod().map(|pod| &pod.spec).filter(|spec| !spec.node_name.is_empty()) else { return };
        let mut packed = Packer::default();
        pod.meta.pack(&mut packed);
        spec.pack(&mut packed);
        if packed.bytes().len() > MAX_BYTES_OF_A_POD {
            return;
        }
        let namespace = &pod.meta.namespace;
        let mut neighbours = self.0.iter().enumerate().filter(|(_, entry)| entry.namespace == namespace);
        let oldest = neighbours.next().map(|(position, _)| position);
        match oldest {
            Some(position) if 1 + neighbours.count() >= MAX_PODS_OF_A_NAMESPACE => self.0.remove(position),
            _ if self.0.len() >= MAX_PODS => self.0.pop_front(),
            _ => None,
        };
        self.0.push_back(Entry { namespace: namespace.clone(), packed: packed.bytes().into(), age: 0 });
    }

    /// The deleted pods of a namespace, newest first.
    pub fn of(&self, namespace: &str, work: Work<'_>) -> Vec<Object> {
        work.charge(Cost::GLANCE * self.0.len());
        let entries = self.0.iter().rev().filter(|entry| entry.namespace == namespace);
        entries.take_while(|entry| work.pay(Cost::GLANCE * entry.packed.len())).map(Entry::unpack).collect()
    }

    /// Forgets the pods that are older than `MAX_AGE`. Call it once a minute.
    pub fn age(&mut self) {
        self.0.retain_mut(|entry| {
            entry.age += 1;
            entry.age <= MAX_AGE
        });
    }
}

impl Entry {
    fn unpack(&self) -> Object {
        let input = &mut Unpacker::new(&self.packed);
        let meta = Meta::unpack(input);
        let pod = Pod { spec: PodSpec::unpack(input), ..Pod::default() };
        Object { type_meta: TypeMeta::of(Kind::Pod), meta, body: Body::Pod(Box::new(pod)) }
    }
}

#[cfg(test)]
mod tests {
    use super::{MAX_AGE, MAX_PODS, MAX_PODS_OF_A_NAMESPACE};
    use crate::index::Cluster;
    use crate::model::{Kind, TypeMeta};
    use crate::testing::{cluster_with, pod_with};
    use crate::work::Work;

    fn after_deleting(pods: &[(String, String)]) -> Cluster {
        let manifest = |(namespace, name): &(String, String)| {
            format!("---\n{}\n", pod_with(&format!("name: {name}, namespace: {namespace}"), "nodeName: a"))
        };
        let mut cluster = cluster_with(&pods.iter().map(manifest).collect::<String>());
        for (namespace, name) in pods {
            cluster.note_deletion(&TypeMeta::of(Kind::Pod), namespace, name);
        }
        cluster
    }

    #[test]
    fn a_busy_namespace_pushes_out_only_its_own_pods() {
        let busy = (0..MAX_PODS).map(|number| ("busy".to_owned(), format!("p{number}")));
        let cluster = after_deleting(&[("quiet".into(), "db".into())].into_iter().chain(busy).collect::<Vec<_>>());
        assert_eq!(cluster.departed.of("quiet", Work::UNLIMITED)[0].as_pod().unwrap().spec.node_name, "a");
        let kept = cluster.departed.of("busy", Work::UNLIMITED);
        assert_eq!(kept.len(), MAX_PODS_OF_A_NAMESPACE);
        assert_eq!(kept[0].meta.name, format!("p{}", MAX_PODS - 1));
    }

    #[test]
    fn a_pod_is_forgotten_in_time() {
        let mut cluster = after_deleting(&[("shop".into(), "db".into())]);
        for _ in 0..MAX_AGE {
            cluster.departed.age();
        }
        assert_eq!(cluster.departed.of("shop", Work::UNLIMITED).len(), 1);
        cluster.departed.age();
        assert_eq!(cluster.departed.of("shop", Work::UNLIMITED), []);
    }
}
