//! `what-if` and `drain --each`, on the example with three zones.

use rstest::rstest;
use serde_json::json;

use crate::support::{ROOT, Run, assert_contains, berth, in_cluster};

fn in_zones(args: &str) -> Run {
    berth(ROOT, &format!("{args} --cluster examples/zones.yaml"))
}

#[test]
fn each_value_of_a_label_is_a_scenario() {
    let run = in_zones("what-if --lose-each topology.kubernetes.io/zone -o json");
    let scenarios = &run.json()["scenarios"];
    assert_eq!(scenarios[2]["name"], "topology.kubernetes.io/zone=eu-west-1c");
    let expected = json!({
        "object": {"apiVersion": "apps/v1", "kind": "StatefulSet", "namespace": "shop", "name": "cache"},
        "running": 1, "surviving": 0, "replaced": 0, "stranded": 1, "outcome": "down", "uncertain": false,
        "reasons": ["its disk is on node-c; keep a replica of the data on another node, or use network storage"],
    });
    assert_eq!(scenarios[2]["workloads"][0], expected);
    assert_eq!((run.code, run.err.as_str()), (1, ""));
}

#[rstest]
#[case::nothing_is_affected("what-if --nodes kubernetes.io/hostname=node-a --label rack=1", 0)]
#[case::a_restart_would_fail("what-if --nodes kubernetes.io/hostname=node-a --taint a:NoSchedule", 1)]
#[case::a_drain_that_strands("drain node-a", 0)]
#[case::if_that_counts("drain node-a --fail-on stranded", 1)]
#[case::one_that_does_not("drain node-b --fail-on stranded", 0)]
#[case::any_of_each("drain --each --fail-on stranded", 1)]
fn the_exit_code(#[case] args: &str, #[case] code: i32) {
    assert_eq!(in_zones(args).code, code);
}

#[test]
fn a_namespace_narrows_the_report() {
    let lose = |namespace: &str| in_cluster(&format!("what-if --nodes pool=edge --lose -n {namespace}"), "").code;
    assert_eq!([lose("ingress"), lose("shop")], [1, 0]);
}

#[rstest]
#[case::a_value("--nodes topology.kubernetes.io/zone=eu-west-1d --lose", "eu-west-1a")]
#[case::a_short_key("--nodes zone=eu-west-1a --lose", "the nearest is `topology.kubernetes.io/zone`")]
#[case::a_key_for_each("--lose-each topology.kubernetes.io/zoen", "the nearest is `topology.kubernetes.io/zone`")]
#[case::a_label_to_remove("--nodes kubernetes.io/hostname --label rack-", "no node has the label `rack`")]
#[case::a_label_without_a_value("--nodes kubernetes.io/hostname --label rack", "write KEY=VALUE")]
#[case::an_effect("--nodes kubernetes.io/hostname --taint a=b:Never", "unknown effect `Never`")]
#[case::a_selector("--nodes a=b=c --lose", "invalid --nodes")]
#[case::a_namespace("--lose-each kubernetes.io/hostname -n shpo", "did you mean `shop`")]
#[case::an_empty_selector("--nodes= --lose", "a value is required")]
#[case::no_change("--nodes kubernetes.io/hostname", "--lose")]
#[case::two_changes("--nodes kubernetes.io/hostname --lose --label a=b", "cannot be used with")]
fn bad_input_is_refused(#[case] args: &str, #[case] words: &str) {
    let run = in_zones(&format!("what-if {args}"));
    assert_contains(&run.err, words);
    assert_eq!((run.code, run.out.as_str()), (2, ""));
}
