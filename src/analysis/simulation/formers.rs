//! The objects that a change replaces, as they were. They tell what of a running pod came from them, and so will not
//! be in its successor.

use foldhash::HashMap;

use crate::model::{Body, Kind, Labels, Object, PodSpec, Reference, SelectorAnnotation};
use crate::text::Str;

/// By kind, namespace and name.
#[derive(Default)]
pub struct Formers(HashMap<[Str; 3], Object>);

impl Formers {
    pub fn add(&mut self, object: Object) {
        let Reference { kind, namespace, name, .. } = object.reference();
        self.0.insert([kind, namespace, name], object);
    }

    pub(super) fn of(&self, Reference { kind, namespace, name, .. }: &Reference) -> Option<&Object> {
        self.0.get(&[kind.clone(), namespace.clone(), name.clone()])
    }

    fn cluster_wide(&self, kind: Kind, name: &Str) -> Option<&Object> {
        self.0.get(&[kind.name().into(), Str::default(), name.clone()])
    }

    /// Takes out of a pod what admission added from a Namespace or a class that has changed since.
    pub(super) fn forget_admission(&self, pod: &mut Object) {
        let (Body::Pod(own), false) = (&mut pod.body, self.0.is_empty()) else { return };
        let spec = &mut own.spec;
        let namespace = self.cluster_wide(Kind::Namespace, &pod.meta.namespace).and_then(Object::as_namespace);
        if let Some(SelectorAnnotation { parsed: Ok(selector), .. }) = namespace.and_then(|it| it.selector()) {
            forget_selector(spec, selector);
        }
        let class = self.cluster_wide(Kind::RuntimeClass, &spec.runtime_class_name);
        if let Some(class) = class.and_then(Object::as_runtime_class) {
            forget_selector(spec, &class.scheduling.node_selector);
            spec.overhead = Default::default();
        }
    }

    /// Whether the pod's PriorityClass has changed, so that a copy of the pod must not state its priority.
    pub(super) fn has_class_of(&self, spec: &PodSpec) -> bool {
        self.cluster_wide(Kind::PriorityClass, &spec.priority_class_name).is_some()
    }
}

fn forget_selector(pod: &mut PodSpec, selector: &Labels) {
    for (key, value) in selector.iter() {
        if pod.node_selector.get(key) == Some(value) {
            pod.node_selector.remove(key);
        }
    }
}

/// Takes out of a pod what its former template put there, which would else pass for the work of a webhook.
pub(super) fn forget_template(pod: &mut PodSpec, former: &PodSpec, new: &PodSpec) {
    for (own, before, now) in [
        (&mut pod.init_containers, &former.init_containers, &new.init_containers),
        (&mut pod.containers, &former.containers, &new.containers),
    ] {
        own.retain(|container| match before.iter().find(|written| written.name == container.name) {
            Some(written) => written.resources.is_empty() && now.iter().any(|kept| kept.name == container.name),
            None => true,
        });
    }
    forget_selector(pod, &former.node_selector);
    pod.tolerations.retain(|toleration| !former.tolerations.contains(toleration));
    if former.priority_class_name != new.priority_class_name {
        pod.priority = None;
    }
}
