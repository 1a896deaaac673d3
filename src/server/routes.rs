//! The HTTP routes. A verdict is always HTTP 200; any other status leaves the decision to `failurePolicy`.

use std::sync::atomic::Ordering;
use std::time::Instant;

use actix_web::body::BoxBody;
use actix_web::http::header::{CONTENT_LENGTH, CONTENT_TYPE, HeaderValue};
use actix_web::http::{ConnectionType, StatusCode};
use actix_web::web::{self, Data, Payload, ServiceConfig};
use actix_web::{HttpRequest, HttpResponse};

use super::State;
use super::admission::{Answer, Endpoint, ReviewOutcome, answer, fetch_missing};
use super::body::Refusal;
use super::review::read_review;
use super::tls::TrustedClient;
use crate::text::{clip, printable};

pub(super) fn configure(app: &mut ServiceConfig) {
    for (path, endpoint) in [("/validate", Endpoint::Validate), ("/mutate", Endpoint::Mutate)] {
        app.service(web::resource(path).post(move |request, payload, state| admit(endpoint, request, payload, state)));
    }
    app.service(web::resource("/healthz").get(async || plain(StatusCode::OK, "ok")));
    app.service(web::resource("/readyz").get(ready));
    app.service(web::resource("/metrics").get(metrics));
}

fn respond(status: StatusCode, content_type: &'static str, body: BoxBody) -> HttpResponse {
    let mut response = HttpResponse::with_body(status, body);
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

fn plain(status: StatusCode, text: &str) -> HttpResponse {
    respond(status, "text/plain; charset=utf-8", BoxBody::new(format!("{}\n", printable(&clip(text, 1000)))))
}

async fn ready(state: Data<State>) -> HttpResponse {
    match state.obstacle() {
        Some(obstacle) => plain(StatusCode::SERVICE_UNAVAILABLE, &obstacle),
        None => plain(StatusCode::OK, "ok"),
    }
}

async fn metrics(state: Data<State>) -> HttpResponse {
    let text = state.metrics.encode(&state);
    respond(StatusCode::OK, "application/openmetrics-text; version=1.0.0; charset=utf-8", BoxBody::new(text))
}

async fn admit(endpoint: Endpoint, request: HttpRequest, payload: Payload, state: Data<State>) -> HttpResponse {
    let started = Instant::now();
    let (mut response, outcome) = match decide(endpoint, &request, payload, &state).await {
        Ok(Answer { json, outcome }) => (respond(StatusCode::OK, "application/json", BoxBody::new(json)), outcome),
        Err((status, cause)) => {
            tracing::warn!(status = status.as_u16(), "cannot answer a review: {}", printable(&clip(&cause, 400)));
            (
                plain(status, &cause),
                if status.is_client_error() { ReviewOutcome::Refused } else { ReviewOutcome::Unavailable },
            )
        }
    };
    // A kept-alive connection would keep the API server talking to a replica that is about to go.
    if state.is_stopping.load(Ordering::Relaxed) {
        response.head_mut().set_connection_type(ConnectionType::Close);
    }
    state.metrics.answered(endpoint, outcome, started.elapsed());
    response
}

fn unavailable(cause: impl ToString) -> Refusal {
    (StatusCode::SERVICE_UNAVAILABLE, cause.to_string())
}

async fn decide(
    endpoint: Endpoint,
    request: &HttpRequest,
    payload: Payload,
    state: &Data<State>,
) -> Result<Answer, Refusal> {
    if state.needs_client_certificate && request.conn_data::<TrustedClient>().is_none() {
        return Err((StatusCode::FORBIDDEN, "a trusted client certificate is required".into()));
    }
    let declared = request.headers().get(CONTENT_LENGTH).and_then(|value| value.to_str().ok()?.parse().ok());
    let (body, lease) = state.limits.receive(payload, declared.unwrap_or(0)).await?;
    let policy = state.policy.load_full();
    let is_large = lease.is_some();

    let kinds = policy.clone();
    let review = run(is_large, move || read_review(&body, kinds.workload_kinds())).await?;
    let review = review.map_err(|error| (StatusCode::BAD_REQUEST, error.to_string()))?;
    if !state.cache.is_synced() {
        return Err(unavailable("the cache has not synced"));
    }
    let fetched = fetch_missing(&review, &policy, state).await.map_err(unavailable)?;
    let state = state.clone();
    let work = move || {
        let _held_until_done = lease;
        answer(endpoint, &review, &fetched, &policy, &state)
    };
    run(is_large, work).await?.map_err(unavailable)
}

/// Work on a large review goes to another thread, so that the other connections of this one are not held up.
async fn run<T: Send + 'static>(is_large: bool, work: impl FnOnce() -> T + Send + 'static) -> Result<T, Refusal> {
    if is_large { web::block(work).await.map_err(unavailable) } else { Ok(work()) }
}
