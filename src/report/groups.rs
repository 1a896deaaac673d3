//! Parts an audit's findings into groups, so that each team gets its own list.

use std::collections::BTreeMap;
use std::str::FromStr;

use serde::Serialize;

use super::{Report, Row};
use crate::index::Cluster;
use crate::model::{Kind, label};
use crate::policy::Action;
use crate::text::{Str, did_you_mean, quoted};

/// The group of the namespaces that lack the label. No label can have this value.
const UNLABELLED: &str = "(none)";

/// The value of `--group-by`.
#[derive(Clone, Debug)]
pub enum GroupBy {
    Namespace,
    Rule,
    NamespaceLabel(Str),
}

/// The findings that have one name, which are never none.
#[derive(Serialize)]
pub(super) struct Group<'a> {
    pub name: &'a str,
    pub deny: usize,
    pub warn: usize,
    audit: usize,
    /// Without the audit findings.
    #[serde(skip)]
    pub shown: Vec<&'a Row>,
}

impl FromStr for GroupBy {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match (text, text.strip_prefix("namespace-label:")) {
            ("namespace", _) => Ok(Self::Namespace),
            ("rule", _) => Ok(Self::Rule),
            (_, Some(key)) => label::check_key(key).map(|()| Self::NamespaceLabel(key.into())),
            _ => Err("write namespace, rule or namespace-label:KEY".into()),
        }
    }
}

impl GroupBy {
    /// What the groups are called in a table.
    pub(super) fn heading(&self) -> &str {
        match self {
            Self::Namespace => "namespace",
            Self::Rule => "rule",
            Self::NamespaceLabel(key) => key,
        }
    }

    /// Fails on a label that no namespace has, since all findings would then go to no team.
    pub fn check(&self, cluster: &Cluster) -> Result<(), String> {
        let Self::NamespaceLabel(key) = self else { return Ok(()) };
        let keys = || cluster.all_of_kind(Kind::Namespace).flat_map(|it| it.meta.labels.iter()).map(|it| it.0.as_str());
        if keys().any(|known| known == key) {
            return Ok(());
        }
        Err(format!("no known Namespace has the label {}{}", quoted(key), did_you_mean(key, keys())))
    }

    fn group_of(&self, row: &Row, cluster: &Cluster) -> Str {
        match self {
            Self::Namespace => row.scope().into(),
            Self::Rule => row.rule.clone(),
            Self::NamespaceLabel(key) => {
                let namespace = cluster.get(Kind::Namespace.name(), "", row.scope());
                let value = namespace.and_then(|it| it.meta.labels.get(key)).filter(|value| !value.is_empty());
                value.cloned().unwrap_or(UNLABELLED.into())
            }
        }
    }
}

impl Report {
    pub fn group_by(&mut self, by: &GroupBy, cluster: &Cluster) {
        for row in &mut self.rows {
            row.group = Some(by.group_of(row, cluster));
        }
        self.grouped_by = Some(by.clone());
    }

    /// By the name that `group_by` gave, or else by namespace.
    pub(super) fn groups(&self) -> Vec<Group<'_>> {
        self.groups_by(|row| row.group.as_deref().unwrap_or(row.scope()))
    }

    /// In the order of their names.
    pub(super) fn groups_by(&self, name_of: fn(&Row) -> &str) -> Vec<Group<'_>> {
        let mut groups: BTreeMap<&str, Group<'_>> = BTreeMap::new();
        for row in &self.rows {
            let name = name_of(row);
            let group = groups.entry(name).or_insert(Group { name, deny: 0, warn: 0, audit: 0, shown: Vec::new() });
            match row.action {
                Action::Deny => group.deny += 1,
                Action::Warn => group.warn += 1,
                Action::Audit | Action::Ignore => group.audit += 1,
            }
            group.shown.extend(row.is_shown().then_some(row));
        }
        groups.into_values().collect()
    }
}
