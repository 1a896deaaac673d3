//! Taints and tolerations.

use std::fmt;

use crate::text::Str;

pub const NO_SCHEDULE: &str = "NoSchedule";
pub const NO_EXECUTE: &str = "NoExecute";
pub const EFFECTS: [&str; 3] = [NO_SCHEDULE, "PreferNoSchedule", NO_EXECUTE];

/// What a pod must tolerate to be scheduled to a cordoned node.
pub static CORDON: Taint = Taint {
    key: Str::const_new("node.kubernetes.io/unschedulable"),
    value: Str::const_new(""),
    effect: Str::const_new(NO_SCHEDULE),
};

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

    /// Kubernetes sets and lifts these as a node's condition changes.
    pub fn is_transient(&self) -> bool {
        self.key.starts_with("node.kubernetes.io/")
    }
}

impl Toleration {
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

    pub fn tolerates(&self, taint: &Taint) -> bool {
        let numbers = || taint.value.parse::<i64>().ok().zip(self.value.parse::<i64>().ok());
        self.reaches(&taint.key, &taint.effect)
            && match self.operator.as_str() {
                "Exists" => true,
                "" | "Equal" => self.value == taint.value,
                // From Kubernetes 1.35 on, behind a feature gate.
                "Gt" => numbers().is_some_and(|(taint, bound)| taint > bound),
                "Lt" => numbers().is_some_and(|(taint, bound)| taint < bound),
                _ => false,
            }
    }

    /// Whether it applies to taints of this key and effect, given the right value.
    pub fn reaches(&self, key: &str, effect: &str) -> bool {
        (self.key.is_empty() || self.key == key) && (self.effect.is_empty() || self.effect == effect)
    }

    /// Whether it tolerates all that `other` does, for at least as long.
    pub fn covers(&self, other: &Self) -> bool {
        let seconds = |toleration: &Self| toleration.toleration_seconds.unwrap_or(i64::MAX);
        let is_equality = |toleration: &Self| matches!(toleration.operator.as_str(), "" | "Equal");
        let same_values = is_equality(self) && is_equality(other) && self.value == other.value;
        self == other
            || (self.reaches(&other.key, &other.effect)
                && seconds(self) >= seconds(other)
                && (self.operator == "Exists" || same_values))
    }
}

/// `key=value:Effect`, as `kubectl taint` writes it.
impl fmt::Display for Taint {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.key)?;
        let parts = [("=", &self.value), (":", &self.effect)];
        parts.iter().filter(|(_, part)| !part.is_empty()).try_for_each(|(sign, part)| write!(out, "{sign}{part}"))
    }
}

/// Flow-style YAML, without the time limit, which plays no part in scheduling.
impl fmt::Display for Toleration {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let fields =
            [("key", &self.key), ("operator", &self.operator), ("value", &self.value), ("effect", &self.effect)];
        let written: Vec<String> = fields
            .iter()
            .filter(|(_, value)| !value.is_empty())
            .map(
                |(name, value)| {
                    if *name == "value" { format!("{name}: {value:?}") } else { format!("{name}: {value}") }
                },
            )
            .collect();
        write!(out, "{{{}}}", written.join(", "))
    }
}
