//! Amounts of a resource.

use std::fmt;

use serde::de::{Error, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::SortedMap;
use crate::text::quoted;

/// An amount in thousandths, rounded up as the API server rounds. It saturates above 9 PB.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Quantity(pub i64);

/// Amounts by resource name.
pub type Resources = SortedMap<Quantity>;

impl Quantity {
    pub const ONE: Self = Self(1000);
    pub const MEBI: Self = Self::whole(1 << 20);

    /// A whole number of nodes, pods or cores.
    pub const fn whole(number: i64) -> Self {
        Self(number.saturating_mul(Self::ONE.0))
    }

    /// Reads Kubernetes' notation, such as `500m`, `2Gi` or `1e3`.
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let suffix_start = unsigned.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(unsigned.len());
        let (number, suffix) = unsigned.split_at(suffix_start);
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        if fraction.contains('.') || whole.len() + fraction.len() == 0 {
            return None;
        }
        let (power_of_ten, factor) = scale(suffix)?;
        // Only 18 digits after the point are read, so that a long fraction cannot saturate the mantissa.
        let fraction = fraction.get(..18).unwrap_or(fraction);
        let digits = whole.bytes().chain(fraction.bytes());
        let mantissa =
            digits.fold(0_u128, |sum, digit| sum.saturating_mul(10).saturating_add(u128::from(digit - b'0')));
        let exponent = power_of_ten.saturating_add(3 - fraction.len() as i64);
        let ten = 10_u128.saturating_pow(u32::try_from(exponent.unsigned_abs().min(40)).ok()?);
        let scaled = mantissa.saturating_mul(factor);
        let thousandths = if exponent < 0 { scaled.div_ceil(ten) } else { scaled.saturating_mul(ten) };
        let amount = i64::try_from(thousandths).unwrap_or(i64::MAX);
        Some(Self(if text.starts_with('-') { -amount } else { amount }))
    }
}

/// The power of ten and the binary factor that a suffix stands for.
fn scale(suffix: &str) -> Option<(i64, u128)> {
    let decimal = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"].iter().position(|known| *known == suffix);
    if let Some(step) = decimal {
        return Some((3 * step as i64 - 9, 1));
    }
    match BINARY_SUFFIXES.iter().position(|known| *known == suffix) {
        Some(step) => Some((0, 1024 << (10 * step))),
        None => Some((suffix.strip_prefix(['e', 'E'])?.parse().ok()?, 1)),
    }
}

const BINARY_SUFFIXES: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];

impl Quantity {
    /// Exactly, in Kubernetes' notation.
    pub fn notation(self) -> String {
        if self.0 % 1000 != 0 {
            return format!("{}m", self.0);
        }
        let mut amount = self.0 / 1000;
        // `64M` would otherwise come back as `62500Ki`.
        let decimal = [(1_000_000_000_000, "T"), (1_000_000_000, "G"), (1_000_000, "M")];
        if amount % (1 << 20) != 0
            && let Some((unit, suffix)) = decimal.into_iter().find(|(unit, _)| amount % unit == 0)
        {
            return format!("{}{suffix}", amount / unit);
        }
        let mut suffix = "";
        for next in BINARY_SUFFIXES {
            if amount == 0 || amount % 1024 != 0 {
                break;
            }
            amount /= 1024;
            suffix = next;
        }
        format!("{amount}{suffix}")
    }

    /// For a message about a resource. Only bytes get a suffix, since 1,024 cores are not "1Ki". A million cores can
    /// only come from a suffix such as `Mi`, which the reader needs to see.
    pub fn shown_as(self, resource: &str) -> String {
        let is_bytes = resource.ends_with("memory") || resource.ends_with("storage") || resource.contains("hugepages-");
        let is_bytes = is_bytes || self >= Self::MEBI;
        if is_bytes || self.0 % 1000 != 0 { self.notation() } else { (self.0 / 1000).to_string() }
    }

    /// "2Gi of `memory`".
    pub fn of(self, resource: &str) -> String {
        format!("{} of {}", self.shown_as(resource), quoted(resource))
    }
}

/// The most resource names in a sum, to keep summing fast. No node has this many, so the cap changes no verdict.
const MAX_RESOURCES: usize = 512;

impl Resources {
    /// Zero for a resource that is not listed.
    pub fn amount(&self, resource: &str) -> Quantity {
        self.get(resource).copied().unwrap_or_default()
    }

    /// Sets each resource of `other` to `combine(ours, theirs)`.
    pub fn combine<'a>(&mut self, other: impl Iterator<Item = (&'a str, Quantity)>, combine: fn(i64, i64) -> i64) {
        for (resource, amount) in other {
            if self.iter().len() < MAX_RESOURCES || self.contains(resource) {
                self.insert(resource, Quantity(combine(self.amount(resource).0, amount.0)));
            }
        }
    }

    /// Takes from `other` the resources that are not listed yet.
    pub fn add_missing<'a>(&mut self, other: impl Iterator<Item = (&'a str, Quantity)>) {
        for (resource, amount) in other {
            if self.iter().len() < MAX_RESOURCES && !self.contains(resource) {
                self.insert(resource, amount);
            }
        }
    }

    /// In name order.
    pub fn amounts(&self) -> impl Iterator<Item = (&str, Quantity)> {
        self.iter().map(|(resource, amount)| (resource.as_str(), *amount))
    }
}

/// Reads a value that may be written as a number or as a string. `parse` gets its text, and whether it was a string.
pub struct NumberOrText<T> {
    pub expected: &'static str,
    pub parse: fn(&str, bool) -> Option<T>,
}

impl<T> NumberOrText<T> {
    fn read<E: Error>(&self, text: &str, is_string: bool) -> Result<T, E> {
        (self.parse)(text, is_string).ok_or_else(|| E::custom(format!("{} is not {}", quoted(text), self.expected)))
    }
}

impl<T> Visitor<'_> for NumberOrText<T> {
    type Value = T;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.expected)
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<T, E> {
        self.read(text, true)
    }

    fn visit_i64<E: Error>(self, number: i64) -> Result<T, E> {
        self.read(&number.to_string(), false)
    }

    fn visit_u64<E: Error>(self, number: u64) -> Result<T, E> {
        self.read(&number.to_string(), false)
    }

    fn visit_f64<E: Error>(self, number: f64) -> Result<T, E> {
        self.read(&number.to_string(), false)
    }
}

impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_any(NumberOrText {
            expected: "a quantity such as 500m or 2Gi",
            parse: |text, _| Self::parse(text),
        })
    }
}

impl Serialize for Quantity {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.serialize_str(&self.notation())
    }
}
