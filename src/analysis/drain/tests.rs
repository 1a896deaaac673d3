//! Drains of the two general workers of the example cluster, which leave edge-1 for the replacements.

use insta::assert_snapshot;
use rstest::rstest;

use super::{DrainOptions, Harm, NodePlan, Plan, PodOutcome, PodPlan, plan, plan_each};
use crate::analysis::PodCounts;
use crate::check::EXAMPLE_CLUSTER;
use crate::model::OPENSHIFT_SELECTOR;

use crate::testing::{
    GENERAL, UPLOADS, anti_affinity, budget, cluster_with, cron_job, leaves_as_it_was, limit_range, namespace, node,
    owned_by, pod_in_state, pod_with, ports, ready_pod, resources, running_job, running_set, spread, workload,
};

const ON_A_POOL: &str = "nodeSelector: {pool: spare}";

/// A ready pod of the StatefulSet `app`.
fn replica(name: &str, node: &str, fields: &str) -> String {
    let meta = format!("name: {name}, labels: {{app: app}}, {}", owned_by("StatefulSet", "app"));
    ready_pod(&meta, &format!("nodeName: {node}, {fields}"))
}

/// A StatefulSet with a ready pod on each of the two nodes.
fn two(fields: &str) -> String {
    running_set("app", "", fields, &["worker-1", "worker-2"])
}

fn whole_plan(objects: &str, policy: &str) -> Plan {
    let options = DrainOptions { pod_selector: "app=app".parse().unwrap(), ..DrainOptions::default() };
    leaves_as_it_was(&format!("{EXAMPLE_CLUSTER}{objects}"), policy, |cluster, context| {
        plan(cluster, &["worker-1".into(), "worker-2".into()], &options, context, &mut |_, _| {})
    })
}

fn drain(objects: &str, policy: &str) -> Vec<PodPlan> {
    whole_plan(objects, policy).pods
}

/// Like "evict [edge-1] reason; reason".
fn line(plan: &PodPlan) -> String {
    format!("{} [{}] {}", plan.outcome, plan.destinations.join(","), plan.reasons.join("; "))
}

#[rstest]
#[case::a_port(&ports(&[80]), "1 node(s) didn't have free ports")]
#[case::cpu("containers: [{resources: {requests: {cpu: 3}}}]", "1 Insufficient cpu")]
#[case::a_domain(
    &anti_affinity("labelSelector: {matchLabels: {app: app}}, topologyKey: kubernetes.io/hostname"),
    "1 node(s) didn't match pod anti-affinity rules"
)]
fn the_first_replacement_uses_up(#[case] fields: &str, #[case] reason: &str) {
    let plans = drain(&two(fields), "");
    assert_eq!(line(&plans[0]), "evict [edge-1] ");
    let second = line(&plans[1]);
    assert!(second.starts_with("evict [] ") && second.contains("that it may use"), "{second}");
    assert!(plans[1].notes[0].starts_with("0/5") && plans[1].notes[0].contains(reason), "{plans:?}");
}

#[rstest]
#[case::one_node_holds_both("cpu: 2", 1, [true, true])]
#[case::until_it_is_full("cpu: 3", 1, [true, false])]
#[case::then_another("cpu: 3", 2, [true, true])]
#[case::too_large_for_any("cpu: 5", 2, [false, false])]
fn a_pool_adds_nodes_up_to_its_limit(#[case] requests: &str, #[case] most: u32, #[case] placed: [bool; 2]) {
    let fields = format!("{ON_A_POOL}, {}", resources(&format!("requests: {{{requests}}}")));
    let pool = format!("nodePools: [{{name: p, labels: {{pool: spare}}, allocatable: {{cpu: 4}}, maxNodes: {most}}}]");
    let plans = drain(&two(&fields), &pool);
    assert_eq!([0, 1].map(|at| plans[at].pool.as_deref() == Some("p")), placed);
    assert_eq!([0, 1].map(|at| !plans[at].stranded), placed);
}

