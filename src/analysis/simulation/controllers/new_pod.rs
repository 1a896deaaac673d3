//! The pod that a controller makes where it has none to copy.

use compact_str::format_compact;

use super::{Controller, Revision, Slot};
use crate::analysis::simulation::{Departure, Name, Simulation, name_of, successor};
use crate::model::{Body, Kind, Object, Owner, Phase, Pod, PodStatus, is_revision_label};

impl Controller {
    /// Has the pod ask for a node, and gives its name. `predecessor` is the pod that was in its slot.
    pub(super) fn make(
        &mut self,
        slot: &Slot,
        predecessor: Option<Object>,
        revision: Revision,
        simulation: &mut Simulation<'_>,
    ) -> Name {
        let reference = self.workload.reference();
        let mut draft = if self.workload.kind() == Kind::Pod {
            self.workload.clone()
        } else {
            let former = simulation.formers.of(&reference);
            let maker = if revision == Revision::Former { former.unwrap_or(&self.workload) } else { &self.workload };
            let template = maker.pods().next().map(|template| (maker, template));
            let model = self.model(slot, predecessor, revision);
            successor::draft_from(&model, template, former, simulation.facts())
        };
        if let Body::Pod(pod) = &mut draft.body {
            pod.status = PodStatus::new(Phase::Running, true);
        }
        let mut displaced = simulation.displaced(draft.clone(), Departure::Created);
        displaced.workload = reference;
        displaced.is_gone = true;
        simulation.admit_successor(&mut displaced, draft);
        let name = name_of(&displaced.pod);
        simulation.add(displaced);
        self.made.push(name.clone());
        name
    }

    /// A pod with the name, the owner and the controller's labels of the next, from which that is drafted.
    fn model(&self, slot: &Slot, predecessor: Option<Object>, revision: Revision) -> Object {
        let Object { type_meta, meta, .. } = &self.workload;
        let name = match slot {
            Slot::Ordinal(ordinal) => format_compact!("{}-{ordinal}", meta.name),
            Slot::Any | Slot::Node(_) => format_compact!("{}-({} {})", meta.name, type_meta.kind_name, self.made.len()),
        };
        let sample = predecessor.as_ref().or(self.sample.as_ref());
        let mut spec = sample.and_then(Object::as_pod).map(|pod| pod.spec.clone()).unwrap_or_default();
        // Where another pod is held to says nothing of this one.
        if *slot != Slot::Any && predecessor.is_none() {
            *spec.affinity = Default::default();
        }
        let mut model = Object::named(Kind::Pod, &meta.namespace, &name);
        model.meta.labels = self.workload.next_pod_labels(&Default::default());
        if !self.rolls || revision == Revision::Former {
            for (key, value) in
                sample.iter().flat_map(|pod| pod.meta.labels.iter()).filter(|it| is_revision_label(it.0))
            {
                model.meta.labels.insert(key, value.clone());
            }
        }
        match slot {
            Slot::Any => {}
            Slot::Ordinal(ordinal) => {
                model.meta.labels.insert("statefulset.kubernetes.io/pod-name", name);
                model.meta.labels.insert("apps.kubernetes.io/pod-index", format_compact!("{ordinal}"));
            }
            Slot::Node(node) => spec.node_name = node.clone(),
        }
        let (api_version, kind) = (type_meta.api_version.clone(), type_meta.kind_name.clone());
        model.meta.owner_references.push(Owner { api_version, kind, name: meta.name.clone(), controller: true });
        Object { body: Body::Pod(Box::new(Pod { spec, ..Pod::default() })), ..model }
    }
}
