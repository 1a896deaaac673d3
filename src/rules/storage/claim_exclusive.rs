//! The scheduler ignores ReadWriteOnce. The second pod gets another node, and waits there for a disk that never comes.

use foldhash::HashSet;

use crate::admission::{Context, with_pods_of};
use crate::check::{Check, Missing, Needs, OffendingValue, Reporter, Rule, Topic};
use crate::facts::{Access, Claim, ClaimState};
use crate::fit::{Capacity, Limit};
use crate::index::{NodeSet, PodRef};
use crate::model::{Kind, Link, Object, PodSpec, label};
use crate::policy::Action;
use crate::rules::NO_ROOM;
use crate::rules::shared::{report_shortage, report_stuck_update};
use crate::scheduler::AdmittedPod;
use crate::syntax::FieldPath;
use crate::text::quoted;
use crate::work::Cost;

pub(super) const RULE: Rule = Rule {
    id: "claim-exclusive",
    summary: "pods that must run at once mount a claim that only one pod, or one node, can have",
    topic: Topic::Prediction,
    default: Action::Warn,
    for_daemonsets: None,
    follows: NO_ROOM,
    checks: &[Check::Pod(Needs::WholeObject, check)],
    page: include_str!("claim_exclusive.md"),
};

/// A claim of the pod that not all pods can use at once.
struct Exclusive<'p, 'a> {
    pod: &'p AdmittedPod<'a>,
    claim: &'p Claim<'a>,
    /// Else it is for one node.
    is_for_one_pod: bool,
}

fn check(cx: &Context<'_>, pod: &AdmittedPod<'_>, report: &mut Reporter<'_>) {
    // A managed pod or ReplicaSet would clash with its own siblings. Its workload gets the finding instead.
    if pod.claims().is_empty() || pod.is_bound() || pod.object.is_managed() || pod.is_idle() {
        return;
    }
    let claims: Vec<(&Claim<'_>, Access)> =
        pod.facts.work.each(pod.claims(), Cost::BUILD).map(|claim| (claim, claim.access(pod.facts))).collect();
    let has_volume_on_a_node = claims.iter().any(|(_, access)| matches!(access, Access::OnNode | Access::Unknown));
    let mut seen = HashSet::default();
    for (claim, access) in claims {
        if matches!(claim.state, ClaimState::Unknown) {
            report.skip(Missing::of_kind(Kind::PersistentVolumeClaim, pod.facts));
        }
        if access == Access::Unknown {
            report.skip(Missing::of_kind(Kind::StorageClass, pod.facts));
        }
        let is_for_one_pod = access == Access::OnePod;
        if !(is_for_one_pod || access == Access::Attached) || !seen.insert(&claim.name) {
            continue;
        }
        let exclusive = Exclusive { pod, claim, is_for_one_pod };
        let are_together = !is_for_one_pod && (has_volume_on_a_node || keeps_to_one_node(pod));
        // One fix does for all its claims.
        if !are_together && exclusive.check_own_pods(report) {
            return;
        }
        if (is_for_one_pod || !has_volume_on_a_node) && exclusive.check_others(cx, report) {
            return;
        }
    }
}

fn keeps_to_one_node(pod: &AdmittedPod<'_>) -> bool {
    pod.pinned_to().is_some() || follows_a_pod(pod.spec) || only_node(pod).is_some()
}

/// Whether it must share its node with certain pods, which is how people hold the users of a disk together.
fn follows_a_pod(spec: &PodSpec) -> bool {
    spec.affinity.pod_affinity.required.iter().any(|term| term.topology_key == label::HOSTNAME)
}

/// The name of the one node that it can use, as far as that can be told.
fn only_node<'a>(pod: &AdmittedPod<'a>) -> Option<&'a str> {
    let Some(nodes) = pod.facts.known_nodes() else { return pod.pinned_to() };
    let usable = pod.nodes_after_volumes();
    let first = usable.iter().next()?;
    (usable.len() == 1 && !pod.pools_ever(pod.all_claims()).can_grow()).then(|| nodes.name(first))
}

