//! Finds a cluster and the credentials for it, where kubectl does.

use std::error::Error;
use std::net::IpAddr;
use std::path::PathBuf;

use http::{HeaderValue, Uri};
use hyper_util::client::proxy::matcher::Matcher;
use kube::Config;
use kube::config::{AuthInfo, KubeConfigOptions, Kubeconfig};
use secrecy::ExposeSecret;

use super::{credential_errors, exec_plugin};
use crate::input::display_name;
use crate::text::listed;

type Failure = Box<dyn Error + Send + Sync>;

/// How to reach a cluster. With neither set: `KUBECONFIG`, `~/.kube/config`, or the pod's own credentials.
#[derive(Clone, Debug, Default)]
pub struct Connection {
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
}

/// What a connection is for.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// A CLI command. It ends soon, and a person waits for it.
    Command,
    /// The webhook. It runs longer than any token lasts, and its callers do their own retries.
    Serving,
}

impl Connection {
    pub(super) async fn config(&self, purpose: Purpose) -> Result<Config, Failure> {
        let kubeconfig = match self.read_kubeconfig() {
            Ok(kubeconfig) => kubeconfig,
            Err(error) if self.kubeconfig.is_some() || self.context.is_some() => return Err(error),
            Err(error) => return Config::incluster().map_err(|_| error),
        };
        let own_proxy = self.own_proxy(&kubeconfig);
        let options = KubeConfigOptions { context: self.context.clone(), ..KubeConfigOptions::default() };
        let mut config = Config::from_custom_kubeconfig(kubeconfig, &options).await?;
        config.proxy_url = match own_proxy {
            Some(url) => Some(url.parse()?),
            None if takes_no_https_proxy(&config.cluster_url, &no_proxy()) => None,
            None => config.proxy_url.map(with_scheme).transpose()?,
        };
        if purpose == Purpose::Command {
            exec_plugin::log_in(&mut config.auth_info)?;
        }
        check_tokens(&config.auth_info)?;
        Ok(config)
    }

    /// "the kubeconfig /home/ada/.kube/config", for an error.
    pub(super) fn describe(&self) -> String {
        format!("the kubeconfig {}", listed(self.files().iter().map(|path| display_name(path))))
    }

    /// The kubeconfig files. Missing files in `KUBECONFIG` are skipped, unless all are missing.
    fn files(&self) -> Vec<PathBuf> {
        if let Some(path) = &self.kubeconfig {
            return vec![path.clone()];
        }
        let Some(variable) = std::env::var_os("KUBECONFIG").filter(|variable| !variable.is_empty()) else {
            return vec![std::env::home_dir().unwrap_or_default().join(".kube/config")];
        };
        let present: Vec<PathBuf> = std::env::split_paths(&variable).filter(|path| path.exists()).collect();
        if present.is_empty() { vec![variable.into()] } else { present }
    }

    fn read_kubeconfig(&self) -> Result<Kubeconfig, Failure> {
        let files = self.files();
        let mut merged = Kubeconfig::default();
        for path in &files {
            let read = Kubeconfig::read_from(path).map_err(|error| {
                let cause = credential_errors::describe(&error).unwrap_or_default();
                if files.len() > 1 { format!("{}: {cause}", display_name(path)) } else { cause }
            });
            merged = merged.merge(read?)?;
        }
        Ok(merged)
    }

    /// The `proxy-url` of the context's cluster, which overrides the proxy environment variables.
    fn own_proxy(&self, kubeconfig: &Kubeconfig) -> Option<String> {
        let name = self.context.as_ref().or(kubeconfig.current_context.as_ref())?;
        let context = kubeconfig.contexts.iter().find(|context| context.name == *name)?.context.as_ref()?;
        let cluster = kubeconfig.clusters.iter().find(|cluster| cluster.name == context.cluster)?.cluster.as_ref()?;
        cluster.proxy_url.clone().filter(|url| !url.is_empty())
    }
}

/// Refuses a token that is not a valid header value, on which kube would panic.
fn check_tokens(user: &AuthInfo) -> Result<(), Failure> {
    let of_provider = user.auth_provider.iter().flat_map(|provider| &provider.config);
    let of_provider = of_provider.filter(|(key, _)| key.ends_with("-token")).map(|(_, token)| token.as_str());
    let mut tokens = user.token.iter().map(ExposeSecret::expose_secret).chain(of_provider);
    if tokens.any(|token| HeaderValue::from_str(token).is_err()) {
        return Err(credential_errors::BAD_TOKEN.into());
    }
    Ok(())
}

fn no_proxy() -> String {
    std::env::var("NO_PROXY").or_else(|_| std::env::var("no_proxy")).unwrap_or_default()
}

/// Whether to bypass `HTTPS_PROXY`, as Go does: for plain HTTP, for localhost (kind, `kubectl proxy`), and for
/// `NO_PROXY`. Unlike in kube, a domain there also covers its subdomains.
fn takes_no_https_proxy(server: &Uri, no_proxy: &str) -> bool {
    let host = server.host().unwrap_or_default().trim_matches(['[', ']']);
    let is_this_machine = host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback());
    is_this_machine || Matcher::builder().https("http://any").no(no_proxy).build().intercept(server).is_none()
}

/// Go takes `proxy:3128` for an HTTP proxy.
fn with_scheme(proxy: Uri) -> Result<Uri, Failure> {
    if proxy.scheme().is_some() { Ok(proxy) } else { Ok(format!("http://{proxy}").parse()?) }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    #[rstest]
    #[case::another_domain("https://api.example.com:6443", "example.org", false)]
    #[case::a_subdomain("https://api.example.com:6443", "example.org, example.com", true)]
    #[case::a_network("https://10.1.2.3", "10.0.0.0/8", true)]
    #[case::loopback("https://[::1]:6443", "", true)]
    #[case::plain_http("http://api.example.com", "", true)]
    fn which_servers_take_no_proxy(#[case] server: &str, #[case] no_proxy: &str, #[case] expected: bool) {
        assert_eq!(super::takes_no_https_proxy(&server.parse().unwrap(), no_proxy), expected);
    }
}
