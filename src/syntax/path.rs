//! A route from the top of an object to one of its fields.

use std::fmt;

use crate::text::Str;

/// One step down into a map or a list.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Step {
    Field(Str),
    Index(usize),
    /// A key that the user chose, such as a label. It locates a finding but is not part of the field's name.
    Entry(Str),
    /// Stays at the same node. The field of this name is not written: its children appear directly here.
    Inlined(&'static str),
}

/// Displays as `spec.containers[0].ports`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct FieldPath(Vec<Step>);

impl FieldPath {
    /// The path of dot-separated field names.
    pub fn of(fields: &str) -> Self {
        Self::default().field(fields)
    }

    /// Goes down through dot-separated field names.
    pub fn field(mut self, fields: &str) -> Self {
        self.0.extend(fields.split('.').filter(|name| !name.is_empty()).map(|name| Step::Field(name.into())));
        self
    }

    /// Goes down into a list.
    pub fn index(self, index: usize) -> Self {
        self.step(Step::Index(index))
    }

    /// Goes down to a key that the user chose.
    pub fn entry(self, key: &str) -> Self {
        self.step(Step::Entry(key.into()))
    }

    pub fn step(mut self, step: Step) -> Self {
        self.0.push(step);
        self
    }

    /// Goes down along another path.
    pub fn join(mut self, rest: &Self) -> Self {
        self.0.extend_from_slice(rest.steps());
        self
    }

    /// The path itself, and every shorter one but the empty.
    pub fn ancestors(&self) -> impl Iterator<Item = Self> {
        (1..=self.0.len()).map(|length| Self(self.0.iter().take(length).cloned().collect()))
    }

    pub fn steps(&self) -> &[Step] {
        &self.0
    }

    /// The steps that remain below `ancestor`.
    pub fn below(&self, ancestor: &Self) -> Option<&[Step]> {
        self.0.strip_prefix(ancestor.steps())
    }
}

impl Step {
    /// `None` unless it goes into a map.
    pub fn key(&self) -> Option<&str> {
        match self {
            Self::Field(key) | Self::Entry(key) => Some(key),
            Self::Index(_) | Self::Inlined(_) => None,
        }
    }
}

impl From<Vec<Step>> for FieldPath {
    fn from(steps: Vec<Step>) -> Self {
        Self(steps)
    }
}

impl fmt::Display for FieldPath {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut previous: Option<&Step> = None;
        for step in &self.0 {
            match step {
                // The top of a values file has no name.
                Step::Field(name) if name.is_empty() && previous.is_none() => continue,
                Step::Field(name) if matches!(previous, Some(Step::Inlined(inlined)) if inlined == name) => {}
                Step::Field(name) if previous.is_none() => out.write_str(name)?,
                Step::Field(name) => write!(out, ".{name}")?,
                Step::Index(index) => write!(out, "[{index}]")?,
                Step::Entry(_) | Step::Inlined(_) => {}
            }
            previous = Some(step);
        }
        Ok(())
    }
}
