//! Asks a policy's `customRules` of a pod. What they read is worked out once, when the first of them needs it.

mod pod;
mod reach;
#[cfg(test)]
mod tests;
mod workload;

use std::cell::OnceCell;

use strum::EnumCount;

use self::reach::Reach;
use crate::admission::{Context, Role};
use crate::check::{Missing, OffendingValue, Reporter};
use crate::expression::{Data, Failure};
use crate::model::Kind;
use crate::policy::{CustomRule, Definition, Input, RuleEntry};
use crate::scheduler::AdmittedPod;
use crate::syntax::FieldPath;
use crate::text::{Str, listed, quoted};
use crate::work::Cost;

/// Far more labels than a rule is written for. It bounds how often one is evaluated.
const MAX_LABELS: usize = 16;

/// The value of an input, or what keeps it from being known.
type Answer = Result<Known, Missing>;

struct Known {
    value: Data,
    trust: Trust,
}

/// How far a finding may rely on a value.
#[derive(Clone, Copy, PartialEq)]
enum Trust {
    Full,
    /// It comes from other objects, which the same `kubectl apply` may bring next.
    UntilTheNextObject,
    /// The cluster may have more than the facts show, for this reason.
    Partial(Missing),
}

impl From<Data> for Known {
    fn from(value: Data) -> Self {
        Self { value, trust: Trust::Full }
    }
}

/// One pod, with what has been worked out of it so far.
pub struct Inputs<'p, 'a> {
    cx: &'p Context<'p>,
    pod: &'p AdmittedPod<'a>,
    /// The same with what Kueue or GKE is known to add later.
    scheduled: &'p AdmittedPod<'a>,
    /// By input; `None` until it is needed.
    answers: [Option<Answer>; Input::COUNT],
    reach: OnceCell<Result<Reach<'p>, Missing>>,
    /// The answers of `reach.values`, by key; `None` where a pool does not list them.
    label_values: Vec<(Str, Option<Vec<&'p str>>)>,
}

/// Reports the pod unless it meets the rule.
pub fn check(rule: &CustomRule, inputs: &mut Inputs<'_, '_>, report: &mut Reporter<'_>) {
    let Inputs { cx, pod, .. } = *inputs;
    match (rule.applies_to(&cx.subject(), Some(pod.spec)), Missing::beside(cx.provenance.document().completeness)) {
        (Some(false), _) => return,
        (_, Some(rest_of_object)) => return report.skip(rest_of_object),
        (None, None) => return report.skip(Missing::Namespace),
        (Some(true), None) => {}
    }
    inputs.look_up_labels(&rule.condition.reads.keys);
    for input in &rule.inputs {
        inputs.work_out(*input);
    }
    let (result, keys) = inputs.evaluate(rule);
    let states = || rule.inputs.iter().filter_map(|input| inputs.state_of(*input));
    let partly_known = states().find_map(|state| if let Ok(Trust::Partial(why)) = state { Some(why) } else { None });
    let failure = match result {
        Ok(true) if let Some(missing) = partly_known => return report.skip(missing),
        Ok(true) => return,
        Ok(false) => None,
        Err(failure) => Some(failure),
    };
    let has_open_label = keys.iter().any(|key| inputs.label_values.contains(&(key.clone(), None)));
    let unknown = states().find_map(Result::err).or(has_open_label.then_some(Missing::PoolLabel));
    if let (Some(missing), Some(Failure::Error(_))) = (unknown, &failure) {
        return report.skip(missing);
    }

    let hint = rule.hint.clone().unwrap_or_else(|| format!("the policy requires {}", quoted(&rule.require)));
    let violation = report.violation(OffendingValue::Object, path_of(rule, pod), &rule.message).hint(hint);
    violation.notes.extend(failure.map(describe_failure));
    violation.notes.extend(inputs.describe(rule, &keys));
    violation.notes.extend(partly_known.map(|missing| format!("this is not certain, since {missing}")));
    let may_change = cx.provenance.is_review() && states().any(|state| state == Ok(Trust::UntilTheNextObject));
    // A static pod runs whether or not its mirror is admitted.
    if may_change || partly_known.is_some() || cx.role == Role::Mirror {
        violation.never_deny();
    }
}

/// The custom rules that may match an Argo Rollout with a `workloadRef`, which has no template to be asked of.
pub fn rules_without_a_pod<'c>(cx: &'c Context<'_>) -> impl Iterator<Item = &'c RuleEntry> {
    let has_none = cx.object.kind() == Kind::Rollout && cx.object.pods().next().is_none();
    let may_match = |entry: &&RuleEntry| match &entry.definition {
        Definition::Custom(rule) => rule.applies_to(&cx.subject(), None) != Some(false),
        Definition::BuiltIn { .. } => false,
    };
    has_none.then(|| cx.policy().rules.iter()).into_iter().flatten().map(|entry| &**entry).filter(may_match)
}

fn path_of(rule: &CustomRule, pod: &AdmittedPod<'_>) -> FieldPath {
    match rule.field.as_deref() {
        Some(CustomRule::REPLICAS) if pod.object.kind().has_replicas() => FieldPath::of("spec.replicas"),
        None | Some(CustomRule::REPLICAS) => pod.spec_path(),
        Some(field) => pod.path(field),
    }
}

fn describe_failure(failure: Failure) -> String {
    let cause = match failure {
        Failure::Error(cause) => format!("fails on it ({cause})"),
        Failure::Unknown(cause) => cause,
    };
    format!("the rule's expression {cause}, which counts as breaking the rule")
}

fn texts<'t>(texts: impl IntoIterator<Item = &'t str>) -> Data {
    Data::List(texts.into_iter().map(Data::text).collect())
}

