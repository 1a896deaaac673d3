//! A custom rule in every command and report, and the defaults in the simulations.

use base64::Engine;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::api_server::{ApiServer, Verb};
use crate::support::server::{Server, review};
use crate::support::{ROOT, assert_contains, berth, example, folder, items, policy, text};

const RULE: &str = "customRules: [{id: needs-a-class, require: has(pod.priorityClassName), action: deny,
    message: 'Name a {class} [here](x).'}]";

fn web(pod: Value) -> Value {
    let labels = json!({"app": "web"});
    let mut template = json!({"metadata": {"labels": labels}, "spec": pod});
    template["spec"]["containers"] = json!([{"name": "web", "image": "web"}]);
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web", "namespace": "shop"},
        "spec": {"replicas": 2, "selector": {"matchLabels": labels}, "template": template}})
}

fn repository() -> TempDir {
    folder(&[
        ("policy.yaml", &policy(RULE)),
        ("none.yaml", &policy("")),
        ("cluster.yaml", &example("spot/cluster.yaml")),
        ("k8s/web.json", &web(json!({})).to_string()),
    ])
}

#[test]
fn it_is_in_sarif_with_its_text_escaped() {
    let log = berth(repository(), "validate k8s --policy policy.yaml -o sarif").json();
    let result = &log["runs"][0]["results"][0];
    let rule = &log["runs"][0]["tool"]["driver"]["rules"][result["ruleIndex"].as_u64().unwrap() as usize];
    assert_eq!((text(&result["ruleId"]), text(&rule["id"])), ("needs-a-class", "needs-a-class"));
    assert_eq!(rule["shortDescription"]["text"], "Name a {{class}} [here]\\(x).");
}

#[test]
fn a_baseline_records_it() {
    let folder = repository();
    assert_eq!(berth(&folder, "validate k8s --policy policy.yaml").code, 1);
    berth(&folder, "validate k8s --policy policy.yaml --write-baseline known.json");
    let again = berth(&folder, "validate k8s --policy policy.yaml --baseline known.json -o json");
    assert_eq!((again.code, &again.json()["summary"]["baselined"]), (0, &json!(1)));
}

#[test]
fn policy_diff_and_plan_have_it() {
    let folder = repository();
    let diff = berth(&folder, "policy diff none.yaml policy.yaml k8s -o json");
    assert_eq!((diff.code, text(&diff.json()["added"][0]["rule"])), (1, "needs-a-class"));
    let plan = berth(&folder, "plan k8s --policy policy.yaml --cluster cluster.yaml -o json");
    assert_eq!((plan.code, plan.findings().as_str()), (1, "deny:needs-a-class"), "{}", plan.err);
}

#[test]
fn berth_rules_lists_those_of_the_flags_and_of_the_project() {
    let folder = repository();
    assert_contains(&berth(&folder, "rules needs-a-class").err, "pass its policy with --policy");
    let project =
        "{apiVersion: berth/v1, kind: Project, spec: {clusters: {prod: {paths: [k8s], policy: [policy.yaml]}}}}";
    std::fs::write(folder.path().join("berth.yaml"), project).unwrap();
    let rule = berth(&folder, "rules needs-a-class -o json").json();
    assert_eq!((text(&rule["topic"]), text(&rule["require"])), ("custom", "has(pod.priorityClassName)"));
    assert_contains(&berth(&folder, "rules --policy builtin:production").out, "only-spot");
}

#[test]
fn a_policy_test_knows_the_ids_of_its_own_policy() {
    let test = |id: &str| {
        let case = json!({"name": "a", "object": web(json!({})), "expect": {"deny": [id]}});
        let test =
            json!({"apiVersion": "berth/v1", "kind": "PolicyTest", "spec": {"policies": ["p.yaml"], "cases": [case]}});
        berth(folder(&[("p.yaml", &policy(RULE)), ("test.json", &test.to_string())]), "policy test test.json")
    };
    assert_eq!(test("needs-a-class").code, 0);
    let misspelled = test("needs-a-clas");
    assert_contains(&(misspelled.out + &misspelled.err), "did you mean `needs-a-class`?");
    assert_eq!(berth(ROOT, "policy test examples/company-test.yaml").code, 0);
}

#[test]
fn the_merged_policy_can_be_read_again() {
    let shown = berth(ROOT, "policy show builtin:production examples/company.yaml");
    assert_contains(&shown.out, "critical-not-only-on-spot");
    let again = berth(folder(&[("p.yaml", &shown.out)]), "policy show p.yaml -o json").json();
    let first = berth(ROOT, "policy show builtin:production examples/company.yaml -o json").json();
    assert!(first["spec"]["customRules"].as_array().unwrap().len() > 10);
    assert_eq!(again["spec"]["customRules"], first["spec"]["customRules"]);
}

#[test]
fn a_skipped_one_is_always_named() {
    let files = [
        ("web.json", web(json!({})).to_string()),
        ("cluster.yaml", example("cluster.yaml").replace("PodDisruptionBudget", "Other")),
    ];
    let run = berth(
        folder(&files.each_ref().map(|(name, text)| (*name, text.as_str()))),
        "validate web.json --policy builtin:production --cluster cluster.yaml",
    );
    assert_contains(&run.out, "skipped budget-missing where");
    let alone = berth(ROOT, "validate examples/spot/payments.yaml --policy builtin:production");
    assert_contains(&alone.out, "skipped budget-missing where PodDisruptionBudgets are not known");
    assert_contains(&alone.out, "skipped only-spot where no nodes are known");
}

