//! Lays policy files over the built-in default, and refuses what they get wrong.

use super::schema::{Layer, PolicyFile, PoolSpec};
use super::{Action, DEFAULT_POLICY, DEFAULT_POLICY_NAME, Policy, SourceLocation, Spec};
use crate::model::{Kind, NO_SCHEDULE, StatedType, Taint, label};
use crate::placement::{ControlPlane, Pool};
use crate::syntax::{FieldPath, Position, SyntaxError, Tree, Value, documents, read_strict};
use crate::text::{Str, quoted, unknown_name};

/// The ids that a policy may name.
#[derive(Clone, Debug)]
pub struct Vocabulary {
    pub rules: Vec<&'static str>,
    pub mutations: Vec<&'static str>,
}

pub struct Layers {
    vocabulary: Vocabulary,
    spec: Spec,
    origins: Vec<SourceLocation>,
}

impl Layers {
    pub fn new(vocabulary: Vocabulary) -> Result<Self, SyntaxError> {
        let mut layers = Self { vocabulary, spec: Spec::default(), origins: Vec::new() };
        layers.add(DEFAULT_POLICY_NAME, DEFAULT_POLICY, false)?;
        Ok(layers)
    }

    /// Adds the policies of one file and says how many there were. Policy tests are passed over, and
    /// `in_folder` so are the Kubernetes objects that such tests use.
    pub fn add(&mut self, file: &str, text: &str, in_folder: bool) -> Result<usize, SyntaxError> {
        let (mut policies, mut is_empty) = (0, true);
        for document in documents(text) {
            let (_, tree) = document?;
            is_empty = false;
            let StatedType { api_version, kind } = StatedType::by(&tree);
            let is_foreign = api_version.is_some_and(|version| !version.starts_with("berth"))
                && kind.is_some_and(|kind| kind != "Policy");
            if kind != Some("PolicyTest") && !(in_folder && is_foreign) {
                self.add_tree(file, &tree)?;
                policies += 1;
            }
        }
        // An empty file is more likely half-written than meant.
        if is_empty { Err(SyntaxError::new(Position::START, "the file holds no policy")) } else { Ok(policies) }
    }

    fn add_tree(&mut self, file: &str, tree: &Tree) -> Result<(), SyntaxError> {
        refuse_duplicates(tree)?;
        let PolicyFile { spec, .. } = read_strict(tree)?;
        let fault = |path: FieldPath, message: String| Err(SyntaxError::new(tree.locate(&path).start, message));
        let at_override = |index: usize| FieldPath::of("spec.overrides").index(index);
        let overrides = spec.overrides.iter().enumerate().map(|(at, o)| (at_override(at), &o.rules, &o.mutations));
        for (path, rules, mutations) in
            [(FieldPath::of("spec"), &spec.rules, &spec.mutations)].into_iter().chain(overrides)
        {
            let Vocabulary { rules: known_rules, mutations: known_mutations } = &self.vocabulary;
            if let Some(id) = rules.keys().find(|id| !known_rules.contains(&id.as_str())) {
                return fault(path.field("rules").entry(id), unknown_name("rule", id, known_rules.iter().copied()));
            }
            if let Some(id) = mutations.keys().find(|id| !known_mutations.contains(&id.as_str())) {
                let message = unknown_name("mutation", id, known_mutations.iter().copied());
                return fault(path.field("mutations").entry(id), message);
            }
        }
        if spec.max_action == Some(Action::Ignore) {
            return fault(FieldPath::of("spec.maxAction"), "`maxAction` must be deny, warn or audit".into());
        }
        for (index, entry) in spec.overrides.iter().enumerate() {
            if entry.reason.trim().is_empty() {
                return fault(at_override(index).field("reason"), "an override needs a reason".into());
            }
            // A key whose children slipped out from under it would otherwise widen the override in silence.
            let keys = tree.at(&at_override(index).field("match")).and_then(Tree::as_map);
            if let Some(empty) =
                keys.map_or(Some(""), |keys| Some(&keys.entries().iter().find(|e| e.node.is_null())?.key))
            {
                let path = at_override(index).field("match").field(empty);
                return fault(path.clone(), format!("`{path}` has no value"));
            }
        }
        for (index, kind) in spec.workload_kinds.iter().flatten().enumerate() {
            let path = FieldPath::of("spec.workloadKinds").index(index);
            let is_path = |pattern: &&String| {
                pattern
                    .split('.')
                    .map(|part| part.strip_suffix("[]").unwrap_or(part))
                    .all(|name| !name.is_empty() && !name.contains(['[', ']']))
            };
            if !label::is_dns_subdomain(&kind.group) {
                return fault(
                    path.field("group"),
                    format!("{} is not an API group; leave out the version", quoted(&kind.group)),
                );
            }
            if Kind::of(&kind.group, &kind.kind) != Kind::Other {
                return fault(path.field("kind"), format!("{} is built in", quoted(&kind.kind)));
            }
            if kind.pod_templates.is_empty() || !kind.pod_templates.iter().all(|pattern| is_path(&pattern)) {
                return fault(path.field("podTemplates"), "expected paths such as `spec.jobs[].template`".into());
            }
        }
        let origin = |index: usize| SourceLocation { file: file.into(), at: tree.locate(&at_override(index)).start };
        self.origins.extend((0..spec.overrides.len()).map(origin));
        self.spec.overlay(spec);
        Ok(())
    }

    pub fn finish(self) -> Policy {
        let written = &self.spec.control_plane;
        let control_plane = ControlPlane {
            labels: written.labels.iter().flatten().map(|label| label.value.clone()).collect(),
            taints: written.taints.iter().flatten().map(|taint| taint.marker().clone()).collect(),
            schedulable: written.schedulable.unwrap_or(false),
        };
        let pools = self.spec.node_pools.iter().flatten().map(pool).collect();
        Policy { spec: self.spec, control_plane, pools, origins: self.origins }
    }
}

fn pool(written: &PoolSpec) -> Pool {
    let taints = written.taints.iter().map(|taint| taint.marker().clone()).map(|marker| Taint {
        key: marker.key,
        value: marker.value.unwrap_or_default(),
        effect: marker.effect.unwrap_or(Str::const_new(NO_SCHEDULE)),
    });
    Pool {
        name: written.name.clone(),
        labels: written.labels.iter().map(|(key, values)| (key.into(), values.values())).collect(),
        taints: taints.collect(),
        allocatable: written.allocatable.iter().map(|(resource, amount)| (resource.into(), *amount)).collect(),
        max_nodes: written.max_nodes.map(|most| most as usize),
    }
}

/// In a policy, a key that stands twice would drop a setting in silence.
pub(super) fn refuse_duplicates(node: &Tree) -> Result<(), SyntaxError> {
    match &node.value {
        Value::Scalar(..) => Ok(()),
        Value::List(items) => items.iter().try_for_each(refuse_duplicates),
        Value::Map(map) => {
            for lost in map.lost() {
                if let Some(kept) = map.entry(&lost.key).filter(|kept| kept.node.to_json() != lost.node.to_json()) {
                    let message = format!("{} is already set on line {}", quoted(&lost.key), lost.key_span.start.line);
                    return Err(SyntaxError::new(kept.key_span.start, message));
                }
            }
            map.entries().iter().try_for_each(|entry| refuse_duplicates(&entry.node))
        }
    }
}
