//! The objects of Argo CD and Flux that say what is deployed, and with which values.

use super::fields::Fields;
use crate::model::fields::SELECTING_FIELDS;
use crate::model::{Slip, StrayKey, TypeMeta, api_group};
use crate::syntax::{FieldPath, Step};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum DeployerKind {
    Application,
    ApplicationSet,
    HelmRelease,
    FluxKustomization,
}

impl DeployerKind {
    pub fn of(type_meta: &TypeMeta) -> Option<Self> {
        match (api_group(&type_meta.api_version), type_meta.kind_name.as_str()) {
            ("argoproj.io", "Application") => Some(Self::Application),
            ("argoproj.io", "ApplicationSet") => Some(Self::ApplicationSet),
            ("helm.toolkit.fluxcd.io", "HelmRelease") => Some(Self::HelmRelease),
            ("kustomize.toolkit.fluxcd.io", "Kustomization") => Some(Self::FluxKustomization),
            _ => None,
        }
    }

    /// Where it has a chart's values.
    fn values(self) -> Option<&'static str> {
        match self {
            Self::Application => Some("spec.source.helm.valuesObject"),
            Self::ApplicationSet => Some("spec.template.spec.source.helm.valuesObject"),
            Self::HelmRelease => Some("spec.values"),
            Self::FluxKustomization => None,
        }
    }

    /// The keys below which it has what it passes on to a chart or to Kustomize.
    fn passed_on(self) -> &'static [&'static str] {
        match self {
            Self::Application => &["values", "valuesObject", "parameters", "patches"],
            Self::ApplicationSet => &["values", "valuesObject", "parameters", "patches", "generators", "templatePatch"],
            Self::HelmRelease => &["values", "postRenderers"],
            Self::FluxKustomization => &["patches"],
        }
    }

    /// Takes the groups of placement fields that stand outside its values, where no chart gets them.
    pub(super) fn take_slipped(self, fields: &mut Fields) -> Vec<StrayKey> {
        let Some(values) = self.values() else { return Vec::new() };
        let is_outside = |place: &str| !place.split(['.', '[']).any(|key| self.passed_on().contains(&key));
        let mut strays = Vec::new();
        for group in fields.take_groups(is_outside) {
            let parent = FieldPath::from(vec![Step::Field(group.key.clone())]);
            for field in group.node.entries().iter().filter(|field| SELECTING_FIELDS.contains(&field.key.as_str())) {
                strays.push(StrayKey {
                    key: field.key.clone(),
                    path: parent.clone().field(&field.key),
                    parent: parent.clone(),
                    slip: Slip::OutsideValues { values },
                    empty_neighbour: None,
                });
            }
        }
        strays
    }
}
