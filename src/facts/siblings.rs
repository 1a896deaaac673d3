//! The manifests of one run, as facts for each other.
//!
//! A folder is often not one cluster. Objects with one kind, namespace and name are variants: a manifest sees the one
//! that is nearest to it in the folder tree, and none if two that differ are equally near.

use std::path::Path;

use foldhash::{HashMap, HashSet};

use super::daemon_index::DaemonIndex;
use crate::model::{Body, BudgetSpec, Identity, Kind, Object};

/// A namespace and perhaps one label.
type LabelKey<'a> = (&'a str, Option<(&'a str, &'a str)>);

/// The manifests of a run, indexed by what rules ask about them.
#[derive(Default)]
pub struct Siblings<'a> {
    variants: HashMap<Identity<'a>, Variants<'a>>,
    /// Workloads and pods by namespace, and by namespace and label. Empty where there is no budget to ask.
    pods_by_label: ByLabel<'a>,
    /// Budgets by a label that all their pods have.
    budgets_by_label: ByLabel<'a>,
    /// What HorizontalPodAutoscalers ask for, by the namespace, kind and name of their target.
    min_replicas: HashMap<(&'a str, &'a str, &'a str), i64>,
    pub daemons: DaemonIndex<'a>,
}

enum Variants<'a> {
    Agreed(&'a Object),
    /// For each file and folder, the one variant below it, if there is just one.
    Differing(HashMap<&'a Path, Option<&'a Object>>),
}

#[derive(Default)]
struct ByLabel<'a> {
    lists: HashMap<LabelKey<'a>, Vec<Identity<'a>>>,
    filed: HashSet<(LabelKey<'a>, Identity<'a>)>,
}

impl<'a> Siblings<'a> {
    /// Takes each object with its file.
    pub fn new(all: &[(&'a Path, &'a Object)]) -> Self {
        let objects = || all.iter().map(|(_, object)| *object);
        let mut siblings = Self { daemons: DaemonIndex::new(objects()), ..Self::default() };
        let mut namesakes: HashMap<Identity<'a>, Vec<(&Path, &Object)>> = HashMap::default();
        for (file, object) in all {
            namesakes.entry(object.identity()).or_default().push((file, object));
            if let Body::Autoscaler { target_kind, target_name, min_replicas } = &object.body {
                siblings.min_replicas.insert((&object.meta.namespace, target_kind, target_name), *min_replicas);
            }
        }
        siblings.variants = namesakes.into_iter().map(|(identity, found)| (identity, Variants::new(&found))).collect();

        if objects().any(|object| object.kind() == Kind::PodDisruptionBudget) {
            for object in objects() {
                for key in label_keys(object) {
                    siblings.pods_by_label.file(key, object);
                }
            }
        }
        for object in objects() {
            if let Some(budget) = object.as_budget() {
                let key = siblings.rarest_key(&object.meta.namespace, &budget.spec);
                siblings.budgets_by_label.file(key, object);
            }
        }
        siblings
    }

    /// The variant of an object that a manifest in `file` sees.
    pub fn nearest(&self, wanted: Identity<'_>, file: &Path) -> Option<&'a Object> {
        // The keys outlive `wanted`, and a map is only searched with keys of its own lifetime.
        let variants: &HashMap<Identity<'_>, Variants<'a>> = &self.variants;
        match variants.get(&wanted)? {
            Variants::Agreed(object) => Some(object),
            Variants::Differing(by_folder) => file.ancestors().find_map(|folder| by_folder.get(folder)).copied()?,
        }
    }

    /// Whether any variant of an object is among the manifests.
    pub fn contains(&self, wanted: Identity<'_>) -> bool {
        self.variants.contains_key(&wanted)
    }

    /// The workloads and pods that `budget` may cover.
    pub fn near_budget(&self, namespace: &str, budget: &BudgetSpec, file: &Path) -> Vec<&'a Object> {
        self.resolve(self.pods_by_label.get(self.rarest_key(namespace, budget)), file)
    }

    /// The budgets that may cover the pods of `object`.
    pub fn budgets_near(&self, object: &Object, file: &Path) -> Vec<&'a Object> {
        self.resolve(label_keys(object).flat_map(|key| self.budgets_by_label.get(key)), file)
    }

    /// The budgets that may have the selector of `budget`.
    pub fn budgets_like(&self, namespace: &str, budget: &BudgetSpec, file: &Path) -> Vec<&'a Object> {
        self.resolve(self.budgets_by_label.get(self.rarest_key(namespace, budget)), file)
    }

    /// The floor that a HorizontalPodAutoscaler among the manifests gives a workload.
    pub fn min_replicas(&self, workload: &Object) -> Option<i64> {
        let target = (&*workload.meta.namespace, &*workload.type_meta.kind_name, &*workload.meta.name);
        self.min_replicas.get(&target).copied()
    }

    /// The nearest variant of each, once.
    fn resolve<'i>(&self, found: impl IntoIterator<Item = &'i Identity<'i>>, file: &Path) -> Vec<&'a Object> {
        let mut seen = HashSet::default();
        let distinct = found.into_iter().filter(|identity| seen.insert(**identity));
        distinct.filter_map(|identity| self.nearest(*identity, file)).collect()
    }

    /// Of the labels that a budget selects, the one that the fewest pods have.
    fn rarest_key<'b>(&self, namespace: &'b str, budget: &'b BudgetSpec) -> LabelKey<'b> {
        let labels = budget.selector.iter().flat_map(|selector| selector.match_labels.iter());
        let keys = labels.map(|(key, value)| (namespace, Some((key.as_str(), value.as_str()))));
        keys.min_by_key(|key| self.pods_by_label.get(*key).len()).unwrap_or((namespace, None))
    }
}

impl<'a> Variants<'a> {
    fn new(found: &[(&'a Path, &'a Object)]) -> Self {
        if let [(_, first), rest @ ..] = found
            && rest.iter().all(|(_, other)| other == first)
        {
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
        Self::Differing(by_folder)
    }
}

impl<'a> ByLabel<'a> {
    fn file(&mut self, key: LabelKey<'a>, object: &'a Object) {
        if self.filed.insert((key, object.identity())) {
            self.lists.entry(key).or_default().push(object.identity());
        }
    }

    fn get<'k>(&'k self, key: LabelKey<'k>) -> &'k [Identity<'k>] {
        let lists: &HashMap<LabelKey<'k>, Vec<Identity<'k>>> = &self.lists;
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
