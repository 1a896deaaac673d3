//! Pins a new pod to the node that has its claim's data. Kubernetes does not, for a hostPath volume without affinity.

use super::{Change, Mutation};
use crate::admission::Role;
use crate::admission::context::Context;
use crate::admission::merge::merged;
use crate::constraints::Requirement;
use crate::model::{PodSource, PodSpec};
use crate::scheduler::{AdmittedPod, Stage};
use crate::text::{Str, quoted};

pub const MUTATION: Mutation = Mutation {
    id: "pin-local-data",
    summary: "holds a new Pod to the node that has the data of its claim, where that is a hostPath volume without node \
        affinity",
    change: Change::Pin(change),
};

const MAX_WARNINGS: usize = 5;

/// The node to pin one pod to, if any, and the warnings for it.
#[derive(Default)]
struct Plan {
    node: Option<Str>,
    warnings: Vec<String>,
}

fn change(cx: &Context<'_>, source: PodSource<'_>) -> Option<PodSpec> {
    let node = plan(cx, source).node?;
    let mut spec = source.spec.clone();
    spec.hold_to_node(&node);
    (spec != *source.spec).then_some(spec)
}

/// Warnings for a new pod that will start without its data, or stay Pending because of the pin.
pub(in crate::admission) fn warnings(cx: &Context<'_>) -> Vec<String> {
    if cx.stage == Stage::Stored || cx.is_system_pod() || !MUTATION.is_made(cx) {
        return Vec::new();
    }
    let warnings = cx.object.pods().flat_map(|source| plan(cx, source).warnings);
    warnings.take(MAX_WARNINGS).map(|warning| format!("[{}] {warning}.", MUTATION.id)).collect()
}

fn plan(cx: &Context<'_>, source: PodSource<'_>) -> Plan {
    // Each pod of a DaemonSet stays with its node.
    if cx.role == Role::Daemon || source.spec.claim_names().next().is_none() {
        return Plan::default();
    }
    Plan::of(&merged(cx, source))
}

