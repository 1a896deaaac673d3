//! Finds the workloads whose pods a selector may match, among the manifests and in the cluster.

use super::Facts;
use crate::model::{LabelSelector, Object};

/// The workloads and Pod manifests of a namespace that the selector may match. The caller must check the match.
pub fn known<'a>(namespace: &'a str, selector: &LabelSelector, facts: Facts<'a>) -> Vec<&'a Object> {
    let manifests = facts.siblings.map(|(siblings, file)| siblings.near_selector(namespace, selector, file));
    with_stored(manifests.unwrap_or_default(), namespace, selector, facts)
}

/// Like `known`, plus manifests that may be for another cluster. Use them to suppress a finding, never to raise one.
pub fn possible<'a>(namespace: &'a str, selector: &LabelSelector, facts: Facts<'a>) -> Vec<&'a Object> {
    let manifests = facts.siblings.map(|(siblings, file)| siblings.any_near_selector(namespace, selector, file));
    with_stored(manifests.unwrap_or_default(), namespace, selector, facts)
}

/// Like `known`, with only those manifests that are surely deployed together with the one being judged.
pub fn neighbours<'a>(namespace: &'a str, selector: &LabelSelector, facts: Facts<'a>) -> Vec<&'a Object> {
    let mut objects = known(namespace, selector, facts);
    if let Some((siblings, file)) = facts.siblings {
        objects.retain(|object| !siblings.contains(object.identity()) || siblings.is_neighbour(object, file));
    }
    objects
}

fn with_stored<'a>(
    mut objects: Vec<&'a Object>,
    namespace: &str,
    selector: &LabelSelector,
    facts: Facts<'a>,
) -> Vec<&'a Object> {
    let stored = facts.cluster.workloads_near(namespace, selector, facts.work).into_iter();
    objects.extend(stored.filter(|object| !facts.is_rewritten(object)));
    objects.retain(|object| !object.is_managed());
    objects
}
