//! A command, which remembers answers through a simulation's edits, says what a review says, which remembers nothing.

use std::borrow::Cow;
use std::collections::BTreeSet;

use fastrand::Rng;
use jiff::Timestamp;

use crate::admission::Provenance;
use crate::engine::{RunContext, judge, with_admitted_pods};
use crate::facts::{Facts, PoolSerials, PoolSource};
use crate::index::{Cluster, NodeSet};
use crate::model::label::{HOSTNAME, ZONE};
use crate::model::{Kind, Object, Pool, Provisioner, REQUIRED, TypeMeta, User};
use crate::scheduler::filters::Filters;
use crate::testing::devices::{CLAIMING, claim_template, device_class, gpus, held_by, request, slice};
use crate::testing::{cluster_with, node, node_pool, object, pod_in_state, policy_of, spread, storage_class, workload};
use crate::work::Allowance;

const NODES: u8 = 5;
const ANY_DISK: &str = "storageClassName: disk";

fn pick<'a>(rng: &mut Rng, choices: &[&'a str]) -> &'a str {
    rng.choice(choices).unwrap()
}

fn pod_fields(rng: &mut Rng) -> String {
    let key = pick(rng, &[HOSTNAME, ZONE]);
    let scope = ["", "namespaceSelector: {},", "namespaceSelector: {matchLabels: {open: a}},", "namespaces: [lab],"];
    let term = format!(
        "{{labelSelector: {{matchLabels: {{app: app}}}}, topologyKey: {key}, {} {}}}",
        pick(rng, &scope),
        pick(rng, &["", "mismatchLabelKeys: [team]"])
    );
    let [apart, near] =
        ["podAntiAffinity", "podAffinity"].map(|kind| format!("affinity: {{{kind}: {{{REQUIRED}: [{term}]}}}},"));
    let spread = spread(&format!("topologyKey: {key}, {}", pick(rng, &["", "nodeTaintsPolicy: Honor"]))) + ",";
    let (cpu, port) = (rng.u8(1..4), pick(rng, &["", "", "ports: [{hostPort: 80}]"]));
    format!(
        "{} {} containers: [{{name: app, resources: {{requests: {{cpu: {cpu}}}}}, {port}}}], priority: {}",
        pick(rng, &["", &apart, &apart, &near, &spread]),
        pick(rng, &["", "", &format!("nodeSelector: {{{ZONE}: a}},")]),
        rng.u8(1..4),
    )
}

fn free_volume(name: &str, size: u8, place: &str) -> String {
    let meta = format!("name: {name}, labels: {{size: s{size}}}");
    let terms = format!("[{{matchExpressions: [{{operator: In, key: {place}}}]}}]");
    let affinity = format!("{{required: {{nodeSelectorTerms: {terms}}}}}");
    let spec = format!("storageClassName: disk, capacity: {{storage: {size}Gi}}, nodeAffinity: {affinity}");
    object(Kind::PersistentVolume, &meta, &format!("spec: {{{spec}}}"))
}

fn disk(size: u8, wishes: &str) -> String {
    let spec = format!("{{{wishes}, resources: {{requests: {{storage: {size}Gi}}}}}}");
    format!("{{name: d{size}, ephemeral: {{volumeClaimTemplate: {{spec: {spec}}}}}}}")
}

/// One of a few names, so that it often replaces an earlier object.
fn any_object(rng: &mut Rng) -> String {
    let (number, node, zone) = (rng.u8(..8), format!("n{}", rng.u8(..NODES)), pick(rng, &["a", "b"]));
    let namespace = pick(rng, &["shop", "shop", "lab"]);
    let place =
        if rng.u8(..4) == 0 { format!("{ZONE}, values: [{zone}]") } else { format!("{HOSTNAME}, values: [{node}]") };
    match rng.u8(..14) {
        0..=2 => {
            let spec = pick(rng, &["", "", "", "taints: [{key: t, effect: NoSchedule}]"]);
            let meta = format!("name: {node}, labels: {{{HOSTNAME}: {node}, {ZONE}: {zone}}}");
            object(Kind::Node, &meta, &format!("spec: {{{spec}}}, status: {{allocatable: {{cpu: 4, pods: 9}}}}"))
        }
        3 => object(Kind::Namespace, &format!("name: {namespace}, labels: {{open: {zone}}}"), ""),
        4 | 5 => free_volume(&format!("v{number}"), rng.u8(1..4), &place),
        6 => slice(&node, &gpus(pick(rng, &["a", "aa"]))),
        7 => held_by(&format!("p{number}"), &node, "g0"),
        8 => {
            let zones = format!("requirements: [{{key: {ZONE}, operator: In, values: [{zone}]}}]");
            node_pool(&format!("pool{}", number % 4), &zones, pick(rng, &["", "limits: {cpu: 2}", "limits: {cpu: 0}"]))
        }
        _ => {
            let labels = format!("app: {}, team: {}", pick(rng, &["app", "app", "b"]), pick(rng, &["x", "w", "z"]));
            let meta = format!("name: p{number}, namespace: {namespace}, labels: {{{labels}}}");
            let phase = pick(rng, &["phase: Running", "phase: Running", "phase: Running", "phase: Succeeded"]);
            pod_in_state(&meta, &format!("nodeName: {node}, {}", pod_fields(rng)), phase)
        }
    }
}

