//! Each rule at its edges. The plain bad and good examples are run by the catalogue test in tests/cli.

use super::RULES;
use crate::engine::tests::{Scenario, pod, pod_with, ports, terms, workload};
use crate::model::{PREFERRED, REQUIRED};

fn alone() -> Scenario {
    Scenario::default()
}

fn namespace(annotations: &str) -> String {
    let annotations = annotations
        .replace("OPENSHIFT", "openshift.io/node-selector")
        .replace("ALPHA/", "scheduler.alpha.kubernetes.io/");
    format!("---\n{{apiVersion: v1, kind: Namespace, metadata: {{name: shop, annotations: {{{annotations}}}}}}}\n")
}

fn node(name: &str, labels: &str, spec: &str) -> String {
    format!(
        "---\n{{apiVersion: v1, kind: Node, metadata: {{name: {name}, labels: {{kubernetes.io/hostname: {name}, {labels}}}}}, spec: {{{spec}}}}}\n"
    )
}

const MASTER: &str = "node-role.kubernetes.io/control-plane: ''";
const GENERAL: &str = "nodeSelector: {pool: general}";

#[test]
fn the_catalogue_is_consistent() {
    assert!(RULES.len() <= 64, "`Skipped` has room for 64 rules");
    for (index, rule) in RULES.iter().enumerate() {
        assert!(RULES[..index].iter().all(|earlier| earlier.id != rule.id));
        assert!(rule.follows.iter().all(|id| super::Rule::find(id).is_some()), "{}", rule.id);
    }
}

