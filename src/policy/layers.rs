//! Lays policy files over the built-in default.

use std::collections::{BTreeMap, BTreeSet};

use super::custom_rules::{self, MAX_RULES, rule_path};
use super::groups::GroupOrigins;
use super::misplaced_keys::read_placed;
use super::pod_defaults::default_path;
use super::refusals::{check_members, check_spec, group_path, named_rules, override_path, refuse_duplicates};
use super::schema::{ControlPlaneSpec, GroupSpec, Layer, Match, PolicyFile, PoolSpec, json_schema};
use super::{DEFAULT_POLICY, DEFAULT_POLICY_NAME, GroupPolicy, Policy, Registry, SourceLocation, Spec};
use crate::expression::Condition;
use crate::facts::TransientTaints;
use crate::model::{Expression, NODES, Pool, Provisioner, Quantity, StatedType};
use crate::scheduler::NodeGroup;
use crate::syntax::{FieldPath, Position, SyntaxError, Tree, documents};
use crate::text::{did_you_mean, unknown_name};

/// The built-in rules and mutations.
#[derive(Clone, Debug)]
pub struct Vocabulary {
    pub rules: Registry,
    pub mutations: Vec<&'static str>,
}

/// A policy that is being put together.
pub struct Layers {
    vocabulary: Vocabulary,
    spec: Spec,
    origins: Vec<SourceLocation>,
    /// By the group's name.
    group_origins: BTreeMap<Option<String>, GroupOrigins>,
    default_origins: Vec<SourceLocation>,
    /// By the custom rule's id: where it is first written, and its last `require`.
    rule_origins: BTreeMap<Option<String>, SourceLocation>,
    conditions: BTreeMap<Option<String>, (Condition, SourceLocation)>,
    /// The ids in `rules` and `accept` that are not built in.
    other_ids: Vec<(String, SourceLocation)>,
    set_mutations: BTreeSet<String>,
}

impl Layers {
    /// Starts with the built-in default.
    pub fn new(vocabulary: Vocabulary) -> Result<Self, SyntaxError> {
        let mut layers = Self {
            vocabulary,
            spec: Spec::default(),
            origins: Vec::new(),
            group_origins: BTreeMap::new(),
            default_origins: Vec::new(),
            rule_origins: BTreeMap::new(),
            conditions: BTreeMap::new(),
            other_ids: Vec::new(),
            set_mutations: BTreeSet::new(),
        };
        layers.add(DEFAULT_POLICY_NAME, DEFAULT_POLICY, false)?;
        layers.set_mutations.clear();
        Ok(layers)
    }

    /// Adds the policies of one file and returns how many there were. Skips policy tests and, if `in_folder`, the
    /// Kubernetes objects that such tests use.
    pub fn add(&mut self, file: &str, text: &str, in_folder: bool) -> Result<usize, SyntaxError> {
        let mut policies = 0;
        let mut is_empty = true;
        for document in documents(text) {
            let (_, tree) = document?;
            is_empty = false;
            let StatedType { api_version, kind } = StatedType::by(&tree);
            let is_foreign = api_version.is_some_and(|version| !version.starts_with("berth"))
                && kind.is_some_and(|kind| kind != "Policy");
            if kind != Some("PolicyTest") && !(in_folder && is_foreign) {
                self.add_tree(file, text, &tree)?;
                policies += 1;
            }
        }
        // An empty file is more likely half-written than meant.
        if is_empty { Err(SyntaxError::new(Position::START, "the file holds no policy")) } else { Ok(policies) }
    }

    fn add_tree(&mut self, file: &str, text: &str, tree: &Tree) -> Result<(), SyntaxError> {
        refuse_duplicates(tree)?;
        let PolicyFile { spec, .. } = read_placed(tree, || json_schema(&self.vocabulary))?;
        check_spec(&spec, tree, &self.vocabulary).map_err(|refusal| refusal.in_file(tree))?;
        let locate = |path: FieldPath| SourceLocation { file: file.into(), at: tree.locate(&path).start };
        self.origins.extend((0..spec.overrides.len()).map(|index| locate(override_path(index))));
        for (index, group) in spec.node_groups.iter().enumerate() {
            self.note_origins(group, group_path(index), &locate);
        }
        self.default_origins.extend((0..spec.pod_defaults.len()).map(|index| locate(default_path(index))));
        for (index, rule) in spec.custom_rules.iter().enumerate() {
            self.rule_origins.entry(rule.id.clone()).or_insert_with(|| locate(rule_path(index)));
            let path = rule_path(index).field("require");
            if let (Some(id), Some(require), Some(written)) = (&rule.id, &rule.require, tree.at(&path)) {
                let condition = custom_rules::compile(id, require, written.span, text)?;
                self.conditions.insert(rule.id.clone(), (condition, locate(path)));
            }
        }
        for (id, path) in named_rules(&spec) {
            if self.vocabulary.rules.find(id).is_none() {
                self.other_ids.push((id.into(), locate(path)));
            }
        }
        self.set_mutations.extend(spec.mutations.keys().cloned());
        self.spec.overlay(spec);
        Ok(())
    }

