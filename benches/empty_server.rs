//! The floor under a review: actix-web with Berth's TLS, which reads the body and gives a fixed answer.
//!
//! Usage: `empty_server ADDRESS CERTIFICATE KEY`. The answer has the uid `fixed`.

use actix_web::{App, HttpResponse, HttpServer, web};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

const ANSWER: &str =
    r#"{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","response":{"uid":"fixed","allowed":true}}"#;

async fn answer(_body: web::Bytes) -> HttpResponse {
    HttpResponse::Ok().content_type("application/json").body(ANSWER)
}

fn main() -> anyhow::Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [address, certificate, key] = arguments.as_slice() else { anyhow::bail!("expected ADDRESS CERTIFICATE KEY") };
    let chain = CertificateDer::pem_file_iter(certificate)?.collect::<Result<Vec<_>, _>>()?;
    let tls = rustls::ServerConfig::builder_with_provider(berth::internals::crypto_provider().into())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(chain, PrivateKeyDer::from_pem_file(key)?)?;
    let app = || App::new().route("/validate", web::post().to(answer)).route("/readyz", web::get().to(answer));
    let server = HttpServer::new(app).tcp_nodelay(true).bind_rustls_0_23(address, tls)?;
    Ok(actix_web::rt::System::new().block_on(server.run())?)
}