impl Plan {
    fn of(pod: &AdmittedPod<'_>) -> Self {
        let mut plan = Self::default();
        let names_its_node = pod.node_name.is_some() || pod.constraints.always(Requirement::names_one_node);
        for (claim, node) in pod.data_nodes() {
            let data = format!("the data of claim {} is on node {}", quoted(&claim.name), quoted(&node));
            let there = pod.nodes().named(&node);
            let is_selected = pod.node_sets().selected.overlaps(&there);
            if there.is_empty() {
                plan.warnings.push(format!("{data}, which was deleted, so the pod starts without it"));
            } else if (names_its_node && !is_selected) || plan.node.as_ref().is_some_and(|other| other != node) {
                plan.warnings.push(format!("{data}, but the pod goes to another node, and starts without it"));
            } else if !names_its_node {
                plan.node = Some(node);
                if !pod.node_sets().after_size.overlaps(&there) {
                    plan.warnings.push(format!(
                        "{data}, which the pod cannot use, so it will stay Pending. \
                         Help: let it run there, or have an administrator lift the pin"
                    ));
                }
            }
        }
        plan
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde_json::json;

    use crate::engine::mutate;
    use crate::facts::{SHARED_MOUNT, all_pins};
    use crate::model::REQUIRED;
    use crate::testing::{
        Scenario, anti_affinity, claim, eviction, in_cluster, mounting, owned_by, pod, ports, ready_pod, workload,
    };

    fn with_a_folder(mode: &str) -> Scenario {
        let volume = format!(
            "{{apiVersion: v1, kind: PersistentVolume, metadata: {{name: folder}}, spec: {{accessModes: [{mode}],
                hostPath: {{path: /srv}}, claimRef: {{namespace: shop, name: data}}}}}}"
        );
        in_cluster().with(&volume).with(&claim("data", "volumeName: folder"))
    }

    fn recorded(value: &str) -> Scenario {
        with_a_folder("ReadWriteOnce").with_pins(&[("folder", value)])
    }

    fn user(name: &str, node: &str) -> String {
        let meta = format!("name: {name}, {}", owned_by("StatefulSet", "db"));
        ready_pod(&meta, &format!("nodeName: {node}, {}", mounting("data")))
    }

    fn new_pod(fields: &str) -> String {
        pod(&format!("{}, {fields}", mounting("data")))
    }

    fn record(scenario: &Scenario) -> Option<String> {
        scenario.run(&pod(""), |_, facts| all_pins(facts).get("folder").map(ToString::to_string))
    }

    #[rstest]
    #[case::by_the_record(recorded("worker-2"))]
    #[case::by_a_running_pod(with_a_folder("ReadWriteOnce").with(&user("db-0", "worker-2")).with_pins(&[]))]
    #[case::by_one_that_has_just_gone(
        with_a_folder("ReadWriteOncePod").with(&user("db-0", "worker-2")).after_deleting("db-0").with_pins(&[])
    )]
    fn a_new_pod_is_held_to_its_data(#[case] scenario: Scenario) {
        let term = json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["worker-2"]}]});
        let affinity = json!({"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [term]}}});
        assert_eq!(scenario.patched(&new_pod(""))["spec"]["affinity"], affinity);
        assert_eq!(record(&scenario).as_deref(), Some("worker-2"));
    }

    #[rstest]
    #[case::never_used(with_a_folder("ReadWriteOnce").with_pins(&[]))]
    #[case::lifted(recorded("(lifted)").with(&user("db-0", "worker-1")))]
    #[case::a_shared_mount(with_a_folder("ReadWriteMany").with(&user("db-0", "worker-1")).with_pins(&[]))]
    #[case::once_used_on_two_nodes(recorded(SHARED_MOUNT).with(&user("db-0", "worker-1")))]
    #[case::switched_off(recorded("worker-2").under("mutations: {pin-local-data: false}"))]
    #[case::a_trial_run(recorded("worker-2").under("maxAction: warn"))]
    fn is_left_alone(#[case] scenario: Scenario) {
        let mutated = scenario.run(&new_pod(""), mutate);
        assert!(mutated.patch.0.is_empty() && mutated.warnings.is_empty(), "{mutated:?}");
    }

    #[test]
    fn the_record_follows_the_pods() {
        let moved = recorded("worker-1").with(&user("db-0", "worker-2"));
        assert_eq!(record(&moved).as_deref(), Some("worker-2"));
        assert_eq!(record(&moved.with(&user("db-1", "worker-1"))).as_deref(), Some(SHARED_MOUNT));
    }

    #[rstest]
    #[case::an_update(1, "worker-1")]
    #[case::two_replicas(2, SHARED_MOUNT)]
    fn an_update_that_moves_a_single_pod_shows_no_shared_mount(#[case] replicas: u8, #[case] expected: &str) {
        let mut scenario = recorded("worker-1").with(&workload("Deployment", &format!("replicas: {replicas}"), ""));
        for node in ["worker-1", "worker-2"] {
            let meta = format!("name: app-{node}, {}", owned_by("Deployment", "app"));
            scenario = scenario.with(&workload("ReplicaSet", "", "").replacen("name: app", &meta, 1));
            let meta = format!("name: on-{node}, {}", owned_by("ReplicaSet", &format!("app-{node}")));
            scenario = scenario.with(&ready_pod(&meta, &format!("nodeName: {node}, {}", mounting("data"))));
        }
        assert_eq!(record(&scenario).as_deref(), Some(expected));
    }

    #[rstest]
    #[case::its_node_is_gone("gone", "", false, "which was deleted, so the pod starts without it")]
    #[case::it_names_another("worker-2", "nodeName: worker-1", false, "but the pod goes to another node")]
    #[case::it_rules_that_node_out("worker-2", "nodeSelector: {disk: ssd}", true, "so it will stay Pending")]
    fn a_pod_that_will_not_get_its_data_is_warned(
        #[case] node: &str,
        #[case] fields: &str,
        #[case] is_held: bool,
        #[case] words: &str,
    ) {
        let mutated = recorded(node).run(&new_pod(fields), mutate);
        assert_eq!(mutated.ids.contains(&"pin-local-data"), is_held);
        assert!(mutated.warnings.concat().contains(words), "{mutated:?}");
    }

    #[rstest]
    #[case::a_host_port("", ports(&[8080]), true)]
    #[case::anti_affinity("", anti_affinity("topologyKey: kubernetes.io/hostname, labelSelector: {}"), true)]
    #[case::one_after_the_other("strategy: {type: Recreate}", ports(&[8080]), false)]
    #[case::side_by_side("", String::new(), false)]
    fn an_update_that_the_pin_stalls_is_warned_of(
        #[case] strategy: &str,
        #[case] fields: String,
        #[case] stalls: bool,
    ) {
        let template = workload("Deployment", strategy, &format!("{}, {fields}", mounting("data")));
        let report = recorded("worker-2").report(&template);
        assert_eq!(report.contains("stalls") && report.contains("`Recreate`"), stalls, "{report}");
    }

    #[test]
    fn a_pin_silences_nothing() {
        let template = workload("Deployment", "strategy: {type: Recreate}", &mounting("data"));
        assert_eq!(recorded("worker-2").verdicts(&template), "warn:local-volume-unpinned");
        let mut held = recorded("worker-2").patched(&new_pod(""));
        held["spec"]["nodeName"] = json!("worker-2");
        held["metadata"]["ownerReferences"] = json!([{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "db"}]);
        let scenario = recorded("worker-2").with(&held.to_string());
        assert_eq!(scenario.verdicts(&eviction("app")), "deny:eviction-local-storage");
    }
}
