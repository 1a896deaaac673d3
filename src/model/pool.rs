//! Node pools: the nodes that an autoscaler could create, though none may exist now.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::karpenter::{CAPACITY_TYPE, CAPACITY_TYPES, Provider};
use super::{
    COMPUTE_CLASS_LABEL, Expression, LabelTest, Labels, NODE_POOL_LABEL, Quantity, Resources, SortedMap, Taint, label,
};
use crate::text::{Str, has_variable, quoted};

/// The resource under which a pool's nodes are counted, as in Karpenter's `limits`.
pub const NODES: &str = "nodes";

/// A kind of node that an autoscaler can add. `Provisioner` lists where one comes from.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pool {
    pub name: Str,
    pub provisioner: Provisioner,
    /// The requirements on its nodes' labels, by canonical key.
    pub labels: SortedMap<Vec<Expression>>,
    /// Karpenter's `minValues`, by key.
    pub min_values: SortedMap<usize>,
    pub taints: Vec<Taint>,
    /// The size of one node. If not empty, an unlisted extended resource is absent, and any other is unlimited.
    pub allocatable: Resources,
    /// Limits on the sum over all its nodes.
    pub limits: Resources,
    /// How much of `limits` is taken, as far as the pool itself says.
    pub used: Resources,
    pub growth: Growth,
    /// Pools with a higher weight are tried first.
    pub weight: i64,
    /// The cluster that its nodes join; empty if it does not say.
    pub cluster: Str,
    /// Its EC2NodeClass; empty if it has none.
    pub node_class: Str,
    /// The machine template, until that or a node has shown what `allocatable` leaves out.
    pub template: Option<TemplateUse>,
}

/// How a pool of Cluster API uses its infrastructure's machine template.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TemplateUse {
    pub namespace: Str,
    pub name: Str,
    /// What the pool's annotations lay over the template's capacity.
    pub overrides: Resources,
}

/// Where a pool comes from. This decides what is assumed about the labels that the pool does not list.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Provisioner {
    Policy,
    Karpenter(Provider),
    /// A MachineSet, a MachineDeployment or a MachinePool.
    Machines,
    /// A provider's node group, whose nodes have its name in this label.
    Managed(&'static str),
    /// A group without nodes, of which the autoscaler's status gives only the name.
    NameOnly,
    /// One of GKE's. Unless it `makes_node_pools`, it only chooses among node groups.
    ComputeClass {
        makes_node_pools: bool,
    },
    /// The pool's object cannot be read, so its nodes may have any labels.
    #[default]
    Unknown,
}

/// Whether a pool adds nodes for pods that wait.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Growth {
    #[default]
    OnDemand,
    /// It keeps this many nodes.
    Fixed(i64),
    /// It adds no nodes. The text is the reason, worded to follow the pool's name: "is not ready".
    Stopped(&'static str),
}

/// A requirement on the labels of a pool's nodes.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct PoolRequirement {
    pub key: String,
    pub operator: PoolOperator,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub values: Option<Vec<String>>,
    /// How many values a pod must leave to choose from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub min_values: Option<u32>,
}

/// The operators of a node selector, and the two that Karpenter adds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize, Serialize, JsonSchema)]
pub enum PoolOperator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
    Gt,
    Lt,
    Gte,
    Lte,
}

impl PoolRequirement {
    /// Converts it to a node selector expression, which has no `Gte` or `Lte`.
    pub fn expression(&self) -> Result<Expression, String> {
        let values: Vec<Str> = self.values.iter().flatten().map(Str::from).collect();
        let bound = || match values.as_slice() {
            [bound] if let Ok(bound) = bound.parse::<i64>() => Ok(bound),
            _ => Err(format!("the bound on {} needs one integer in `values`", quoted(&self.key))),
        };
        let test = match self.operator {
            _ if values.iter().any(|value| has_variable(value)) => LabelTest::Exists,
            PoolOperator::In if values.is_empty() => {
                return Err(format!("`In` on {} needs `values`", quoted(&self.key)));
            }
            PoolOperator::In => LabelTest::In(&values),
            PoolOperator::NotIn if !values.is_empty() => LabelTest::NotIn(&values),
            PoolOperator::NotIn | PoolOperator::Exists => LabelTest::Exists,
            PoolOperator::DoesNotExist => LabelTest::DoesNotExist,
            PoolOperator::Gt => LabelTest::Gt(bound()?),
            PoolOperator::Gte => LabelTest::Gt(bound()?.saturating_sub(1)),
            PoolOperator::Lt => LabelTest::Lt(bound()?),
            PoolOperator::Lte => LabelTest::Lt(bound()?.saturating_add(1)),
        };
        Ok(Expression::of(&self.key, test))
    }
}

/// Whether only the control plane has this label, or the nodes of a pool that lists it.
fn is_reserved(key: &str) -> bool {
    matches!(
        key,
        label::CONTROL_PLANE_ROLE | label::MASTER_ROLE | label::HOSTNAME | NODE_POOL_LABEL | COMPUTE_CLASS_LABEL
    ) || label::NODE_GROUPS.contains(&key)
}

impl Pool {
    /// A pool that lists nothing, and has no limit.
    pub fn new(name: &str, provisioner: Provisioner) -> Self {
        Self { name: name.into(), provisioner, ..Self::default() }
    }

