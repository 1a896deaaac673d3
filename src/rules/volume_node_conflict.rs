use super::prelude::*;
use crate::placement::Constraints;
use crate::placement::filters::Filters;
use crate::placement::volumes::{BoundVolume, Claim, reaching, replica_claims};

pub(super) const RULE: Rule = Rule {
    id: "volume-node-conflict",
    topic: Topic::Prediction,
    summary: "the pod's bound volumes cannot be reached from any node that it may use",
    explanation: "A volume's node affinity adds to the pod's constraints. Each looks right alone, and the pod stays \
        Pending. A StatefulSet is checked replica by replica.",
    examples: Examples::in_cluster(
        Example::Pod(
            "
            nodeSelector: {disk: hdd}
            volumes: [{name: data, persistentVolumeClaim: {claimName: ledger}}]",
        ),
        Example::Pod(
            "
            nodeSelector: {disk: ssd}
            volumes: [{name: data, persistentVolumeClaim: {claimName: ledger}}]",
        ),
    ),
    checks: &[Check::Scheduling(check)],
    follows: NO_NODE,
    ..Rule::WARNING
};

fn check(pod: &PodView<'_>, report: &mut Report) {
    let (nodes, eligible) = (pod.nodes(), &pod.reach().eligible);
    for own in [Vec::new()].into_iter().chain(replica_claims(pod.object, pod.cx.facts)) {
        if !own.is_empty() && own.iter().all(|claim| claim.volume().is_none()) {
            report.skip(Missing::Volume);
            continue;
        }
        let claims: Vec<Claim<'_>> = own.into_iter().chain(pod.claims().iter().cloned()).collect();
        if claims.iter().any(|claim| claim.volume().is_none()) {
            report.skip(Missing::Volume);
        }
        let pinned: Vec<_> = claims.iter().filter_map(|claim| Some((claim, claim.volume()?))).collect();
        if pinned.is_empty() || eligible.is_empty() || !reaching(&claims, eligible.clone(), nodes).is_empty() {
            continue;
        }
        let pinned: Vec<_> = pinned
            .into_iter()
            .filter(|(claim, _)| !eligible.is_within(&reaching(std::slice::from_ref(claim), eligible.clone(), nodes)))
            .collect();
        let terms = pinned
            .iter()
            .filter_map(|(_, volume)| volume.terms())
            .map(|required| Constraints { required, ..Constraints::default() });
        let terms: Vec<Constraints<'_>> = terms.collect();
        if !terms.is_empty() && pod.pools().any(|(pool, _)| terms.iter().all(|terms| pool.could_match(terms))) {
            continue;
        }
        let describe = |(claim, volume): &(&Claim<'_>, BoundVolume<'_>)| {
            let reach = reaching(std::slice::from_ref(claim), nodes.all().clone(), nodes);
            let place = if reach.is_empty() {
                format!("no node ({})", volume.describe_affinity())
            } else {
                nodes.describe(&reach)
            };
            format!("claim {} (volume {}) is tied to {place}", quoted(&claim.name), quoted(volume.name()))
        };
        let Some((first, _)) = pinned.first() else { continue };
        let verdict = Filters::new(pod, &claims, pod.cx.facts).run().message(nodes).unwrap_or_default();
        let message = format!(
            "{}, but the pod may only use {}: {verdict}",
            listed(pinned.iter().map(describe)),
            nodes.describe(eligible)
        );
        report
            .add(&first.name, first.path(pod), message)
            .hint("let the pod run where its volumes are, or move the data");
        if !first.is_templated() {
            return;
        }
    }
}
