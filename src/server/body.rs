//! Receives a request body within the limits on size, time and shared memory.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use actix_web::http::StatusCode;
use actix_web::web::{Bytes, BytesMut, Payload};
use futures_util::StreamExt;

use super::Settings;

/// Bodies up to this size need no lease, so large ones cannot starve them. The connection limit bounds their memory.
const SMALL_BODY_BYTES: usize = 64 << 10;

/// The limits, and how much of the memory for large bodies is free.
pub(super) struct BodyLimits {
    max_bytes: usize,
    max_in_flight: usize,
    timeout: Duration,
    available: Arc<AtomicUsize>,
}

/// A share of the memory for large bodies, given back when dropped.
pub(super) struct Lease {
    bytes: usize,
    available: Arc<AtomicUsize>,
}

/// The HTTP status and the cause, for a review that gets no verdict.
pub(super) type HttpError = (StatusCode, String);

/// A 503, for when Berth cannot decide.
pub(super) fn unavailable(cause: impl ToString) -> HttpError {
    (StatusCode::SERVICE_UNAVAILABLE, cause.to_string())
}

impl BodyLimits {
    pub fn new(settings: &Settings) -> Self {
        let timeout = Duration::from_secs(settings.body_timeout_seconds);
        let max_in_flight = settings.max_in_flight_bytes;
        Self { max_bytes: settings.max_body_bytes, max_in_flight, timeout, available: Arc::new(max_in_flight.into()) }
    }

    /// `declared` is the Content-Length, or 0.
    pub async fn receive(&self, payload: Payload, declared: usize) -> Result<(Bytes, Option<Lease>), HttpError> {
        let late =
            |_| (StatusCode::REQUEST_TIMEOUT, format!("the body did not arrive within {} s", self.timeout.as_secs()));
        self.check_size(declared)?;
        tokio::time::timeout(self.timeout, self.collect(payload, declared)).await.map_err(late)?
    }

    /// Reserves memory for a queued review. One that needs more than the limit succeeds only if no other lease is held.
    pub fn lease(&self, bytes: usize) -> Result<Lease, HttpError> {
        let mut lease = self.empty_lease();
        lease.grow_to(bytes.min(self.max_in_flight))?;
        Ok(lease)
    }

    fn empty_lease(&self) -> Lease {
        Lease { bytes: 0, available: self.available.clone() }
    }

    fn check_size(&self, bytes: usize) -> Result<(), HttpError> {
        if bytes > self.max_bytes {
            return Err((
                StatusCode::PAYLOAD_TOO_LARGE,
                format!("the body is larger than the limit of {} bytes", self.max_bytes),
            ));
        }
        Ok(())
    }

    async fn collect(&self, mut payload: Payload, declared: usize) -> Result<(Bytes, Option<Lease>), HttpError> {
        let mut body = BytesMut::new();
        let mut lease = None;
        while let Some(chunk) = payload.next().await {
            let chunk = chunk.map_err(|error| (StatusCode::BAD_REQUEST, format!("cannot read the body: {error}")))?;
            let length = body.len() + chunk.len();
            if chunk.len() == declared && length <= SMALL_BODY_BYTES {
                return Ok((chunk, None));
            }
            self.check_size(length)?;
            // Memory is leased as it fills, so declaring a large body and sending nothing holds none.
            if length > SMALL_BODY_BYTES {
                lease.get_or_insert_with(|| self.empty_lease()).grow_to(length)?;
                // Growing by steps would leave the allocator with holes of every size. Unfilled pages take no memory.
                body.reserve(declared.saturating_sub(body.len()));
            }
            body.extend_from_slice(&chunk);
        }
        Ok((body.freeze(), lease))
    }
}

impl Lease {
    fn grow_to(&mut self, bytes: usize) -> Result<(), HttpError> {
        let taken = self
            .available
            .fetch_update(Ordering::Relaxed, Ordering::Relaxed, |left| left.checked_sub(bytes - self.bytes));
        taken.map_err(|_| unavailable("too many large requests are in flight"))?;
        self.bytes = bytes;
        Ok(())
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.available.fetch_add(self.bytes, Ordering::Relaxed);
    }
}
