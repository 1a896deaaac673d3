//! The flags of `berth monitor`.

use std::path::PathBuf;
use std::time::Duration;

use jiff::SignedDuration;

use crate::analysis::standing::Rehearsal;
use crate::load::Connection;
use crate::server::settings::LogFormat;

const LONGEST_INTERVAL: Duration = Duration::from_secs(24 * 60 * 60);

// A doc comment here would become the help text of `berth monitor`.
#[derive(Clone, Debug, clap::Args)]
pub struct Settings {
    /// The address to listen on; `:8443` is every interface, over IPv4 and IPv6
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8443")]
    pub listen: String,
    /// The pause between two passes, such as 30s or 5m
    #[arg(long, value_name = "TIME", default_value = "5m", value_parser = parse_interval)]
    pub interval: Duration,
    /// A policy file, a folder or builtin:NAME, read again for each pass (repeatable)
    #[arg(long, value_name = "PATH")]
    pub policy: Vec<PathBuf>,
    /// Audit the current cluster, which is the default
    #[arg(long)]
    live: bool,
    /// The kubeconfig to use [default: KUBECONFIG, ~/.kube/config or the pod's own credentials]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig context to use
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// Audit a snapshot instead, read again for each pass (repeatable)
    #[arg(long, value_name = "PATH", requires = "allow_anonymous")]
    #[arg(conflicts_with_all = ["live", "kubeconfig", "context"])]
    pub cluster: Vec<PathBuf>,
    /// Leave out a simulation, which takes most of a pass in a large cluster (repeatable)
    #[arg(long, value_name = "WHAT", value_delimiter = ',')]
    pub skip: Vec<Rehearsal>,
    /// Past so many series, the namespaces with the mildest findings are counted together as `(other)`
    #[arg(long, value_name = "N", default_value_t = 10_000)]
    pub max_series: usize,
    /// Let anyone read the metrics, and not only a caller that the API server authorises
    #[arg(long)]
    pub allow_anonymous: bool,

    /// The serving certificate (PEM), reloaded when it changes [default: a self-signed one]
    #[arg(long, value_name = "FILE", requires = "tls_key", help_heading = "TLS")]
    pub tls_cert: Option<PathBuf>,
    /// Its private key (PEM)
    #[arg(long, value_name = "FILE", requires = "tls_cert", help_heading = "TLS")]
    pub tls_key: Option<PathBuf>,

    /// error, warn, info or debug
    #[arg(long, value_name = "LEVEL", default_value = "info", help_heading = "Logging")]
    pub log_level: String,
    /// Logs go to standard error
    #[arg(long, value_name = "FORMAT", default_value = "auto", help_heading = "Logging")]
    pub log_format: LogFormat,
}

impl Settings {
    pub(super) fn connection(&self) -> Connection {
        Connection { kubeconfig: self.kubeconfig.clone(), context: self.context.clone() }
    }
}

/// A bare number is seconds.
fn parse_interval(text: &str) -> Result<Duration, &'static str> {
    let with_unit = || text.parse::<SignedDuration>().ok()?.try_into().ok();
    let interval = text.parse().map(Duration::from_secs).ok().or_else(with_unit);
    let is_in_range = |interval: &Duration| (Duration::from_secs(1)..=LONGEST_INTERVAL).contains(interval);
    interval.filter(is_in_range).ok_or("write a time from 1s to 24h, such as 30s or 5m")
}
