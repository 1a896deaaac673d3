//! The manifests of one run, as facts for each other.
//!
//! A folder is often not one cluster. Objects with one kind, namespace and name are variants: a manifest sees the one
//! that is nearest to it in the folder tree, and none if two that differ are equally near.

use std::path::Path;

use foldhash::{HashMap, HashSet};

use super::daemon_index::DaemonIndex;
use crate::model::{Body, BudgetSpec, Kind, Object};

pub type Identity<'a> = (Kind, &'a str, &'a str);

/// A namespace and perhaps one label.
type LabelKey<'a> = (&'a str, Option<(&'a str, &'a str)>);

pub fn identity(object: &Object) -> Identity<'_> {
    (object.kind(), &object.meta.namespace, &object.meta.name)
}

#[derive(Default)]
pub struct Siblings<'a> {
    variants: HashMap<Identity<'a>, Variants<'a>>,
    coverage: Coverage<'a>,
    pub daemons: DaemonIndex<'a>,
}

enum Variants<'a> {
    Agreed(&'a Object),
    /// For each file and folder, the one variant below it, if there is just one.
    Differing(HashMap<&'a Path, Option<&'a Object>>),
}

#[derive(Default)]
struct Coverage<'a> {
    /// Workloads and pods by namespace, and by namespace and label.
    by_label: HashMap<LabelKey<'a>, Vec<Identity<'a>>>,
    /// Budgets by a label that all their pods have.
    budgets: HashMap<LabelKey<'a>, Vec<Identity<'a>>>,
    min_replicas: HashMap<(&'a str, &'a str, &'a str), i64>,
}

impl<'a> Siblings<'a> {
    pub fn new(all: &[(&'a Path, &'a Object)]) -> Self {
        let mut grouped: HashMap<Identity<'a>, Vec<(&Path, &Object)>> = HashMap::default();
        all.iter().for_each(|(file, object)| grouped.entry(identity(object)).or_default().push((file, object)));
        let variants = grouped.into_iter().map(|(identity, found)| (identity, Variants::new(&found))).collect();
        let objects = || all.iter().map(|(_, object)| *object);
        Self { variants, coverage: Coverage::new(objects()), daemons: DaemonIndex::new(objects()) }
    }

    pub fn nearest(&self, wanted: Identity<'_>, file: &Path) -> Option<&'a Object> {
        let variants: &HashMap<Identity<'_>, Variants<'a>> = &self.variants;
        match variants.get(&wanted)? {
            Variants::Agreed(object) => Some(object),
            Variants::Differing(by_folder) => file.ancestors().find_map(|folder| by_folder.get(folder)).copied()?,
        }
    }

    pub fn contains(&self, wanted: Identity<'_>) -> bool {
        let variants: &HashMap<Identity<'_>, Variants<'a>> = &self.variants;
        variants.contains_key(&wanted)
    }

    /// The workloads and pods that `budget` may cover.
    pub fn near_budget(&self, namespace: &str, budget: &BudgetSpec, file: &Path) -> Vec<&'a Object> {
        let coverage = &self.coverage;
        let by_label: &HashMap<LabelKey<'_>, _> = &coverage.by_label;
        self.resolve(by_label.get(&(namespace, coverage.rarest_label(namespace, budget))).into_iter().flatten(), file)
    }

    /// The budgets that may cover the pods of `object`.
    pub fn budgets_near(&self, object: &Object, file: &Path) -> Vec<&'a Object> {
        let budgets: &HashMap<LabelKey<'_>, _> = &self.coverage.budgets;
        let found = label_keys(object).filter_map(|key| budgets.get(&key)).flatten();
        self.resolve(found, file)
    }

    /// The budgets that may have the selector of `budget`.
    pub fn budgets_like(&self, namespace: &str, budget: &BudgetSpec, file: &Path) -> Vec<&'a Object> {
        let budgets: &HashMap<LabelKey<'_>, _> = &self.coverage.budgets;
        self.resolve(
            budgets.get(&(namespace, self.coverage.rarest_label(namespace, budget))).into_iter().flatten(),
            file,
        )
    }

    /// The floor that a HorizontalPodAutoscaler among the manifests gives a workload.
    pub fn min_replicas(&self, workload: &Object) -> Option<i64> {
        let floors: &HashMap<(&str, &str, &str), i64> = &self.coverage.min_replicas;
        floors.get(&(&*workload.meta.namespace, &*workload.type_meta.kind_name, &*workload.meta.name)).copied()
    }

    fn resolve<'i>(&self, found: impl Iterator<Item = &'i Identity<'i>>, file: &Path) -> Vec<&'a Object> {
        let mut seen = HashSet::default();
        found.filter(|found| seen.insert(**found)).filter_map(|found| self.nearest(*found, file)).collect()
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
        for (folder, object) in
            found.iter().flat_map(|(file, object)| file.ancestors().map(move |path| (path, *object)))
        {
            by_folder.entry(folder).or_insert(Some(object)).take_if(|known| *known != object);
        }
        Self::Differing(by_folder)
    }
}

impl<'a> Coverage<'a> {
    fn new(objects: impl Iterator<Item = &'a Object> + Clone) -> Self {
        let (mut coverage, mut seen) = (Self::default(), HashSet::default());
        let has_budgets = objects.clone().any(|object| object.kind() == Kind::PodDisruptionBudget);
        for object in objects.clone() {
            for key in label_keys(object).filter(|key| has_budgets && seen.insert((*key, identity(object)))) {
                coverage.by_label.entry(key).or_default().push(identity(object));
            }
            if let Body::Autoscaler { target_kind, target_name, min_replicas } = &object.body {
                coverage.min_replicas.insert((&object.meta.namespace, target_kind, target_name), *min_replicas);
            }
        }
        for (object, budget) in objects.filter_map(|object| Some((object, object.as_budget()?))) {
            let key = (&*object.meta.namespace, coverage.rarest_label(&object.meta.namespace, &budget.spec));
            if seen.insert((key, identity(object))) {
                coverage.budgets.entry(key).or_default().push(identity(object));
            }
        }
        coverage
    }

    fn rarest_label<'b>(&self, namespace: &'b str, budget: &'b BudgetSpec) -> Option<(&'b str, &'b str)> {
        let by_label: &HashMap<LabelKey<'_>, Vec<_>> = &self.by_label;
        let labels = budget.selector.as_ref()?.match_labels.iter().map(|(key, value)| (key.as_str(), value.as_str()));
        labels.min_by_key(|label| by_label.get(&(namespace, Some(*label))).map_or(0, Vec::len))
    }
}

/// The keys under which the pods of an object are filed.
fn label_keys(object: &Object) -> impl Iterator<Item = LabelKey<'_>> {
    let labels =
        object.pods().flat_map(|pod| pod.labels.iter().map(|(key, value)| Some((&**key, &**value))).chain([None]));
    labels.map(|label| (object.meta.namespace.as_str(), label))
}