#[rstest]
#[case::a_port(&ports(&[80]))]
#[case::a_host(&anti_affinity("labelSelector: {matchLabels: {app: app}}, topologyKey: kubernetes.io/hostname"))]
#[case::a_spread(&spread("topologyKey: kubernetes.io/hostname, minDomains: 2"))]
fn a_new_node_passes_the_filters_of_a_real_one(#[case] fields: &str) {
    let pool = "nodePools: [{name: p, labels: {pool: spare}, maxNodes: 1}]";
    let plans = drain(&two(&format!("{ON_A_POOL}, {fields}")), pool);
    assert_eq!(line(&plans[0]), "evict [] its replacement needs a new node from the pool `p`");
    assert!(line(&plans[1]).ends_with("the nearest pool, `p`, is at its limit of 1 node"), "{plans:?}");
}

#[rstest]
#[case::its_template_has_changed(workload("StatefulSet", "", GENERAL), "", true)]
#[case::for_the_better(workload("StatefulSet", "", ""), GENERAL, false)]
#[case::but_not_below_the_partition(
    workload("StatefulSet", "updateStrategy: {rollingUpdate: {partition: 1}}", GENERAL),
    "",
    false
)]
#[case::its_namespace_has_gained_a_selector(
    workload("StatefulSet", "", "") + &namespace(&[(OPENSHIFT_SELECTOR, "pool=general")]),
    "",
    true
)]
#[case::or_default_requests(
    workload("StatefulSet", "", &resources("")) + &limit_range("type: Container, defaultRequest: {memory: 12Gi}"),
    "",
    true
)]
#[case::its_class_is_gone(workload("StatefulSet", "", "priorityClassName: gone"), "", true)]
#[case::without_a_template_it_is_a_copy(String::new(), GENERAL, true)]
fn a_replacement_is_made_and_admitted_anew(#[case] objects: String, #[case] old: &str, #[case] is_stranded: bool) {
    let plans = drain(&(objects + &replica("app-0", "worker-1", old)), "");
    assert_eq!(plans[0].stranded, is_stranded, "{plans:?}");
}

#[test]
fn a_sidecar_that_a_webhook_injects_takes_room_again() {
    let injected = "containers: [{name: app}, {name: proxy, resources: {requests: {memory: 12Gi}}}]";
    let set = workload("StatefulSet", "", "containers: [{name: app}]");
    let plan = drain(&(set + &replica("app-0", "worker-1", injected)), "").remove(0);
    assert!(line(&plan).starts_with("evict [] it requests 12Gi of `memory`"), "{plan:?}");
}

#[test]
fn a_pod_that_tolerates_the_cordon_comes_back() {
    let plans = drain(&two("nodeSelector: {disk: ssd}, tolerations: [{key: node.kubernetes.io/unschedulable}]"), "");
    assert!(line(&plans[0]).ends_with("can only go to worker-1, although that node is cordoned"), "{plans:?}");
}

#[rstest]
#[case::ordered("", "evict [] its StatefulSet makes no later pod until app-0 is ready")]
#[case::parallel("podManagementPolicy: Parallel", "evict [edge-1] ")]
fn a_stateful_set_whose_first_pod_is_not_ready(#[case] fields: &str, #[case] expected: &str) {
    let unready = replica("app-0", "edge-1", "").replace("'True'", "'False'");
    let plans = drain(&(workload("StatefulSet", fields, "") + &unready + &replica("app-1", "worker-1", "")), "");
    assert_eq!(line(&plans[0]), expected);
}

/// The plan for a pod that needs all of edge-1, where another already runs.
fn competing(fields: &str, victim: &str) -> Plan {
    let large = resources("requests: {cpu: 4}");
    let urgent = running_set("app", "", &format!("priorityClassName: high, {large}, {fields}"), &["worker-1"]);
    whole_plan(&(urgent + &running_set("batch", "", &format!("{large}, {victim}"), &["edge-1"])), "")
}

