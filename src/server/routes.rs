//! The HTTP routes. A verdict is always HTTP 200; any other status leaves the decision to `failurePolicy`.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use actix_web::body::BoxBody;
use actix_web::http::header::{CONTENT_LENGTH, CONTENT_TYPE, HeaderValue};
use actix_web::http::{ConnectionType, StatusCode};
use actix_web::web::{self, Data, Payload, ServiceConfig};
use actix_web::{HttpRequest, HttpResponse, guard};

use super::State;
use super::admission::{Answer, Endpoint, ReviewOutcome, Task};
use super::body::{HttpError, unavailable};
use super::configurations::Configurations;
use super::listener::Spare;
use super::probe::ReplicaStatus;
use super::review::read_review;
use super::tls::TrustedClient;
use crate::text::{clip, printable};
use crate::work::Work;

pub(super) const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
/// No API server waits longer for a webhook.
const MAX_TIMEOUT: Duration = Duration::from_secs(30);

pub(super) fn configure(app: &mut ServiceConfig) {
    for endpoint in [Endpoint::Validate, Endpoint::Mutate] {
        let handler = move |request, payload, state| admit(endpoint, request, payload, state);
        app.service(web::resource(endpoint.plain_path()).post(handler));
        // A pattern for the secret would run a regular expression in every review.
        app.service(web::scope(&endpoint.plain_path()).guard(guard::Post()).default_service(web::to(handler)));
    }
    app.service(web::resource("/").post(without_path));
    app.service(web::resource("/healthz").get(alive));
    app.service(web::resource("/readyz").get(ready));
    app.service(web::resource("/status").get(status));
    app.service(web::resource("/metrics").get(metrics));
}

pub(super) fn respond(status: StatusCode, content_type: &'static str, body: BoxBody) -> HttpResponse {
    let mut response = HttpResponse::with_body(status, body);
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

pub(super) fn plain(status: StatusCode, text: &str) -> HttpResponse {
    respond(status, "text/plain; charset=utf-8", BoxBody::new(format!("{}\n", printable(&clip(text, 1000)))))
}

/// Closes a spare connection, and any that would keep the API server talking to a replica that is about to go.
fn send(mut response: HttpResponse, request: &HttpRequest, state: &State) -> HttpResponse {
    if state.is_stopping.load(Ordering::Relaxed) || request.conn_data::<Spare>().is_some() {
        response.head_mut().set_connection_type(ConnectionType::Close);
    }
    response
}

async fn alive(request: HttpRequest, state: Data<State>) -> HttpResponse {
    send(plain(StatusCode::OK, "ok"), &request, &state)
}

async fn ready(request: HttpRequest, state: Data<State>) -> HttpResponse {
    let response = match state.obstacle() {
        Some(obstacle) => plain(StatusCode::SERVICE_UNAVAILABLE, &obstacle),
        None => plain(StatusCode::OK, "ok"),
    };
    send(response, &request, &state)
}

async fn status(request: HttpRequest, state: Data<State>) -> HttpResponse {
    send(HttpResponse::Ok().json(ReplicaStatus::of(&state)), &request, &state)
}

async fn metrics(request: HttpRequest, state: Data<State>) -> HttpResponse {
    let text = BoxBody::new(state.metrics.encode(&state));
    send(respond(StatusCode::OK, OPEN_METRICS, text), &request, &state)
}

/// For `POST /`. Berth's manifests omit the webhook's path, so applying them can erase it. Ask the keeper to repair it.
async fn without_path(request: HttpRequest, state: Data<State>) -> HttpResponse {
    if let Some(configurations) = &state.configurations {
        configurations.read_again();
    }
    send(plain(StatusCode::NOT_FOUND, "the webhook configuration has no path"), &request, &state)
}

/// Tells the keeper of the secret paths about a call that is dropped, or ends without a verdict.
struct FailsUnlessAnswered<'a>(Option<&'a Configurations>);

impl Drop for FailsUnlessAnswered<'_> {
    fn drop(&mut self) {
        if let Some(configurations) = self.0 {
            configurations.note_failed_call();
        }
    }
}

async fn admit(endpoint: Endpoint, request: HttpRequest, payload: Payload, state: Data<State>) -> HttpResponse {
    let started = Instant::now();
    let (response, outcome) = match decide(endpoint, &request, payload, &state).await {
        Ok(Answer { json, outcome }) => (respond(StatusCode::OK, "application/json", BoxBody::new(json)), outcome),
        Err((status, cause)) => {
            tracing::warn!(status = status.as_u16(), "cannot answer a review: {}", printable(&clip(&cause, 400)));
            (
                plain(status, &cause),
                if status.is_client_error() { ReviewOutcome::Refused } else { ReviewOutcome::Unavailable },
            )
        }
    };
    state.metrics.answered(endpoint, outcome, started.elapsed());
    send(response, &request, &state)
}

async fn decide(
    endpoint: Endpoint,
    request: &HttpRequest,
    payload: Payload,
    state: &Data<State>,
) -> Result<Answer, HttpError> {
    if state.needs_client_certificate && request.conn_data::<TrustedClient>().is_none() {
        return Err((StatusCode::FORBIDDEN, "a trusted client certificate is required".into()));
    }
    if let Some(configurations) = &state.configurations {
        if !configurations.have_been_read() {
            return Err(unavailable("the webhook configurations have not been read"));
        }
        if !configurations.admit(endpoint, request.path()).await {
            return Err((StatusCode::FORBIDDEN, "no webhook configuration has this path".into()));
        }
    }
    let mut call = FailsUnlessAnswered(state.configurations.as_ref());
    let declared = request.headers().get(CONTENT_LENGTH).and_then(|value| value.to_str().ok()?.parse().ok());
    let (body, lease) = state.limits.receive(payload, declared.unwrap_or(0)).await?;
    let deadline = Instant::now() + callers_timeout(request.query_string());
    let policy = state.policy.load_full();
    let is_large = lease.is_some();
    let review = if is_large {
        let policy = policy.clone();
        let read = move |_: Work<'_>| {
            let _held_until_read = lease;
            read_review(&body, policy.workload_kinds())
        };
        state.reading.run("", deadline, read).await.map_err(unavailable)?
    } else {
        read_review(&body, policy.workload_kinds())
    };
    let review = review.map_err(|error| (StatusCode::BAD_REQUEST, error.to_string()))?;
    if !state.has_its_facts() {
        return Err(unavailable("the cache has not synced"));
    }
    let answer = Task::new(endpoint, review, policy, state.clone()).answer(is_large, deadline).await?;
    call.0 = None;
    Ok(answer)
}

/// The API server says how long it waits, as in `?timeout=3s`.
fn callers_timeout(query: &str) -> Duration {
    let seconds = query.split('&').find_map(|pair| pair.strip_prefix("timeout=")?.strip_suffix('s')?.parse().ok());
    seconds.map_or(MAX_TIMEOUT, Duration::from_secs).min(MAX_TIMEOUT)
}