    fn note_origins(&mut self, group: &GroupSpec, path: FieldPath, locate: &dyn Fn(FieldPath) -> SourceLocation) {
        let members = locate(path.clone());
        let first = GroupOrigins { members, allow: Vec::new(), forbid: Vec::new(), require: Vec::new() };
        let origins = self.group_origins.entry(group.name.clone()).or_insert(first);
        let each = |field: &str, entries: &[Match]| {
            (0..entries.len()).map(|index| locate(path.clone().field(field).index(index))).collect()
        };
        if group.selector.is_some() || group.taints.is_some() {
            origins.members = locate(path.clone());
        }
        if let Some(entries) = &group.allow {
            origins.allow = each("allow", entries);
        }
        if let Some(entries) = &group.forbid {
            origins.forbid = each("forbid", entries);
        }
        if let Some(entries) = &group.require {
            origins.require = each("require", entries);
        }
    }

    fn registry(&mut self) -> Result<Registry, (SourceLocation, String)> {
        let mut rules = self.vocabulary.rules.clone();
        for (index, written) in self.spec.custom_rules.iter().enumerate() {
            let Some(origin) = self.rule_origins.remove(&written.id) else { continue };
            if index == MAX_RULES {
                return Err((origin, custom_rules::too_many()));
            }
            let entry = custom_rules::entry(written, rules.iter().len(), self.conditions.remove(&written.id));
            // An incomplete rule is mostly meant to change one of an earlier layer.
            let suggestion = || did_you_mean(written.id.as_deref().unwrap_or_default(), rules.ids());
            let entry = entry.map_err(|problem| (origin, problem + &suggestion()))?;
            rules.extend([entry]);
        }
        match self.other_ids.iter().find(|(id, _)| rules.find(id).is_none()) {
            Some((id, at)) => Err((at.clone(), unknown_name("rule", id, rules.ids()))),
            None => Ok(rules),
        }
    }

    /// The policy that the layers make together, or what is wrong with it and where.
    pub fn finish(mut self) -> Result<Policy, (SourceLocation, String)> {
        let rules = self.registry()?;
        let mut groups = Vec::new();
        for written in &self.spec.node_groups {
            let Some(origins) = self.group_origins.remove(&written.name) else { continue };
            let group = GroupPolicy::new(written, origins);
            // Checked only after merging: one layer may set `allow`, and a later one the group's nodes.
            check_members(&group.nodes).map_err(|problem| (group.origins.members.clone(), problem))?;
            groups.push(group);
        }
        let control_plane = control_plane(&self.spec.control_plane);
        let pools = self.spec.node_pools.iter().flatten().map(pool).collect();
        let all_groups = groups.iter().map(|group| &group.nodes).chain([&control_plane]);
        let marking = all_groups.filter(|group| group.is_marked_by_taints).flat_map(|group| &group.taints);
        let transient_taints = TransientTaints {
            added: self.spec.passing_taints.iter().flatten().map(|key| key.value.0.clone()).collect(),
            lasting: marking.map(|marker| marker.key.clone()).collect(),
        };
        let Self { spec, origins, default_origins, set_mutations, .. } = self;
        Ok(Policy {
            spec,
            rules,
            control_plane,
            groups,
            pools,
            transient_taints,
            origins,
            default_origins,
            set_mutations,
            serial: Default::default(),
        })
    }
}

fn control_plane(written: &ControlPlaneSpec) -> NodeGroup {
    NodeGroup {
        name: "control-plane".into(),
        selectors: written.labels.iter().flatten().map(|label| label.value.to_selector()).collect(),
        taints: written.taints.iter().flatten().map(|taint| taint.marker().clone()).collect(),
        is_marked_by_taints: true,
    }
}

fn pool(written: &PoolSpec) -> Pool {
    let mut pool = Pool {
        taints: written.taints.iter().map(|taint| taint.marker().to_taint()).collect(),
        allocatable: written.allocatable.iter().map(|(resource, amount)| (resource.into(), *amount)).collect(),
        limits: written.max_nodes.iter().map(|most| (NODES.into(), Quantity::whole((*most).into()))).collect(),
        ..Pool::new(&written.name, Provisioner::Policy)
    };
    for (key, values) in &written.labels {
        pool.require(Expression::new(key, "In", values.values()));
    }
    pool.require_all(&written.requirements);
    pool
}