#[test]
fn a_replacement_preempts_and_its_victim_is_followed() {
    let plan = competing("", "");
    assert_eq!(line(&plan.pods[0]), "evict [] its replacement preempts shop/batch-0 on edge-1");
    assert!(line(&plan.preempted[0]).starts_with("preempted [] the replacement of shop/app-0 takes its place"));
    assert_eq!(plan.stranded().map(|pod| &pod.name).collect::<Vec<_>>(), ["batch-0"]);
}

#[rstest]
#[case::it_never_preempts("preemptionPolicy: Never", "", &["app-0"])]
#[case::the_other_ranks_as_high("", "priority: 1000", &["app-0"])]
#[case::a_placeholder_is_there_for_that("", "priority: -1", &[])]
fn who_is_stranded_when(#[case] fields: &str, #[case] victim: &str, #[case] expected: &[&str]) {
    assert_eq!(competing(fields, victim).stranded().map(|pod| &pod.name).collect::<Vec<_>>(), expected);
}

#[rstest]
#[case("karpenter.sh/do-not-disrupt: 'true'", 1)]
#[case("karpenter.sh/do-not-disrupt: 1h30m", 1)]
#[case("karpenter.sh/do-not-disrupt: 'True'", 0)]
#[case("karpenter.sh/do-not-disrupt: 1d", 0)]
#[case("cluster-autoscaler.kubernetes.io/safe-to-evict: 'false'", 1)]
#[case("cluster-autoscaler.kubernetes.io/safe-to-evict: 'true'", 0)]
fn what_stalls_an_autoscaler_is_only_a_note(#[case] annotation: &str, #[case] notes: usize) {
    let pod = replica("app-0", "worker-1", "").replace("labels:", &format!("annotations: {{{annotation}}}, labels:"));
    let plans = drain(&pod, "");
    assert_eq!((plans[0].outcome, plans[0].notes.len()), (PodOutcome::Evict, notes));
}

#[test]
fn a_node_that_karpenter_leaves_alone_is_noted() {
    let marked =
        node("worker-1", "", "").replace("labels:", "annotations: {karpenter.sh/do-not-disrupt: 'true'}, labels:");
    assert_eq!(whole_plan(&marked, "").node_notes.iter().map(|note| &note.node.name).collect::<Vec<_>>(), ["worker-1"]);
}

#[rstest]
#[case::by_name("nodeSelector: {kubernetes.io/hostname: worker-1}", &["worker-1"], Harm::Pinned)]
#[case::by_a_label_that_one_node_happens_to_have("nodeSelector: {disk: ssd}", &["worker-1"], Harm::Down)]
#[case::with_a_pod_elsewhere(&ports(&[80]), &["edge-1", "worker-1"], Harm::Degraded)]
fn each_tells_pinned_pods_from_lost_ones(#[case] fields: &str, #[case] nodes: &[&str], #[case] expected: Harm) {
    let objects = running_set("app", "", fields, nodes);
    let pod_counts = PodCounts::of(&cluster_with(&objects));
    let node = NodePlan::new("worker-1".into(), whole_plan(&objects, ""), &pod_counts);
    assert_eq!(node.problems.iter().map(|problem| problem.harm).collect::<Vec<_>>(), [expected]);
}

#[test]
fn the_pools_that_one_drain_has_filled_have_room_for_the_next() {
    let names = ["p", "q"];
    let members = names.map(|name| node(name, &format!("pool: spare, group: {name}"), "unschedulable: true"));
    let pools = names.map(|name| format!("{{name: {name}, labels: {{pool: spare, group: {name}}}, maxNodes: 2}}"));
    let fields = format!("{ON_A_POOL}, {}", ports(&[8123]));
    let set =
        running_set("app", "podManagementPolicy: Parallel", &fields, &["worker-1", "worker-1", "worker-1", "edge-1"]);
    let (objects, policy) = (format!("{EXAMPLE_CLUSTER}{set}{}", members.concat()), pools.join(", "));
    let options = DrainOptions { pod_selector: "app=app".parse().unwrap(), ..DrainOptions::default() };
    let plans = leaves_as_it_was(&objects, &format!("nodePools: [{policy}]"), |cluster, context| {
        plan_each(cluster, &["worker-1".into(), "edge-1".into()], &options, context, &mut |_, _| {})
    });
    assert_eq!(Vec::from_iter(plans.iter().map(|plan| (plan.evicts, plan.stranded))), [(3, 1), (1, 0)]);
}

