//! The free volumes that are worth a look for a claim. Each of thousands of claims may select a few of its own.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;

use super::{Facts, Unbound};
use crate::index::{Answer, Basis};
use crate::model::{Kind, LabelSelector, LabelTest, Link, Object};
use crate::text::Str;

/// The names of a class's free volumes. One that has been taken or relabelled stays where it was.
#[derive(Clone, Default)]
struct ByLabel {
    /// A volume that cannot be read may be among them.
    is_unknown: bool,
    names: HashMap<(Str, Str), BTreeSet<Str>>,
}

impl Answer for ByLabel {
    fn rough_bytes(&self) -> usize {
        self.names.values().map(|names| 300 + names.len() * 50).sum()
    }
}

impl ByLabel {
    fn add(&mut self, volume: &Object) {
        for (key, value) in volume.meta.labels.iter() {
            self.names.entry((key.clone(), value.clone())).or_default().insert(volume.meta.name.clone());
        }
    }

    /// Every volume that the selector matches is in one of these. `None` if it names no value.
    fn rarest(&self, selector: &LabelSelector) -> Option<Vec<&BTreeSet<Str>>> {
        let choices = selector.tests().filter_map(|(key, test)| {
            let LabelTest::In(values) = test else { return None };
            Some(values.iter().filter_map(|value| self.names.get(&(key.into(), value.clone()))).collect::<Vec<_>>())
        });
        choices.min_by_key(|sets| sets.iter().map(|names| names.len()).sum::<usize>())
    }
}

impl Unbound<'_> {
    /// The free volumes of its class, less some that its selector does not match. `None` if they are not known.
    pub(super) fn candidates<'a>(self, facts: Facts<'a>) -> Option<Vec<&'a Object>> {
        let Some(selector) = self.spec.selector.as_ref().filter(|_| facts.remembers()) else {
            return facts.linked(&self.free_link());
        };
        let by_label = self.volumes_by_label(facts);
        let Some(sets) = by_label.rarest(selector) else { return facts.linked(&self.free_link()) };
        let names: BTreeSet<&Str> = sets.into_iter().flatten().collect();
        (!by_label.is_unknown).then(|| names.into_iter().filter_map(|name| self.free_volume(name, facts)).collect())
    }

    /// The volume of this name, if it is free and of the claim's class.
    pub(super) fn free_volume<'a>(self, name: &str, facts: Facts<'a>) -> Option<&'a Object> {
        facts.get(Kind::PersistentVolume, "", name).filter(|volume| volume.has_link(&self.free_link()))
    }

    fn free_link(self) -> Link {
        Link::FreeVolumes { class: self.class_name.into() }
    }

    fn volumes_by_label(self, facts: Facts<'_>) -> Arc<ByLabel> {
        facts.revise(self.class_name, Basis::Kinds(&[Kind::PersistentVolume]), |known: &mut Arc<ByLabel>, edited| {
            let new: Option<Vec<&Object>> = match edited {
                None => facts.linked(&self.free_link()),
                Some(edited) => Some(edited.volumes.iter().filter_map(|name| self.free_volume(name, facts)).collect()),
            };
            let known = Arc::make_mut(known);
            known.is_unknown |= new.is_none();
            for volume in new.unwrap_or_default() {
                known.add(volume);
            }
        })
    }
}