impl Exclusive<'_, '_> {
    /// Says whether it has reported anything, as `check_others` does.
    fn check_own_pods(&self, report: &mut Reporter<'_>) -> bool {
        let Self { pod, claim, is_for_one_pod } = *self;
        let capacity = Capacity { pods: 1, limit: Limit::Claim { name: &claim.name, is_for_one_pod } };
        if pod.is_daemon_set() && only_node(pod).is_none() {
            let message =
                format!("{}, so the DaemonSet's pods on all other nodes will not start", capacity.describe(pod));
            report.violation(self.offending(), self.path(), message).hint(capacity.remedy());
            return true;
        }
        let Some(replicas) = report.replicas_of(pod) else { return false };
        let violation = if replicas.most > 1 {
            report_shortage(pod, &capacity, self.offending(), report)
        } else {
            report_stuck_update(pod, &capacity, self.offending(), report)
        };
        violation.map(|violation| violation.related(self.path(), "all its pods mount this")).is_some()
    }

    fn check_others(&self, cx: &Context<'_>, report: &mut Reporter<'_>) -> bool {
        let Some(other) = self.other_user(cx) else { return false };
        let (outcome, hint) = if self.is_for_one_pod {
            ("whichever comes second will stay Pending", "give each its own claim, or use a ReadWriteMany one")
        } else {
            (
                "whichever comes second will not start on another node (Multi-Attach error)",
                "use a ReadWriteMany claim, or hold both to one node with a required pod affinity",
            )
        };
        report
            .violation(self.offending(), self.path(), format!("{other} also mounts {}, so {outcome}", self.describe()))
            .hint(hint);
        true
    }

    /// Another workload, or else a pod, that has to run at the same time and may be kept from the claim.
    fn other_user(&self, cx: &Context<'_>) -> Option<String> {
        let Self { pod, claim, .. } = self;
        let link = Link::Mounts { namespace: pod.namespace().into(), claim: claim.name.clone() };
        let mut workloads = pod.facts.linked(&link)?;
        workloads.retain(|other| !other.is_managed() && other.identity() != pod.object.identity());
        let clashes = |other: &&&Object| {
            run_at_once(pod.object, other)
                && !is_told_instead(cx, other)
                && !self.joins_the_pods_of(other)
                && with_pods_of(other, cx.effective, cx.facts, |theirs| {
                    !theirs.is_idle() && self.clashes_with(theirs.spec, only_node(theirs))
                })
                .contains(&true)
        };
        if let Some(other) = workloads.iter().find(clashes) {
            return Some(other.reference().to_string());
        }
        let cluster = pod.facts.cluster;
        let mut holders = cluster.pods.mounting(pod.namespace(), &claim.name, pod.facts.work);
        holders.retain(|holder| {
            let mut judged = pod.facts.work.each(workloads.iter().chain([&pod.object]), Cost::COPY);
            is_staying(*holder) && !judged.any(|workload| cluster.belongs_to(*holder, workload))
        });
        holders.retain(|holder| self.clashes_with(holder.spec(), holder.node().map(|node| cluster.nodes.name(node))));
        let first = holders.iter().map(|holder| holder.name()).min()?;
        (pod.object.kind() != Kind::Job).then(|| format!("Pod {}/{first}", pod.namespace()))
    }

    /// Whether it is a helper pod, pinned to the node where another workload runs now.
    fn joins_the_pods_of(&self, other: &Object) -> bool {
        let pod = self.pod;
        if self.is_for_one_pod || pod.object.kind() != Kind::Pod {
            return false;
        }
        let Some(name) = pod.pinned_to() else { return false };
        let nodes: NodeSet = pod.facts.pods_of(other).into_iter().filter_map(PodRef::node).collect();
        !nodes.is_empty() && nodes.is_within(&pod.nodes().named(name))
    }

    /// `node` is the one that the other pod is held to, if any.
    fn clashes_with(&self, other: &PodSpec, node: Option<&str>) -> bool {
        let share_a_node =
            follows_a_pod(other) || follows_a_pod(self.pod.spec) || (node.is_some() && node == only_node(self.pod));
        let has_no_node = self.pod.facts.known_nodes().is_some() && self.pod.nodes_after_volumes().is_empty();
        self.is_for_one_pod || !(share_a_node || has_no_node)
    }

    /// "the ReadWriteOnce claim `data`".
    fn describe(&self) -> String {
        let mode = if self.is_for_one_pod { "ReadWriteOncePod" } else { "ReadWriteOnce" };
        format!("the {mode} claim {}", quoted(&self.claim.name))
    }

    fn offending(&self) -> OffendingValue {
        OffendingValue::Name(self.claim.name.clone())
    }

    fn path(&self) -> FieldPath {
        self.claim.path(self.pod.spec_path())
    }
}

