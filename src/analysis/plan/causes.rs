//! Finds the edits that do each harm, and the field of each: by playing the change without them.
//!
//! Where a change is too large to be played so often, it goes by which edits bear on the workload.

use std::collections::{BTreeMap, BTreeSet};

use super::differences::{Difference, differences};
use super::suspects::Suspects;
use super::{Cause, Change, Harm, Operation, Outcome, Replays};
use crate::analysis::simulation::Luck;
use crate::model::{Kind, Object, Reference};
use crate::syntax::{FieldPath, Step};

/// What the replays for one question may cost, in units of `Simulation::cost`.
const BUDGET: usize = 8_000;
/// What it may cost to play each edit alone.
const BUDGET_ALONE: usize = 40_000;
/// No more edits are named for one harm.
const MAX_CAUSES: usize = 5;

type Harms = BTreeMap<Reference, Harm>;

impl Replays<'_> {
    pub(super) fn find_causes(&mut self, harms: &mut Harms) {
        let lucks: BTreeSet<u64> = harms.values().map(|harm| harm.luck.0).collect();
        let mut budget = 3 * BUDGET;
        for luck in lucks.into_iter().map(Luck) {
            let mut open: Vec<&mut Harm> = harms.values_mut().filter(|harm| harm.luck == luck).collect();
            self.find_edits(&mut open, luck, &mut budget);
            let blamed: BTreeSet<usize> = open.iter().flat_map(|it| &it.caused_by).map(|cause| cause.change).collect();
            for position in blamed {
                self.find_fields(position, &mut open, luck, &mut budget);
            }
        }
    }

    fn can_pay(&self, replays: usize, budget: &mut usize) -> bool {
        let cost = self.cost.saturating_mul(replays);
        let can_pay = cost <= BUDGET.min(*budget);
        *budget -= if can_pay { cost } else { 0 };
        can_pay
    }

    fn find_edits(&mut self, harms: &mut [&mut Harm], luck: Luck, budget: &mut usize) {
        let changes = self.changes;
        let blame = |harm: &mut Harm, change: usize| harm.caused_by.push(Cause { change, field: FieldPath::default() });
        // An edit is a cause if the workload is unharmed without it.
        if changes.len() > 1 && self.can_pay(changes.len(), budget) {
            for position in 0..changes.len() {
                let others: Vec<&Change> =
                    changes.iter().enumerate().filter(|it| it.0 != position).map(|it| it.1).collect();
                let left = self.harms_of(&others, luck);
                for harm in harms.iter_mut().filter(|harm| !left.contains_key(&harm.object)) {
                    blame(harm, position);
                }
            }
        }
        // Where no single edit is needed, each that is enough is a cause. Together these replays cost about one.
        let mut open: Vec<&mut &mut Harm> = harms.iter_mut().filter(|harm| harm.caused_by.is_empty()).collect();
        let cost = self.cost.saturating_add(changes.len().saturating_mul(changes.len() + self.focus.len()));
        let is_affordable = cost <= BUDGET_ALONE && (luck == Luck::NONE || self.can_pay(1, budget));
        if changes.len() > 1 && !open.is_empty() && is_affordable {
            for (position, change) in changes.iter().enumerate() {
                let alone = self.harms_of(&[change], luck);
                for harm in open.iter_mut().filter(|harm| alone.contains_key(&harm.object)) {
                    blame(harm, position);
                }
            }
        }
        let suspects = Suspects::of(changes, self.context.facts(self.cluster));
        for harm in harms {
            if harm.caused_by.is_empty() {
                for position in suspects.nearest_to(harm) {
                    blame(harm, position);
                }
            }
            let is_own = |cause: &Cause| changes.get(cause.change).is_some_and(|it| is(&it.object, &harm.object));
            let (own, others): (Vec<Cause>, Vec<Cause>) = harm.caused_by.iter().cloned().partition(is_own);
            harm.caused_by = own.into_iter().chain(others).take(MAX_CAUSES).collect();
        }
    }

    /// Says for the harms that one edit does, which of its fields does each.
    fn find_fields(&mut self, position: usize, harms: &mut [&mut Harm], luck: Luck, budget: &mut usize) {
        let Some(change) = self.changes.get(position).filter(|change| change.operation != Operation::Delete) else {
            return;
        };
        let new = change.object.to_json();
        let mut found = self.old_version_of(change).map(|old| differences(&old.to_json(), &new)).unwrap_or_default();
        found.retain(|difference| !is_bookkeeping(&difference.path, change.object.kind()));
        found.sort_by_key(|difference| (difference.is_removal, is_replicas(&difference.path)));

        let mut cured_by: BTreeMap<Reference, &Difference> = BTreeMap::new();
        let is_blamed = |harm: &Harm| harm.caused_by.iter().any(|cause| cause.change == position);
        if found.len() > 1 && self.can_pay(found.len(), budget) {
            for difference in &found {
                let custom = self.context.policy.workload_kinds();
                let Some(object) = difference.undone_in(&change.object, new.clone(), custom) else { continue };
                let milder = Change { object, ..change.clone() };
                let made =
                    self.changes.iter().enumerate().map(|(at, other)| if at == position { &milder } else { other });
                let left = self.harms_of(&made.collect::<Vec<&Change>>(), luck);
                for harm in harms.iter().filter(|harm| is_blamed(harm) && !left.contains_key(&harm.object)) {
                    cured_by.entry(harm.object.clone()).or_insert(difference);
                }
            }
        }
        for harm in harms.iter_mut().filter(|harm| is_blamed(harm)) {
            let proven = match found.as_slice() {
                [only] => Some(only),
                _ => cured_by.get(&harm.object).copied(),
            };
            let field = proven.map_or_else(|| likely_field(change, harm, &found), |difference| difference.path.clone());
            for cause in harm.caused_by.iter_mut().filter(|cause| cause.change == position) {
                cause.field = field.clone();
            }
        }
    }

    /// `None` for a new workload, no single field of which could be left out.
    fn old_version_of(&self, change: &Change) -> Option<Object> {
        let Object { type_meta, meta, .. } = &change.object;
        let stored = || self.cluster.copy_of(type_meta, &meta.namespace, &meta.name);
        let empty =
            Object { type_meta: type_meta.clone(), ..Object::named(type_meta.kind, &meta.namespace, &meta.name) };
        change.base.clone().or_else(stored).or(change.object.pods().next().is_none().then_some(empty))
    }
}

