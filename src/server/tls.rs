//! TLS: a serving certificate that can be swapped while connections are open, and optional client certificates.

use std::any::Any;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use actix_tls::accept::rustls_0_23::TlsStream;
use actix_web::dev::Extensions;
use actix_web::rt::net::TcpStream;
use anyhow::{Context, anyhow, bail};
use arc_swap::ArcSwap;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{ClientHello, ResolvesServerCert, WebPkiClientVerifier};
use rustls::sign::CertifiedKey;
use rustls::{RootCertStore, ServerConfig};
use x509_parser::parse_x509_certificate;

use crate::input::{FileError, display_name, read_text};

/// The certificate that is being served.
#[derive(Debug)]
pub(super) struct Certificate(ArcSwap<Loaded>);

/// A certificate with its key, ready to be served.
#[derive(Debug)]
pub(super) struct Loaded {
    key: Arc<CertifiedKey>,
    expires: i64,
    /// A self-signed certificate that lets health probes connect until the real one has been read.
    is_placeholder: bool,
}

/// What the files of a certificate and of its key hold.
#[derive(Clone, PartialEq)]
pub(super) struct KeyPairText {
    pub certificate: String,
    pub key: String,
}

/// The files of a certificate and of its key.
#[derive(Clone)]
pub(super) struct KeyPairFiles {
    certificate: PathBuf,
    key: PathBuf,
}

impl KeyPairFiles {
    /// `None` unless the certificate comes from files.
    pub fn of(certificate: &Option<PathBuf>, key: &Option<PathBuf>) -> Option<Self> {
        Some(Self { certificate: certificate.clone()?, key: key.clone()? })
    }

    pub fn read(&self) -> Result<KeyPairText, FileError> {
        Ok(KeyPairText { certificate: read_text(&self.certificate)?, key: read_text(&self.key)? })
    }
}

/// Marks a connection whose client certificate is in order.
pub(super) struct TrustedClient;

#[allow(deprecated, reason = "ring has no post-quantum key exchange, but is what kube and rcgen are built with")]
pub fn crypto_provider() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

impl Loaded {
    /// Fails unless the key belongs to the certificate, as it does not halfway through a renewal.
    pub fn from_pem(certificate: &str, key: &str) -> anyhow::Result<Self> {
        let chain = certificates(certificate)?;
        let leaf = chain.first().context("no certificate")?;
        let expires = parse_x509_certificate(leaf).context("invalid certificate")?.1.validity().not_after.timestamp();
        let key = PrivateKeyDer::from_pem_slice(key.as_bytes()).map_err(|error| pem_error("private key", &error))?;
        let key =
            CertifiedKey::from_der(chain, key, &crypto_provider()).context("the key does not fit the certificate")?;
        Ok(Self { key: Arc::new(key), expires, is_placeholder: false })
    }
}

fn certificates(pem: &str) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    let chain = CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<Vec<_>, _>>();
    let chain = chain.map_err(|error| pem_error("certificate", &error))?;
    if chain.is_empty() {
        bail!("no certificate in the PEM text");
    }
    Ok(chain)
}

/// The parser's own error holds the line that it stopped at, which may be the whole key.
fn pem_error(what: &str, error: &pem::Error) -> anyhow::Error {
    match error {
        pem::Error::NoItemsFound => anyhow!("no {what} in the PEM text; one that is encrypted cannot be used"),
        _ => anyhow!("the {what} is not in PEM format; were its line breaks lost, or is it cut short?"),
    }
}

impl Certificate {
    /// From what was read of some files, or else self-signed on the spot, which `awaits_secret` makes a placeholder.
    pub fn initial(read: Option<(&KeyPairFiles, &KeyPairText)>, awaits_secret: bool) -> anyhow::Result<Self> {
        let loaded = match read {
            Some((KeyPairFiles { certificate, key }, text)) => Loaded::from_pem(&text.certificate, &text.key)
                .with_context(|| format!("cannot use {} with {}", certificate.display(), key.display()))?,
            None => {
                let made = rcgen::generate_simple_self_signed(["localhost", "127.0.0.1", "::1"].map(String::from))?;
                Loaded {
                    is_placeholder: awaits_secret,
                    ..Loaded::from_pem(&made.cert.pem(), &made.signing_key.serialize_pem())?
                }
            }
        };
        Ok(Self(ArcSwap::from_pointee(loaded)))
    }

    pub fn replace(&self, loaded: Loaded) {
        self.0.store(Arc::new(loaded));
    }

    /// Keeps the certificate that it has if the files cannot be read or used.
    pub fn reload(&self, texts: Result<KeyPairText, FileError>) -> anyhow::Result<()> {
        let KeyPairText { certificate, key } = texts?;
        self.replace(Loaded::from_pem(&certificate, &key)?);
        Ok(())
    }

    /// In seconds since 1970.
    pub fn expires(&self) -> i64 {
        self.0.load().expires
    }

    /// As DER, the leaf first.
    pub fn chain(&self) -> Vec<Vec<u8>> {
        self.0.load().key.cert.iter().map(|certificate| certificate.to_vec()).collect()
    }

    pub fn is_placeholder(&self) -> bool {
        self.0.load().is_placeholder
    }
}

impl ResolvesServerCert for Certificate {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(self.0.load().key.clone())
    }
}

pub(super) fn server_config(client_ca: Option<&Path>, certificate: Arc<Certificate>) -> anyhow::Result<ServerConfig> {
    let builder =
        ServerConfig::builder_with_provider(crypto_provider().into()).with_safe_default_protocol_versions()?;
    let builder = match client_ca {
        Some(path) => {
            let roots = client_roots(path).with_context(|| format!("cannot use {}", display_name(path)))?;
            // Probes and scrapes have no certificate, so it is the review routes that insist on one.
            let verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), crypto_provider().into())
                .allow_unauthenticated();
            builder.with_client_cert_verifier(verifier.build()?)
        }
        None => builder.with_no_client_auth(),
    };
    Ok(builder.with_cert_resolver(certificate))
}

fn client_roots(path: &Path) -> anyhow::Result<RootCertStore> {
    let mut roots = RootCertStore::empty();
    for certificate in certificates(&read_text(path)?)? {
        roots.add(certificate)?;
    }
    Ok(roots)
}

/// rustls has verified any certificate by now. With no `names`, every one of that CA will do.
pub(super) fn mark_trusted_client(connection: &dyn Any, names: &[String], extensions: &mut Extensions) {
    let leaf = connection
        .downcast_ref::<TlsStream<TcpStream>>()
        .and_then(|stream| stream.get_ref().1.peer_certificates()?.first());
    let Some((_, certificate)) = leaf.and_then(|leaf| parse_x509_certificate(leaf).ok()) else { return };
    let mut common_names = certificate.subject().iter_common_name().filter_map(|name| name.as_str().ok());
    if names.is_empty() || common_names.any(|name| names.iter().any(|allowed| allowed == name)) {
        extensions.insert(TrustedClient);
    }
}
