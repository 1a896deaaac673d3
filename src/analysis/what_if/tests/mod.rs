//! Changes to a cluster with one node of four cores in each of the zones a, b and c.

mod devices;
mod hidden_harm;

use insta::assert_snapshot;
use rstest::rstest;

use super::{Change, Edit, Event, Impact, Scenario, play};
use crate::analysis::Outset;
use crate::index::Cluster;
use crate::model::LabelSelector;
use crate::testing::{
    BLANKET, MASTER, anti_affinity, budget, expression, leaves_as_it_was, namespace, node, node_pool, owned_by,
    ready_pod, resources, running_set, sized_node, spread, terms, workload, zonal_disk,
};

const ZONE: &str = "topology.kubernetes.io/zone";
const WITH_DISKS: &str = "volumeClaimTemplates: [{metadata: {name: data}}]";
const PARALLEL: &str = "podManagementPolicy: Parallel";
const FOR_A_WHILE: &str = "tolerations: [{key: team, effect: NoExecute, tolerationSeconds: 9}]";
const ON_SSD: &str = "nodeSelector: {disk: ssd}";

fn node_in(zone: &str, disk: &str) -> String {
    sized_node(zone, "", "cpu: 4, pods: 110").replace("labels: {", &format!("labels: {{{ZONE}: {zone}, disk: {disk}, "))
}

fn nodes() -> String {
    node_in("a", "ssd") + &node_in("b", "hdd") + &node_in("c", "hdd") + &namespace(&[])
}

fn happen(change: &Change, selector: &str, objects: &str) -> Scenario {
    happen_under("", change, selector, objects)
}

fn happen_under(policy: &str, change: &Change, selector: &str, objects: &str) -> Scenario {
    leaves_as_it_was(&(nodes() + objects), policy, |cluster: &mut Cluster, context| {
        let selector: LabelSelector = selector.parse().unwrap();
        let nodes = cluster.nodes.iter(cluster.nodes.all());
        let chosen = nodes.filter(|node| selector.matches(&node.to_object().meta.labels));
        let nodes = chosen.map(|node| node.name().into()).collect();
        let outset = Outset::of(cluster, context);
        play(
            Event { name: String::new(), selector: Some(selector), nodes, change },
            cluster,
            &outset,
            context,
            &mut |_, _| {},
        )
    })
}

fn lose_a(objects: &str) -> Vec<Impact> {
    happen(&Change::Lose, &format!("{ZONE}=a"), objects).workloads
}

/// Gives node a taints, or changes its labels.
fn edit_a(edit: &str, objects: &str) -> Vec<Impact> {
    let edit = match edit.parse() {
        Ok(label) => Edit { taints: Vec::new(), labels: vec![label] },
        Err(_) => Edit { taints: vec![edit.parse().unwrap()], labels: Vec::new() },
    };
    happen(&Change::Edit(edit), "disk=ssd", objects).workloads
}

/// Like "db down 0+0-2", with the pods that survive, are replaced and are stranded.
fn outcomes(impacts: &[Impact]) -> String {
    let describe = |impact: &Impact| {
        let Impact { object, outcome, surviving, replaced, stranded, uncertain, .. } = impact;
        format!("{} {outcome}{} {surviving}+{replaced}-{stranded}", object.name, if *uncertain { "?" } else { "" })
    };
    impacts.iter().map(describe).collect::<Vec<_>>().join(", ")
}

fn reasons(impact: &Impact) -> String {
    let lines = impact.reasons.iter().map(|remark| format!("{}\n  {}", remark.cause, remark.remedy));
    lines.collect::<Vec<_>>().join("\n")
}

fn database() -> String {
    running_set("db", WITH_DISKS, "", &["a", "a"]) + &zonal_disk("data-db-0", "a") + &zonal_disk("data-db-1", "a")
}

fn cores(number: u32) -> String {
    resources(&format!("requests: {{cpu: {number}}}"))
}

fn pool_in(zones: &str, spec: &str) -> String {
    node_pool("p", &format!("requirements: [{{key: {ZONE}, operator: In, values: [{zones}]}}]"), spec)
}

