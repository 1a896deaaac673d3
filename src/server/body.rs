//! Receives a request body within the limits on size, time and shared memory.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use actix_web::http::StatusCode;
use actix_web::web::{Bytes, BytesMut, Payload};
use futures_util::StreamExt;

use super::Settings;

/// Bodies up to this size are bounded by the number of connections, so that large ones can never starve them.
const SMALL_BODY_BYTES: usize = 64 << 10;

/// What an object or a list in a body may take once it is read. `{}` has two bytes, and a container over a hundred.
const BYTES_PER_COLLECTION: usize = 128;
/// More than the old and the new object can hold together, at the API server's limit of 3 MiB each.
const MAX_COLLECTIONS: usize = 3_200_000;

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
pub(super) type Refusal = (StatusCode, String);

impl BodyLimits {
    pub fn new(settings: &Settings) -> Self {
        let timeout = Duration::from_secs(settings.body_timeout_seconds);
        let max_in_flight = settings.max_in_flight_bytes;
        Self { max_bytes: settings.max_body_bytes, max_in_flight, timeout, available: Arc::new(max_in_flight.into()) }
    }

    /// `declared` is the Content-Length, or 0.
    pub async fn receive(&self, payload: Payload, declared: usize) -> Result<(Bytes, Option<Lease>), Refusal> {
        let late =
            |_| (StatusCode::REQUEST_TIMEOUT, format!("the body did not arrive within {} s", self.timeout.as_secs()));
        self.check_size(declared)?;
        tokio::time::timeout(self.timeout, self.collect(payload, declared)).await.map_err(late)?
    }

    fn check_size(&self, bytes: usize) -> Result<(), Refusal> {
        if bytes > self.max_bytes {
            return Err((
                StatusCode::PAYLOAD_TOO_LARGE,
                format!("the body is larger than the limit of {} bytes", self.max_bytes),
            ));
        }
        Ok(())
    }

    async fn collect(&self, mut payload: Payload, declared: usize) -> Result<(Bytes, Option<Lease>), Refusal> {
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
                lease.get_or_insert_with(|| Lease { bytes: 0, available: self.available.clone() }).grow_to(length)?;
            }
            body.extend_from_slice(&chunk);
        }
        if let Some(lease) = &mut lease {
            self.lease_for_reading(&body, lease)?;
        }
        Ok((body.freeze(), lease))
    }

    /// A review that may need more than all the shared memory is read only when no other large one is.
    fn lease_for_reading(&self, body: &[u8], lease: &mut Lease) -> Result<(), Refusal> {
        // Only the elements of lists can be many. Counting some in strings as well does no harm.
        let collections = body
            .windows(2)
            .filter(|pair| matches!(pair, [b',' | b'[' | b' ' | b'\n' | b'\t' | b'\r', b'{' | b'[']))
            .count();
        if collections > MAX_COLLECTIONS {
            return Err((
                StatusCode::PAYLOAD_TOO_LARGE,
                format!("the body has more than the limit of {MAX_COLLECTIONS} list elements"),
            ));
        }
        lease.grow_to(self.max_in_flight.min(body.len() + collections * BYTES_PER_COLLECTION))
    }
}

impl Lease {
    fn grow_to(&mut self, bytes: usize) -> Result<(), Refusal> {
        let taken = self
            .available
            .fetch_update(Ordering::Relaxed, Ordering::Relaxed, |left| left.checked_sub(bytes - self.bytes));
        taken.map_err(|_| (StatusCode::SERVICE_UNAVAILABLE, "too many large requests are in flight".into()))?;
        self.bytes = bytes;
        Ok(())
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.available.fetch_add(self.bytes, Ordering::Relaxed);
    }
}