fn is(object: &Object, reference: &Reference) -> bool {
    (&object.type_meta.kind_name, &object.meta.namespace, &object.meta.name)
        == (&reference.kind, &reference.namespace, &reference.name)
}

fn is_replicas(path: &FieldPath) -> bool {
    *path == FieldPath::of("spec.replicas")
}

/// Whether a field is one that a manifest leaves to the cluster, or that has no bearing on pods.
fn is_bookkeeping(path: &FieldPath, kind: Kind) -> bool {
    let keys: Vec<&str> = path.steps().iter().filter_map(Step::key).take(2).collect();
    match keys.as_slice() {
        ["metadata", "labels"] => !matches!(kind, Kind::Node | Kind::Namespace),
        ["metadata", "annotations"] => false,
        ["metadata" | "status" | "apiVersion", ..] => true,
        _ => false,
    }
}

/// Where no single field is proven to do the harm.
fn likely_field(change: &Change, harm: &Harm, found: &[Difference]) -> FieldPath {
    let Some(template) = change.object.pods().next() else {
        let first = found.first().map(|difference| difference.path.clone());
        return first.or(change.edited_at.clone()).unwrap_or_default();
    };
    let in_pod = harm.field.as_ref().and_then(|field| field.below(&FieldPath::of("spec")));
    let of_template = template.site.spec_path();
    match (&harm.field, in_pod) {
        // A workload that has no pod is diagnosed on its template.
        (Some(field), _) if is(&change.object, &harm.object) && field.below(&of_template).is_some() => field.clone(),
        (_, Some(steps)) if is(&change.object, &harm.object) => of_template.join(&steps.to_vec().into()),
        _ => match (&change.edited_at, change.object.rolling()) {
            (Some(edited), _) => edited.clone(),
            (None, Some(rolling)) if harm.outcome == Outcome::RolloutStuck => FieldPath::of(rolling.field),
            (None, _) if change.object.replicas().is_some() => FieldPath::of("spec.replicas"),
            (None, _) => of_template,
        },
    }
}
