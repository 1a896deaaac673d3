//! Object metadata, and who is asking.

use std::ops::Deref;
use std::sync::LazyLock;

use jiff::Timestamp;
use serde::{Deserialize, Deserializer, Serialize};

use super::{Kind, Labels, api_group, label};
use crate::text::Str;

records! {
    /// An object's `metadata`.
    pub struct Meta {
        pub name: Str,
        pub generate_name: Str,
        pub namespace: Str,
        pub labels: Labels,
        pub annotations: BoxedAnnotations,
        pub owner_references: Vec<Owner>,
        pub creation_timestamp: Option<Timestamp>,
        pub deletion_timestamp: Option<Timestamp>,
    }

    /// One of `ownerReferences`.
    pub struct Owner {
        pub api_version: Str,
        pub kind: Str,
        pub name: Str,
        pub controller: bool,
    }

    /// The authenticated requester.
    pub struct User {
        pub username: Str,
        pub groups: Vec<Str>,
    }
}

/// The annotations that bear on placement. A null one is present and empty, as after `kubectl apply`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize, Serialize)]
#[serde(default, expecting = "a map")]
pub struct Annotations {
    #[serde(rename = "openshift.io/node-selector")]
    #[serde(deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    pub openshift_selector: Option<Str>,
    #[serde(rename = "scheduler.alpha.kubernetes.io/node-selector")]
    #[serde(deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    pub scheduler_selector: Option<Str>,
    #[serde(rename = "scheduler.alpha.kubernetes.io/defaultTolerations")]
    #[serde(deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    pub default_tolerations: Option<Str>,
    #[serde(rename = "scheduler.alpha.kubernetes.io/tolerationsWhitelist")]
    #[serde(deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    pub tolerations_whitelist: Option<Str>,
    #[serde(rename = "kubernetes.io/config.mirror")]
    #[serde(deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    pub mirror: Option<Str>,
    #[serde(rename = "storageclass.kubernetes.io/is-default-class")]
    #[serde(deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    pub default_class: Option<Str>,
    #[serde(rename = "storageclass.beta.kubernetes.io/is-default-class")]
    #[serde(deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    pub beta_default_class: Option<Str>,
    /// On a claim or a volume it wins over `storageClassName`.
    #[serde(rename = "volume.beta.kubernetes.io/storage-class")]
    #[serde(deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    pub storage_class: Option<Str>,
    /// The node for which the scheduler has asked that a claim be provisioned.
    #[serde(rename = "volume.kubernetes.io/selected-node")]
    #[serde(deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    pub selected_node: Option<Str>,
    /// Of a node: the namespace and name of its Machine.
    #[serde(rename = "machine.openshift.io/machine")]
    #[serde(deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    pub openshift_machine: Option<Str>,
    /// Of a node: its MachinePool, or the MachineSet that its MachineDeployment made.
    #[serde(rename = "cluster.x-k8s.io/owner-name")]
    #[serde(deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    pub machine_owner: Option<Str>,
    #[serde(rename = "cluster.x-k8s.io/owner-kind")]
    #[serde(deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    pub machine_owner_kind: Option<Str>,
    /// Of a ResourceClaim that was made from a template: the entry of its pod's `resourceClaims`.
    #[serde(rename = "resource.kubernetes.io/pod-claim-name")]
    #[serde(deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    pub pod_claim_name: Option<Str>,
    /// Of a node: its cluster, among those of a management cluster.
    #[serde(rename = "cluster.x-k8s.io/cluster-name")]
    #[serde(deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    pub cluster_name: Option<Str>,
    #[serde(rename = "karpenter.sh/do-not-disrupt")]
    #[serde(deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    pub do_not_disrupt: Option<Str>,
    #[serde(rename = "cluster-autoscaler.kubernetes.io/safe-to-evict")]
    #[serde(deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    pub safe_to_evict: Option<Str>,
    /// Of a CSINode: the in-tree plugins whose volumes a CSI driver serves there, joined by commas.
    #[serde(rename = "storage.alpha.kubernetes.io/migrated-plugins")]
    #[serde(deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    pub migrated_plugins: Option<Str>,
}

/// Annotations behind a pointer. Most objects have none that Berth reads, and then pay only for the pointer.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize, Serialize)]
#[serde(from = "Annotations", into = "Annotations")]
pub struct BoxedAnnotations(pub(super) Option<Box<Annotations>>);

static NO_ANNOTATIONS: LazyLock<Annotations> = LazyLock::new(Annotations::default);

impl Deref for BoxedAnnotations {
    type Target = Annotations;

    fn deref(&self) -> &Annotations {
        self.0.as_deref().unwrap_or(&NO_ANNOTATIONS)
    }
}

impl From<Annotations> for BoxedAnnotations {
    fn from(annotations: Annotations) -> Self {
        Self((annotations != *NO_ANNOTATIONS).then(|| Box::new(annotations)))
    }
}

impl From<BoxedAnnotations> for Annotations {
    fn from(boxed: BoxedAnnotations) -> Self {
        boxed.0.map(|annotations| *annotations).unwrap_or_default()
    }
}

fn present<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Str>, D::Error> {
    super::null_as_empty(input).map(Some)
}

impl Annotations {
    /// The name of a node's pool. That of a Machine or a MachineSet has a random suffix after it.
    pub fn machine_pool(&self) -> Option<&str> {
        if self.machine_owner_kind.as_deref() == Some("MachinePool") {
            return self.machine_owner.as_deref();
        }
        let made = self.openshift_machine.as_deref().or(self.machine_owner.as_deref())?;
        Some(label::without_prefix(made).rsplit_once('-')?.0)
    }

    /// Whether they keep an autoscaler from evicting the pod for as long as it runs. A duration does not.
    pub fn block_disruption(&self) -> bool {
        self.do_not_disrupt.as_deref() == Some("true")
            || matches!(self.safe_to_evict.as_deref(), Some("false" | "on-completion"))
    }

    /// Whether they make a StorageClass the default.
    pub fn mark_default_class(&self) -> bool {
        [&self.default_class, &self.beta_default_class].iter().any(|value| value.as_deref() == Some("true"))
    }

    /// The values of a Namespace's node selector and toleration annotations.
    pub fn steering(&self) -> impl Iterator<Item = &str> {
        [&self.openshift_selector, &self.scheduler_selector, &self.default_tolerations, &self.tolerations_whitelist]
            .into_iter()
            .filter_map(Option::as_deref)
    }
}

impl Meta {
    /// The name, or its prefix while the API server has yet to generate it.
    pub fn display_name(&self) -> &str {
        if self.name.is_empty() { &self.generate_name } else { &self.name }
    }

    /// The owner that manages the object.
    pub fn controller(&self) -> Option<&Owner> {
        self.owner_references.iter().find(|owner| owner.controller)
    }
}

impl Owner {
    /// Whether both point at the same object, in whichever version of its API.
    pub fn is(&self, other: &Self) -> bool {
        self.name == other.name
            && self.kind == other.kind
            && api_group(&self.api_version) == api_group(&other.api_version)
    }

    /// Its kind among the built-in ones; `Other` for a policy's `workloadKinds` too.
    pub fn known_kind(&self) -> Kind {
        Kind::of(api_group(&self.api_version), &self.kind)
    }
}
