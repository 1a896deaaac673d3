//! The format of a policy file. The doc comments here become the JSON Schema's descriptions.

use std::collections::BTreeMap;

use jiff::civil::Date;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use strum::IntoStaticStr;

use super::PortRange;
use super::values::{OneOrMany, Parsed, Pattern, Selector, TaintKey, TaintMarker};
use crate::model::{Labels, PoolRequirement, Quantity, WorkloadKind};
use crate::scheduler::Marker;

/// What happens to a finding.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize, JsonSchema, IntoStaticStr,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Action {
    Ignore,
    Audit,
    Warn,
    Deny,
}

impl Action {
    /// As a policy writes it.
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// Whether nobody is told, which is how a policy permits something.
    pub fn permits(self) -> bool {
        self <= Self::Audit
    }
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize, JsonSchema)]
pub enum ApiVersion {
    #[serde(rename = "berth/v1")]
    V1,
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize, JsonSchema)]
pub enum PolicyKind {
    Policy,
}

/// A Berth policy: where pods may land.
#[derive(Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct PolicyFile {
    pub api_version: ApiVersion,
    pub kind: PolicyKind,
    #[serde(default)]
    pub metadata: Metadata,
    pub spec: Spec,
}

/// For people and other tools; Berth only shows the name.
#[derive(Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Metadata {
    pub name: String,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,
}

