//! A change to a quota, a class or a pool leaves running pods alone, and may keep them from ever starting again.

use std::borrow::Cow;

use foldhash::HashSet;

use crate::admission::{Context, quotas, with_pods_of};
use crate::check::{Check, Missing, OffendingValue, Reporter, Rule, Topic};
use crate::facts::{Claim, Edit, Facts, PoolChange, PoolSource, Right, replica_claims};
use crate::fit::Obstacle;
use crate::index::{NodeSet, PodRef};
use crate::model::{Growth, Kind, LabelSelector, Link, Object, Owner, Pool};
use crate::policy::Action;
use crate::scheduler::AdmittedPod;
use crate::scheduler::filters::Filters;
use crate::syntax::FieldPath;
use crate::text::listed;
use crate::work::Cost;

pub const RULE: Rule = Rule {
    id: "change-strands-workloads",
    summary: "a change to a namespace, a quota, a class or a pool leaves a workload unable to start a new pod",
    topic: Topic::Prediction,
    default: Action::Warn,
    for_daemonsets: None,
    follows: &[],
    checks: &[Check::Change(check)],
    page: include_str!("change_strands_workloads.md"),
};

/// The search ends with so many, so that a change which strands half a large cluster is still within the limit.
const MAX_NAMED: usize = 3;

/// The cluster with one version of the object, or with none.
struct Side<'a> {
    facts: Facts<'a>,
    /// The nodes that have drifted from their pool, or go with it.
    leaving: NodeSet,
}

fn check(cx: &Context<'_>, report: &mut Reporter<'_>) {
    let object = cx.object;
    if !may_matter(cx) {
        return;
    }
    if cx.facts.known_nodes().is_none() {
        return report.skip(Missing::Nodes);
    }
    let counted = |version: &Object| quotas::with_use(version.clone(), cx.effective, cx.facts);
    let (old, new) = (cx.old.map(counted), (!object.is_ending()).then(|| counted(object)));
    let (old_pools, new_pools) = (pools_with(old.as_ref(), cx), pools_with(new.as_ref(), cx));
    let (before, after) = (Side::of(old.as_ref(), &old_pools, cx), Side::of(new.as_ref(), &new_pools, cx));

    let is_stranded = |workload: &&Object| match after.stuck_pods(workload, cx) {
        0 => false,
        stuck => stuck > before.stuck_pods(workload, cx),
    };
    let stranded: Vec<&Object> = dependants(cx).filter(is_stranded).take(MAX_NAMED).collect();
    let Some(first) = stranded.first() else { return };
    let when = if object.kind() == Kind::NodePool { " once the pool's nodes are gone or replaced" } else { "" };
    let message = if cx.facts.reader.has(Right::ListPods) {
        let names = listed(stranded.iter().map(|workload| workload.reference()));
        let more = if stranded.len() == MAX_NAMED { ", and perhaps others," } else { "" };
        format!("{names}{more} could not start a new pod{when}: {}", after.describe(first, cx))
    } else {
        format!("after this change, a workload could not start a new pod{when}")
    };
    let field = match object.kind() {
        _ if new.is_none() => "metadata.name",
        Kind::Namespace | Kind::StorageClass => "metadata.annotations",
        Kind::RuntimeClass => "scheduling",
        _ => "spec",
    };
    report
        .violation(OffendingValue::Object, FieldPath::of(field), message)
        .hint("change the workloads first; `berth plan` lists all that this change harms");
}

fn may_matter(cx: &Context<'_>) -> bool {
    let (new, old) = (cx.object, cx.old);
    // What goes with its namespace, or only loses a finalizer, was doomed already.
    if old.is_some_and(Object::is_ending) || cx.namespace.is_some_and(Object::is_ending) {
        return false;
    }
    let Some(old) = old else { return matches!(new.kind(), Kind::LimitRange | Kind::ResourceQuota) };
    match (new.as_pool(), old.as_pool()) {
        _ if new.is_ending() => true,
        (Some(now), Some(before)) => {
            new.replaces_nodes_of(old) || (&now.labels, &now.limits) != (&before.labels, &before.limits)
        }
        _ => (&new.body, &new.meta.annotations) != (&old.body, &old.meta.annotations),
    }
}

