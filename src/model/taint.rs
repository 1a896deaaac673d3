//! Taints and tolerations.

use std::fmt;
use std::str::FromStr;

use foldhash::HashSet;

use super::label;
use crate::text::{Str, quoted, unknown_choice};

pub const NO_SCHEDULE: &str = "NoSchedule";
pub const NO_EXECUTE: &str = "NoExecute";
pub const PREFER_NO_SCHEDULE: &str = "PreferNoSchedule";
pub const EFFECTS: [&str; 3] = [NO_SCHEDULE, PREFER_NO_SCHEDULE, NO_EXECUTE];

/// What a pod must tolerate to be scheduled to a cordoned node.
pub static CORDON: Taint = Taint {
    key: Str::const_new("node.kubernetes.io/unschedulable"),
    value: Str::const_new(""),
    effect: Str::const_new(NO_SCHEDULE),
};

/// What the node lifecycle controller puts on a node that no longer answers, with both effects that keep pods off.
pub const UNREACHABLE: &str = "node.kubernetes.io/unreachable";
pub const NOT_READY: &str = "node.kubernetes.io/not-ready";
const DEFAULT_TOLERATION_SECONDS: i64 = 300;

records! {
    #[derive(PartialOrd, Ord)]
    pub struct Taint {
        pub key: Str,
        pub value: Str,
        pub effect: Str,
    }

    pub struct Toleration {
        pub key: Str,
        pub operator: Str,
        pub value: Str,
        pub effect: Str,
        pub toleration_seconds: Option<i64>,
    }
}

impl Taint {
    /// `PreferNoSchedule` never keeps a pod off.
    pub fn repels(&self) -> bool {
        self.effect == NO_SCHEDULE || self.effect == NO_EXECUTE
    }

    /// Puts each of `added` among a node's taints, in place of any with its key and effect.
    pub fn add_all(added: impl IntoIterator<Item = Self>, taints: &mut Vec<Self>) {
        let slot = |taint: &Self| (taint.key.clone(), taint.effect.clone());
        let mut taken: HashSet<(Str, Str)> = HashSet::default();
        let mut added: Vec<Self> = added.into_iter().collect();
        added.reverse();
        added.retain(|taint| taken.insert(slot(taint)));
        taints.retain(|taint| !taken.contains(&slot(taint)));
        taints.extend(added.into_iter().rev());
    }
}

impl Toleration {
    /// Tolerates the taints of this key and effect.
    pub const fn of_any_value(key: &'static str, effect: &'static str) -> Self {
        Self {
            key: Str::const_new(key),
            operator: Str::const_new("Exists"),
            value: Str::const_new(""),
            effect: Str::const_new(effect),
            toleration_seconds: None,
        }
    }

    /// The narrowest toleration of a taint.
    pub fn of(taint: &Taint) -> Self {
        let operator = if taint.value.is_empty() { "Exists" } else { "" }.into();
        Self {
            key: taint.key.clone(),
            operator,
            value: taint.value.clone(),
            effect: taint.effect.clone(),
            toleration_seconds: None,
        }
    }

    /// Whether its operator is `Exists`.
    pub fn takes_any_value(&self) -> bool {
        self.operator == "Exists"
    }

    pub fn tolerates_everything(&self) -> bool {
        self.takes_any_value() && self.key.is_empty() && self.effect.is_empty()
    }

    /// Whether its operator is `Equal`, which is the default.
    pub fn takes_one_value(&self) -> bool {
        matches!(self.operator.as_str(), "" | "Equal")
    }

    /// Whether its operator is `Gt` or `Lt`.
    pub fn is_numeric(&self) -> bool {
        matches!(self.operator.as_str(), "Gt" | "Lt")
    }

    /// The same without `tolerationSeconds`, which plays no part in scheduling.
    pub fn without_time_limit(&self) -> Self {
        Self { toleration_seconds: None, ..self.clone() }
    }

    /// Whether it is one of the two that the API server gives to a pod which does not tolerate a lost node.
    pub fn is_api_servers_default(&self) -> bool {
        matches!(self.key.as_str(), NOT_READY | UNREACHABLE)
            && self.effect == NO_EXECUTE
            && self.toleration_seconds == Some(DEFAULT_TOLERATION_SECONDS)
    }

