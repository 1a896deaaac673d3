//! The manifests of one run, as facts for each other.
//!
//! A folder often holds manifests for several clusters, so a manifest does not see all the others:
//! - Objects with the same kind, namespace and name are *variants*. A manifest sees the nearest in the folder tree,
//!   and none if two different ones are equally near.
//! - Manifests without a namespace all end up in `default`. There, only those in one folder are *neighbours*.
//! - A build may be for another cluster than the next. So it has a *site*, and sees no objects of other sites.

use std::collections::BTreeSet;
use std::hash::Hash;
use std::path::Path;

use foldhash::{HashMap, HashSet};

use super::daemon_index::DaemonIndex;
use crate::index::{Basis, Serial};
use crate::model::{BudgetSpec, Identity, Kind, LabelSelector, LabelTest, Link, Object, is_controller_label, label};
use crate::text::has_variable;

/// The namespace of the manifests that name none, unless a run says otherwise.
const UNSTATED: &str = "default";

/// A namespace and perhaps one label.
type LabelKey<'a> = (&'a str, Option<(&'a str, &'a str)>);
/// The folder that neighbours must share: set in the namespace `default`, and `None` elsewhere.
type Neighbourhood<'a> = Option<&'a Path>;

/// The manifests of a run, indexed by what rules ask about them.
#[derive(Default)]
pub struct Siblings<'a> {
    serial: Serial,
    kinds: HashSet<Kind>,
    has_differing_variants: bool,
    variants: HashMap<Identity<'a>, Variants<'a>>,
    neighbours: BTreeSet<(Neighbourhood<'a>, Identity<'a>)>,
    links: HashMap<(Neighbourhood<'a>, Link), BTreeSet<Identity<'a>>>,
    /// Workloads and pods by namespace, and by namespace and label.
    pods_by_label: ByLabel<'a>,
    /// Budgets by a label that all their pods have.
    budgets_by_label: ByLabel<'a>,
    pub daemons: DaemonIndex<'a>,
    pub namespaces: BTreeSet<&'a str>,
    /// The kinds of which the manifests may bring any object: by a variable in a name, or through a controller.
    pub unnamed_kinds: HashSet<Kind>,
    /// A variable stands in the labels or the namespace of some pod, so any selector may come to match it.
    pub has_unknown_labels: bool,
    /// By file.
    sites: HashMap<&'a Path, &'a Path>,
    /// For each object that appears only in files with a site: those sites.
    confined: HashMap<Identity<'a>, HashSet<&'a Path>>,
    /// Each build with each namespace in which it has a workload.
    pub built_workloads: HashSet<(&'a Path, &'a str)>,
    /// The namespaces in which an operator may make pods that no manifest shows.
    pub operated: HashSet<&'a str>,
    /// The namespaces in which Kustomize has yet to change a workload, and perhaps its labels.
    pub patched: HashSet<&'a str>,
}

enum Variants<'a> {
    Agreed(&'a Object),
    Differing {
        first: &'a Object,
        /// For each file and folder, the one variant below it, if there is just one.
        by_folder: HashMap<&'a Path, Option<&'a Object>>,
    },
}

#[derive(Default)]
struct ByLabel<'a>(HashMap<LabelKey<'a>, Vec<Identity<'a>>>);

impl<'a> Siblings<'a> {
    /// `all` has each object with its file. `sites` has those files that have a site.
    pub fn new(all: &[(&'a Path, &'a Object)], sites: HashMap<&'a Path, &'a Path>) -> Self {
        let objects = || all.iter().map(|(_, object)| *object);
        let mut siblings = Self { daemons: DaemonIndex::new(objects()), sites, ..Self::default() };
        let mut namesakes: HashMap<Identity<'a>, Vec<(&Path, &Object)>> = HashMap::default();
        for (file, object) in all {
            namesakes.entry(object.identity()).or_default().push((file, object));
            siblings.add(file, object);
        }
        let mut budgets = Vec::new();
        for first in objects() {
            let identity = first.identity();
            let Some(found) = namesakes.remove(&identity) else { continue };
            let variants = Variants::new(first, &found);
            siblings.has_differing_variants |= matches!(variants, Variants::Differing { .. });
            siblings.variants.insert(identity, variants);
            // Pools are visible to all builds: they mostly prevent findings, and are often deployed separately.
            let sites: Option<HashSet<&Path>> =
                found.iter().map(|(file, _)| siblings.sites.get(file).copied()).collect();
            if let Some(sites) = sites.filter(|_| !first.kind().is_pool()) {
                siblings.confined.insert(identity, sites);
            }
            siblings.pods_by_label.file(identity, found.iter().flat_map(|(_, object)| label_keys(object)).collect());
            if first.kind() == Kind::PodDisruptionBudget {
                budgets.push((identity, found));
            }
        }
        for (identity @ (_, namespace, _), found) in budgets {
            let variants = found.iter().filter_map(|(_, object)| object.as_budget());
            let keys = variants.map(|budget| siblings.rarest_key(namespace, budget.spec.selector.as_ref())).collect();
            siblings.budgets_by_label.file(identity, keys);
        }
        siblings
    }

