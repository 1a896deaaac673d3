//! A rule's explanation and examples, read from the Markdown file beside it.

/// What stands in a rule's page: a paragraph, then YAML blocks, each under one of the captions here.
#[derive(Default)]
pub struct Page {
    /// Why it matters and what to do, as one line of Markdown.
    pub explanation: String,
    /// The policy that the examples are judged under, if not the default.
    pub policy: Option<&'static str>,
    /// A manifest that breaks the rule.
    pub bad: &'static str,
    /// A manifest that breaks none.
    pub good: &'static str,
    /// The cluster that the examples are judged against, if they need one.
    pub cluster: Option<&'static str>,
    /// The examples stand in that cluster, and are for `berth audit`.
    pub is_for_audit: bool,
    /// Only the webhook judges the examples.
    pub is_for_admission: bool,
    /// The examples are no manifests, but values for `examples/chart`.
    pub is_for_chart: bool,
    /// All that follows the explanation.
    pub examples: &'static str,
}

const POLICY: &str = "Given this policy:";
const CLUSTER: &str = "Given this cluster:";
const BAD: &str = "Bad:";
const BAD_IN_CLUSTER: &str = "Bad (with `--cluster examples/cluster.yaml`):";
const BAD_IN_AUDIT: &str = "Bad (in `berth audit`, beside `examples/cluster.yaml`):";
const BAD_AT_ADMISSION: &str = "Bad (at admission):";
const BAD_VALUES: &str = "Bad (as values, with `berth validate examples/chart --values FILE`):";
const GOOD: &str = "Good:";

/// The small cluster that the documentation uses throughout.
pub const EXAMPLE_CLUSTER: &str = include_str!("../../examples/cluster.yaml");

impl Page {
    /// A part that the page lacks stays empty. A test fails on that.
    pub fn of(text: &'static str) -> Self {
        let (explanation, examples) = text.split_once("\n\n").unwrap_or((text, ""));
        let mut page = Self { explanation: explanation.replace('\n', " "), examples, ..Self::default() };
        for (caption, yaml) in examples.split("```\n").filter_map(|block| block.split_once("```yaml\n")) {
            match caption.trim() {
                POLICY => page.policy = Some(yaml),
                CLUSTER => page.cluster = Some(yaml),
                BAD => page.bad = yaml,
                caption @ (BAD_IN_CLUSTER | BAD_IN_AUDIT) => {
                    page.bad = yaml;
                    page.is_for_audit = caption == BAD_IN_AUDIT;
                    page.cluster = Some(EXAMPLE_CLUSTER);
                }
                BAD_AT_ADMISSION => {
                    page.bad = yaml;
                    page.is_for_admission = true;
                }
                BAD_VALUES => {
                    page.bad = yaml;
                    page.is_for_chart = true;
                }
                GOOD => page.good = yaml,
                _ => {}
            }
        }
        page
    }
}