fn any_asker(rng: &mut Rng) -> String {
    let selecting = [
        "matchLabels: {size: s3}",
        "matchExpressions: [{key: size, operator: In, values: [s1, s2]}]",
        "matchExpressions: [{key: size, operator: NotIn, values: [s2]}]",
    ];
    let selecting = format!("{ANY_DISK}, selector: {{{}}}", pick(rng, &selecting));
    let [one, selected, made] = [ANY_DISK, &selecting, "storageClassName: made"]
        .map(|wishes| format!("volumes: [{}]", disk(rng.u8(1..4), wishes)));
    let two = format!("volumes: [{}, {}]", disk(1, ANY_DISK), disk(2, ANY_DISK));
    let fields = format!("{}, {}", pod_fields(rng), pick(rng, &["", "", &one, &two, &selected, &made, CLAIMING]));
    workload("Deployment", "replicas: 2", &fields).replace("labels: {app: app}", "labels: {app: app, team: x}")
}

fn read(text: &str) -> Object {
    let cluster = cluster_with(text);
    let pod = cluster.pods.iter().next().map(|pod| pod.to_object(&cluster.nodes));
    let node = cluster.nodes.in_order().next().map(|node| node.to_object());
    pod.or(node).or_else(|| cluster.objects().next().cloned()).unwrap()
}

/// All that is said of a workload, one line for each reason, finding and pool.
fn answers(asker: &Object, context: RunContext<'_>, facts: Facts<'_>) -> Vec<String> {
    let names = |nodes: &NodeSet| facts.cluster.nodes.names(nodes).join(",");
    let request = context.request(asker, Provenance::DRAFT);
    let mut lines = with_admitted_pods(&request, facts, |pod| {
        let gone = Vec::from_iter(facts.cluster.pods.find("shop", "p0"));
        let filters = Filters::without(pod, pod.all_claims(), &gone);
        let result = filters.run();
        let mut lines = Vec::from_iter(result.rejected.iter().map(|(why, nodes)| format!("{why:?}: {}", names(nodes))));
        lines.extend(filters.preemptible_nodes(3, &result).map(|node| format!("preempts: {}", node.name())));
        lines.extend(filters.pools_now().growing().map(|offer| format!("grows: {}", offer.pool.name)));
        lines.extend(filters.pools_now().nearest().map(|miss| format!("misses: {:?}", miss.describe(facts))));
        lines
    })
    .remove(0);
    let findings = judge(&request, facts).findings;
    lines.extend(findings.iter().map(|finding| format!("{}: {}", finding.rule.id, finding.violation.message)));
    lines
}

fn capacity(name: &str, label: &str, size: u8) -> String {
    let fields = format!("storageClassName: made, capacity: {size}Gi, nodeTopology: {{matchLabels: {{{label}}}}}");
    object(Kind::CsiStorageCapacity, &format!("name: {name}"), &fields)
}

fn any_cluster(rng: &mut Rng) -> Cluster {
    let fixed = [
        storage_class("made", "lvm", ""),
        object(Kind::CsiDriver, "name: lvm", "spec: {storageCapacity: true}"),
        capacity("node", &format!("{HOSTNAME}: n0"), rng.u8(..4)),
        capacity("zone", &format!("{ZONE}: a"), rng.u8(..4)),
        storage_class("disk", "kubernetes.io/no-provisioner", ""),
        device_class(""),
        claim_template(&request("r", ""), ""),
    ];
    let mut cluster = cluster_with(&fixed.into_iter().chain((0..40).map(|_| any_object(rng))).collect::<String>());
    for kind in [Kind::PersistentVolume, Kind::ResourceSlice, Kind::ResourceClaim] {
        cluster.coverage.infer(kind);
    }
    cluster
}