    fn add(&mut self, file: &'a Path, object: &'a Object) {
        let namespace = object.meta.namespace.as_str();
        self.namespaces.insert(namespace);
        self.kinds.insert(object.kind());
        if has_variable(namespace) || has_variable(&object.meta.name) {
            self.unnamed_kinds.insert(object.kind());
        }
        for pod in object.pods() {
            self.has_unknown_labels |=
                has_variable(namespace) || pod.labels.iter().any(|(_, value)| has_variable(value));
        }
        self.neighbours.insert((neighbourhood(namespace, file), object.identity()));
        for link in object.links() {
            self.links.entry((neighbourhood(link.namespace(), file), link)).or_default().insert(object.identity());
        }
    }

    /// Something that is equal for two files only if they see the same manifests; `None` if none is of the basis.
    pub(super) fn view_from(&'a self, file: &'a Path, basis: Basis<'_>) -> Option<impl Hash + use<'a>> {
        if matches!(basis, Basis::Kinds(kinds) if !kinds.iter().any(|kind| self.kinds.contains(kind))) {
            return None;
        }
        let place = match (self.has_differing_variants, self.namespaces.contains(UNSTATED)) {
            (true, _) => Some(file),
            (false, true) => file.parent(),
            (false, false) => None,
        };
        let text = |path: &'a Path| path.as_os_str();
        Some((&self.serial, self.sites.get(file).copied().map(text), place.map(text)))
    }

    /// The variant of an object that a manifest in `file` sees.
    pub fn nearest(&self, wanted: Identity<'_>, file: &Path) -> Option<&'a Object> {
        if self.is_hidden(wanted, file) {
            return None;
        }
        match self.variants_of(wanted)? {
            Variants::Agreed(object) => Some(object),
            Variants::Differing { by_folder, .. } => {
                file.ancestors().find_map(|folder| by_folder.get(folder)).copied()?
            }
        }
    }

    /// Whether `file` has a site, and the object is only at other sites.
    pub fn is_hidden(&self, wanted: Identity<'_>, file: &Path) -> bool {
        let confined: &HashMap<Identity<'_>, HashSet<&Path>> = &self.confined;
        self.sites.get(file).zip(confined.get(&wanted)).is_some_and(|(own, sites)| !sites.contains(own))
    }

    /// Like `nearest`, but falls back to the first variant instead of `None`.
    fn any_variant(&self, wanted: Identity<'_>, file: &Path) -> Option<&'a Object> {
        let (Variants::Agreed(first) | Variants::Differing { first, .. }) = self.variants_of(wanted)?;
        self.nearest(wanted, file).or(Some(first))
    }

    fn variants_of<'s>(&'s self, wanted: Identity<'s>) -> Option<&'s Variants<'a>> {
        // The keys outlive `wanted`, and a map is only searched with keys of its own lifetime.
        let variants: &HashMap<Identity<'s>, Variants<'a>> = &self.variants;
        variants.get(&wanted)
    }

    /// Whether any variant of an object is among the manifests.
    pub fn contains(&self, wanted: Identity<'_>) -> bool {
        self.variants.contains_key(&wanted)
    }

    /// Like `contains`, but allows for a tool such as Kustomize filling in a name or setting the namespace later.
    pub fn may_contain(&self, wanted: Identity<'_>) -> bool {
        let (kind, namespace, name) = wanted;
        self.contains(wanted)
            || self.unnamed_kinds.contains(&kind)
            || self.contains((kind, UNSTATED, name))
            || (namespace == UNSTATED && self.namespaces.iter().any(|other| self.contains((kind, other, name))))
    }

    /// Whether an object is surely deployed together with the manifests of its namespace that are in `file`.
    pub fn is_neighbour(&self, object: &Object, file: &Path) -> bool {
        self.neighbours.contains(&(neighbourhood(&object.meta.namespace, file), object.identity()))
    }

    /// The names of the neighbours of a kind in a namespace.
    pub fn names(&self, kind: Kind, namespace: &str, file: &Path) -> Vec<&'a str> {
        let folder = neighbourhood(namespace, file);
        let neighbours: &BTreeSet<(Neighbourhood<'_>, Identity<'_>)> = &self.neighbours;
        let from_first = neighbours.range((folder, (kind, namespace, ""))..);
        let found = from_first.take_while(|(place, other)| *place == folder && (other.0, other.1) == (kind, namespace));
        found.filter_map(|(_, identity)| Some(self.any_variant(*identity, file)?.meta.name.as_str())).collect()
    }

    /// The neighbours indexed under `link`; `None` if one of them has no single nearest variant.
    pub fn linked(&self, link: &Link, file: &Path) -> Option<Vec<&'a Object>> {
        let mut objects = Vec::new();
        for (_, object) in self.each_linked(link, file) {
            // Only another variant of the object may have had this link.
            if object?.has_link(link) {
                objects.push(object?);
            }
        }
        Some(objects)
    }