#[test]
fn a_budget_comes_back_when_the_replacement_can_run() {
    let plans = drain(&(two("") + &budget("b", "maxUnavailable: 1")), "");
    assert_eq!(line(&plans[1]), "evict [edge-1] the budget `b` allows 1 eviction at a time, so it will wait its turn");
}

#[test]
fn a_budget_stays_spent_when_the_replacement_cannot_run() {
    let plans = drain(&(two(GENERAL) + &budget("b", "maxUnavailable: 1")), "");
    assert!(line(&plans[0]).starts_with("evict []"), "{plans:?}");
    assert!(line(&plans[1]).starts_with("blocked [] the budget `b` is used up"), "{plans:?}");
}

#[test]
fn a_budget_that_needs_every_pod_blocks_the_first() {
    let plans = drain(&(two("") + &budget("b", "minAvailable: 2")), "");
    assert_eq!(
        line(&plans[0]),
        "blocked [edge-1] the budget `b` needs 2 healthy pods and has 2, so the drain will hang for ever; \
         `minAvailable: 2` leaves none to evict"
    );
}

#[test]
fn a_pod_under_two_budgets_is_never_evicted() {
    let plans = drain(&(two("") + &budget("b", "maxUnavailable: 1") + &budget("c", "minAvailable: 0")), "");
    assert!(line(&plans[0]).contains("`b` and `c` all cover it"), "{plans:?}");
}

#[rstest]
#[case::by_default("minAvailable: 0", PodOutcome::Blocked)]
#[case::always_allowed("minAvailable: 1, unhealthyPodEvictionPolicy: AlwaysAllow", PodOutcome::Evict)]
fn an_unready_pod_follows_the_eviction_api(#[case] limit: &str, #[case] expected: PodOutcome) {
    let plans = drain(&(replica("app-0", "worker-1", "").replace("'True'", "'False'") + &budget("b", limit)), "");
    assert_eq!(plans[0].outcome, expected);
}