/// All pools, with this version of the NodePool under review. Empty if it is of another kind.
fn pools_with(version: Option<&Object>, cx: &Context<'_>) -> Vec<Cow<'static, Pool>> {
    if cx.object.kind() != Kind::NodePool {
        return Vec::new();
    }
    let all = cx.facts.pools();
    let others = all.iter().filter(|pool| pool.name != cx.object.meta.name);
    let others = others.take_while(|pool| cx.facts.work.pay(Cost::COPY * pool.size())).map(|pool| Pool::clone(pool));
    let mut own = version.and_then(Object::as_pool).cloned();
    // One of a fixed size adds no node for a pod, but does replace those that it has.
    if let Some(pool @ Pool { growth: Growth::Fixed(1..), .. }) = &mut own {
        pool.growth = Growth::OnDemand;
    }
    own.into_iter().chain(others).map(Cow::Owned).collect()
}

/// The workloads that the object bears on.
fn dependants<'a>(cx: &'a Context<'a>) -> Box<dyn Iterator<Item = &'a Object> + 'a> {
    let Facts { cluster, work, .. } = cx.facts;
    let naming = |name: &str| {
        cluster.linked(&Link::NamesClass { kind: cx.object.kind().name().into(), name: name.into() }, work)
    };
    match cx.object.kind() {
        Kind::PriorityClass | Kind::RuntimeClass => Box::new(naming(&cx.object.meta.name).into_iter()),
        Kind::StorageClass => Box::new(naming(&cx.object.meta.name).into_iter().chain(naming(""))),
        Kind::NodePool => {
            let members = cx.old.and_then(Object::as_pool).map(|pool| cx.facts.members_of(pool)).unwrap_or_default();
            let nodes: Vec<_> = work.each(cluster.nodes.iter(&members), Cost::GLANCE).collect();
            let pods = work.each(nodes.into_iter().flat_map(|node| node.pods(&cluster.pods)), Cost::COPY);
            let mut seen: HashSet<(&str, Owner)> = HashSet::default();
            let topmost = move |pod: PodRef<'a>| {
                let owner = pod.owner().filter(|owner| owner.known_kind() != Kind::DaemonSet)?;
                let is_new = seen.insert((pod.namespace(), owner.clone())) && work.pay(Cost::BUILD * 2);
                if is_new { cluster.owners(pod.namespace(), Some(&owner)).last() } else { None }
            };
            // These mostly have no pod that would show where they run.
            let cron_jobs = work.each(cluster.all_of_kind(Kind::CronJob), Cost::BUILD);
            let mut asked: HashSet<*const Object> = HashSet::default();
            Box::new(pods.filter_map(topmost).chain(cron_jobs).filter(move |workload| asked.insert(*workload)))
        }
        _ => Box::new(cluster.workloads_near(cx.object.scope(), &LabelSelector::default(), work).into_iter()),
    }
}

