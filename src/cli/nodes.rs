//! Finds the nodes that a flag names, or says what comes nearest.

use std::collections::BTreeSet;

use anyhow::{Context, bail};

use crate::constraints::{Constraints, Requirement, requirements_of};
use crate::facts::Facts;
use crate::index::{Cluster, Nodes};
use crate::model::{Kind, LabelSelector, label};
use crate::scheduler::nearest_miss;
use crate::text::{Str, nearest, quoted};

fn known(facts: Facts<'_>) -> anyhow::Result<&Nodes> {
    facts.known_nodes().context("the cluster has no nodes")
}

/// The nodes of these names, in order. As for kubectl, a name may start with `node/`.
pub fn named(names: &[String], facts: Facts<'_>) -> anyhow::Result<Vec<Str>> {
    let known = known(facts)?;
    let without_kind = |name: &String| {
        Str::from(["node/", "nodes/", "no/"].iter().find_map(|prefix| name.strip_prefix(prefix)).unwrap_or(name))
    };
    let chosen: BTreeSet<Str> = names.iter().map(without_kind).collect();
    if let Some(unknown) = chosen.iter().find(|name| known.find(name).is_none()) {
        bail!(known.describe_unknown(unknown, |_| true));
    }
    Ok(chosen.into_iter().collect())
}

/// The names of the nodes that match, in order. `written` is the value of `flag`.
pub fn matching(selector: &LabelSelector, flag: &str, written: &str, facts: Facts<'_>) -> anyhow::Result<Vec<Str>> {
    let nodes = known(facts)?;
    let own: Vec<Requirement<'_>> = requirements_of(selector).collect();
    let found = nodes.matching(&own, facts.work);
    let Some(miss) = nearest_miss(&Constraints { own, ..Constraints::default() }, facts) else {
        return Ok(nodes.names(&found).into_iter().map(Str::from).collect());
    };
    let key = miss.offending.key;
    let nearest = if nodes.with_key(key).is_empty() { describe_unknown_label(key, nodes) } else { miss.description };
    bail!("no node matches {flag} {}: {nearest}", quoted(written))
}

/// Fails unless some node has the label.
pub fn require_label(key: &str, flag: &str, facts: Facts<'_>) -> anyhow::Result<()> {
    let nodes = known(facts)?;
    if nodes.with_key(key).is_empty() {
        bail!("{flag}: {}", describe_unknown_label(key, nodes));
    }
    Ok(())
}

fn describe_unknown_label(key: &str, nodes: &Nodes) -> String {
    // `zone` is far from `topology.kubernetes.io/zone` by its letters, and is meant for it all the same.
    let longer = nodes
        .label_keys()
        .filter(|other| other.ends_with(key))
        .min_by_key(|other| (label::canonical(other) != *other, other.len()));
    let meant = longer.or_else(|| nearest(key, nodes.label_keys()));
    let suggestion = meant.map(|meant| format!("; the nearest is {}", quoted(meant)));
    format!("no node has the label {}{}", quoted(key), suggestion.unwrap_or_default())
}

/// Without the pods, "nothing is affected" would only mean that nothing is known.
pub fn require_pods(cluster: &Cluster) -> anyhow::Result<()> {
    if !cluster.coverage.knows(Kind::Pod) {
        bail!("the cluster's pods are not known; pass --live, or a snapshot that has them");
    }
    Ok(())
}