#[test]
fn every_reason_is_given() {
    let volumes = "volumes: [{name: tmp, emptyDir: {}}, {name: v, persistentVolumeClaim: {claimName: uploads}}]";
    let bare = pod_with("name: p, labels: {app: app}", &format!("nodeName: worker-1, {volumes}"));
    let plans = drain(&bare, "evictions: {guardDrains: true}");
    assert_eq!(plans[0].outcome, PodOutcome::Blocked);
    assert_snapshot!(plans[0].reasons.join("\n"), @"
    the data in emptyDir `tmp` is lost (use --delete-emptydir-data)
    it has no controller, so nothing replaces it (use --force)
    the data of claim `uploads` stays behind in the hostPath volume `/srv/uploads` (use --delete-local-data)
    Berth's webhook refuses the eviction under this policy [eviction-local-storage]
    ");
}

#[rstest]
#[case::a_sibling_is_sick("minAvailable: 1", &[true, false], "will hang for ever; app-1 is not ready")]
#[case::the_limit_leaves_none("maxUnavailable: 0", &[true, true], "; `maxUnavailable: 0` leaves none to evict")]
#[case::none_is_ready("minAvailable: 1", &[false, false], "; `unhealthyPodEvictionPolicy: AlwaysAllow` would let")]
fn a_blocked_drain_names_its_blocker(#[case] limit: &str, #[case] ready: &[bool], #[case] words: &str) {
    let mut objects = running_set("app", "", "", &["worker-1", "edge-1"]) + &budget("keep", limit);
    for (ordinal, node) in ["worker-1", "edge-1"].into_iter().enumerate().filter(|(ordinal, _)| !ready[*ordinal]) {
        let meta = format!("name: app-{ordinal}, labels: {{app: app}}, {}", owned_by("StatefulSet", "app"));
        objects += &pod_in_state(&meta, &format!("nodeName: {node}"), "phase: Running");
    }
    let first = line(&drain(&objects, "")[0]);
    assert!(first.starts_with("blocked") && first.contains(words), "{first}");
}

#[rstest]
#[case::evictions("guard.example.com", "pods/eviction", "", true)]
#[case::everything("guard.example.com", "'*/*'", "", true)]
#[case::only_the_pods("guard.example.com", "'*'", "", false)]
#[case::another_namespace("guard.example.com", "pods/*", "namespaceSelector: {matchLabels: {team: a}},", false)]
#[case::labelled_objects("guard.example.com", "pods/*", "objectSelector: {matchLabels: {app: app}},", false)]
#[case::berth_itself("validate.berth.berth-system.svc", "pods/eviction", "", false)]
fn another_webhook_has_a_say(#[case] name: &str, #[case] resource: &str, #[case] more: &str, #[case] is_named: bool) {
    let configuration = format!(
        "---\n{{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, metadata: {{name: g}},
        webhooks: [{{name: {name}, {more}
            rules: [{{apiGroups: [''], operations: [CREATE], resources: [{resource}]}}]}}]}}\n"
    );
    let note = "the webhook `guard.example.com` of `g` has a say, and may refuse the eviction";
    assert_eq!(drain(&(two("") + &configuration), "")[0].notes, if is_named { vec![note] } else { vec![] });
}

#[rstest]
#[case::nothing(two(""), false)]
#[case::an_unknown_place(two("schedulerName: other"), true)]
#[case::a_job_that_cannot_retry(<[String; 2]>::from(running_job("backoffLimit: 0", "worker-1")).concat(), true)]
#[case::a_cron_job_left_without_a_node(cron_job("", GENERAL), true)]
#[case::a_suspended_one(cron_job("suspend: true", GENERAL), false)]
fn what_counts_as_harm(#[case] objects: String, #[case] does_harm: bool) {
    assert_eq!(whole_plan(&objects, "").does_harm(), does_harm);
}

#[test]
fn data_that_may_be_left_behind_is_still_lost() {
    let pod_selector = "app=app".parse().unwrap();
    let options = DrainOptions { pod_selector, delete_local_data: true, ..DrainOptions::default() };
    let objects = format!("{EXAMPLE_CLUSTER}{}", running_set("app", "", UPLOADS, &["worker-1"]));
    let plan = leaves_as_it_was(&objects, "", |cluster, context| {
        plan(cluster, &["worker-1".into()], &options, context, &mut |_, _| {})
    });
    assert!(!plan.is_blocked() && plan.pods[0].loses_data && plan.does_harm());
}

#[test]
fn a_preempted_pod_that_nothing_replaces_is_stranded() {
    let large = resources("requests: {cpu: 3}");
    let bare = ready_pod("name: bare", &format!("nodeName: edge-1, {large}"));
    let urgent = running_set("app", "", &format!("priorityClassName: high, {large}"), &["worker-1"]);
    let plan = whole_plan(&(bare + &urgent), "");
    assert_eq!(plan.stranded().map(|pod| pod.name.as_str()).collect::<Vec<_>>(), ["bare"]);
}

#[test]
fn destinations_are_the_first_twenty_and_a_count() {
    let spares: String = (10..40).map(|number| node(&format!("spare-{number}"), "pool: spare", "")).collect();
    let plan =
        drain(&(spares + &workload("StatefulSet", "", ON_A_POOL) + &replica("app-0", "worker-1", "")), "").remove(0);
    assert_eq!((plan.destinations.len(), plan.destination_count), (20, 30));
    assert_eq!([&plan.destinations[0], &plan.destinations[19]], ["spare-10", "spare-29"]);
}
