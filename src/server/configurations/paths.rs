//! The URL paths at which reviews are accepted.
//!
//! The API server sends no credentials unless its flags say so, and managed clusters do not allow that. But tenants
//! cannot read a webhook configuration, so Berth authenticates the API server by a secret in the path.

use std::fmt::Write;
use std::time::{Duration, Instant};

use anyhow::anyhow;
use ring::rand::{SecureRandom, SystemRandom};

use crate::server::Endpoint;

/// How long a path is still accepted after it leaves the configurations, since an API server may lag behind.
const GRACE: Duration = Duration::from_secs(5);
const SECRET_BYTES: usize = 16;

impl Endpoint {
    /// `/validate` or `/mutate`.
    pub fn plain_path(self) -> String {
        format!("/{}", <&str>::from(self))
    }

    /// Whether a path is its plain one with a secret after it.
    pub fn has_secret_path(self, path: &str) -> bool {
        let secret = path.strip_prefix(&self.plain_path()).and_then(|rest| rest.strip_prefix('/'));
        secret.is_some_and(|secret| secret.len() == 2 * SECRET_BYTES)
    }

    pub(super) fn new_secret_path(self) -> anyhow::Result<String> {
        let mut secret = [0; SECRET_BYTES];
        SystemRandom::new().fill(&mut secret).map_err(|_| anyhow!("the system gives no random numbers"))?;
        let mut path = self.plain_path() + "/";
        for byte in secret {
            write!(path, "{byte:02x}")?;
        }
        Ok(path)
    }
}

/// The accepted paths. One that is no longer in use has the time at which its grace period ends.
#[derive(Default)]
pub(super) struct OpenPaths(Vec<(String, Option<Instant>)>);

impl OpenPaths {
    pub fn contains(&self, path: &str, now: Instant) -> bool {
        self.0.iter().any(|(open, end)| is_same(open, path) && end.is_none_or(|end| now < end))
    }

    /// What is open once the configurations have these paths.
    pub fn after(&self, in_use: Vec<String>, now: Instant) -> Self {
        let dropped = self.0.iter().filter(|(path, end)| !in_use.contains(path) && end.is_none_or(|end| now < end));
        let mut open: Vec<_> = dropped.map(|(path, end)| (path.clone(), end.or(Some(now + GRACE)))).collect();
        open.extend(in_use.into_iter().map(|path| (path, None)));
        Self(open)
    }
}

/// Compares in constant time, so that timing does not leak the secret.
fn is_same(left: &str, right: &str) -> bool {
    let differences =
        left.bytes().zip(right.bytes()).fold(0, |differences, (left, right)| differences | (left ^ right));
    left.len() == right.len() && std::hint::black_box(differences) == 0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_that_is_replaced_stays_open_for_its_grace_and_no_longer() {
        let start = Instant::now();
        let [old, new] = [(); 2].map(|()| Endpoint::Validate.new_secret_path().unwrap());
        assert!(Endpoint::Validate.has_secret_path(&old) && !Endpoint::Mutate.has_secret_path(&old));
        let replaced = OpenPaths::default().after(vec![old.clone()], start).after(vec![new.clone()], start);
        let open = replaced.after(vec![new.clone()], start + GRACE / 2);
        assert!(open.contains(&old, start + GRACE / 2) && !open.contains(&old, start + GRACE));
        assert!(open.contains(&new, start + 100 * GRACE));
        assert!(!open.contains("/validate", start) && !open.contains(&new[..new.len() - 1], start));
    }
}