#[test]
fn what_is_remembered_through_edits_is_what_would_be_worked_out_anew() {
    let (policy, user) = (policy_of(""), User::default());
    let context = RunContext::new(&policy, &user, Timestamp::UNIX_EPOCH);
    let mut met: BTreeSet<String> = BTreeSet::new();
    for seed in 0..25 {
        let rng = &mut Rng::with_seed(seed);
        let mut cluster = any_cluster(rng);
        let askers: Vec<Object> = (0..6).map(|_| read(&any_asker(rng))).collect();
        for edit in 0..40 {
            let object = read(&any_object(rng));
            match rng.u8(..4) {
                0 => cluster.suppose_gone(&object.type_meta, &object.meta.namespace, &object.meta.name),
                _ => cluster.suppose(object),
            }
            // Not each is asked after each edit, so that several edits pile up.
            for asker in askers.iter().skip(rng.usize(..3)).step_by(2) {
                let plenty = Allowance::in_all(i64::MAX);
                let anew = answers(asker, context, Facts { work: plenty.work(), ..context.facts(&cluster) });
                assert_eq!(answers(asker, context, context.facts(&cluster)), anew, "seed {seed}, edit {edit}");
                met.extend(anew.iter().filter_map(|line| Some(line.split_once(':')?.0.to_owned())));
            }
        }
    }
    let filters =
        ["Spread", "PodAffinity", "PodAntiAffinity", "ExistingAntiAffinity", "NoVolume", "NoDevices", "Ports"];
    for expected in filters.into_iter().chain(["NoStorage", "preempts", "grows", "misses", "anti-affinity-rollout"]) {
        assert!(met.contains(expected), "{expected} is not among {met:?}");
    }
}

#[test]
fn a_free_volume_that_moves_to_another_zone_is_looked_for_there() {
    let node =
        |name: &str| object(Kind::Node, &format!("name: {name}, labels: {{{HOSTNAME}: {name}, {ZONE}: {name}}}"), "");
    let zonal = |zone: &str| free_volume("zonal", 1, &format!("{ZONE}, values: [{zone}]"));
    let own_disk = free_volume("own", 1, &format!("{HOSTNAME}, values: [c]"));
    let class = storage_class("disk", "kubernetes.io/no-provisioner", "");
    let mut cluster = cluster_with(&[class, node("a"), node("b"), node("c"), zonal("a"), own_disk].concat());
    cluster.coverage.infer(Kind::PersistentVolume);
    let (policy, user) = (policy_of(""), User::default());
    let context = RunContext::new(&policy, &user, Timestamp::UNIX_EPOCH);
    let asker = read(&workload("Deployment", "replicas: 1", &format!("volumes: [{}]", disk(1, ANY_DISK))));
    assert_eq!(answers(&asker, context, context.facts(&cluster))[0], "NoVolume: b");
    cluster.suppose(read(&zonal("b")));
    assert_eq!(answers(&asker, context, context.facts(&cluster))[0], "NoVolume: a");
}

#[test]
fn a_node_group_is_asked_for_devices_again_by_another_claim_and_when_a_node_goes() {
    let names = ["a", "b", "c"];
    let nodes = names.map(|name| node(name, "", "")).concat();
    let wanting = |name: &str, count: u8| {
        claim_template(&request("r", &format!("count: {count}")), "").replace("name: t", &format!("name: {name}"))
    };
    let devices = [device_class(""), slice("b", &gpus("a")), wanting("one", 1), wanting("two", 2)].concat();
    let mut cluster = cluster_with(&(nodes + &devices));
    cluster.coverage.infer(Kind::ResourceSlice);
    let (policy, user) = (policy_of(""), User::default());
    let context = RunContext::new(&policy, &user, Timestamp::UNIX_EPOCH);
    // A simulation keeps its pools through edits.
    let pools = names.map(|name| Cow::Owned(Pool::new(name, Provisioner::Managed(HOSTNAME))));
    let serials = PoolSerials::default();
    let growing = |template: &str, cluster: &Cluster| {
        let claims = CLAIMING.replace("Name: t", &format!("Name: {template}"));
        let facts = Facts { pool_source: PoolSource::Simulation(&pools, Some(&serials)), ..context.facts(cluster) };
        let lines = answers(&read(&workload("Deployment", "replicas: 1", &claims)), context, facts);
        String::from_iter(lines.iter().filter_map(|line| line.strip_prefix("grows: ")))
    };
    assert_eq!(growing("two", &cluster), "");
    assert_eq!(growing("one", &cluster), "b");
    cluster.suppose_gone(&TypeMeta::of(Kind::Node), "", "c");
    assert_eq!(growing("two", &cluster), "c", "nothing shows any more which devices it has");
}