/// Declares structs whose every key is optional, so that a layer changes only what it names.
macro_rules! optional {
    ($($(#[$meta:meta])* pub struct $name:ident { $($(#[$field_meta:meta])* pub $field:ident: $type:ty,)* })*) => {$(
        #[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
        $(#[$meta])*
        #[serde(default, rename_all = "camelCase", deny_unknown_fields)]
        pub struct $name {$(
            $(#[$field_meta])*
            #[serde(skip_serializing_if = "Layer::is_unset")]
            pub $field: $type,
        )*}

        impl Layer for $name {
            fn is_unset(&self) -> bool {
                true $(&& self.$field.is_unset())*
            }

            fn overlay(&mut self, above: Self) {
                $(self.$field.overlay(above.$field);)*
            }
        }
    )*};
}

/// A part of a policy that a layer may leave out.
pub(super) trait Layer {
    fn is_unset(&self) -> bool;
    fn overlay(&mut self, above: Self);
}

/// Single values and lists replace.
impl<T> Layer for Option<T> {
    fn is_unset(&self) -> bool {
        self.is_none()
    }

    fn overlay(&mut self, above: Self) {
        *self = above.or(self.take());
    }
}

/// Maps are merged key by key.
impl<T> Layer for BTreeMap<String, T> {
    fn is_unset(&self) -> bool {
        self.is_empty()
    }

    fn overlay(&mut self, above: Self) {
        self.extend(above);
    }
}

impl<T: Entry> Layer for Vec<T> {
    fn is_unset(&self) -> bool {
        self.is_empty()
    }

    fn overlay(&mut self, above: Self) {
        for entry in above {
            entry.add_to(self);
        }
    }
}

/// An element of a list that layers add to. One with the name of an earlier one is laid over that.
pub(super) trait Entry: Sized {
    fn add_to(self, list: &mut Vec<Self>) {
        list.push(self);
    }
}

impl Entry for Override {}

impl Entry for PodDefaultSpec {}

impl Entry for GroupSpec {
    fn add_to(self, list: &mut Vec<Self>) {
        merge_by(|group| &group.name, self, list);
    }
}

impl Entry for CustomRuleSpec {
    fn add_to(self, list: &mut Vec<Self>) {
        merge_by(|rule| &rule.id, self, list);
    }
}

fn merge_by<T: Layer>(name: fn(&T) -> &Option<String>, above: T, list: &mut Vec<T>) {
    match list.iter_mut().find(|below| name(below) == name(&above)) {
        Some(below) => below.overlay(above),
        None => list.push(above),
    }
}

optional! {
    pub struct Spec {
        /// `warn` or `audit` caps every rule and holds back mutations, for a trial run.
        pub max_action: Option<Action>,
        /// Whom to ask. It ends each denial at admission, in place of the override that would allow the object.
        pub contact: Option<String>,
        /// The node selector of namespaces that have no selector annotation: `key=value` pairs, joined by commas.
        pub default_node_selector: Option<Parsed<Labels>>,
        pub control_plane: ControlPlaneSpec,
        /// Sets of nodes, with who may land there and who must. Layers merge them by name.
        pub node_groups: Vec<GroupSpec>,
        /// What an autoscaler can create, even from zero.
        pub node_pools: Option<Vec<PoolSpec>>,
        /// The keys of taints that pass by themselves, beyond the well-known ones. A key may end in `*`.
        pub passing_taints: Option<Vec<Parsed<TaintKey>>>,
        /// Whether the API server lets a pod tolerate the taint that is named like an extended resource it asks for.
        pub extended_resource_toleration: Option<bool>,
        pub host_ports: HostPorts,
        pub evictions: Evictions,
        /// Custom resources that hold pod templates.
        pub workload_kinds: Option<Vec<WorkloadKind>>,
        /// User names, or patterns, whose Bindings and owned objects inherit the owner's verdict.
        pub trusted_controllers: Option<Vec<Parsed<Pattern>>>,
        /// Rules of your own, in CEL. Layers merge them by id.
        pub custom_rules: Vec<CustomRuleSpec>,
        /// What new Pods get where they set none. They add up over all layers. For each key the last match wins.
        pub pod_defaults: Vec<PodDefaultSpec>,
        /// The action of each rule, by id.
        pub rules: BTreeMap<String, Action>,
        /// Whether each mutation is on, by id.
        pub mutations: BTreeMap<String, bool>,
        /// Exceptions. They add up over all layers, and the last match wins.
        pub overrides: Vec<Override>,
    }

    /// What marks the control plane.
    pub struct ControlPlaneSpec {
        /// Whether to assume, when no nodes are known, that the control plane has no taint.
        pub schedulable: Option<bool>,
        /// Node labels, as `key` or `key=value`.
        pub labels: Option<Vec<Parsed<Marker>>>,
        /// Taints, as `key`, `key:Effect` or `key=value:Effect`.
        pub taints: Option<Vec<TaintMarker>>,
    }

    /// A set of nodes, with who may land there and who must.
    #[schemars(extend("required" = ["name"]))]
    pub struct GroupSpec {
        pub name: Option<String>,
        /// The labels of its nodes. Without it, the group is the nodes that have any of its taints.
        pub selector: Option<Selector>,
        /// Assumed where no member is known. The mutation `node-groups` lets the pods under `require` tolerate them.
        pub taints: Option<Vec<TaintMarker>>,
        /// Only these may land on it. If it is left out, anyone may.
        pub allow: Option<Vec<Match>>,
        /// These may not land on it, even if they are allowed.
        pub forbid: Option<Vec<Match>>,
        /// These may land nowhere else.
        pub require: Option<Vec<Match>>,
        /// Why the group exists, and how to opt in. Its findings repeat it.
        pub message: Option<String>,
    }

    /// A rule of your own.
    #[schemars(extend("required" = ["id"]))]
    pub struct CustomRuleSpec {
        /// It works wherever the id of a built-in rule does.
        pub id: Option<String>,
        /// The objects that it is asked of. If it is left out, all are.
        #[serde(rename = "match")]
        pub matching: Option<Match>,
        /// What must hold, in CEL over `pod`, `workload` and `reach`.
        pub require: Option<String>,
        /// What a finding says.
        pub message: Option<String>,
        /// How to fix it. If it is left out, a finding quotes `require`.
        pub hint: Option<String>,
        /// If it is left out, `warn`.
        pub action: Option<Action>,
        /// The field of the pod spec that a finding points at, or `replicas`.
        pub field: Option<String>,
    }

    /// What new Pods get where they set none. An empty value takes back that of an earlier entry.
    pub struct PodDefaultSpec {
        /// The pods that get it. If it is left out, all do.
        #[serde(rename = "match")]
        pub matching: Match,
        /// It brings its `priority` and its `preemptionPolicy`.
        pub priority_class_name: Option<String>,
        /// Each is added unless the pod already tolerates that.
        pub tolerations: Option<Vec<TolerationSpec>>,
        /// The node labels over which a workload's pods are spread, with `ScheduleAnyway`.
        pub spread_over: Option<Vec<String>>,
    }

    /// As in a pod spec.
    pub struct TolerationSpec {
        pub key: Option<String>,
        pub operator: Option<String>,
        pub value: Option<String>,
        pub effect: Option<String>,
        pub toleration_seconds: Option<i64>,
    }

    /// Which host ports pods may take.
    pub struct HostPorts {
        /// Any other port is forbidden.
        pub allow: Option<Vec<PortRange>>,
        /// Forbidden even if allowed.
        pub reserved: Option<Vec<PortRange>>,
    }

    pub struct Evictions {
        /// Whether `eviction-local-storage` also denies on a node that is being drained.
        pub guard_drains: Option<bool>,
        /// The taints that mark a node as being drained, as a cordon does.
        pub drain_taints: Option<Vec<TaintMarker>>,
    }

    /// Every key that is given must match.
    pub struct Match {
        /// Names or patterns. A Namespace matches by its own name.
        pub namespaces: Option<Vec<Parsed<Pattern>>>,
        /// Tested against the namespace's labels.
        pub namespace_selector: Option<Selector>,
        /// Tested against the object's labels, and against those of its pod template.
        pub label_selector: Option<Selector>,
        pub kinds: Option<Vec<Parsed<Pattern>>>,
        pub names: Option<Vec<Parsed<Pattern>>>,
        /// The authenticated requester.
        pub users: Option<Vec<Parsed<Pattern>>>,
        /// Any group of the authenticated requester.
        pub groups: Option<Vec<Parsed<Pattern>>>,
        /// Whether the object is a mirror pod, sent by its own node.
        pub mirror_pods: Option<bool>,
        /// Names or patterns of resources, of which the pod asks for any.
        pub requests: Option<Vec<Parsed<Pattern>>>,
        /// Whether the pod mounts a PersistentVolumeClaim, also one from a template.
        pub has_claims: Option<bool>,
    }
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Override {
    /// Why the exception exists.
    pub reason: String,
    /// The last day (UTC) on which it applies, as YYYY-MM-DD.
    #[serde(default, skip_serializing_if = "Layer::is_unset")]
    pub expires: Option<Parsed<Date>>,
    #[serde(rename = "match")]
    pub matching: Match,
    /// The offending values that are only audited, by rule id, as a denial spells them. These add up in any order.
    #[serde(default, skip_serializing_if = "Layer::is_unset")]
    pub accept: BTreeMap<String, Vec<String>>,
    #[serde(default, skip_serializing_if = "Layer::is_unset")]
    pub host_ports: HostPorts,
    #[serde(default, skip_serializing_if = "Layer::is_unset")]
    pub evictions: Evictions,
    #[serde(default, skip_serializing_if = "Layer::is_unset")]
    pub rules: BTreeMap<String, Action>,
    #[serde(default, skip_serializing_if = "Layer::is_unset")]
    pub mutations: BTreeMap<String, bool>,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct PoolSpec {
    pub name: String,
    /// One value, or a list of the values that its nodes may have. OS, architecture and zone are free unless listed.
    #[serde(default)]
    pub labels: BTreeMap<String, OneOrMany>,
    /// What else holds of its nodes' labels, written as in a Karpenter NodePool.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub requirements: Vec<PoolRequirement>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub taints: Vec<TaintMarker>,
    /// The size of one node. An extended resource that is not listed is then absent; any other is taken to suffice.
    #[serde(default, skip_serializing_if = "Layer::is_unset")]
    pub allocatable: BTreeMap<String, Quantity>,
    /// No limit if left out.
    #[serde(default, skip_serializing_if = "Layer::is_unset")]
    pub max_nodes: Option<u32>,
}

/// The JSON Schema of a policy file, with the ids spelled out so that editors complete them.
pub fn json_schema(vocabulary: &super::Vocabulary) -> serde_json::Value {
    let mut schema =
        schemars::generate::SchemaSettings::draft07().into_generator().into_root_schema_for::<PolicyFile>().to_value();
    let keyed = |ids: &[&str], value: &serde_json::Value, others: &serde_json::Value| {
        let properties: serde_json::Map<_, _> = ids.iter().map(|id| ((*id).to_owned(), value.clone())).collect();
        json!({"type": "object", "properties": properties, "additionalProperties": others})
    };
    // Any other id may be that of a custom rule.
    let rules: Vec<&str> = vocabulary.rules.ids().collect();
    let (action, values) =
        (json!({"$ref": "#/definitions/Action"}), json!({"type": "array", "items": {"type": "string"}}));
    let definitions = &mut schema["definitions"];
    definitions["Rules"] = keyed(&rules, &action, &action);
    definitions["Mutations"] = keyed(&vocabulary.mutations, &json!({"type": "boolean"}), &json!(false));
    definitions["Accept"] = keyed(&rules, &values, &values);
    let accept = &mut definitions["Override"]["properties"]["accept"];
    *accept = json!({"description": accept["description"], "$ref": "#/definitions/Accept"});
    let cap = &mut definitions["Spec"]["properties"]["maxAction"];
    *cap = json!({"description": cap["description"], "enum": ["audit", "warn", "deny", null]});
    for holder in ["Spec", "Override"] {
        definitions[holder]["properties"]["rules"] = json!({"$ref": "#/definitions/Rules"});
        definitions[holder]["properties"]["mutations"] = json!({"$ref": "#/definitions/Mutations"});
    }
    schema
}