#[test]
fn namespace_annotations() {
    for empty in ["OPENSHIFT: ' '", "OPENSHIFT: ", "OPENSHIFT: a=b, ALPHA/node-selector: ''"] {
        alone().expect(&namespace(empty), "deny:namespace-empty-selector");
    }
    for invalid in [
        "ALPHA/node-selector: ' '",
        "OPENSHIFT: 'a=b,'",
        "OPENSHIFT: a!=b",
        "OPENSHIFT: a==b",
        "OPENSHIFT: true",
        "OPENSHIFT: a=b, ALPHA/node-selector: a=c",
        "ALPHA/tolerationsWhitelist: '{}'",
        "ALPHA/defaultTolerations: [{key: a}]",
    ] {
        alone().expect(&namespace(invalid), "deny:namespace-invalid-annotation");
    }
    alone()
        .expect(&namespace("OPENSHIFT: ' a = , a=c'"), "")
        .expect(&namespace("OPENSHIFT: '', ALPHA/node-selector: a=c"), "");
    alone()
        .expect(&namespace(r#"ALPHA/defaultTolerations: '[{"operator": "Exists"}]'"#), "deny:namespace-control-plane");
    let open = Scenario::in_cluster().with(&node("open", &format!("{MASTER}, disk: ssd"), ""));
    open.expect(&namespace("OPENSHIFT: disk=ssd"), "")
        .under("defaultNodeSelector: pool=general")
        .expect(&namespace("OPENSHIFT: disk=ssd"), "deny:namespace-control-plane");
    Scenario::in_cluster()
        .under("nodePools: [{name: p, labels: {pool: [x, z]}}]")
        .expect(&namespace("OPENSHIFT: pool=z"), "");
}

#[test]
fn invalid_selectors_are_reported_once_and_as_nothing_else() {
    let affinity = |inner: &str| format!("affinity: {{nodeAffinity: {{{inner}}}}}");
    for fields in [
        "nodeSelector: [a]".into(),
        "nodeSelector: {a: 1.5}".into(),
        "nodeSelector: {a: 'b c'}".into(),
        "nodeSelector: a=b".into(),
        "tolerations: {key: a}".into(),
        "tolerations: [{value: a}]".into(),
        "tolerations: [{key: a, operator: Exists, value: b}]".into(),
        "tolerations: [{key: a, effect: Noschedule}]".into(),
        "tolerations: [{key: a, tolerationSeconds: 5}]".into(),
        "tolerations: [{key: a, operator: Gt, value: '1'}]".into(),
        terms(&[]),
        terms(&["{key: a, operator: In}"]),
        terms(&["{key: a, operator: In, values: b}"]),
        terms(&["{key: a, operator: in, values: [b]}"]),
        terms(&["{key: a, operator: Gt, values: ['-1']}"]),
        terms(&["{key: a, operator: Exists}", "{key: a, operator: Lt, values: [x]}"]),
        affinity(&format!("{REQUIRED}: {{nodeSelectorTerms: [{{matchExpressions: {{key: a}}}}]}}")),
        affinity(&format!(
            "{REQUIRED}: {{nodeSelectorTerms: [{{matchFields: [{{key: a, operator: In, values: [b]}}]}}]}}"
        )),
        affinity(&format!(
            "{PREFERRED}: [{{weight: 0, preference: {{matchExpressions: [{{key: a, operator: Exists}}]}}}}]"
        )),
        format!("affinity: {{podAntiAffinity: {{{REQUIRED}: [{{labelSelector: {{}}}}]}}}}"),
    ] {
        Scenario::in_cluster().expect(&pod(&fields), "deny:selector-invalid");
    }
    Scenario { is_admission: true, ..alone() }.expect(&pod("tolerations: [{key: a, operator: Gt, value: '1'}]"), "");
}

#[test]
fn misplaced_fields_and_their_lookalikes() {
    for (fields, hint) in [
        ("nodeselector: {a: b}", "write `nodeSelector`"),
        ("toleration: []", "write `tolerations`"),
        ("afinity: {}", "write `affinity`"),
        ("nodeAffinity: {}", "move it to `spec.affinity.nodeAffinity`"),
        ("affinity: {nodeSelector: {a: b}}", "move it to `spec.nodeSelector`"),
        ("affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecutio: {}}}", REQUIRED),
        ("containers: [{hostPort: 80}]", "ports[].hostPort"),
        ("containers: [{ports: [{hostport: 80}]}]", "write `hostPort`"),
        ("nodeSelector: , disk: ssd", "indent `disk` under `nodeSelector`"),
    ] {
        alone().expect(&pod(fields), "deny:misplaced-field").says(&pod(fields), hint);
    }
    alone().expect(&workload("Deployment", "nodeSelector: {a: b}", ""), "deny:misplaced-field");
    alone().expect(&pod_with("name: p, labels: {nodeSelector: {a: b}}", ""), "deny:misplaced-field");
    let innocent =
        "hostPID: true, hostPid: true, nodeSelector: , volumes: [{hostPath: {path: /}}], affinity: {podAffinity: {}}";
    alone().expect(&pod_with("name: p, labels: {affinity: x}, annotations: {tolerations: x}", innocent), "");
    let fleet = "{apiVersion: example.com/v1, kind: Fleet, spec: {nodeSelector: {a: b}, ships: [{template: {spec: {nodeSelectors: {}}}}]}}";
    let custom = "workloadKinds: [{group: example.com, kind: Fleet, podTemplates: ['spec.ships[].template']}]";
    alone().expect(fleet, "").under(custom).expect(fleet, "deny:misplaced-field");
}

#[test]
fn duplicate_keys_matter_only_if_they_differ() {
    alone().expect(&pod("nodeSelector: {a: b, a: c}"), "deny:duplicate-key");
    alone().expect(&pod("nodeSelector: {a: b}}, spec: {containers: []"), "deny:duplicate-key");
    alone().expect(&pod("containers: [{ports: [{hostPort: 80, hostPort: 81}]}]"), "deny:duplicate-key");
    alone().expect(&pod("nodeSelector: {a: b}, nodeSelector: {a: b}, hostname: a, hostname: b"), "");
}

#[test]
fn affinity() {
    let is =
        |key: &str, operator: &str, value: &str| format!("{{key: {key}, operator: {operator}, values: ['{value}']}}");
    let between = |low, high| format!("{}, {}", is("n1", "Gt", low), is("n1", "Lt", high));
    alone()
        .expect(&pod(&terms(&[&between("3", "4")])), "deny:affinity-unsatisfiable")
        .expect(&pod(&terms(&[""])), "deny:affinity-unsatisfiable");
    alone().expect(&pod(&format!("nodeSelector: {{n1: '04'}}, {}", terms(&[&between("3", "5")]))), "");
    alone().expect(&pod(&terms(&[&is("a", "In", "b"), ""])), "warn:affinity-dead-term");
    let prefers = format!(
        "nodeSelector: {{a: b}}, affinity: {{nodeAffinity: {{{PREFERRED}: [{{weight: 1, preference: {{matchExpressions: [{}]}}}}]}}}}",
        is("a", "In", "c")
    );
    alone().expect(&pod(&prefers), "warn:affinity-dead-term");
    let narrower = format!("{}, {}", is("a", "In", "b"), is("c", "In", "d"));
    alone().expect(&pod(&terms(&[&is("a", "In", "b"), &narrower])), "warn:affinity-no-effect");
    alone().expect(&pod(&terms(&[&is("a", "NotIn", "b"), &is("c", "NotIn", "d")])), "");
    // As the validating webhook sees a Pod: with the namespace's selector merged in.
    let merged = pod(&format!("nodeSelector: {{a: b}}, {}", terms(&[&is("a", "In", "c")])));
    alone().with(&namespace("OPENSHIFT: a=b")).expect(&merged, "deny:selector-conflict");
    let off_both = "{key: node-role.kubernetes.io/master, operator: DoesNotExist}, {key: node-role.kubernetes.io/control-plane, operator: DoesNotExist}";
    alone().expect(&pod(&terms(&[off_both])), "");
}

#[test]
fn no_matching_node_gives_the_nearest_miss() {
    let spread = "topologySpreadConstraints: [{maxSkew: 1, topologyKey: rack, whenUnsatisfiable: DoNotSchedule}]";
    for (fields, words) in [
        ("nodeSelector: {pol: edge}", "no node has `pol`; 4 nodes have `pool`"),
        ("nodeSelector: {disk: ssd, pool: edge}", "1 node has `disk=ssd` (worker-1), but not `pool=edge`"),
        ("nodeSelector: {pool: gpu}", "tolerate `{key: dedicated, value: \"gpu\", effect: NoSchedule}`"),
        (
            "containers: [{resources: {limits: {memory: 20Gi}}}]",
            "20Gi of `memory`, and the nodes that it may use have at most 16Gi",
        ),
        (spread, "topology key `rack`"),
        ("nodeName: workr-1", "did you mean `worker-1`"),
    ] {
        Scenario::in_cluster().says(&pod(fields), words);
    }
    let pools =
        |pool: &str| Scenario::in_cluster().under(&format!("nodePools: [{{name: p, labels: {{pool: new}}, {pool}}}]"));
    let wants =
        pod("nodeSelector: {pool: new, kubernetes.io/arch: arm64}, containers: [{resources: {requests: {cpu: 9}}}]");
    pools("").expect(&wants, "").expect(&pod("nodeSelector: {pool: new, disk: ssd}"), "warn:no-matching-node");
    for limit in ["allocatable: {cpu: 8}", "taints: [t]", "maxNodes: 0"] {
        pools(limit).expect(&wants, "warn:no-matching-node");
    }
    Scenario::in_cluster().expect(&pod("schedulerName: other, nodeSelector: {a: b}"), "");
    let class = "{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: kata}, scheduling: {nodeSelector: {kata: 'true'}}}";
    Scenario::in_cluster()
        .with(class)
        .says(&pod("runtimeClassName: kata"), "no node has `kata` (from the RuntimeClass)");
}

#[test]
fn control_plane() {
    let blanket = "tolerations: [{operator: Exists}]";
    alone()
        .expect(&pod(&format!("{blanket}, nodeSelector: {{kubernetes.io/os: linux}}")), "warn:control-plane-tolerated");
    alone()
        .expect(&pod(&format!("{blanket}, {GENERAL}")), "")
        .expect(&pod("tolerations: [{operator: Exists, effect: NoExecute}]"), "");
    Scenario::in_cluster().expect(
        &pod(&format!("{blanket}, nodeSelector: {{kubernetes.io/hostname: control-1}}")),
        "deny:control-plane-requested",
    );
    let small = alone().with(&node("m", &format!("{MASTER}, big: x"), ""));
    small.expect(&pod("nodeSelector: {big: x}"), "");
    // A worker that is only cordoned still counts as somewhere else to go.
    let with_worker = small.with(&node("w", "", "unschedulable: true"));
    with_worker
        .expect(&pod("nodeSelector: {big: x}"), "deny:control-plane-requested")
        .expect(&pod(""), "warn:control-plane-reachable");
    with_worker
        .under("mutations: {avoid-control-plane: true}")
        .with(&node("w", "", ""))
        .expect(&workload("Deployment", "", ""), "");
    let binding = |node: &str| {
        format!(
            "{{apiVersion: v1, kind: Binding, metadata: {{name: p, namespace: ingress}}, target: {{name: {node}}}}}"
        )
    };
    Scenario::in_cluster().expect(&binding("edge-1"), "").expect(&binding("worker-1"), "deny:node-name-bypass");
}

#[test]
fn host_ports() {
    let container =
        |name: &str, port: &str| format!("{{name: {name}, ports: [{{containerPort: 80, hostPort: 80, {port}}}]}}");
    let sidecar = container("s", "").replacen('{', "{restartPolicy: Always, ", 1);
    for (init, containers, expected) in [
        (String::new(), [container("a", "hostIP: 10.0.0.1"), container("b", "")].join(","), "deny:host-port-duplicate"),
        (String::new(), [container("a", "hostIP: '::'"), container("b", "hostIP: 'fd00::1'")].join(","), ""),
        (container("i", ""), container("a", ""), ""),
        (sidecar.clone(), container("a", ""), "deny:host-port-duplicate"),
        ([sidecar.clone(), container("i", "")].join(","), String::new(), "deny:host-port-duplicate"),
        ([container("i", ""), sidecar].join(","), String::new(), ""),
    ] {
        alone().expect(&pod(&format!("initContainers: [{init}], containers: [{containers}]")), expected);
    }
    let dns = |protocol: &str| {
        pod(&format!("hostNetwork: true, initContainers: [{{ports: [{{containerPort: 53, protocol: {protocol}}}]}}]"))
    };
    alone()
        .under("hostPorts: {allow: [53/UDP]}")
        .expect(&dns("UDP"), "")
        .expect(&dns("TCP"), "deny:host-port-forbidden");
    let router = pod(&format!("nodeSelector: {{pool: edge}}, {}", ports(&[443])));
    Scenario::in_cluster().says(&router, "ingress/router-0");
    Scenario { is_admission: true, ..Scenario::in_cluster() }
        .says(&router, "443/TCP by a pod of another namespace on edge-1 |");
}

#[test]
fn rollouts_are_stuck_exactly_when_nodes_and_unavailable_do_not_exceed_replicas() {
    for (replicas, nodes, limits, is_stuck) in [
        (3, 3, "", true),
        (3, 4, "", false),
        (4, 4, "", false),
        (4, 3, "", true),
        (3, 3, "maxSurge: 0, maxUnavailable: 25%", false),
        (3, 3, "maxSurge: 100%, maxUnavailable: 0", true),
        (3, 2, "maxSurge: 0, maxUnavailable: 1", true),
        (3, 2, "maxUnavailable: 2", false),
        (0, 1, "", false),
    ] {
        let cluster: String = (0..nodes).map(|number| node(&format!("n{number}"), "", "")).collect();
        let deployment = workload(
            "Deployment",
            &format!("replicas: {replicas}, strategy: {{rollingUpdate: {{{limits}}}}}"),
            &ports(&[80]),
        );
        alone()
            .with(&cluster)
            .under("rules: {host-port-capacity: ignore}")
            .expect(&deployment, if is_stuck { "warn:host-port-rollout" } else { "" });
    }
    let on_two = format!("{GENERAL}, {}", ports(&[80]));
    Scenario::in_cluster().expect(&workload("Deployment", "replicas: 3", &on_two), "warn:host-port-capacity");
    Scenario::in_cluster().expect(
        &workload("DeploymentConfig", "replicas: 2, strategy: {rollingParams: {maxSurge: 1}}", &on_two),
        "warn:host-port-rollout",
    );
    Scenario::in_cluster()
        .under("nodePools: [{name: p, labels: {pool: general}, maxNodes: 3}]")
        .expect(&workload("Deployment", "replicas: 2", &on_two), "");
    let apart = |extra: &str| {
        format!(
            "{GENERAL}, affinity: {{podAntiAffinity: {{{REQUIRED}: [{{labelSelector: {{matchLabels: {{app: app}}}}, topologyKey: disk, {extra}}}]}}}}"
        )
    };
    Scenario::in_cluster().expect(&workload("StatefulSet", "replicas: 3", &apart("")), "warn:anti-affinity-rollout");
    for harmless in ["matchLabelKeys: [pod-template-hash]", "namespaces: [other]"] {
        Scenario::in_cluster().expect(&workload("Deployment", "replicas: 2", &apart(harmless)), "");
    }
}

#[test]
fn volumes_and_evictions() {
    let claim =
        "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data-app-1}, spec: {volumeName: ledger-disk}}";
    let stateful = |replicas: u32| {
        workload(
            "StatefulSet",
            &format!("replicas: {replicas}, volumeClaimTemplates: [{{metadata: {{name: data}}}}]"),
            "nodeSelector: {disk: hdd}",
        )
    };
    Scenario::in_cluster().with(claim).expect(&stateful(1), "").expect(&stateful(2), "warn:volume-node-conflict");

    let eviction = |name: &str| format!("{{apiVersion: policy/v1, kind: Eviction, metadata: {{name: {name}}}}}");
    for draining in ["unschedulable: true", "taints: [{key: karpenter.sh/disrupted, effect: NoSchedule}]"] {
        let scenario = Scenario::in_cluster().with(&node("worker-1", "", draining));
        scenario.expect(&eviction("gallery-0"), "warn:eviction-local-storage");
        scenario.under("evictions: {guardDrains: true}").expect(&eviction("gallery-0"), "deny:eviction-local-storage");
    }
    let uploads = "nodeName: worker-1, volumes: [{name: v, persistentVolumeClaim: {claimName: uploads}}]";
    for unharmed in [
        pod_with("name: app, deletionTimestamp: '2026-01-01T00:00:00Z'", uploads),
        pod(uploads).replace("kind: Pod", "kind: Pod, status: {phase: Succeeded}"),
        pod(&format!("{uploads}, nodeSelector: {{disk: ssd}}")),
        pod("nodeName: worker-1, volumes: [{name: v, ephemeral: {}}]"),
        String::new(),
    ] {
        Scenario::in_cluster().with(&unharmed).expect(&eviction("app"), "");
    }
    let csi = |key: &str, value: &str| {
        let affinity = format!(
            "{{required: {{nodeSelectorTerms: [{{matchExpressions: [{{key: {key}, operator: In, values: [{value}]}}]}}]}}}}"
        );
        Scenario::in_cluster().with(&format!("{{apiVersion: v1, kind: PersistentVolume, metadata: {{name: ledger-disk}}, spec: {{csi: {{}}, nodeAffinity: {affinity}}}}}"))
    };
    csi("disk", "ssd").expect(&eviction("ledger-0"), "warn:eviction-pinned-volume");
    csi("pool", "general").expect(&eviction("ledger-0"), "");
}

#[test]
fn budgets() {
    let budget = |name: &str, limit: &str| {
        format!(
            "---\n{{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {{name: {name}}}, spec: {{selector: {{matchLabels: {{app: app}}}}, {limit}}}}}\n"
        )
    };
    let three = alone().with(&workload("Deployment", "replicas: 3", ""));
    for (limit, blocks) in [
        ("minAvailable: 3", true),
        ("minAvailable: 2", false),
        ("minAvailable: 67%", true),
        ("minAvailable: 66%", false),
        ("maxUnavailable: 1%", false),
        ("maxUnavailable: 0%", true),
    ] {
        three.expect(&budget("a", limit), if blocks { "warn:budget-blocks-drain" } else { "" });
    }
    alone()
        .expect(&budget("a", "minAvailable: 3"), "")
        .expect(&budget("a", "minAvailable: 100%"), "warn:budget-blocks-drain");
    let guarded = three.with(&budget("a", "minAvailable: 2"));
    guarded.expect(&budget("a", "minAvailable: 1"), "").says(&budget("b", "minAvailable: 1"), "two budgets");
    guarded
        .under("rules: {budget-blocks-drain: deny}")
        .expect(&workload("Deployment", "replicas: 2", ""), "warn:budget-blocks-drain");
    alone().with(&pod_with("name: p, labels: {app: app}", "")).says(&budget("a", "maxUnavailable: 1"), "no controller");
}