impl<'a> Side<'a> {
    fn of(version: Option<&'a Object>, pools: &'a [Cow<'a, Pool>], cx: &Context<'a>) -> Self {
        let Some(old) = cx.old.and_then(Object::as_pool) else {
            let edit = Some(version.map_or(Edit::Delete(cx.object), Edit::Apply));
            return Self { facts: Facts { edit, ..cx.facts }, leaving: NodeSet::default() };
        };
        let mut leaving = cx.facts.members_of(old);
        if let Some(new) = version.and_then(Object::as_pool) {
            let replaces_all = version.zip(cx.old).is_some_and(|(new, old)| new.replaces_nodes_of(old));
            if !replaces_all {
                let (change, cost) = (PoolChange::new(old, new, false), Cost::COMPARE * (old.size() + new.size()));
                let members = cx.facts.work.each(cx.facts.cluster.nodes.iter(&leaving), Cost::COPY + cost);
                leaving = members.filter(|node| change.makes_drift(*node)).map(|node| node.id).collect();
            }
        }
        Self { facts: Facts { pool_source: PoolSource::Simulation(pools, None), ..cx.facts }, leaving }
    }

    /// Calls `look` on each pod of a workload that meets an obstacle. Replicas count as one, unless each has claims.
    fn each_stuck<T>(
        &self,
        workload: &Object,
        cx: &Context<'_>,
        mut look: impl for<'p> FnMut(&AdmittedPod<'p>, &[Claim<'p>], Obstacle) -> T,
    ) -> Vec<T> {
        let work = self.facts.work;
        if workload.is_suspended() || workload.is_ending() || !work.pay(Cost::BUILD * 2) {
            return Vec::new();
        }
        let of_template = |pod: &AdmittedPod<'_>| {
            let has_quota = quotas::charges(pod).is_some_and(|charges| !charges.is_empty());
            let mut gone = if has_quota { self.facts.pods_of(workload) } else { Vec::new() };
            gone.truncate(1);
            let mut own: Vec<Vec<Claim<'_>>> = replica_claims(pod.object, pod.facts).collect();
            own.resize(if pod.is_idle() { 0 } else { own.len().max(1) }, Vec::new());
            let stuck = work.each(own, Cost::BUILD + pod.nodes().set_cost() * 4).filter_map(|own| {
                let claims = [pod.all_claims(), &own].concat();
                Obstacle::of(pod, &claims, &gone, &self.leaving).map(|obstacle| look(pod, &claims, obstacle))
            });
            stuck.collect::<Vec<T>>()
        };
        with_pods_of(workload, cx.effective, self.facts, of_template).into_iter().flatten().collect()
    }

    fn stuck_pods(&self, workload: &Object, cx: &Context<'_>) -> usize {
        self.each_stuck(workload, cx, |_, _, _| ()).len()
    }

    fn describe(&self, workload: &Object, cx: &Context<'_>) -> String {
        let mut first = None;
        self.each_stuck(workload, cx, |pod, claims, obstacle| {
            first.get_or_insert_with(|| match obstacle {
                Obstacle::Refused(refusal) => refusal,
                Obstacle::NoNode => {
                    let namespace = self.facts.namespace(&workload.meta.namespace);
                    let cx = Context { object: workload, namespace, facts: self.facts, ..cx.clone() };
                    let diagnosis = Obstacle::diagnose(&cx, &Filters::new(pod, claims), &self.leaving);
                    match diagnosis.pools {
                        Some(of_pools) if !self.leaving.is_empty() => of_pools,
                        _ => diagnosis.cause,
                    }
                }
            });
        });
        first.unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use insta::assert_snapshot;
    use rstest::rstest;

    use crate::check::{Missing, Page};
    use crate::engine::judge;
    use crate::facts::Facts;
    use crate::model::SCHEDULER_SELECTOR;
    use crate::testing::{
        Scenario, alone, limit_range, named, namespace, node, node_pool, quota, resources, running_set, storage_class,
        workload,
    };
    use crate::work::Allowance;

    const CLASS: &str = "{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: high}, value: 9}";
    const SANDBOX: &str = "{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: kata}, handler: kata}";
    const TAINTED: &str = "taints: [{key: dedicated, effect: NoSchedule}]";
    const SCRATCH: &str = "volumes: [{name: tmp, ephemeral: {volumeClaimTemplate: {spec: {storageClassName: fast}}}}]";

    /// Two pods of one CPU each run on the one node of a pool.
    fn running(pod: &str) -> Scenario {
        let pod = format!("{}, {pod}", resources("requests: {cpu: 1}"));
        let nodes = node("a", "karpenter.sh/nodepool: general", "") + &node_pool("general", "", "");
        alone().for_administrator().with(&(nodes + &namespace(&[]) + &running_set("web", "", &pod, &["a", "a"])))
    }

    /// The review of a deletion, as the server reads it.
    fn deleting(scenario: &Scenario, object: &str) -> (Scenario, String) {
        let ending = object.replacen("metadata: {", "metadata: {deletionTimestamp: '1970-01-01T00:00:00Z', ", 1);
        (scenario.with(object).updating(object), ending)
    }

    #[test]
    fn a_class_is_deleted() {
        let (scenario, deletion) = deleting(&running("priorityClassName: high"), CLASS);
        assert_snapshot!(scenario.report(&deletion), @"
        warn[change-strands-workloads]: StatefulSet shop/web could not start a new pod: there is no
            PriorityClass `high`
        at metadata.name
        help: change the workloads first; `berth plan` lists all that this change harms
        ");
    }

    #[test]
    fn a_tenant_learns_no_name() {
        let (scenario, deletion) = deleting(&running("priorityClassName: high").for_tenant(), CLASS);
        let report = scenario.report(&deletion);
        assert!(report.contains("a workload could not") && !report.contains("web") && !report.contains("shop"));
    }

    #[rstest]
    #[case::quota("", &quota("hard: {cpu: 2}"), &quota("hard: {cpu: 1}"), "allows 1 of `cpu`")]
    #[case::limit_range("", &limit_range(""), &limit_range("type: Container, min: {cpu: 2}"), "a minimum of 2")]
    #[case::selector("", &namespace(&[]), &namespace(&[(SCHEDULER_SELECTOR, "kubernetes.io/hostname=b")]), "name=b")]
    #[case::pool("", &node_pool("general", "", ""), &node_pool("general", TAINTED, ""), "dedicated")]
    #[case::runtime_class(
        "runtimeClassName: kata",
        SANDBOX,
        &SANDBOX.replace("handler", "scheduling: {nodeSelector: {kata: 'yes'}}, handler"),
        "kata=yes"
    )]
    fn an_update_strands(#[case] pod: &str, #[case] old: &str, #[case] new: &str, #[case] cause: &str) {
        let findings = running(pod).with(old).updating(old).findings(new);
        let finding = findings.iter().find(|finding| finding.rule.id == super::RULE.id).unwrap();
        let message = &finding.violation.message;
        assert!(message.starts_with("StatefulSet shop/web could not") && message.contains(cause), "{message}");
    }

    #[rstest]
    #[case::pool("", &node_pool("general", "", ""))]
    #[case::runtime_class("runtimeClassName: kata", SANDBOX)]
    #[case::storage_class(SCRATCH, &storage_class("fast", "disk.example.com", ""))]
    fn a_deletion_strands(#[case] pod: &str, #[case] object: &str) {
        let (scenario, deletion) = deleting(&running(pod), object);
        assert_eq!(scenario.verdicts(&deletion), "warn:change-strands-workloads");
    }

    #[rstest]
    #[case::a_full_quota("", &quota("hard: {cpu: 3}"), &quota("hard: {cpu: 2}"))]
    #[case::broken_already("", &quota("hard: {cpu: 1}"), &quota("hard: {cpu: 1500m}"))]
    #[case::a_tolerated_taint(
        "tolerations: [{key: dedicated}]",
        &node_pool("general", "", ""),
        &node_pool("general", TAINTED, "")
    )]
    #[case::a_weight("", &node_pool("general", "", ""), &node_pool("general", "", "weight: 5"))]
    fn is_silent(#[case] pod: &str, #[case] old: &str, #[case] new: &str) {
        assert_eq!(running(pod).with(old).updating(old).verdicts(new), "");
    }

    #[test]
    fn what_goes_with_its_namespace_is_not_asked_about() {
        let (scenario, deletion) = deleting(
            &running("").with(&quota("hard: {limits.cpu: 9}")),
            &limit_range("type: Container, default: {cpu: 1}"),
        );
        assert_eq!(scenario.verdicts(&deletion), "warn:change-strands-workloads");
        let (_, ending) = deleting(&scenario, &namespace(&[]));
        assert_eq!(scenario.with(&ending).verdicts(&deletion), "");
    }

    #[test]
    fn the_examples_of_its_page_hold_at_admission_only() {
        let page = Page::of(super::RULE.page);
        let scenario = alone().with(page.cluster.unwrap());
        assert_eq!(scenario.at_webhook().verdicts(page.bad), "warn:change-strands-workloads");
        assert_eq!(scenario.at_webhook().verdicts(page.good), "");
        assert!(scenario.findings(page.bad).is_empty());
    }

    #[test]
    fn past_its_limit_it_is_skipped_and_denies_nothing() {
        let many: String = (0..200).map(|n| named(&format!("app-{n}"), &workload("Deployment", "", ""))).collect();
        let scenario = running("").with(&many).under("rules: {change-strands-workloads: deny}");
        let verdict = scenario.run(&quota("hard: {pods: 500}"), |request, facts| {
            judge(request, Facts { work: Allowance::for_each_pass(20_000).work(), ..facts })
        });
        assert!(verdict.findings.is_empty());
        assert_eq!(verdict.skipped.of(super::RULE.id), [Missing::Work]);
    }
}
