//! The webhook's settings: defaults, then a file, then `BERTH_*` variables, then flags.

use std::num::{NonZeroU16, NonZeroU32};
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail};
use config::{Config, Environment, File, FileFormat};
use serde::{Deserialize, Serialize};

use crate::input::read_text;
use crate::text::unknown_name;

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum LogFormat {
    /// Text on a terminal, JSON elsewhere
    Auto,
    Json,
    Text,
}

// A doc comment here would become the help text of `berth serve`.
#[derive(Clone, Debug, Deserialize, Serialize, clap::Args)]
pub struct Settings {
    /// The address to listen on; `:8443` is every interface, over IPv4 and IPv6
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8443")]
    pub listen: String,
    /// A policy file or folder, reloaded when it changes (repeatable)
    #[arg(long, value_name = "PATH")]
    pub policy: Vec<PathBuf>,
    /// Cluster facts from files, read once (repeatable)
    #[arg(long, value_name = "PATH")]
    pub cluster: Vec<PathBuf>,
    /// Watch the cluster for its facts
    #[arg(long)]
    pub live: bool,
    /// The kubeconfig to use [default: KUBECONFIG, ~/.kube/config or the pod's own credentials]
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig context to use
    #[arg(long, value_name = "NAME")]
    pub context: Option<String>,

    /// The serving certificate (PEM), reloaded when it changes
    #[arg(long, value_name = "FILE", help_heading = "TLS")]
    pub tls_cert: Option<PathBuf>,
    /// Its private key (PEM)
    #[arg(long, value_name = "FILE", help_heading = "TLS")]
    pub tls_key: Option<PathBuf>,
    /// Instead, make and renew a CA and a certificate, keep them in this Secret, and maintain the caBundle
    #[arg(long, value_name = "NAME", help_heading = "TLS")]
    pub tls_secret: Option<String>,
    /// Berth's own namespace, which has that Secret, the Service and the record of the pins
    #[arg(short, long, default_value = "berth-system", help_heading = "TLS")]
    pub namespace: String,
    /// The Service that the certificate is for
    #[arg(long, value_name = "NAME", default_value = "berth", help_heading = "TLS")]
    pub service: String,
    /// The name of the two webhook configurations that Berth maintains
    #[arg(long, value_name = "NAME", default_value = "berth", help_heading = "TLS")]
    pub webhook_configuration: String,
    /// Put a secret into the paths of those configurations and answer only there, and switch the selector guard
    #[arg(long, help_heading = "TLS")]
    pub manage_webhooks: bool,
    /// How long a certificate in that Secret lasts; it is renewed after two thirds
    #[arg(long, value_name = "N", default_value = "7776000", help_heading = "TLS")]
    pub cert_lifetime_seconds: NonZeroU32,
    /// How long its CA lasts; it is rotated after two thirds
    #[arg(long, value_name = "N", default_value = "157680000", help_heading = "TLS")]
    pub ca_lifetime_seconds: NonZeroU32,
    /// Answer reviews only for clients with a certificate from this CA (PEM)
    #[arg(long, value_name = "FILE", help_heading = "TLS")]
    pub client_ca: Option<PathBuf>,
    /// And only if its common name is this (repeatable)
    #[arg(long, value_name = "NAME", help_heading = "TLS")]
    pub client_name: Vec<String>,

    /// A larger review gets 413; the largest legal one has 27 MB
    #[arg(long, value_name = "N", default_value_t = 32 << 20, help_heading = "Limits")]
    pub max_body_bytes: usize,
    /// The memory for all large reviews in flight; past it they get 503
    #[arg(long, value_name = "N", default_value_t = 128 << 20, help_heading = "Limits")]
    pub max_in_flight_bytes: usize,
    /// Further connections are closed after one answer
    #[arg(long, value_name = "N", default_value_t = 1024, help_heading = "Limits")]
    pub max_connections: usize,
    /// A body that takes longer to arrive gets 408
    #[arg(long, value_name = "N", default_value_t = 10, help_heading = "Limits")]
    pub body_timeout_seconds: u64,
    /// Threads that answer requests [default: one a core, at most 4]
    #[arg(long, value_name = "N", help_heading = "Limits")]
    pub workers: Option<NonZeroU16>,
    /// How long to keep answering, unready, after SIGTERM
    #[arg(long, value_name = "N", default_value_t = 5, help_heading = "Limits")]
    pub shutdown_grace_seconds: u64,

    /// error, warn, info or debug
    #[arg(long, value_name = "LEVEL", default_value = "info", help_heading = "Logging")]
    pub log_level: String,
    /// Logs go to standard error
    #[arg(long, value_name = "FORMAT", default_value = "auto", help_heading = "Logging")]
    pub log_format: LogFormat,
}