    /// Whether Berth knows which taints it is for. Only `Exists` goes without a key today.
    pub fn is_understood(&self) -> bool {
        self.takes_any_value() || (!self.key.is_empty() && (self.takes_one_value() || self.is_numeric()))
    }

    pub fn tolerates(&self, taint: &Taint) -> bool {
        self.reaches(&taint.key, &taint.effect) && self.takes_value(&taint.value)
    }

    /// A toleration that Berth does not understand matches every value, so that it cannot bypass a rule.
    pub fn takes_value(&self, value: &str) -> bool {
        let numbers = || canonical_integer(value).zip(canonical_integer(&self.value));
        match self.operator.as_str() {
            _ if !self.is_understood() => true,
            "Exists" => true,
            // From Kubernetes 1.35 on, behind a feature gate.
            "Gt" => numbers().is_some_and(|(value, bound)| value > bound),
            "Lt" => numbers().is_some_and(|(value, bound)| value < bound),
            _ => self.value == value,
        }
    }

    /// Whether it applies to taints of this key and effect, given the right value.
    pub fn reaches(&self, key: &str, effect: &str) -> bool {
        (self.key.is_empty() || self.key == key) && (self.effect.is_empty() || self.effect == effect)
    }

    /// Whether it tolerates all that `other` does, for at least as long.
    pub fn covers(&self, other: &Self) -> bool {
        let seconds = |toleration: &Self| toleration.toleration_seconds.unwrap_or(i64::MAX);
        let same_values = self.takes_one_value() && other.takes_one_value() && self.value == other.value;
        self == other
            || (self.reaches(&other.key, &other.effect)
                && seconds(self) >= seconds(other)
                && (self.takes_any_value() || same_values))
    }
}

/// Kubernetes compares no number that has a `+` or a leading zero.
pub(super) fn canonical_integer(text: &str) -> Option<i64> {
    let has_padding = text != "0" && text.trim_start_matches('-').starts_with(['0', '+']);
    if has_padding { None } else { text.parse().ok() }
}

/// `key=value:Effect` or `key:Effect`.
impl FromStr for Taint {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (pair, effect) = text.split_once(':').ok_or("write a taint as KEY=VALUE:EFFECT or KEY:EFFECT")?;
        let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
        if !label::is_key(key) || !label::is_value(value) {
            return Err(format!("{} is not the key, or the key and value, of a taint", quoted(pair)));
        }
        if !EFFECTS.contains(&effect) {
            return Err(unknown_choice("effect", effect, &EFFECTS));
        }
        Ok(Self { key: key.into(), value: value.into(), effect: effect.into() })
    }
}

/// `key=value:Effect`, as `kubectl taint` writes it.
impl fmt::Display for Taint {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.key)?;
        if !self.value.is_empty() {
            write!(out, "={}", self.value)?;
        }
        if !self.effect.is_empty() {
            write!(out, ":{}", self.effect)?;
        }
        Ok(())
    }
}

/// Flow-style YAML, without the time limit, which plays no part in scheduling.
impl fmt::Display for Toleration {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = Vec::new();
        if !self.key.is_empty() {
            fields.push(format!("key: {}", self.key));
        }
        if !self.operator.is_empty() {
            fields.push(format!("operator: {}", self.operator));
        }
        if !self.value.is_empty() {
            fields.push(format!("value: {:?}", self.value));
        }
        if !self.effect.is_empty() {
            fields.push(format!("effect: {}", self.effect));
        }
        write!(out, "{{{}}}", fields.join(", "))
    }
}

#[cfg(test)]
mod tests {
    use super::Taint;

    fn taints(text: &str) -> Vec<Taint> {
        text.split(' ').map(|taint| taint.parse().unwrap()).collect()
    }

    #[test]
    fn the_last_taint_of_a_key_and_an_effect_wins() {
        let mut own = taints("a=1:NoSchedule a=1:NoExecute");
        Taint::add_all(taints("a=2:NoSchedule b:NoSchedule a=3:NoSchedule"), &mut own);
        assert_eq!(own, taints("a=1:NoExecute b:NoSchedule a=3:NoSchedule"));
    }
}
