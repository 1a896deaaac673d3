//! Disruption budgets as the eviction API applies them, spent and regained as the drain goes on.

use std::cell::RefCell;
use std::collections::BTreeSet;

use foldhash::HashMap;

use super::{Name, name_of};
use crate::facts::budgets::BudgetState;
use crate::index::{Cluster, PodRef};
use crate::model::{Budget, Kind, Object, Phase};
use crate::text::{Str, count, is_or_are, listed, quoted};
use crate::work::Work;

/// The budgets over the pods of one drain.
#[derive(Default)]
pub(super) struct Budgets<'a> {
    /// Without them, each budget is counted when it is first asked about.
    pub initial_states: Option<&'a BudgetStates>,
    counted: RefCell<HashMap<Name, InitialState>>,
    accounts: HashMap<Name, Account>,
    /// The names of the budgets over each pod.
    covering: HashMap<Name, Vec<Str>>,
    /// The budgets that have granted an eviction in this drain.
    spent: Vec<Name>,
    /// The positions of the pods that a budget has refused.
    lines: HashMap<Line, BTreeSet<usize>>,
    /// The budgets that have got a pod back since their lines last moved.
    regained: BTreeSet<Name>,
}

/// A budget, and whether the pods are ready. It gives the same answer to all such pods, so only the first need ask.
pub(super) type Line = (Name, bool);

/// The state of every budget of a cluster, which spares many drains counting the same pods.
pub(super) struct BudgetStates(HashMap<Name, InitialState>);

/// A budget before the first eviction.
#[derive(Clone)]
struct InitialState {
    state: BudgetState,
    /// Why it allows no eviction, as far as its numbers do not say.
    blocker: Option<String>,
}

struct Account {
    state: BudgetState,
    blocker: Option<String>,
    always_allows_unready: bool,
    /// How many evictions it allowed at the start, and how many it has granted since.
    allowance: i64,
    granted: i64,
}

/// The eviction API's answer.
pub(super) enum EvictionAnswer {
    /// With a remark if the pod has to wait for it.
    Granted(Option<String>),
    Refused(String),
}

/// The API asks no budget about a pod that is pending, finished or terminating.
fn is_guarded(object: &Object) -> bool {
    !object.is_ending() && object.as_pod().is_some_and(|pod| pod.status.phase() != Phase::Pending)
}

impl BudgetStates {
    pub fn of(cluster: &Cluster) -> Self {
        let state = |object: &Object| Some(InitialState::of(&object.meta.namespace, object.as_budget()?, cluster));
        let budgets = cluster.all_of_kind(Kind::PodDisruptionBudget);
        Self(budgets.filter_map(|object| Some((name_of(object), state(object)?))).collect())
    }
}

impl InitialState {
    fn of(namespace: &str, budget: &Budget, cluster: &Cluster) -> Self {
        let state = BudgetState::of(namespace, budget, cluster);
        if state.allows_disruption() || !state.is_countable {
            return Self { state, blocker: None };
        }
        let covered =
            budget.spec.selector.iter().flat_map(|all| cluster.pods.matching(namespace, all, Work::UNLIMITED));
        let unhealthy = covered.filter(|pod| !pod.is_finished() && (!pod.is_ready() || pod.is_terminating()));
        let mut names: Vec<&str> = unhealthy.map(PodRef::name).collect();
        names.sort_unstable();
        let blocker = match budget.spec.limit() {
            _ if !names.is_empty() => Some(format!("{} {} not ready", listed(&names), is_or_are(names.len()))),
            Some((field, limit)) => Some(format!("`{}: {limit}` leaves none to evict", field.name())),
            None => None,
        };
        Self { state, blocker }
    }
}

impl Account {
    fn open(budget: &Budget, InitialState { state, blocker }: InitialState) -> Self {
        let always_allows_unready = budget.spec.always_allows_unready();
        Self { state, blocker, always_allows_unready, allowance: state.healthy - state.desired, granted: 0 }
    }
}