/// Each text once, in order.
fn sorted<'t>(texts: impl IntoIterator<Item = &'t str>) -> Vec<&'t str> {
    let mut texts: Vec<&str> = texts.into_iter().collect();
    texts.sort_unstable();
    texts.dedup();
    texts
}

impl<'p, 'a: 'p> Inputs<'p, 'a> {
    pub fn new(cx: &'p Context<'p>, pod: &'p AdmittedPod<'a>, scheduled: &'p AdmittedPod<'a>) -> Self {
        let answers = [const { None }; Input::COUNT];
        Self { cx, pod, scheduled, answers, reach: OnceCell::new(), label_values: Vec::new() }
    }

    fn work_out(&mut self, input: Input) {
        if self.answers[input as usize].is_none() {
            self.cx.facts.work.charge(Cost::COPY);
            self.answers[input as usize] = Some(self.answer(input));
        }
    }

    fn state_of(&self, input: Input) -> Option<Result<Trust, Missing>> {
        Some(self.answers[input as usize].as_ref()?.as_ref().map(|known| known.trust).map_err(|missing| *missing))
    }

    fn value_of(&self, input: Input) -> Option<&Data> {
        Some(&self.answers[input as usize].as_ref()?.as_ref().ok()?.value)
    }

    fn answer(&self, input: Input) -> Answer {
        let Self { cx, pod, .. } = *self;
        let of_reach = |value: &dyn Fn(&Reach<'p>) -> Result<Data, Missing>| {
            let reach = self.reach()?;
            Ok(Known { value: value(reach)?, trust: reach.trust })
        };
        match input {
            Input::Labels => pod::labels(cx, pod),
            Input::NodeSelector => Ok(pod::node_selector(pod).into()),
            Input::NodeAffinityKeys => Ok(pod::node_affinity_keys(cx, pod).into()),
            Input::Tolerations => pod::tolerations(cx, pod),
            Input::PriorityClassName => pod::priority_class_name(cx, pod),
            Input::Priority => pod::priority(cx, pod),
            Input::RuntimeClassName => pod::text(cx, &pod.spec.runtime_class_name),
            Input::SchedulerName => pod::scheduler_name(cx, pod),
            Input::Requests => pod::requests(cx, pod),
            Input::SpreadKeys => pod::spread_keys(cx, pod),
            Input::BlocksDisruption => Ok(pod::blocks_disruption(cx, pod).into()),
            Input::Kind => Ok(Data::text(workload::Workload::of(cx).kind).into()),
            Input::Name => pod::text(cx, workload::Workload::of(cx).name),
            Input::Namespace => pod::text(cx, pod.namespace()),
            Input::MinReplicas => workload::replicas(cx, pod, |replicas| replicas.least),
            Input::MaxReplicas => workload::replicas(cx, pod, |replicas| replicas.most),
            Input::Budgets => workload::budgets(cx, pod),
            Input::Groups => of_reach(&|reach| reach.groups(cx.policy()).map(texts)),
            Input::CapacityTypes => of_reach(&|reach| reach.capacity_types().map(texts)),
            Input::Values => of_reach(&|_| Ok(self.label_values())),
        }
    }

    fn reach(&self) -> Result<&Reach<'p>, Missing> {
        self.reach.get_or_init(|| Reach::of(self.cx, self.scheduled)).as_ref().map_err(|missing| *missing)
    }

    fn label_values(&self) -> Data {
        let known = self.label_values.iter().filter_map(|(key, values)| Some((key.as_str(), values.as_ref()?)));
        let paid = known.take_while(|(_, values)| self.cx.facts.work.pay(Cost::LOOKUP * (1 + values.len())));
        Data::Answers(paid.map(|(key, values)| (key.into(), texts(values.iter().copied()))).collect())
    }

    /// Gives whether any of the keys is new.
    fn look_up_labels(&mut self, keys: &[Str]) -> bool {
        let known_before = self.label_values.len();
        for key in self.cx.facts.work.each(keys, Cost::LOOKUP) {
            if !self.label_values.iter().any(|(known, _)| known == key) {
                let values = self.reach().ok().and_then(|reach| reach.values(key));
                self.label_values.push((key.clone(), values));
            }
        }
        let has_new = self.label_values.len() > known_before;
        if has_new {
            self.answers[Input::Values as usize] = None;
            self.work_out(Input::Values);
        }
        has_new
    }

    /// Also gives the keys that `reach.values` was called with. A key that the expression computes shows only when it
    /// fails for the lack of it. It is then run again.
    fn evaluate(&mut self, rule: &CustomRule) -> (Result<bool, Failure>, Vec<Str>) {
        let too_many = || (Err(Failure::Unknown(format!("reads more than {MAX_LABELS} labels of nodes"))), Vec::new());
        for _ in 0..=MAX_LABELS {
            let arguments: Vec<Option<&Data>> = rule.inputs.iter().map(|input| self.value_of(*input)).collect();
            let evaluation = rule.condition.evaluate(&arguments, self.cx.facts.work);
            let Some(keys) = evaluation.keys_read else { return too_many() };
            if !matches!(evaluation.result, Err(Failure::Error(_))) || !self.look_up_labels(&keys) {
                return (evaluation.result, keys);
            }
        }
        too_many()
    }

    /// "`workload.maxReplicas` is `3`", for all that the rule reads and that its reader may know.
    fn describe(&self, rule: &CustomRule, keys: &[Str]) -> Option<String> {
        let mut parts = Vec::new();
        for input in &rule.inputs {
            match input {
                Input::Groups | Input::CapacityTypes | Input::Values if !self.cx.facts.shows_cluster() => {}
                Input::Values => parts.extend(keys.iter().filter_map(|key| self.describe_label(key))),
                _ => parts.extend(self.value_of(*input).map(|it| format!("`{}` is {}", input.name(), it.describe()))),
            }
        }
        (!parts.is_empty()).then(|| parts.join("; "))
    }

    fn describe_label(&self, key: &str) -> Option<String> {
        let (_, values) = self.label_values.iter().find(|(known, _)| known == key)?;
        let describe = |value: &&str| match *value {
            "" => format!("no {}", quoted(key)),
            value => quoted(format!("{key}={value}")),
        };
        Some(format!("the nodes that it may use have {}", listed(values.as_ref()?.iter().map(describe))))
    }
}
