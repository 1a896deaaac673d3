//! `berth monitor`: audits a cluster at an interval, and serves the result as metrics. It changes nothing.

mod gauges;
mod passes;
mod readers;
mod settings;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use actix_web::body::BoxBody;
use actix_web::http::StatusCode;
use actix_web::http::header::{AUTHORIZATION, HeaderValue, WWW_AUTHENTICATE};
use actix_web::web::{self, Bytes, Data};
use actix_web::{App, HttpRequest, HttpResponse, HttpServer, rt};
use anyhow::Context;
use arc_swap::ArcSwap;
pub use settings::Settings;

use self::readers::{Readers, Refusal};
use super::reload::{self, Debounced};
use super::routes::{OPEN_METRICS, plain, respond};
use super::tls::{self, Certificate, KeyPairFiles};
use super::{HEAD_TIMEOUT, listener, logging};
use crate::input::load_policy;
use crate::load::{Api, Purpose};
use crate::text::printable;

/// Only scrapes and probes come here.
const MAX_CONNECTIONS: usize = 512;

/// What the handlers and the passes share.
struct State {
    /// The text of `/metrics`, which changes only with a pass.
    metrics: ArcSwap<Bytes>,
    has_passed: AtomicBool,
    /// `None` if anyone may read.
    readers: Option<Readers>,
}

/// Serves until SIGTERM or SIGINT.
pub fn monitor(settings: &Settings) -> anyhow::Result<()> {
    let _flush_logs = logging::start(&settings.log_level, settings.log_format)?;
    load_policy(&settings.policy).context("invalid policy")?;
    let certificate = certificate(settings)?;
    rt::System::new().block_on(async {
        // Connecting also shows at once whether there is a kubeconfig.
        let api = match settings.cluster.as_slice() {
            [] => Some(Api::connect(&settings.connection(), Purpose::Serving).await?),
            _ => None,
        };
        let state = Data::new(State {
            metrics: ArcSwap::from_pointee(gauges::encode(&passes::History::default(), settings).into()),
            has_passed: false.into(),
            readers: if settings.allow_anonymous { None } else { api.map(Readers::new) },
        });
        let shared = state.clone();
        let mut server = HttpServer::new(move || App::new().app_data(shared.clone()).configure(routes))
            .workers(1)
            .max_connections(MAX_CONNECTIONS)
            .client_request_timeout(HEAD_TIMEOUT)
            .shutdown_timeout(1);
        let tls = tls::server_config(None, certificate)?;
        for socket in
            listener::bind(&settings.listen).with_context(|| format!("cannot listen on {}", settings.listen))?
        {
            server = server.listen_rustls_0_23(socket, tls.clone())?;
        }
        let address = server.addrs().first().copied().context("no address to listen on")?;
        tracing::info!(%address, version = env!("CARGO_PKG_VERSION"), "listening");
        let settings = settings.clone();
        thread::Builder::new().name("passes".into()).spawn(move || passes::repeat(&settings, &state))?;
        Ok(server.run().await?)
    })
}

/// One from files is reloaded when they change.
fn certificate(settings: &Settings) -> anyhow::Result<Arc<Certificate>> {
    let Some(files) = KeyPairFiles::of(&settings.tls_cert, &settings.tls_key) else {
        return Ok(Arc::new(Certificate::initial(None, false)?));
    };
    let text = files.read()?;
    let certificate = Arc::new(Certificate::initial(Some((&files, &text)), false)?);
    let (served, mut texts) = (certificate.clone(), Debounced::new(Ok(text)));
    let poll = move || {
        loop {
            thread::sleep(reload::INTERVAL);
            if let Some(Err(error)) = texts.changed(files.read()).map(|texts| served.reload(texts.clone())) {
                let cause = format!("{error:#}");
                tracing::error!(error = %printable(&cause), "cannot reload the certificate; keeping the last good one");
            }
        }
    };
    thread::Builder::new().name("reload".into()).spawn(poll)?;
    Ok(certificate)
}

fn routes(app: &mut web::ServiceConfig) {
    app.service(web::resource("/healthz").get(async || plain(StatusCode::OK, "ok")));
    app.service(web::resource("/readyz").get(ready));
    app.service(web::resource(readers::PATH).get(metrics));
}

/// It stays ready after a failed pass, so that the failure is scraped. The cause may name objects, and is only logged.
async fn ready(state: Data<State>) -> HttpResponse {
    if state.has_passed.load(Ordering::Relaxed) {
        plain(StatusCode::OK, "ok")
    } else {
        plain(StatusCode::SERVICE_UNAVAILABLE, "no pass has succeeded yet")
    }
}

async fn metrics(request: HttpRequest, state: Data<State>) -> HttpResponse {
    if let Some(readers) = &state.readers {
        let header = request.headers().get(AUTHORIZATION).and_then(|value| value.to_str().ok());
        if let Err(refusal) = readers.admit(header).await {
            return refuse(refusal);
        }
    }
    respond(StatusCode::OK, OPEN_METRICS, BoxBody::new(Bytes::clone(&state.metrics.load())))
}

fn refuse(refusal: Refusal) -> HttpResponse {
    match refusal {
        Refusal::Unauthenticated => {
            let mut response = plain(StatusCode::UNAUTHORIZED, "send a bearer token that the API server accepts");
            response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
            response
        }
        Refusal::Forbidden => plain(StatusCode::FORBIDDEN, "this needs the right to `get` the nonResourceURL /metrics"),
        Refusal::Unanswered => plain(StatusCode::SERVICE_UNAVAILABLE, "the API server cannot be asked about the token"),
    }
}