#[test]
fn the_webhook_reloads_it_counts_it_and_says_when_it_cannot_tell() {
    let server = Server::start(&[("policy.yaml", &policy(""))], "--policy policy.yaml");
    let request = review(&web(json!({})));
    assert_eq!(server.verdicts(&request), "");
    server.write("policy.yaml", &policy(RULE));
    server.logged("reloaded the policy");
    assert_eq!(server.verdicts(&request), "deny:needs-a-class");
    assert_eq!(server.metric(r#"berth_decisions_total{rule="needs-a-class",action="deny",dry_run="false"}"#), 1);

    server.write("policy.yaml", &policy(&RULE.replace("priorityClassName", "priorityClas")));
    server.logged("cannot reload the policy");
    assert_eq!(server.verdicts(&request), "deny:needs-a-class");

    server.write("policy.yaml", &policy(&RULE.replace("has(pod.priorityClassName)", "size(reach.groups) == 0")));
    server.logged("reloaded the policy");
    let response = server.respond("/validate", &request);
    assert_eq!(response["warnings"], json!(["[needs-a-class] not checked, since no nodes are known."]));
}

#[test]
fn a_groups_message_reaches_the_requester() {
    let group =
        "nodeGroups: [{name: spot, selector: spot=yes, allow: [], message: 'Spot is for batch jobs. See #platform.'}]";
    let server = Server::start(&[("policy.yaml", &policy(group))], "--policy policy.yaml");
    let response = server.respond("/validate", &review(&web(json!({"nodeSelector": {"spot": "yes"}}))));
    assert_contains(
        text(&response["status"]["message"]),
        ". Spot is for batch jobs. See #platform. If it is deliberate",
    );
}

#[test]
fn a_default_reads_an_owner_that_the_cache_has_not_seen() {
    let api = ApiServer::start();
    let owned_by =
        |kind: &str, name: &str| json!([{"apiVersion": "apps/v1", "kind": kind, "name": name, "controller": true}]);
    let (mut deployment, mut set) = (web(json!({})), web(json!({})));
    deployment["metadata"]["labels"] = json!({"tier": "critical"});
    set["kind"] = json!("ReplicaSet");
    set["metadata"] = json!({"name": "web-abc", "namespace": "shop", "ownerReferences": owned_by("Deployment", "web")});
    api.script(Verb::Get, "/apis/apps/v1/namespaces/shop/replicasets/web-abc", [(200, set)]);
    api.script(Verb::Get, "/apis/apps/v1/namespaces/shop/deployments/web", [(200, deployment)]);
    api.script(Verb::Get, "/api/v1/namespaces/shop", [(200, json!({"metadata": {"name": "shop"}}))]);
    let defaults = policy("podDefaults: [{match: {labelSelector: tier=critical}, spreadOver: [zone]}]");
    let server =
        Server::start(&[("config", &api.kubeconfig()), ("p.yaml", &defaults)], "--kubeconfig config --policy p.yaml");
    server.wait_until_ready();

    let labels = json!({"app": "web", "version": "2", "pod-template-hash": "abc"});
    let metadata = json!({"name": "p", "namespace": "shop", "labels": labels,
        "ownerReferences": owned_by("ReplicaSet", "web-abc")});
    let mut request = review(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {}}));
    request["request"]["userInfo"]["username"] = json!("system:kube-controller-manager");
    let patch =
        base64::engine::general_purpose::STANDARD.decode(text(&server.respond("/mutate", &request)["patch"])).unwrap();
    let patch: Value = serde_json::from_slice(&patch).unwrap();
    assert_eq!(patch[0]["value"][0]["labelSelector"], json!({"matchLabels": {"app": "web"}}));
}

/// The only other node is tainted, and full of a pod of low priority.
#[test]
fn a_drain_counts_on_the_default_toleration_and_priority() {
    let node = |name: &str, taints: Value| {
        json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}, "spec": {"taints": taints},
            "status": {"allocatable": {"pods": "1"}}})
    };
    let owner = json!([{"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "web", "controller": true}]);
    let pod = |name: &str, node: &str, owner: Value| {
        json!({"apiVersion": "v1", "kind": "Pod", "spec": {"nodeName": node}, "status": {"phase": "Running"},
            "metadata": {"name": name, "namespace": "shop", "ownerReferences": owner}})
    };
    let mut set = web(json!({}));
    set["kind"] = json!("StatefulSet");
    let class = json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass",
        "metadata": {"name": "high"}, "value": 9});
    let tainted = node("b", json!([{"key": "spot", "effect": "NoSchedule"}]));
    let objects = [node("a", json!([])), tainted, set, class, pod("web-0", "a", owner), pod("idle", "b", json!([]))];
    let cluster = json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string();
    let is_stranded = |defaults: &str| {
        let folder = folder(&[("c.json", &cluster), ("p.yaml", &policy(&format!("podDefaults: [{{{defaults}}}]")))]);
        let plan = berth(folder, "drain a --cluster c.json --policy p.yaml -o json").json();
        items(&plan["pods"]).iter().find(|pod| pod["name"] == "web-0").unwrap()["stranded"] == true
    };
    let (toleration, class) = ("tolerations: [{key: spot, operator: Exists}]", "priorityClassName: high");
    assert_eq!([toleration, class, &format!("{toleration}, {class}")].map(is_stranded), [true, true, false]);
}

#[test]
fn a_default_for_a_user_does_not_reach_the_pods_of_their_workload() {
    let pod_patches = |matching: &str| {
        let defaults = policy(&format!("podDefaults: [{{match: {{{matching}}}, priorityClassName: high}}]"));
        let folder = folder(&[("web.json", &web(json!({})).to_string()), ("p.yaml", &defaults)]);
        items(&berth(folder, "mutate web.json --diff --as ada --policy p.yaml -o json").json()["podPatches"]).len()
    };
    assert_eq!(["kinds: [Deployment]", "users: [ada]"].map(pod_patches), [1, 0]);
}
