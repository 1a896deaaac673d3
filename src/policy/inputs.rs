//! The names that a custom rule may read, and their types. `rules/custom` works out their values.

use strum::{EnumCount, IntoStaticStr, VariantArray};

use crate::expression::{Declaration, Type};
use crate::model::DEFAULT_SCHEDULER;

static TOLERATION: [(&str, Type); 5] = [
    ("key", Type::Text),
    ("operator", Type::Text),
    ("value", Type::Text),
    ("effect", Type::Text),
    ("tolerationSeconds", Type::Int),
];

/// docs/custom-rules.md says what each holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumCount, IntoStaticStr, VariantArray)]
pub enum Input {
    #[strum(serialize = "pod.labels")]
    Labels,
    #[strum(serialize = "pod.nodeSelector")]
    NodeSelector,
    #[strum(serialize = "pod.nodeAffinityKeys")]
    NodeAffinityKeys,
    #[strum(serialize = "pod.tolerations")]
    Tolerations,
    #[strum(serialize = "pod.priorityClassName")]
    PriorityClassName,
    #[strum(serialize = "pod.priority")]
    Priority,
    #[strum(serialize = "pod.runtimeClassName")]
    RuntimeClassName,
    #[strum(serialize = "pod.schedulerName")]
    SchedulerName,
    #[strum(serialize = "pod.requests")]
    Requests,
    #[strum(serialize = "pod.spreadKeys")]
    SpreadKeys,
    #[strum(serialize = "pod.blocksDisruption")]
    BlocksDisruption,
    #[strum(serialize = "workload.kind")]
    Kind,
    #[strum(serialize = "workload.name")]
    Name,
    #[strum(serialize = "workload.namespace")]
    Namespace,
    #[strum(serialize = "workload.minReplicas")]
    MinReplicas,
    #[strum(serialize = "workload.maxReplicas")]
    MaxReplicas,
    #[strum(serialize = "workload.budgets")]
    Budgets,
    #[strum(serialize = "reach.groups")]
    Groups,
    #[strum(serialize = "reach.capacityTypes")]
    CapacityTypes,
    #[strum(serialize = "reach.values")]
    Values,
}

impl Input {
    /// As an expression writes it.
    pub fn name(self) -> &'static str {
        self.into()
    }

    pub(super) fn declarations() -> Vec<Declaration> {
        let declare = |input: &Self| Declaration {
            name: input.name(),
            value_type: input.value_type(),
            takes_a_key: *input == Self::Values,
            default: (*input == Self::SchedulerName).then_some(DEFAULT_SCHEDULER),
        };
        Self::VARIANTS.iter().map(declare).collect()
    }

    fn value_type(self) -> Type {
        match self {
            Self::Labels | Self::NodeSelector => Type::map_of(Type::Text),
            Self::Requests => Type::map_of(Type::Quantity),
            Self::Tolerations => Type::list_of(Type::Record(&TOLERATION)),
            Self::Priority | Self::MinReplicas | Self::MaxReplicas => Type::Int,
            Self::BlocksDisruption => Type::Bool,
            Self::PriorityClassName
            | Self::RuntimeClassName
            | Self::SchedulerName
            | Self::Kind
            | Self::Name
            | Self::Namespace => Type::Text,
            Self::NodeAffinityKeys
            | Self::SpreadKeys
            | Self::Budgets
            | Self::Groups
            | Self::CapacityTypes
            | Self::Values => Type::list_of(Type::Text),
        }
    }
}
