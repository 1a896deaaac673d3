//! Disruption budgets as the eviction API applies them, spent and regained as the drain goes on.

use foldhash::HashMap;

use super::{Name, name_of};
use crate::facts::budgets::BudgetState;
use crate::index::Cluster;
use crate::model::{Budget, Kind, Object, Phase};
use crate::text::{Str, count, listed, quoted};
use crate::work::Work;

/// The budgets over the pods of one drain.
#[derive(Default)]
pub(super) struct Budgets<'a> {
    /// Without them, each budget is counted when one of its pods is first covered.
    pub opening_states: Option<&'a BudgetStates>,
    accounts: HashMap<Name, Account>,
    /// The names of the budgets over each pod.
    covering: HashMap<Name, Vec<Str>>,
}

/// The state of every budget of a cluster, which spares many drains counting the same pods.
pub struct BudgetStates(HashMap<Name, BudgetState>);

struct Account {
    state: BudgetState,
    always_allows_unready: bool,
    /// How many evictions it allowed at the start, and how many it has granted since.
    allowance: i64,
    granted: i64,
}

/// The eviction API's answer.
pub(super) enum Permit {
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
        let state = |object: &Object| Some(BudgetState::of(&object.meta.namespace, object.as_budget()?, cluster));
        let budgets = cluster.all_of_kind(Kind::PodDisruptionBudget);
        Self(budgets.filter_map(|object| Some((name_of(object), state(object)?))).collect())
    }
}

impl Account {
    fn open(budget: &Budget, state: BudgetState) -> Self {
        let always_allows_unready = budget.spec.always_allows_unready();
        Self { state, always_allows_unready, allowance: state.healthy - state.desired, granted: 0 }
    }
}

impl Budgets<'_> {
    /// Finds the budgets over a pod, which must still be in the cluster.
    pub fn cover(&mut self, pod: &Object, cluster: &Cluster) {
        if !is_guarded(pod) {
            return;
        }
        let namespace = &pod.meta.namespace;
        for object in cluster.budgets_over(namespace, &pod.meta.labels, Work::UNLIMITED) {
            let Some(budget) = object.as_budget() else { continue };
            self.covering.entry(name_of(pod)).or_default().push(object.meta.name.clone());
            self.accounts.entry(name_of(object)).or_insert_with_key(|name| {
                let counted = self.opening_states.and_then(|states| states.0.get(name).copied());
                Account::open(budget, counted.unwrap_or_else(|| BudgetState::of(namespace, budget, cluster)))
            });
        }
    }

    /// Whether the pod may be evicted now. Asking changes nothing.
    pub fn ask(&self, pod: &Object) -> Permit {
        let name = match self.covering.get(&name_of(pod)).map_or(&[][..], Vec::as_slice) {
            [] => return Permit::Granted(None),
            [name] => name,
            several => {
                return Permit::Refused(format!(
                    "the budgets {} all cover it, so the API refuses to evict it",
                    listed(several.iter().map(quoted))
                ));
            }
        };
        let Some(account) = self.accounts.get(&(pod.meta.namespace.clone(), name.clone())) else {
            return Permit::Granted(None);
        };
        let BudgetState { healthy, desired, is_countable, .. } = account.state;
        let name = quoted(name);
        if !pod.is_ready_pod() && (account.always_allows_unready || (desired > 0 && healthy >= desired)) {
            return Permit::Granted(None);
        }
        if account.state.allows_disruption() {
            let remark = format!(
                "will wait its turn: the budget {name} allows {} at a time",
                count(account.allowance, "eviction")
            );
            return Permit::Granted((account.granted >= account.allowance).then_some(remark));
        }
        let cause = match (is_countable, account.granted) {
            (false, _) => "cannot tell how many pods there should be".into(),
            (true, 0) => format!("needs {} and has {healthy}", count(desired, "healthy pod")),
            (true, _) => "is used up by pods whose replacements have nowhere to run".into(),
        };
        Permit::Refused(format!("will hang for ever: the budget {name} {cause}"))
    }

    /// The budget over a pod, if it allows no eviction any more and has granted more than it allows at a time.
    pub fn used_up_last_by(&self, pod: &Object) -> Option<&Str> {
        let name = self.covering.get(&name_of(pod))?.first()?;
        let account = self.accounts.get(&(pod.meta.namespace.clone(), name.clone()))?;
        (account.granted > account.allowance && !account.state.allows_disruption()).then_some(name)
    }

    /// Counts the pod as evicted.
    pub fn spend(&mut self, pod: &Object) {
        if let Some(account) = self.account_of(pod) {
            account.state.healthy -= 1;
            account.granted += 1;
        }
    }

    /// The replacement of a healthy pod is taken to become healthy; that of an unready one is not.
    pub fn restore(&mut self, pod: &Object) {
        if let Some(account) = self.account_of(pod) {
            account.state.healthy += 1;
        }
    }

    fn account_of(&mut self, pod: &Object) -> Option<&mut Account> {
        if !pod.is_ready_pod() {
            return None;
        }
        let name = self.covering.get(&name_of(pod))?.first()?;
        self.accounts.get_mut(&(pod.meta.namespace.clone(), name.clone()))
    }
}