#[test]
fn only_affected_workloads_are_listed_and_the_worst_first() {
    let objects = running_set("api", "", "", &["a", "b"])
        + &running_set("big", "", &cores(3), &["c", "b", "a"])
        + &database()
        + &running_set("away", "", "", &["b"])
        + &ready_pod(&format!("name: agent-a, {}", owned_by("DaemonSet", "agent")), "nodeName: a")
        + &ready_pod("name: static-a, annotations: {kubernetes.io/config.mirror: x}", "nodeName: a");
    assert_eq!(outcomes(&lose_a(&objects)), "db down 0+0-2, big degraded 2+0-1, api recovers 1+1-0");
}

#[test]
fn disks_in_the_lost_zone_are_told_as_one_and_no_pool_adds_a_node_there() {
    assert_snapshot!(reasons(&lose_a(&(database() + &pool_in("a, b", "")))[0]), @"
    both disks are in a; no pool adds a node for it in a
      keep a replica of the data in another zone, or use a regional disk
    ");
}

#[test]
fn what_keeps_a_pod_from_its_disk_is_named_with_the_disk() {
    assert_snapshot!(reasons(&edit_a("team:NoSchedule", &(database() + &pool_in("b", "")))[0]), @"
    its disk is in a, where the taint `team:NoSchedule` keeps the pod off a; no pool adds a node for it in a
      to run there, tolerate `{key: team, operator: Exists, effect: NoSchedule}`
    ");
}

#[test]
fn no_budget_helps() {
    let objects = running_set("app", "", "", &["a", "a"]) + &budget("b", "maxUnavailable: 0");
    let impacts = lose_a(&objects);
    assert_eq!(outcomes(&impacts), "app recovers 0+2-0");
    assert_snapshot!(reasons(&impacts[0]), @"
    none runs until a replacement has started
      spread its pods over more nodes and zones
    a StatefulSet replaces no pod while its dead node may come back
      delete the dead Nodes, or taint them `node.kubernetes.io/out-of-service`
    ");
}

#[rstest]
#[case::the_dead_zone_still_counts("", "app degraded 2+0-1")]
#[case::unless_taints_are_honoured("nodeTaintsPolicy: Honor", "app recovers 2+1-0")]
fn a_spread_over_zones(#[case] policy: &str, #[case] expected: &str) {
    let objects = running_set("app", "", &spread(&format!("topologyKey: {ZONE}, {policy}")), &["a", "b", "c"]);
    let impacts = lose_a(&objects);
    assert_eq!(outcomes(&impacts), expected);
    assert_eq!(reasons(&impacts[0]).contains("set `nodeTaintsPolicy: Honor`"), policy.is_empty());
}

#[rstest]
#[case::without_a_controller(ready_pod("name: app", "nodeName: a"), "nothing replaces it")]
#[case::that_is_never_evicted(running_set("app", "", BLANKET, &["a"]), "it stays on its dead node")]
#[case::with_a_selector(running_set("app", "", ON_SSD, &["a"]), "no node that is left has `disk=ssd`")]
fn a_pod_that_does_not_come_back(#[case] objects: String, #[case] cause: &str) {
    let impacts = lose_a(&objects);
    assert_eq!(outcomes(&impacts), "app down 0+0-1");
    assert!(reasons(&impacts[0]).contains(cause), "{}", reasons(&impacts[0]));
}

#[rstest]
#[case::ordered("", "db down 0+0-2")]
#[case::parallel(PARALLEL, "db degraded 0+1-1")]
fn a_stateful_set_whose_first_pod_is_stranded(#[case] policy: &str, #[case] expected: &str) {
    let set = running_set("db", &format!("{WITH_DISKS}, {policy}"), "", &["a", "a"]);
    let disks = zonal_disk("data-db-0", "a") + &zonal_disk("data-db-1", "a").replace("['a']", "['a', 'b']");
    assert_eq!(outcomes(&lose_a(&(set + &disks))), expected);
}

#[test]
fn a_workload_on_a_surviving_node_suffers_when_it_is_preempted() {
    let urgent = running_set("urgent", "", &format!("priority: 9, {}", cores(4)), &["a"]);
    let impacts = lose_a(&(urgent + &running_set("batch", PARALLEL, &cores(4), &["b", "c"])));
    assert_eq!(outcomes(&impacts), "batch degraded 1+0-1, urgent recovers 0+1-0");
    assert!(reasons(&impacts[0]).contains("the replacement of shop/urgent-0 preempts it"));
}

#[rstest]
#[case::in_another_zone(pool_in("a, b", ""), "app recovers 2+1-0")]
#[case::in_the_lost_zone(pool_in("a", ""), "app degraded 2+0-1")]
#[case::at_its_limit(pool_in("b", "limits: {cpu: 2}"), "app degraded 2+0-1")]
#[case::in_zones_unknown(node_pool("p", "", ""), "app unknown? 2+1-0")]
fn a_pool_replaces_what_no_node_has_room_for(#[case] pool: String, #[case] expected: &str) {
    assert_eq!(outcomes(&lose_a(&(running_set("app", "", &cores(3), &["a", "b", "c"]) + &pool))), expected);
}

/// Node a or b once more, with further labels.
fn relabelled(zone: &str, labels: &str) -> String {
    node_in(zone, "hdd").replace("labels: {", &format!("labels: {{{labels}, "))
}

#[rstest]
#[case::a_living_node_shows_a_zone("b", "", "app recovers 2+1-0")]
#[case::a_dead_one_does_not("a", "", "app unknown? 2+1-0")]
#[case::and_still_counts_against_the_limit("a", "limits: {nodes: 1}", "app degraded 2+0-1")]
fn a_pool_that_has_a_node(#[case] zone: &str, #[case] spec: &str, #[case] expected: &str) {
    let pool = node_pool("p", "", spec) + &relabelled(zone, "karpenter.sh/nodepool: p");
    assert_eq!(outcomes(&lose_a(&(running_set("app", "", &cores(3), &["a", "b", "c"]) + &pool))), expected);
}

#[test]
fn a_zone_is_lost_under_any_name() {
    let objects = database() + &pool_in("a, b", "") + &relabelled("a", "topology.k8s.aws/zone-id: az1");
    assert_eq!(outcomes(&happen(&Change::Lose, "topology.k8s.aws/zone-id=az1", &objects).workloads), "db down 0+0-2");
}

#[test]
fn nothing_shows_that_a_pool_has_gpus() {
    let objects = running_set("app", "", &resources("limits: {nvidia.com/gpu: 1}"), &["a"]) + &pool_in("b", "");
    let impacts = lose_a(&objects);
    assert_eq!(outcomes(&impacts), "app unknown? 0+1-0");
    assert!(reasons(&impacts[0]).contains("has an instance type with 1 of `nvidia.com/gpu`"));
}

#[test]
fn a_new_node_goes_where_a_disk_needs_it() {
    let with_disk = running_set("db", WITH_DISKS, ON_SSD, &["a"]) + &zonal_disk("data-db-0", "a");
    let pool = node_pool("p", "requirements: [{key: disk, operator: Exists}]", "limits: {nodes: 1}");
    let objects = running_set("api", "", ON_SSD, &["a"]) + &with_disk + &pool;
    let impacts = happen(&Change::Lose, "kubernetes.io/hostname=a", &objects).workloads;
    assert_eq!(impacts.iter().map(|impact| impact.replaced).collect::<Vec<_>>(), [1, 1]);
}

#[test]
fn a_pod_that_is_not_ready_is_no_survivor() {
    let unready = ready_pod(&format!("name: app-1, {}", owned_by("StatefulSet", "app")), "nodeName: b");
    let objects = running_set("app", "", ON_SSD, &["a", "b"]) + &unready.replace("'True'", "'False'");
    assert_eq!(outcomes(&lose_a(&objects)), "app down 0+0-1");
}

#[rstest]
#[case::a_workload("", "batch cannot-restart 2+0-1")]
#[case::a_placeholder("priority: -1", "")]
fn a_restart_that_would_preempt(#[case] priority: &str, #[case] expected: &str) {
    let urgent = running_set("urgent", "", &format!("priority: 9, {}", cores(4)), &["a"]);
    let batch = running_set("batch", PARALLEL, &format!("{}, {priority}", cores(4)), &["b", "c"]);
    assert_eq!(outcomes(&edit_a("team:NoSchedule", &(urgent + &batch))), expected);
}

#[rstest]
#[case::none_that_is_free(pool_in("a, b, c", ""), "app degraded 2+0-1")]
#[case::a_fourth(pool_in("a, d", ""), "app recovers 2+1-0")]
#[case::perhaps_a_fourth(node_pool("p", "", ""), "app unknown? 2+1-0")]
fn one_pod_a_zone_needs_a_pool_with_another_zone(#[case] pool: String, #[case] expected: &str) {
    let apart = anti_affinity(&format!("labelSelector: {{matchLabels: {{app: app}}}}, topologyKey: {ZONE}"));
    assert_eq!(outcomes(&lose_a(&(running_set("app", "", &apart, &["a", "b", "c"]) + &pool))), expected);
}

#[rstest]
#[case::a_taint_that_evicts("team=x:NoExecute", "", "app recovers 0+1-0")]
#[case::and_leaves_no_node("team=x:NoExecute", ON_SSD, "app down 0+0-1")]
#[case::a_taint_that_is_tolerated("team=x:NoExecute", "tolerations: [{key: team, value: x}]", "")]
#[case::for_a_while("team:NoExecute", FOR_A_WHILE, "app recovers 0+1-0")]
#[case::and_with_no_other_node("team:NoExecute", &[ON_SSD, FOR_A_WHILE].join(","), "app down 0+0-1")]
#[case::a_taint_that_only_repels("team=x:NoSchedule", ON_SSD, "app cannot-restart 1+0-1")]
#[case::a_pod_that_can_go_elsewhere("team=x:NoSchedule", "", "")]
#[case::a_soft_taint("team=x:PreferNoSchedule", ON_SSD, "")]
#[case::a_label_removed("disk-", ON_SSD, "app cannot-restart 1+0-1")]
#[case::a_label_changed("disk=nvme", ON_SSD, "app cannot-restart 1+0-1")]
#[case::a_label_that_nobody_reads("rack=1", ON_SSD, "")]
#[case::what_was_amiss_before("rack=1", "nodeSelector: {disk: tape}", "")]
fn a_change_to_a_node(#[case] edit: &str, #[case] fields: &str, #[case] expected: &str) {
    assert_eq!(outcomes(&edit_a(edit, &running_set("app", "", fields, &["a"]))), expected);
}

#[rstest]
#[case::every_new_node_matches("ssd", "app cannot-restart 1+0-1")]
#[case::some_do_not("ssd, nvme", "")]
fn a_pools_future_nodes_change_too(#[case] disks: &str, #[case] expected: &str) {
    let pool = node_pool("p", &format!("requirements: [{{key: disk, operator: In, values: [{disks}]}}]"), "");
    let fast = terms(&[&expression("disk", "NotIn", "hdd")]);
    assert_eq!(outcomes(&edit_a("team:NoSchedule", &(running_set("app", "", &fast, &["a"]) + &pool))), expected);
}

#[rstest]
#[case::a_label_deletes_its_pod("disk-", "app down 0+0-1")]
#[case::a_taint_leaves_it_running("team:NoSchedule", "app cannot-restart 1+0-1")]
fn a_daemonset_is_listed_when_its_node_stays(#[case] edit: &str, #[case] expected: &str) {
    let pod = ready_pod(&format!("name: app-a, {}", owned_by("DaemonSet", "app")), &format!("nodeName: a, {ON_SSD}"));
    assert_eq!(outcomes(&edit_a(edit, &(workload("DaemonSet", "", ON_SSD) + &pod))), expected);
}

#[test]
fn losing_half_of_the_control_plane_is_noted() {
    let master = |name: &str| node(name, MASTER, "");
    let notes = |masters: &str| happen(&Change::Lose, "kubernetes.io/hostname=m1", masters).notes;
    assert!(notes(&(master("m1") + &master("m2")))[0].starts_with("this takes 1 of 2 control-plane nodes"));
    assert!(notes(&(master("m1") + &master("m2") + &master("m3"))).is_empty());
}

#[rstest]
#[case::open_to_it("forbid: []", "tolerate ")]
#[case::closed_to_it("allow: []", "only nodes of groups that it is not allowed on are left")]
fn advises_a_toleration_only_where_the_policy_permits_it(#[case] terms: &str, #[case] words: &str) {
    let theirs = node("theirs", "disk: ssd, team: them", "taints: [{key: team, effect: NoSchedule}]");
    let objects = theirs + &running_set("web", "", ON_SSD, &["a"]);
    let policy = format!("nodeGroups: [{{name: theirs, selector: team=them, {terms}}}]");
    let impacts = happen_under(&policy, &Change::Lose, &format!("{ZONE}=a"), &objects).workloads;
    assert!(reasons(&impacts[0]).contains(words), "{}", reasons(&impacts[0]));
}
