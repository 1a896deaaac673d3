//! Policy: the file format, how layers combine, and what applies to one object.

mod effective;
mod layers;
mod lint;
mod schema;
pub mod testing;
#[cfg(test)]
mod tests;
mod values;

pub use effective::{EffectivePolicy, Subject};
pub use layers::{Layers, Vocabulary};
pub use schema::{Action, Override, Spec, json_schema};
pub use values::PortRange;

use crate::model::{Labels, WorkloadKind};
use crate::placement::{ControlPlane, Pool};
use crate::syntax::Position;

pub const DEFAULT_POLICY: &str = include_str!("../../policies/default.yaml");
pub const DEFAULT_POLICY_NAME: &str = "built-in default";

/// All layers, merged and checked.
#[derive(Debug)]
pub struct Policy {
    /// As it would be written in one file.
    pub spec: Spec,
    pub control_plane: ControlPlane,
    pub pools: Vec<Pool>,
    /// Where each of `spec.overrides` is written.
    origins: Vec<SourceLocation>,
}

#[derive(Clone, Debug)]
pub struct SourceLocation {
    pub file: String,
    pub at: Position,
}

impl Policy {
    pub fn max_action(&self) -> Action {
        self.spec.max_action.unwrap_or(Action::Deny)
    }

    /// `None` if there is none, or it is empty.
    pub fn default_selector(&self) -> Option<&Labels> {
        self.spec.default_node_selector.as_ref().map(|selector| &selector.value).filter(|labels| !labels.is_empty())
    }

    pub fn workload_kinds(&self) -> &[WorkloadKind] {
        self.spec.workload_kinds.as_deref().unwrap_or_default()
    }

    pub fn trusts(&self, username: &str) -> bool {
        self.spec.trusted_controllers.iter().flatten().any(|pattern| pattern.value.matches(username))
    }

    pub fn overrides(&self) -> impl Iterator<Item = (&Override, &SourceLocation)> {
        self.spec.overrides.iter().zip(&self.origins)
    }
}

impl std::fmt::Display for SourceLocation {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{}:{}", self.file, self.at.line)
    }
}