    /// Adds a requirement on a label of the pool's nodes.
    pub fn require(&mut self, expression: Expression) {
        let key = label::canonical(&expression.key).to_owned();
        let mut all = self.labels.remove(&key).unwrap_or_default();
        all.push(expression);
        self.labels.insert(&key, all);
    }

    /// Skips invalid requirements, which were already reported when the pool was read.
    pub fn require_all<'r>(&mut self, requirements: impl IntoIterator<Item = &'r PoolRequirement>) {
        for requirement in requirements {
            let Ok(expression) = requirement.expression() else { continue };
            if let Some(least) = requirement.min_values {
                self.min_values.insert(label::canonical(&expression.key), least as usize);
            }
            self.require(expression);
        }
    }

    /// Sets a label on all the pool's nodes, or removes it for `None`. Replaces earlier requirements on that key.
    pub fn set_label(&mut self, key: &str, value: Option<&str>) {
        let expression = match value {
            Some(value) if has_variable(value) => Expression::new(key, "Exists", Vec::new()),
            Some(value) => Expression::new(key, "In", vec![value.into()]),
            None => Expression::new(key, "DoesNotExist", Vec::new()),
        };
        self.labels.insert(label::canonical(key), vec![expression]);
    }

    pub fn set_labels(&mut self, labels: &Labels) {
        for (key, value) in labels.iter() {
            self.set_label(key, Some(value));
        }
    }

    /// The tests that this label (a canonical key) passes on every node. Empty if the instance type decides.
    pub fn tests(&self, key: &str) -> impl Iterator<Item = LabelTest<'_>> + Clone + use<'_> {
        let listed = self.labels.get(key);
        let otherwise = if listed.is_some() { None } else { self.unlisted(key) };
        listed.into_iter().flatten().map(Expression::test).chain(otherwise)
    }

    /// A quick check that no node of the pool passes `test`. False proves nothing: only the solver can tell.
    pub fn rules_out(&self, key: &str, test: LabelTest<'_>) -> bool {
        self.tests(label::canonical(key)).any(|own| match own {
            LabelTest::DoesNotExist => key != label::HOSTNAME && !test.passes(None),
            LabelTest::In(values) => !values.iter().any(|value| test.passes(Some(value))),
            _ => false,
        })
    }

    /// Whether it states its use of a resource, and its limit leaves less than this.
    pub fn is_known_to_lack(&self, resource: &str, needed: Quantity) -> bool {
        let Some(limit) = self.limits.get(resource) else { return false };
        needed.0 > 0 && self.used.get(resource).is_some_and(|used| limit.0.saturating_sub(used.0) < needed.0)
    }

    /// The values that a label may have, where the pool lists them.
    pub fn values(&self, key: &str) -> Option<Vec<&Str>> {
        let listed = self.labels.get(label::canonical(key))?;
        let values = &listed.iter().find(|expression| expression.operator == "In")?.values;
        Some(values.iter().filter(|value| listed.iter().all(|other| other.test().passes(Some(value)))).collect())
    }

    fn unlisted(&self, key: &str) -> Option<LabelTest<'static>> {
        let has_nodes = self.used.amount(NODES).0 > 0;
        match (self.provisioner, key) {
            (Provisioner::Policy, label::OS | label::ARCH | label::ZONE) => Some(LabelTest::Exists),
            (Provisioner::Karpenter(_), CAPACITY_TYPE) => Some(LabelTest::In(&CAPACITY_TYPES)),
            (Provisioner::Karpenter(provider), _) if provider.knows(key) => None,
            (Provisioner::Machines, label::OS | label::ARCH) => Some(LabelTest::Exists),
            // The autoscaler then copies a node, which the cloud and the kubelet have labelled.
            (Provisioner::Machines, label::ZONE | label::REGION | label::INSTANCE_TYPE | label::WORKER_ROLE)
                if has_nodes =>
            {
                None
            }
            (Provisioner::NameOnly | Provisioner::ComputeClass { .. }, _) if is_reserved(key) => {
                Some(LabelTest::DoesNotExist)
            }
            (Provisioner::Unknown | Provisioner::NameOnly | Provisioner::ComputeClass { .. }, _) => None,
            _ => Some(LabelTest::DoesNotExist),
        }
    }

    pub fn is_unknown(&self) -> bool {
        self.provisioner == Provisioner::Unknown
    }

    /// Whether it leaves so much open that it says nothing of the node groups which its nodes are in.
    pub fn is_vague(&self) -> bool {
        matches!(self.provisioner, Provisioner::Unknown | Provisioner::NameOnly | Provisioner::ComputeClass { .. })
    }

    /// Whether it is the cluster autoscaler that adds its nodes.
    pub fn is_of_cluster_autoscaler(&self) -> bool {
        !matches!(self.provisioner, Provisioner::Policy | Provisioner::Karpenter(_) | Provisioner::Unknown)
    }

    /// How many expressions and values it has, which is what it costs to copy it.
    pub fn size(&self) -> usize {
        let expressions = self.labels.iter().map(|(_, listed)| super::selector::size_of_all(listed));
        expressions.sum::<usize>() + self.taints.len()
    }
}