/// A Job is mostly run before or after the others, and CronJobs take turns with each other.
fn run_at_once(one: &Object, other: &Object) -> bool {
    let stays = |object: &Object| object.kind().has_replicas() || matches!(object.kind(), Kind::DaemonSet | Kind::Pod);
    let comes_back = |object: &Object| stays(object) || (object.kind() == Kind::CronJob && !object.is_suspended());
    (stays(one) && comes_back(other)) || (stays(other) && comes_back(one))
}

/// Of two workloads that are judged together, only the later one gets the finding.
fn is_told_instead(cx: &Context<'_>, other: &Object) -> bool {
    let is_judged_too = cx.provenance.is_stored() || cx.facts.is_rewritten(other);
    is_judged_too && other.identity() > cx.object.identity()
}

fn is_staying(pod: PodRef<'_>) -> bool {
    pod.is_running() && pod.owner().is_none_or(|owner| owner.known_kind() != Kind::Job)
}

#[cfg(test)]
mod tests {
    use insta::assert_snapshot;
    use rstest::rstest;

    use crate::model::REQUIRED;
    use crate::testing::{
        Scenario, alone, claim, in_cluster, mounting, named, node, owned_by, pod, pod_with, workload,
    };

    const ONCE: &str = "accessModes: [ReadWriteOnce]";
    const NO_ATTACHING: &str = "{apiVersion: storage.k8s.io/v1, kind: CSIDriver, metadata: {name: disk.example.com},
        spec: {attachRequired: false}}";
    const FOLDER: &str = "{apiVersion: v1, kind: PersistentVolume, metadata: {name: folder},
        spec: {storageClassName: manual, hostPath: {path: /srv}}}";

    fn beside_claim(spec: &str) -> Scenario {
        alone().beside(&claim("files", spec))
    }

    fn user(kind: &str, spec: &str, more: &str) -> String {
        workload(kind, spec, &[&mounting("files"), more].join(", "))
    }

    #[test]
    fn a_rolling_update_needs_no_cluster() {
        assert_snapshot!(beside_claim(ONCE).report(&user("Deployment", "", "")), @"
        warn[claim-exclusive]: only one node can mount the ReadWriteOnce claim `files`, so an update can
            hang for ever (Multi-Attach error): with 1 replica and `maxUnavailable: 25%`, no old pod stops
            before a new one runs
        at spec.strategy.rollingUpdate.maxUnavailable
        at spec.template.spec.volumes[0].persistentVolumeClaim.claimName all its pods mount this
        help: set `maxUnavailable: 1` in `spec.strategy.rollingUpdate`, or `spec.strategy: {type: Recreate}`
        ");
    }

    #[test]
    fn a_claim_for_one_pod_hangs_even_on_one_node() {
        let manifest = user("Deployment", "", "nodeSelector: {kubernetes.io/hostname: a}");
        assert_snapshot!(beside_claim("accessModes: [ReadWriteOncePod]").report(&manifest), @"
        warn[claim-exclusive]: only one pod can mount the ReadWriteOncePod claim `files`, so an update will
            never finish: with 1 replica and `maxUnavailable: 25%`, no old pod stops before a new one runs
        at spec.strategy.rollingUpdate.maxUnavailable
        at spec.template.spec.volumes[0].persistentVolumeClaim.claimName all its pods mount this
        help: set `maxUnavailable: 1` in `spec.strategy.rollingUpdate`, or `spec.strategy: {type: Recreate}`
        ");
    }

    #[test]
    fn replicas_share_it() {
        let scenario = in_cluster().with(&claim("files", ONCE)).at_webhook();
        assert_snapshot!(scenario.report(&user("StatefulSet", "replicas: 2", "")), @"
        warn[claim-exclusive]: only one node can mount the ReadWriteOnce claim `files`, so of 2 replicas,
            those on other nodes will not start (Multi-Attach error)
        at spec.replicas
        at spec.template.spec.volumes[0].persistentVolumeClaim.claimName all its pods mount this
        help: use a ReadWriteMany claim, or a StatefulSet with `volumeClaimTemplates`; or set `replicas: 1`
        ");
    }

    #[test]
    fn of_two_workloads_one_is_told() {
        let first = named("a", &user("StatefulSet", "", ""));
        let second = named("b", &user("StatefulSet", "", ""));
        assert_snapshot!(alone().beside(&(claim("files", ONCE) + &first)).report(&second), @"
        warn[claim-exclusive]: StatefulSet shop/a also mounts the ReadWriteOnce claim `files`, so whichever
            comes second will not start on another node (Multi-Attach error)
        at spec.template.spec.volumes[0].persistentVolumeClaim.claimName
        help: use a ReadWriteMany claim, or hold both to one node with a required pod affinity
        ");
        assert_eq!(alone().beside(&(claim("files", ONCE) + &second)).verdicts(&first), "");
    }

    #[rstest]
    #[case::free_to_go_elsewhere("", "warn:claim-exclusive")]
    #[case::held_to_the_same_node("nodeSelector: {disk: ssd}", "")]
    #[case::held_to_another("nodeSelector: {disk: hdd}", "warn:claim-exclusive")]
    fn a_running_pod_holds_it(#[case] fields: &str, #[case] expected: &str) {
        let holder = pod_with("name: holder", &format!("nodeName: worker-1, {}", mounting("files")));
        let scenario = in_cluster().with(&claim("files", ONCE)).with(&holder);
        assert_eq!(scenario.verdicts(&pod(&[&mounting("files"), fields].join(", "))), expected);
    }

    #[rstest]
    #[case::recreated("strategy: {type: Recreate}", "")]
    #[case::the_old_pod_may_go("strategy: {rollingUpdate: {maxUnavailable: 1}}", "")]
    #[case::scaled_to_zero("replicas: 0", "")]
    #[case::pinned("", "nodeSelector: {kubernetes.io/hostname: a}")]
    #[case::held_by_affinity(
        "",
        &format!("affinity: {{podAffinity: {{{REQUIRED}: [{{topologyKey: kubernetes.io/hostname}}]}}}}")
    )]
    fn the_workload_avoids_it(#[case] spec: &str, #[case] fields: &str) {
        assert_eq!(beside_claim(ONCE).verdicts(&user("Deployment", spec, fields)), "");
    }

    #[rstest]
    #[case::for_many_nodes(beside_claim("accessModes: [ReadWriteOnce, ReadOnlyMany]"), "")]
    #[case::unknown(alone(), "skipped:Nodes")]
    #[case::a_class_of_local_folders(
        beside_claim("accessModes: [ReadWriteOnce], storageClassName: local-path"),
        "skipped:Nodes"
    )]
    #[case::a_free_host_path(beside_claim("accessModes: [ReadWriteOnce], storageClassName: manual").with(FOLDER), "")]
    #[case::a_driver_that_attaches_nothing(in_cluster().with(NO_ATTACHING).beside(&claim("files", ONCE)), "")]
    #[case::a_cluster_of_one_node(beside_claim(ONCE).with(&node("only", "", "")), "")]
    fn the_claim_is_no_obstacle(#[case] scenario: Scenario, #[case] expected: &str) {
        assert_eq!(scenario.verdicts(&user("Deployment", "", "")), expected);
    }

    #[test]
    fn a_class_that_only_its_name_speaks_for_is_not_passed_in_silence() {
        let scenario = beside_claim("accessModes: [ReadWriteOnce], storageClassName: file-block");
        let verdict = scenario.run(&user("Deployment", "", ""), crate::engine::judge);
        assert_ne!(verdict.skipped.of("claim-exclusive"), []);
    }

    #[rstest]
    #[case::on_its_node("worker-1", "")]
    #[case::on_another("worker-2", "warn:claim-exclusive")]
    fn a_helper_pod_joins_a_workload(#[case] node: &str, #[case] expected: &str) {
        let meta = format!("name: db-0, {}", owned_by("StatefulSet", "db"));
        let running = pod_with(&meta, &format!("nodeName: worker-1, {}", mounting("files")));
        let scenario =
            in_cluster().with(&[claim("files", ONCE), named("db", &user("StatefulSet", "", "")), running].concat());
        let helper = pod(&format!("nodeSelector: {{kubernetes.io/hostname: {node}}}, {}", mounting("files")));
        assert_eq!(scenario.verdicts(&helper), expected);
    }

    #[rstest]
    #[case::running(false, "warn:claim-exclusive")]
    #[case::suspended(true, "")]
    fn a_cron_job_comes_back(#[case] is_suspended: bool, #[case] expected: &str) {
        let job = format!("jobTemplate: {{spec: {{template: {{spec: {{{}}}}}}}}}", mounting("files"));
        let restore = workload("CronJob", &format!("suspend: {is_suspended}, {job}"), "");
        let scenario = alone().with(&(claim("files", ONCE) + &restore));
        assert_eq!(scenario.verdicts(&user("StatefulSet", "", "")), expected);
    }

    #[test]
    fn a_job_is_taken_to_run_by_itself() {
        let scenario = alone().beside(&(claim("files", ONCE) + &named("db", &user("StatefulSet", "", ""))));
        assert_eq!(scenario.verdicts(&user("Job", "", "")), "");
    }
}
