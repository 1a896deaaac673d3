//! Reloads policy and certificate files. It compares contents, so a mounted volume's symlink swap counts as a write.

use std::sync::Arc;
use std::time::Duration;

use super::tls::{KeyPairFiles, KeyPairText};
use super::{Settings, State};
use crate::input::{FileError, PolicyTexts};
use crate::text::printable;

pub(super) const INTERVAL: Duration = Duration::from_millis(500);

/// Hands over a change only once two reads in a row agree, since a half-written file may still be valid.
pub(super) struct Debounced<T> {
    in_force: T,
    last_read: T,
}

impl<T: PartialEq + Clone> Debounced<T> {
    pub fn new(initial: T) -> Self {
        Self { in_force: initial.clone(), last_read: initial }
    }

    pub fn changed(&mut self, read: T) -> Option<&T> {
        let is_settled_change = read == self.last_read && read != self.in_force;
        if is_settled_change {
            self.in_force = read.clone();
        }
        self.last_read = read;
        is_settled_change.then_some(&self.in_force)
    }
}

/// Starts the thread that polls the files. Changes are detected against `texts` and `key_pair`, which are in use.
pub(super) fn start(
    settings: &Settings,
    texts: PolicyTexts,
    key_pair: Option<KeyPairText>,
    state: Arc<State>,
) -> std::io::Result<()> {
    let settings = settings.clone();
    let files = KeyPairFiles::of(&settings.tls_cert, &settings.tls_key);
    let mut policy = Debounced::new(Ok(texts));
    let mut key_pair = Debounced::new(key_pair.map(Ok));
    let poll = move || {
        loop {
            std::thread::sleep(INTERVAL);
            if let Some(texts) = policy.changed(PolicyTexts::read(&settings.policy)) {
                record("policy", load_policy(texts.clone(), &state), &state);
            }
            if let Some(Some(texts)) = key_pair.changed(files.as_ref().map(KeyPairFiles::read)) {
                record("certificate", state.certificate.reload(texts.clone()), &state);
            }
        }
    };
    std::thread::Builder::new().name("reload".into()).spawn(poll)?;
    Ok(())
}

fn load_policy(texts: Result<PolicyTexts, FileError>, state: &State) -> anyhow::Result<()> {
    state.policy.store(Arc::new(texts?.compile()?));
    if let Some(configurations) = &state.configurations {
        configurations.read_again();
    }
    Ok(())
}

/// Logs and counts a reload.
pub(super) fn record(source: &'static str, result: anyhow::Result<()>, state: &State) {
    state.metrics.reloaded(source, result.is_ok());
    match result {
        Ok(()) => tracing::info!(source, "reloaded the {source}"),
        Err(error) => {
            let cause = format!("{error:#}");
            let error = printable(&cause);
            tracing::error!(source, %error, "cannot reload the {source}; keeping the last good one");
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
