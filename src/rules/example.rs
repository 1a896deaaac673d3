//! The bad and the good example of each rule. A test runs them all.

/// The cluster that examples about nodes are judged against.
const EXAMPLE_CLUSTER: &str = include_str!("../../examples/cluster.yaml");

pub struct Examples {
    pub bad: Example,
    pub good: Example,
    /// The `spec` of the policy that they are judged under.
    pub policy: &'static str,
    pub needs_cluster: bool,
}

#[derive(Clone, Copy)]
pub enum Example {
    /// Fields of the spec of a Pod.
    Pod(&'static str),
    /// A kind, fields of its spec, and fields of its pod template's spec.
    Workload(&'static str, &'static str, &'static str),
    /// One annotation of a Namespace.
    Namespace(&'static str),
    Manifest(&'static str),
}

impl Examples {
    pub(super) const NONE: Self = Self::new(Example::Manifest(""), Example::Manifest(""));

    pub(super) const fn new(bad: Example, good: Example) -> Self {
        Self { bad, good, policy: "", needs_cluster: false }
    }

    pub(super) const fn in_cluster(bad: Example, good: Example) -> Self {
        Self { needs_cluster: true, ..Self::new(bad, good) }
    }

    pub(super) const fn under(self, policy: &'static str) -> Self {
        Self { policy, ..self }
    }

    pub fn policy_file(&self) -> Option<String> {
        let spec = indented(self.policy, 2);
        (!spec.is_empty())
            .then(|| format!("apiVersion: berth/v1\nkind: Policy\nmetadata: {{name: example}}\nspec:\n{spec}"))
    }

    pub fn cluster(&self) -> Option<&'static str> {
        self.needs_cluster.then_some(EXAMPLE_CLUSTER)
    }
}

impl Example {
    pub fn manifest(self) -> String {
        let head = |api_version: &str, kind: &str| {
            format!("apiVersion: {api_version}\nkind: {kind}\nmetadata: {{name: app, namespace: shop}}\nspec:\n")
        };
        match self {
            Self::Pod(fields) => head("v1", "Pod") + &pod_spec(fields, 2),
            Self::Workload(kind, fields, pod) => format!(
                "{}{}  selector: {{matchLabels: {{app: app}}}}\n  template:\n    metadata: {{labels: {{app: app}}}}\n    spec:\n{}",
                head("apps/v1", kind),
                indented(fields, 2),
                pod_spec(pod, 6),
            ),
            Self::Namespace(annotation) => {
                format!("apiVersion: v1\nkind: Namespace\nmetadata:\n  name: tools\n  annotations:\n    {annotation}\n")
            }
            Self::Manifest(text) => indented(text, 0),
        }
    }
}

fn pod_spec(fields: &str, depth: usize) -> String {
    let container =
        if fields.contains("containers:") { "" } else { "containers: [{name: app, image: example.com/app:1}]" };
    indented(fields, depth) + &indented(container, depth)
}

/// The lines of `text`, moved so that the first stands at `depth`.
fn indented(text: &str, depth: usize) -> String {
    let lines = text.lines().filter(|line| !line.trim().is_empty());
    let margin = lines.clone().next().map_or(0, |line| line.len() - line.trim_start().len());
    lines.map(|line| format!("{:depth$}{}\n", "", line.get(margin..).unwrap_or(line))).collect()
}