/// The settings that take several values.
const LISTS: [&str; 3] = ["policy", "cluster", "client_name"];

impl Settings {
    /// `self` holds the flags and, for those that are not `is_given`, the defaults.
    pub fn layered(&self, file: Option<&Path>, is_given: impl Fn(&str) -> bool) -> anyhow::Result<Self> {
        let flags: config::Map<String, config::Value> = serde_json::from_value(serde_json::to_value(self)?)?;
        let mut layers = Config::builder();
        for (name, value) in &flags {
            layers = if is_given(name) {
                layers.set_override(name, value.clone())
            } else {
                layers.set_default(name, value.clone())
            }?;
        }
        if let Some(path) = file {
            layers = layers.add_source(file_layer(path, &flags.keys().map(String::as_str).collect::<Vec<_>>())?);
        }
        // Unknown variables are ignored: Kubernetes itself sets BERTH_PORT and the like for a Service of that name.
        layers = layers.add_source(Environment::with_prefix("BERTH").ignore_empty(true));
        // `config` would split lists only along with guessing types, which turns the name `1.10` into `1.1`.
        for name in LISTS.into_iter().filter(|name| !is_given(name)) {
            let text = std::env::var(format!("BERTH_{}", name.to_uppercase())).unwrap_or_default();
            if !text.is_empty() {
                layers = layers.set_override(name, text.split(',').collect::<Vec<_>>())?;
            }
        }
        layers.build().and_then(Config::try_deserialize::<Self>).context("invalid settings")?.checked()
    }

    fn checked(mut self) -> anyhow::Result<Self> {
        // Naming a cluster implies watching it, unless there is another use for the connection or other facts.
        let names_a_cluster = self.kubeconfig.is_some() || self.context.is_some();
        if names_a_cluster && self.cluster.is_empty() && self.tls_secret.is_none() {
            self.live = true;
        }
        let conflicts = [
            (self.tls_cert.is_some() != self.tls_key.is_some(), "--tls-cert and --tls-key go together"),
            (self.tls_cert.is_some() && self.tls_secret.is_some(), "use either --tls-cert or --tls-secret"),
            (self.live && !self.cluster.is_empty(), "use either --live or --cluster"),
            (self.manage_webhooks && !self.live, "--manage-webhooks needs --live"),
            (self.client_ca.is_none() && !self.client_name.is_empty(), "--client-name needs --client-ca"),
            (self.max_in_flight_bytes < self.max_body_bytes, "--max-in-flight-bytes must be at least --max-body-bytes"),
            (self.max_connections == 0, "--max-connections must be at least 1"),
        ];
        match conflicts.into_iter().find(|(applies, _)| *applies) {
            Some((_, problem)) => bail!("invalid settings: {problem}"),
            None => Ok(self),
        }
    }
}

/// Keys may be written as `tls_cert`, `tls-cert` or `tlsCert`, and a list of one as a plain value.
fn file_layer(path: &Path, known: &[&str]) -> anyhow::Result<Config> {
    let text = read_text(path)?;
    let format =
        if path.extension().is_some_and(|extension| extension == "toml") { FileFormat::Toml } else { FileFormat::Yaml };
    let parsed = Config::builder().add_source(File::from_str(&text, format)).build().and_then(Config::try_deserialize);
    let written: config::Map<String, config::Value> = parsed.map_err(|error| {
        // The error may quote the file, so only its line is passed on.
        let message = error.to_string();
        let after = message.split_once(" line ").and_then(|(_, after)| after.split([' ', ',']).next());
        let line = after.and_then(|number| number.parse::<u32>().ok()).unwrap_or(1);
        let language = if format == FileFormat::Toml { "TOML" } else { "YAML" };
        anyhow!("{}:{line}: this is not a map of settings in valid {language}", path.display())
    })?;
    let letters = |name: &str| name.replace(['-', '_'], "").to_lowercase();
    let mut layer = Config::builder();
    for (key, value) in written {
        let Some(name) = known.iter().find(|name| letters(name) == letters(&key)) else {
            let problem = unknown_name("setting", &key, known.iter().copied());
            bail!("{}:{}: {problem}", path.display(), line_of(&key, &text));
        };
        let is_single = LISTS.contains(name) && matches!(value.kind, config::ValueKind::String(_));
        layer = layer.set_override(*name, if is_single { vec![value].into() } else { value })?;
    }
    Ok(layer.build()?)
}

/// The line that starts with a key, since `config` keeps no positions.
fn line_of(key: &str, text: &str) -> usize {
    text.lines().position(|line| line.trim_start_matches([' ', '"', '{']).starts_with(key)).unwrap_or(0) + 1
}
