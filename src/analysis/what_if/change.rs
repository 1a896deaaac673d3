//! What can happen to nodes, and what that makes of the nodes that pools have yet to add.

use std::str::FromStr;

use crate::constraints::{LabelSpace, Requirement};
use crate::model::{Expression, Growth, LabelSelector, Labels, Pool, Taint, label};
use crate::text::Str;
use crate::work::Work;

/// What happens to the chosen nodes.
pub enum Change {
    /// They die, and no pool adds another like them.
    Lose,
    Edit(Edit),
}

/// New taints and labels.
pub struct Edit {
    pub taints: Vec<Taint>,
    pub labels: Vec<LabelChange>,
}

/// A label that is set, or without a value, removed.
#[derive(Clone, Debug)]
pub struct LabelChange {
    pub key: Str,
    pub value: Option<Str>,
}

/// `KEY=VALUE` or `KEY-`, as for `kubectl label`.
impl FromStr for LabelChange {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (key, value) = match (text.split_once('='), text.strip_suffix('-')) {
            (Some((key, value)), _) => (key, Some(value)),
            (None, Some(key)) => (key, None),
            (None, None) => return Err("write KEY=VALUE to set a label, or KEY- to remove one".into()),
        };
        label::check_key(key)?;
        label::check_value(value.unwrap_or_default())?;
        Ok(Self { key: key.into(), value: value.map(Str::from) })
    }
}

impl Edit {
    pub(super) fn apply(&self, labels: &mut Labels, taints: &mut Vec<Taint>) {
        for LabelChange { key, value } in &self.labels {
            labels.remove(key);
            if let Some(value) = value {
                labels.insert(key, value.clone());
            }
        }
        Taint::add_all(self.taints.iter().cloned(), taints);
    }

    fn apply_to_pool(&self, mut pool: Pool) -> Pool {
        for LabelChange { key, value } in &self.labels {
            pool.set_label(key, value.as_deref());
        }
        Taint::add_all(self.taints.iter().cloned(), &mut pool.taints);
        pool
    }
}

impl Change {
    /// The kinds of node that a pool adds once this has happened to all that match the selector; `None` if none does.
    pub(super) fn variants_of(&self, pool: &Pool, selector: &LabelSelector) -> Option<Vec<Pool>> {
        if selector.tests().any(|(key, test)| !LabelSpace::of(pool).allows(key, test, Work::UNLIMITED)) {
            return None;
        }
        let mut variants = Vec::new();
        // Each requirement splits off the nodes that fail it, and leaves those that have met all so far.
        let mut matching = Some(pool.clone());
        for (key, test) in selector.tests() {
            let Some(so_far) = matching else { break };
            let opposites = Requirement::given(key, test).opposites();
            variants.extend(opposites.filter_map(|opposite| narrowed(&so_far, Expression::of(key, opposite.test))));
            matching = narrowed(&so_far, Expression::of(key, test));
        }
        match (self, matching) {
            (_, None) => return None,
            (Self::Edit(edit), Some(matching)) => variants.push(edit.apply_to_pool(matching)),
            (Self::Lose, Some(matching)) if variants.is_empty() => {
                variants.push(Pool { growth: Growth::Stopped("adds only nodes like those that are lost"), ..matching });
            }
            (Self::Lose, Some(_)) => {}
        }
        Some(variants)
    }
}

/// The nodes of a pool that meet an expression; `None` if there are none.
fn narrowed(pool: &Pool, expression: Expression) -> Option<Pool> {
    let space = LabelSpace::of(pool);
    let (key, test) = (label::canonical(&expression.key), expression.test());
    if !space.allows(key, test, Work::UNLIMITED) {
        return None;
    }
    let mut narrowed = pool.clone();
    if space.implies(key, test, Work::UNLIMITED) {
        return Some(narrowed);
    }
    let all = match space.values(key, Work::UNLIMITED) {
        Some(values) => {
            let left = values.into_iter().filter(|value| test.passes(Some(value)));
            vec![Expression::new(key, "In", left.cloned().collect())]
        }
        None => space.tests(key).into_iter().chain([test]).map(|test| Expression::of(key, test)).collect(),
    };
    narrowed.labels.insert(key, all);
    Some(narrowed)
}
