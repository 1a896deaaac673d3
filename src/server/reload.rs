//! Reloads policy and certificate files. It compares contents, so a mounted volume's symlink swap is seen like any write.

use std::sync::Arc;
use std::time::Duration;

use super::tls::Loaded;
use super::{Settings, State};
use crate::input::{FileError, PolicyTexts, read_text};
use crate::text::printable;

const INTERVAL: Duration = Duration::from_millis(500);

/// Hands over a change only once two reads in a row agree, since a half-written file may still be valid.
struct Debounced<T> {
    in_force: T,
    last_read: T,
}

impl<T: PartialEq + Clone> Debounced<T> {
    fn new(initial: T) -> Self {
        Self { in_force: initial.clone(), last_read: initial }
    }

    fn changed(&mut self, read: T) -> Option<&T> {
        let is_settled_change = read == self.last_read && read != self.in_force;
        if is_settled_change {
            self.in_force = read.clone();
        }
        self.last_read = read;
        is_settled_change.then_some(&self.in_force)
    }
}

pub(super) fn start(settings: &Settings, texts: PolicyTexts, state: Arc<State>) -> std::io::Result<()> {
    let (policy_paths, pair) = (settings.policy.clone(), settings.tls_cert.clone().zip(settings.tls_key.clone()));
    let read_pair = move || -> Option<Result<(String, String), FileError>> {
        pair.as_ref()
            .map(|(certificate, key)| read_text(certificate).and_then(|certificate| Ok((certificate, read_text(key)?))))
    };
    let (mut policy, mut certificate) = (Debounced::new(Ok(texts)), Debounced::new(read_pair()));
    let watch = move || {
        loop {
            std::thread::sleep(INTERVAL);
            if let Some(texts) = policy.changed(PolicyTexts::read(&policy_paths)) {
                let compiled = texts.clone().and_then(|texts| texts.compile());
                record(
                    "policy",
                    compiled.map(|policy| state.policy.store(Arc::new(policy))).map_err(Into::into),
                    &state,
                );
            }
            if let Some(Some(pair)) = certificate.changed(read_pair()) {
                let loaded = pair
                    .clone()
                    .map_err(Into::into)
                    .and_then(|(certificate, key)| Loaded::from_pem(&certificate, &key));
                record("certificate", loaded.map(|loaded| state.certificate.replace(loaded)), &state);
            }
        }
    };
    std::thread::Builder::new().name("reload".into()).spawn(watch).map(drop)
}

pub(super) fn record(source: &'static str, result: anyhow::Result<()>, state: &State) {
    state.metrics.reloaded(source, result.is_ok());
    match result {
        Ok(()) => tracing::info!(source, "reloaded the {source}"),
        Err(error) => {
            tracing::error!(source, error = %printable(&format!("{error:#}")), "cannot reload the {source}; keeping the last good one")
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Debounced;

    #[test]
    fn a_state_that_is_seen_once_is_never_loaded() {
        let mut file = Debounced::new("old");
        let loaded: Vec<_> =
            ["old", "ne", "new", "new", "new"].into_iter().map(|read| file.changed(read).copied()).collect();
        assert_eq!(loaded, [None, None, None, Some("new"), None]);
    }
}
