//! The DaemonSet controller.

use super::{Controller, Slot, Strategy};
use crate::admission::Provenance;
use crate::analysis::simulation::{Name, NotReplaced, Simulation, Stranded, name_of};
use crate::constraints::Constraints;
use crate::engine::with_admitted_pods;
use crate::index::NodeSet;
use crate::model::{IntOrPercent, Kind, Object};
use crate::scheduler::{WhichTaints, selected_by};
use crate::text::Str;

pub(super) struct Limits {
    pub surge: usize,
    unavailable: usize,
    /// Each new pod that has been made beside an old one, with the old one.
    pub surging: Vec<(Name, Name)>,
    /// The old pods that do not run. They are replaced at once.
    old_down: Vec<(Name, Slot)>,
}

/// The node that a DaemonSet's pod runs on, or waits for.
fn node_of(pod: &Object) -> Option<&Str> {
    let spec = &pod.as_pod()?.spec;
    if spec.node_name.is_empty() { spec.held_to_node() } else { Some(&spec.node_name) }
}

impl Controller {
    /// Looks only at the nodes of `among`.
    pub(super) fn plan_daemons(&mut self, among: &NodeSet, pods: &[Object], simulation: &Simulation<'_>) {
        let nodes = &simulation.cluster.nodes;
        let request = simulation.context.request(&self.workload, Provenance::STORED);
        // The controller goes by the template alone, whatever the namespace adds to the pods.
        let answers = with_admitted_pods(&request, simulation.facts(), |pod| {
            let selected = selected_by(&Constraints::of(pod.spec), pod.facts).and(among);
            let keeps_pods = selected.clone().without(&pod.repelling_nodes(WhichTaints::NoExecute));
            (selected.without(&pod.repelling_nodes(WhichTaints::All)), keeps_pods)
        });
        let Some((gets_pods, keeps_pods)) = answers.into_iter().next() else { return };
        let rolling = self.workload.rolling();
        self.rolls &= rolling.is_some();
        self.wanted = gets_pods.len();

        let mut lacks_a_pod = gets_pods.clone();
        let mut old_down = Vec::new();
        for pod in pods {
            let Some(node) = node_of(pod).and_then(|name| nodes.find(name)) else { continue };
            let (name, slot) = (name_of(pod), Slot::Node(node.name().into()));
            lacks_a_pod.remove(node.id);
            match (self.rolls, simulation.is_up(&name)) {
                _ if !among.contains(node.id) => {}
                _ if !keeps_pods.contains(node.id) => self.to_delete.push(name),
                // An update deletes a pod that a NoSchedule taint has let stay, and makes no other.
                (true, _) if !gets_pods.contains(node.id) => self.to_delete.push(name),
                (true, true) => self.to_replace.push((name, slot)),
                (true, false) => old_down.push((name, slot)),
                (false, true) => {}
                (false, false) => self.starting.push((name, slot)),
            }
        }
        self.to_replace.sort_by_cached_key(|(name, _)| simulation.luck.of(name));
        self.to_make = nodes.iter(&lacks_a_pod).map(|node| Slot::Node(node.name().into())).collect();
        let count = |limit: Option<IntOrPercent>| {
            usize::try_from(limit.and_then(|limit| limit.rounded_up(self.wanted as i64)).unwrap_or(0)).unwrap_or(0)
        };
        let surge = count(rolling.map(|rolling| rolling.max_surge));
        let unavailable = count(rolling.map(|rolling| rolling.max_unavailable)).max(1);
        self.strategy = Strategy::Daemons(Limits { surge, unavailable, surging: Vec::new(), old_down });
    }

    pub(super) fn step_daemons(&mut self, simulation: &mut Simulation<'_>) {
        self.scale_down(simulation);
        // Each pod is for another node, so one that fails says nothing of the next.
        while let Some(slot) = self.to_make.pop() {
            self.start(slot, None, simulation);
        }
        let Strategy::Daemons(limits) = &mut self.strategy else { return };
        let (surge, unavailable) = (limits.surge, limits.unavailable);
        let mut surging = std::mem::take(&mut limits.surging);
        for old in std::mem::take(&mut limits.old_down) {
            self.replace(old, simulation);
        }
        for (_, old) in surging.extract_if(.., |(new, _)| simulation.is_up(new)).collect::<Vec<_>>() {
            simulation.terminate(old);
        }
        let at_once = if surge > 0 { surge - surging.len() } else { unavailable.saturating_sub(self.starting.len()) };
        for _ in 0..at_once {
            let Some((old, slot)) = self.to_replace.pop() else { break };
            if surge > 0 {
                surging.push((self.start(slot, None, simulation), old));
            } else {
                self.replace((old, slot), simulation);
            }
        }
        if let Strategy::Daemons(limits) = &mut self.strategy {
            limits.surging = surging;
        }
    }
}

impl Limits {
    pub fn is_done(&self) -> bool {
        self.surging.is_empty() && self.old_down.is_empty()
    }
}

impl Simulation<'_> {
    /// Has the DaemonSets that no controller plays yet heed these nodes, which are new or have been edited. Gives
    /// those that lose pods by it.
    pub fn control_daemons_on(&mut self, nodes: &NodeSet) -> Vec<Stranded> {
        let cluster = &*self.cluster;
        let is_played = |set: &Object| self.controllers.iter().any(|it| it.workload.identity() == set.identity());
        let mut controllers = Vec::new();
        let mut stranded = Vec::new();
        for set in cluster.all_of_kind(Kind::DaemonSet).filter(|set| !is_played(set)) {
            let mut pods = self.facts().pods_of(set);
            pods.retain(|pod| !pod.is_terminating() && pod.node().is_none_or(|node| nodes.contains(node)));
            let copies: Vec<Object> = pods.iter().map(|pod| pod.to_object(&cluster.nodes)).collect();
            let mut controller = Controller::new(set, &copies);
            controller.plan_daemons(nodes, &copies, self);
            if let Some(lost) =
                controller.to_delete.first().and_then(|(namespace, name)| cluster.pods.find(namespace, name))
            {
                let cause = "its DaemonSet no longer selects or tolerates those nodes, and deletes its pods there";
                let why = NotReplaced::new(cause, "change its selector or its tolerations first");
                stranded.push(Stranded::new(set.reference(), lost, controller.to_delete.len(), why, &cluster.nodes));
            }
            controllers.push(controller);
        }
        self.controllers.append(&mut controllers);
        stranded
    }
}
