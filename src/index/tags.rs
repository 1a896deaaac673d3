//! Finds what is on a shelf by its labels, its selector or its owner, without a walk over its namespace.
//!
//! Only a short hash of each tag is kept. So every answer is a list of candidates, which its reader must check.

use std::collections::BTreeSet;
use std::hash::BuildHasher;

use foldhash::quality::RandomState;

use super::shelf::Place;
use crate::model::{LabelSelector, LabelTest, Labels, Link, UNCHOSEN, is_controller_label};
use crate::work::Work;

/// Of a selector's requirements, so many are tried as a way in, and none with more values than that.
const MAX_ANCHORS: usize = 8;
const MAX_ANCHOR_VALUES: usize = 32;
/// When a selector is filed, tags that have more than so many count as equally crowded.
const CROWD: usize = 64;

const SEARCH_STEPS: usize = 25;
const PLACE_STEPS: usize = 2;

type Label<'a> = (&'a str, &'a str);

/// Something to be found by. The first field is a namespace.
#[derive(Clone, Copy, Hash)]
pub(super) enum Tag<'a> {
    /// It is a pod with this label, or makes such pods. `None` stands for any pod.
    Has(&'a str, Option<Label<'a>>),
    /// It has a selector that only pods with this label match. `None` stands for one that asks for no such label.
    Selects(&'a str, Option<Label<'a>>),
    Mounts(&'a str, &'a str),
    /// Its controller, of whatever kind, has this name.
    OwnedBy(&'a str, &'a str),
    Link(&'a Link),
}

#[derive(Default)]
pub(super) struct Tags {
    filed: BTreeSet<(u32, Place)>,
    hasher: RandomState,
}

/// Whether something is being added or taken away. One function does both, so that they cannot disagree.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Filing {
    Add,
    Remove,
}

impl Tags {
    pub fn file(&mut self, filing: Filing, tag: Tag<'_>, place: Place) {
        let key = (self.hash(tag), place);
        match filing {
            Filing::Add => self.filed.insert(key),
            Filing::Remove => self.filed.remove(&key),
        };
    }

    /// For `matching` to find.
    pub fn file_labels(&mut self, filing: Filing, namespace: &str, labels: &Labels, place: Place) {
        for label in each_or_none(labels) {
            self.file(filing, Tag::Has(namespace, label), place);
        }
    }

    /// For `selecting` to find. It goes where the fewest others are, since a label such as Helm's `instance` may be
    /// in every selector of a namespace.
    pub fn file_selector(&mut self, filing: Filing, namespace: &str, selector: &LabelSelector, place: Place) {
        let choices = anchors(selector, |label| Tag::Selects(namespace, label));
        let tags = match filing {
            Filing::Add => self.rarest(&choices, CROWD, Work::UNLIMITED).to_vec(),
            Filing::Remove => choices.concat(),
        };
        for tag in tags {
            self.file(filing, tag, place);
        }
    }

    /// What has any of these tags, each once.
    pub fn find<'t>(&self, tags: impl IntoIterator<Item = Tag<'t>>, work: Work<'_>) -> Vec<Place> {
        let found = work.each(tags, SEARCH_STEPS).flat_map(|tag| self.with(tag));
        let mut places: Vec<Place> = work.each(found, PLACE_STEPS).collect();
        places.sort_unstable();
        places.dedup();
        places
    }

    /// What has labels that a selector may match.
    pub fn matching(&self, namespace: &str, selector: &LabelSelector, work: Work<'_>) -> Vec<Place> {
        let choices = anchors(selector, |label| Tag::Has(namespace, label));
        self.find(self.rarest(&choices, usize::MAX, work).iter().copied(), work)
    }

    /// What has a selector that may match these labels.
    pub fn selecting(&self, namespace: &str, labels: &Labels, work: Work<'_>) -> Vec<Place> {
        self.find(each_or_none(labels).map(|label| Tag::Selects(namespace, label)), work)
    }

    /// What may have been filed with this very selector.
    pub fn with_selector(&self, namespace: &str, selector: &LabelSelector, work: Work<'_>) -> Vec<Place> {
        self.find(anchors(selector, |label| Tag::Selects(namespace, label)).concat(), work)
    }

    /// The choice under whose tags the least is filed, or the first if all have more than `enough`. They are counted
    /// side by side, so that a crowded one costs no more than the rarest.
    fn rarest<'c, 't>(&self, choices: &'c [Vec<Tag<'t>>], enough: usize, work: Work<'_>) -> &'c [Tag<'t>] {
        if choices.len() > 1 {
            let walk = |tags: &'c Vec<Tag<'t>>| work.each(tags, SEARCH_STEPS).flat_map(|tag| self.with(*tag));
            let mut walks: Vec<_> = choices.iter().map(|tags| (tags, walk(tags))).collect();
            for _ in work.each(0..enough, PLACE_STEPS * choices.len()) {
                for (tags, walk) in &mut walks {
                    if walk.next().is_none() {
                        return tags;
                    }
                }
            }
        }
        choices.first().map_or(&[], Vec::as_slice)
    }

    fn with<'a>(&'a self, tag: Tag<'_>) -> impl Iterator<Item = Place> + use<'a> {
        let hash = self.hash(tag);
        self.filed.range((hash, 0)..).take_while(move |(other, _)| *other == hash).map(|(_, place)| *place)
    }

    fn hash(&self, tag: Tag<'_>) -> u32 {
        self.hasher.hash_one(tag) as u32
    }

    #[cfg(test)]
    pub fn len(&self) -> usize {
        self.filed.len()
    }
}

fn each_or_none(labels: &Labels) -> impl Iterator<Item = Option<Label<'_>>> {
    labels.iter().map(|(key, value)| Some((key.as_str(), value.as_str()))).chain([None])
}

/// Lists of tags such that whatever the selector matches has a label of each list. There is always one.
fn anchors<'a>(selector: &'a LabelSelector, tag: impl Fn(Option<Label<'a>>) -> Tag<'a>) -> Vec<Vec<Tag<'a>>> {
    let mut choices = Vec::new();
    for (key, test) in selector.tests() {
        if let LabelTest::In(values) = test
            && values.len() <= MAX_ANCHOR_VALUES
            && choices.len() < MAX_ANCHORS
        {
            let values = values.iter().map(|value| value.as_str()).chain(is_controller_label(key).then_some(UNCHOSEN));
            choices.push(values.map(|value| tag(Some((key, value)))).collect());
        }
    }
    if choices.is_empty() {
        choices.push(vec![tag(None)]);
    }
    choices
}
