//! Verifies the replicas' certificates against a webhook's `caBundle`, as the API server does.

use std::time::Duration;

use anyhow::{Context, bail};
use jiff::Timestamp;
use k8s_openapi::ByteString;
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::ServerCertVerifier;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{CertificateError, Error, RootCertStore};

use super::replicas::Backend;
use super::webhook::{Webhook, subject_of};
use super::{Check, Status};
use crate::server::{Endpoint, crypto_provider};

const HINT: &str = "Berth, cert-manager or OpenShift sets the caBundle, whichever makes the certificate. \
    See its log, and that no GitOps sync overwrites the field";

/// `None` if there is a `caBundle`, but no replica's certificate to verify against it.
pub(super) fn check(endpoint: Endpoint, webhook: &Webhook, backend: &Backend, now: Timestamp) -> Option<Check> {
    let check = |status: Status, message: String| {
        Check::new(format!("caBundle of the {}", subject_of(endpoint)), status, message)
    };
    let Some(ByteString(bundle)) = &webhook.client_config.ca_bundle else {
        return Some(check(Status::Failed, "is empty".into()).hint(HINT));
    };
    let host = backend.host();
    let mut verified = None;
    for (replica, status) in backend.statuses() {
        if let Err(error) = verify(&status.certificates, bundle, &host, now) {
            let message = format!("does not vouch for the certificate of {replica}: {error:#}");
            return Some(check(Status::Failed, message).hint(HINT));
        }
        verified = Some(check(Status::Ok, format!("vouches for {host}")));
    }
    verified
}

fn verify(chain: &[ByteString], bundle: &[u8], host: &str, now: Timestamp) -> anyhow::Result<()> {
    let trusted: Vec<CertificateDer<'_>> = CertificateDer::pem_slice_iter(bundle).flatten().collect();
    let chain: Vec<CertificateDer<'_>> = chain.iter().map(|der| der.0.as_slice().into()).collect();
    let (leaf, intermediates) = chain.split_first().context("it has none")?;
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(trusted.iter().cloned());
    let verifier = WebPkiServerVerifier::builder_with_provider(roots.into(), crypto_provider().into()).build();
    let verifier = verifier.ok().context("the bundle holds no certificate")?;
    let now = UnixTime::since_unix_epoch(Duration::from_secs(now.as_second().unsigned_abs()));
    match verifier.verify_server_cert(leaf, intermediates, &ServerName::try_from(host)?, &[], now) {
        Ok(_) => Ok(()),
        // Unlike rustls, Go lets a CA serve with its own certificate, as `openssl req -x509` makes it.
        Err(Error::InvalidCertificate(CertificateError::Other(_))) if trusted.contains(leaf) => Ok(()),
        Err(Error::InvalidCertificate(CertificateError::UnknownIssuer | CertificateError::BadSignature)) => {
            bail!("another CA signed it")
        }
        Err(Error::InvalidCertificate(cause)) => bail!("{cause}"),
        Err(error) => Err(error.into()),
    }
}