    /// The neighbours that have the link in any variant, each with its nearest variant if there is just one.
    pub fn each_linked(&self, link: &Link, file: &Path) -> Vec<(Identity<'a>, Option<&'a Object>)> {
        let links: &HashMap<(Neighbourhood<'_>, Link), BTreeSet<Identity<'a>>> = &self.links;
        let found = links.get(&(neighbourhood(link.namespace(), file), link.clone())).into_iter().flatten();
        let found = found.filter(|identity| !self.is_hidden(**identity, file));
        found.map(|identity| (*identity, self.nearest(*identity, file))).collect()
    }

    /// The workloads and pods that a selector may match.
    pub fn near_selector(&self, namespace: &str, selector: &LabelSelector, file: &Path) -> Vec<&'a Object> {
        self.resolve(self.pods_by_label.get(self.rarest_key(namespace, Some(selector))), file)
    }

    /// Like `near_selector`, but also returns the objects that have no single nearest variant.
    pub fn any_near_selector(&self, namespace: &str, selector: &LabelSelector, file: &Path) -> Vec<&'a Object> {
        let found = self.pods_by_label.get(self.rarest_key(namespace, Some(selector)));
        found.iter().filter_map(|identity| self.any_variant(*identity, file)).collect()
    }

    /// The budgets that may cover the pods of `object`.
    pub fn budgets_near(&self, object: &Object, file: &Path) -> Vec<&'a Object> {
        self.resolve(label_keys(object).flat_map(|key| self.budgets_by_label.get(key)), file)
    }

    /// The budgets that may have the selector of `budget`.
    pub fn budgets_like(&self, namespace: &str, budget: &BudgetSpec, file: &Path) -> Vec<&'a Object> {
        self.resolve(self.budgets_by_label.get(self.rarest_key(namespace, budget.selector.as_ref())), file)
    }

    /// The nearest variant of each object, without duplicates.
    fn resolve<'i>(&self, found: impl IntoIterator<Item = &'i Identity<'i>>, file: &Path) -> Vec<&'a Object> {
        let mut seen = HashSet::default();
        let distinct = found.into_iter().filter(|identity| seen.insert(**identity));
        distinct.filter_map(|identity| self.nearest(*identity, file)).collect()
    }

    /// Of the labels that the selector requires, the one that the fewest workloads and pods have.
    fn rarest_key<'b>(&self, namespace: &'b str, selector: Option<&'b LabelSelector>) -> LabelKey<'b> {
        let tests = selector.into_iter().flat_map(LabelSelector::tests);
        let keys = tests.filter_map(|(key, test)| match test {
            LabelTest::In([value]) if !is_controller_label(key) && !label::OF_BOUND_PODS.contains(&key) => {
                Some((namespace, Some((key, value.as_str()))))
            }
            _ => None,
        });
        keys.min_by_key(|key| self.pods_by_label.get(*key).len()).unwrap_or((namespace, None))
    }
}

fn neighbourhood<'p>(namespace: &str, file: &'p Path) -> Neighbourhood<'p> {
    if namespace == UNSTATED { file.parent() } else { None }
}

impl<'a> Variants<'a> {
    fn new(first: &'a Object, found: &[(&'a Path, &'a Object)]) -> Self {
        if found.iter().skip(1).all(|(_, other)| *other == first) {
            return Self::Agreed(first);
        }
        let mut by_folder: HashMap<&Path, Option<&Object>> = HashMap::default();
        for (file, object) in found {
            for folder in file.ancestors() {
                let only_one = by_folder.entry(folder).or_insert(Some(object));
                if *only_one != Some(object) {
                    *only_one = None;
                }
            }
        }
        Self::Differing { first, by_folder }
    }
}

impl<'a> ByLabel<'a> {
    /// Indexes an object. `keys` are the label keys of all its variants.
    fn file(&mut self, identity: Identity<'a>, keys: BTreeSet<LabelKey<'a>>) {
        for key in keys {
            // Most labels belong to one object.
            self.0.entry(key).or_insert_with(|| Vec::with_capacity(1)).push(identity);
        }
    }

    fn get<'k>(&'k self, key: LabelKey<'k>) -> &'k [Identity<'k>] {
        let lists: &HashMap<LabelKey<'k>, Vec<Identity<'k>>> = &self.0;
        lists.get(&key).map_or(&[], Vec::as_slice)
    }
}

/// The keys under which the pods of an object are filed.
fn label_keys(object: &Object) -> impl Iterator<Item = LabelKey<'_>> {
    let namespace = object.meta.namespace.as_str();
    object.pods().flat_map(move |pod| {
        let labelled = pod.labels.iter().map(move |(key, value)| (namespace, Some((key.as_str(), value.as_str()))));
        labelled.chain([(namespace, None)])
    })
}