impl Budgets<'_> {
    /// Finds the budgets over a pod, which must still be in the cluster.
    pub fn cover(&mut self, pod: &Object, cluster: &Cluster) {
        // In a rolling drain, a pod of this name may have moved before.
        self.covering.remove(&name_of(pod));
        if !is_guarded(pod) {
            return;
        }
        let namespace = &pod.meta.namespace;
        for object in cluster.budgets_over(namespace, &pod.meta.labels, Work::UNLIMITED) {
            let Some(budget) = object.as_budget() else { continue };
            self.covering.entry(name_of(pod)).or_default().push(object.meta.name.clone());
            if !self.accounts.contains_key(&name_of(object))
                && let Some(initial) = self.initial(object, cluster)
            {
                self.accounts.insert(name_of(object), Account::open(budget, initial));
            }
        }
    }

    /// For each of these pods, whether it would break a budget to delete it after those before it.
    pub fn broken_by_each(&self, pods: &[PodRef<'_>], cluster: &Cluster) -> Vec<bool> {
        let mut left: HashMap<Name, i64> = HashMap::default();
        let mut answers = Vec::new();
        for pod in pods {
            let mut breaks_one = false;
            for budget in cluster.budgets_over(pod.namespace(), pod.labels(), Work::UNLIMITED) {
                let left = left.entry(name_of(budget)).or_insert_with(|| self.allowed_now(budget, cluster));
                *left -= 1;
                breaks_one |= *left < 0;
            }
            answers.push(breaks_one);
        }
        answers
    }

    fn allowed_now(&self, object: &Object, cluster: &Cluster) -> i64 {
        let name = name_of(object);
        let state = match self.accounts.get(&name) {
            Some(account) => Some(account.state),
            None => self.initial(object, cluster).map(|initial| initial.state),
        };
        state.filter(|state| state.is_countable).map_or(0, |state| state.healthy - state.desired)
    }

    /// Each budget is counted once.
    fn initial(&self, object: &Object, cluster: &Cluster) -> Option<InitialState> {
        let (name, budget) = (name_of(object), object.as_budget()?);
        if let Some(initial) = self.initial_states.and_then(|states| states.0.get(&name)) {
            return Some(initial.clone());
        }
        let mut counted = self.counted.borrow_mut();
        Some(counted.entry(name).or_insert_with(|| InitialState::of(&object.meta.namespace, budget, cluster)).clone())
    }

    /// Whether the pod may be evicted now. Asking changes nothing.
    pub fn ask(&self, pod: &Object) -> EvictionAnswer {
        let name = match self.covering.get(&name_of(pod)).map_or(&[][..], Vec::as_slice) {
            [] => return EvictionAnswer::Granted(None),
            [name] => name,
            several => {
                return EvictionAnswer::Refused(format!(
                    "the budgets {} all cover it, so the API refuses to evict it",
                    listed(several.iter().map(quoted))
                ));
            }
        };
        let Some(account) = self.accounts.get(&(pod.meta.namespace.clone(), name.clone())) else {
            return EvictionAnswer::Granted(None);
        };
        let BudgetState { healthy, desired, is_countable, .. } = account.state;
        let name = quoted(name);
        if !pod.is_ready_pod() && (account.always_allows_unready || (desired > 0 && healthy >= desired)) {
            return EvictionAnswer::Granted(None);
        }
        if account.state.allows_disruption() {
            let remark = format!(
                "the budget {name} allows {} at a time, so it will wait its turn",
                count(account.allowance, "eviction")
            );
            return EvictionAnswer::Granted((account.granted >= account.allowance).then_some(remark));
        }
        let blocker = match &account.blocker {
            _ if !is_countable => "; only a number in `minAvailable` needs no count".into(),
            _ if account.granted > 0 => String::new(),
            _ if !pod.is_ready_pod() => {
                "; `unhealthyPodEvictionPolicy: AlwaysAllow` would let this unready pod go".into()
            }
            Some(blocker) => format!("; {blocker}"),
            None => String::new(),
        };
        let cause = match (is_countable, account.granted) {
            (false, _) => "cannot tell how many pods there should be".into(),
            (true, 0) => format!("needs {} and has {healthy}", count(desired, "healthy pod")),
            (true, _) => "is used up by pods whose replacements have nowhere to run".into(),
        };
        EvictionAnswer::Refused(format!("the budget {name} {cause}, so the drain will hang for ever{blocker}"))
    }

    /// The budget over a pod, if it allows no eviction any more and has granted more than it allows at a time.
    pub fn used_up_last_by(&self, pod: &Object) -> Option<&Str> {
        let name = self.covering.get(&name_of(pod))?.first()?;
        let account = self.accounts.get(&(pod.meta.namespace.clone(), name.clone()))?;
        (account.granted > account.allowance && !account.state.allows_disruption()).then_some(name)
    }

    /// Begins the count of another drain, with the budgets as they are by now.
    pub fn start_another_drain(&mut self) {
        for name in std::mem::take(&mut self.spent) {
            if let Some(account) = self.accounts.get_mut(&name) {
                account.granted = 0;
                account.allowance = account.state.healthy - account.state.desired;
            }
        }
    }

    /// Counts the pod as evicted.
    pub fn spend(&mut self, pod: &Object) {
        if let Some(account) = self.account_of(pod) {
            account.state.healthy -= 1;
            account.granted += 1;
            self.spent.extend(self.budget_of(pod));
        }
    }

    /// The replacement of a healthy pod is taken to become healthy; that of an unready one is not.
    pub fn restore(&mut self, pod: &Object) {
        if let Some(account) = self.account_of(pod) {
            account.state.healthy += 1;
            self.regained.extend(self.budget_of(pod));
        }
    }

    /// Has a pod that was refused wait for its budget.
    pub fn line_up(&mut self, pod: &Object, position: usize) {
        // One that several budgets cover is refused for good, and must not hold the others up.
        let has_one = self.covering.get(&name_of(pod)).is_some_and(|names| names.len() == 1);
        if let (Some(budget), true) = (self.budget_of(pod), has_one) {
            self.lines.entry((budget, pod.is_ready_pod())).or_default().insert(position);
        }
    }

    pub fn lines_that_may_move(&mut self) -> Vec<Line> {
        let regained = std::mem::take(&mut self.regained).into_iter();
        regained.flat_map(|budget| [(budget.clone(), false), (budget, true)]).collect()
    }

    pub fn first_in(&self, line: &Line) -> Option<usize> {
        self.lines.get(line)?.first().copied()
    }

    pub fn leave(&mut self, line: &Line, position: usize) {
        if let Some(positions) = self.lines.get_mut(line) {
            positions.remove(&position);
        }
    }

    pub fn end_lines(&mut self) {
        self.lines = HashMap::default();
    }

    /// The first, if several cover it.
    fn budget_of(&self, pod: &Object) -> Option<Name> {
        Some((pod.meta.namespace.clone(), self.covering.get(&name_of(pod))?.first()?.clone()))
    }

    fn account_of(&mut self, pod: &Object) -> Option<&mut Account> {
        if !pod.is_ready_pod() {
            return None;
        }
        self.accounts.get_mut(&self.budget_of(pod)?)
    }
}
