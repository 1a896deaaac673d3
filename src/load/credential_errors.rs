//! Describes what is wrong with a kubeconfig or its credentials. kube's own errors can quote the secret input.

use std::error::Error;

use kube::client::{AuthError, RustlsTlsError};
use kube::config::{KubeconfigError, LoadDataError};

use crate::text::quoted;

pub(super) const BAD_TOKEN: &str =
    "the user's token or password has a character that no header may have, such as a line break";

/// `None` if the error is about something else.
pub(super) fn describe(error: &(dyn Error + 'static)) -> Option<String> {
    let mut chain = std::iter::successors(Some(error), |error| (*error).source());
    chain.find_map(|error| {
        if let Some(error) = error.downcast_ref::<KubeconfigError>() {
            return Some(of_kubeconfig(error));
        }
        if let Some(error) = error.downcast_ref::<AuthError>() {
            return Some(of_login(error));
        }
        if let Some(error) = error.downcast_ref::<RustlsTlsError>() {
            return of_tls(error);
        }
        let is_of_proxy = matches!(
            error.downcast_ref::<kube::Error>()?,
            kube::Error::ProxyProtocolUnsupported { .. } | kube::Error::ProxyProtocolDisabled { .. }
        );
        is_of_proxy.then(|| "the proxy's URL must start with http://, https:// or socks5://".into())
    })
}

fn of_kubeconfig(error: &KubeconfigError) -> String {
    match error {
        KubeconfigError::CurrentContextNotSet => "it has no `current-context`; pass --context".into(),
        KubeconfigError::KindMismatch | KubeconfigError::ApiVersionMismatch => {
            "its files differ in `kind` or `apiVersion`".into()
        }
        KubeconfigError::LoadContext(name) => format!("it has no context {}", quoted(name)),
        KubeconfigError::LoadClusterOfContext(name) => format!("it has no cluster {}", quoted(name)),
        KubeconfigError::FindPath => "there is no home folder to look for it in; pass --kubeconfig".into(),
        KubeconfigError::ReadConfig(cause, _) => cause.to_string(),
        KubeconfigError::Parse(cause) => {
            let place = cause.location().map(|at| format!("line {}: ", at.line())).unwrap_or_default();
            format!("{place}this is not a valid kubeconfig; check the indentation, the quotes and the types")
        }
        KubeconfigError::MissingClusterUrl => "its cluster has no `server`".into(),
        KubeconfigError::ParseClusterUrl(_) => "its cluster's `server` is not a URL".into(),
        KubeconfigError::ParseProxyUrl(_) => "`proxy-url` or HTTPS_PROXY is not a URL".into(),
        KubeconfigError::LoadCertificateAuthority(cause) => of_data("certificate-authority", cause),
        KubeconfigError::LoadClientCertificate(cause) => of_data("client-certificate", cause),
        KubeconfigError::LoadClientKey(cause) => of_data("client-key", cause),
        KubeconfigError::ParseCertificates(_) => "its `certificate-authority` is not in PEM format".into(),
        KubeconfigError::ParseNoProxy(_) => "NO_PROXY has an empty or malformed entry".into(),
    }
}

/// Omits the file name, since users may paste the key itself into the field that takes a path.
fn of_data(field: &str, error: &LoadDataError) -> String {
    match error {
        LoadDataError::DecodeBase64(_) => format!("its `{field}-data` is not base64"),
        LoadDataError::ReadFile(cause, _) => format!("the file that its `{field}` names cannot be read: {cause}"),
        LoadDataError::NoBase64DataOrFile => format!("it has no `{field}`"),
    }
}

fn of_login(error: &AuthError) -> String {
    match error {
        AuthError::InvalidBasicAuth(_) | AuthError::InvalidBearerToken(_) => BAD_TOKEN.into(),
        AuthError::ReadTokenFile(cause, _) => format!("the user's `tokenFile` cannot be read: {cause}"),
        AuthError::AuthExecStart(cause) => format!("the user's exec plugin cannot be started: {cause}"),
        AuthError::AuthExecRun { out, .. } => format!("the user's exec plugin failed with {}", out.status),
        AuthError::MissingCommand => "the user's exec plugin has no `command`".into(),
        AuthError::Oidc(_) => "the user's OIDC token is not valid, and cannot be refreshed; log in again".into(),
        AuthError::NoValidNativeRootCA(_) => "the system has no CA certificates".into(),
        _ => "the user's exec plugin or auth provider gave no credential that can be used".into(),
    }
}

fn of_tls(error: &RustlsTlsError) -> Option<String> {
    let cause = match error {
        RustlsTlsError::InvalidIdentityPem(_) => "the user's client certificate or key is not in PEM format",
        RustlsTlsError::MissingPrivateKey | RustlsTlsError::UnknownPrivateKeyFormat => {
            "the user's `client-key` holds no private key in PEM format"
        }
        RustlsTlsError::MissingCertificate => "the user's `client-certificate` holds no certificate in PEM format",
        // The other errors quote no input, so kube's own text is safe.
        _ => return None,
    };
    Some(cause.into())
}
