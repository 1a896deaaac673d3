//! A route from the top of an object to one of its fields.

use std::fmt;

use crate::text::Str;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Step {
    Field(Str),
    Index(usize),
    /// A key that the user chose, such as a label. It locates a finding but is not part of the field's name.
    Entry(Str),
}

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

    pub fn index(self, index: usize) -> Self {
        self.step(Step::Index(index))
    }

    pub fn entry(self, key: &str) -> Self {
        self.step(Step::Entry(key.into()))
    }

    pub fn step(mut self, step: Step) -> Self {
        self.0.push(step);
        self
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
    pub fn key(&self) -> Option<&str> {
        match self {
            Self::Field(key) | Self::Entry(key) => Some(key),
            Self::Index(_) => None,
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
        for (position, step) in self.0.iter().enumerate() {
            match step {
                Step::Field(name) if position == 0 => out.write_str(name)?,
                Step::Field(name) => write!(out, ".{name}")?,
                Step::Index(index) => write!(out, "[{index}]")?,
                Step::Entry(_) => {}
            }
        }
        Ok(())
    }
}
