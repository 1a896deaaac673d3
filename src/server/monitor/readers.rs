//! Who may read the metrics: whoever the API server would let read its own.

use std::time::{Duration, Instant};

use foldhash::HashMap;
use k8s_openapi::api::authentication::v1::{TokenReview, TokenReviewSpec, UserInfo};
use k8s_openapi::api::authorization::v1::{NonResourceAttributes, SubjectAccessReviewSpec};
use kube::api::PostParams;
use parking_lot::Mutex;
use ring::digest::{SHA256, digest};
use tokio::sync::Semaphore;

use crate::load::Api;
use crate::server::access::is_allowed;
use crate::text::printable;

pub(super) const PATH: &str = "/metrics";
/// A reader is asked about again after this long.
const FRESH: Duration = Duration::from_secs(30);
/// While the API server does not answer, one who was let in this recently still is, and so learns that passes fail.
const GRACE: Duration = Duration::from_secs(600);
const TIMEOUT: Duration = Duration::from_secs(5);
/// Anyone who reaches the port can make the monitor ask, which must not add up to a load on the API server.
const MAX_QUESTIONS: usize = 2;
const MAX_REMEMBERED: usize = 1024;

pub(super) struct Readers {
    api: Api,
    questions: Semaphore,
    /// When each token, by its hash, was last let in.
    admitted: Mutex<HashMap<Vec<u8>, Instant>>,
}

#[derive(Clone, Copy)]
pub(super) enum Refusal {
    Unauthenticated,
    Forbidden,
    Unanswered,
}

impl Readers {
    pub fn new(api: Api) -> Self {
        Self { api, questions: Semaphore::new(MAX_QUESTIONS), admitted: Mutex::default() }
    }

    /// `authorization` is the request's header.
    pub async fn admit(&self, authorization: Option<&str>) -> Result<(), Refusal> {
        let (scheme, token) = authorization.and_then(|header| header.split_once(' ')).unwrap_or_default();
        let token = token.trim();
        if !scheme.eq_ignore_ascii_case("Bearer") || token.is_empty() {
            return Err(Refusal::Unauthenticated);
        }
        let hash = digest(&SHA256, token.as_bytes()).as_ref().to_vec();
        let age = self.admitted.lock().get(&hash).map(Instant::elapsed);
        if age.is_some_and(|age| age < FRESH) {
            return Ok(());
        }
        let answer = tokio::time::timeout(TIMEOUT, self.ask(token)).await.unwrap_or(Err(Refusal::Unanswered));
        let mut admitted = self.admitted.lock();
        match answer {
            Ok(()) => {
                admitted.retain(|_, since| since.elapsed() < GRACE);
                if admitted.len() < MAX_REMEMBERED {
                    admitted.insert(hash, Instant::now());
                }
            }
            Err(Refusal::Unanswered) if age.is_some_and(|age| age < GRACE) => return Ok(()),
            Err(_) => drop(admitted.remove(&hash)),
        }
        answer
    }

    async fn ask(&self, token: &str) -> Result<(), Refusal> {
        let _turn = self.questions.acquire().await;
        let user = self.user_of(token).await.map_err(unanswered)?.ok_or(Refusal::Unauthenticated)?;
        if self.may_read(user).await.map_err(unanswered)? { Ok(()) } else { Err(Refusal::Forbidden) }
    }

    async fn user_of(&self, token: &str) -> kube::Result<Option<UserInfo>> {
        let spec = TokenReviewSpec { token: Some(token.into()), ..TokenReviewSpec::default() };
        let reviews = kube::Api::<TokenReview>::all(self.api.client.clone());
        let answer = reviews.create(&PostParams::default(), &TokenReview { spec, ..TokenReview::default() }).await?;
        Ok(answer.status.filter(|status| status.authenticated == Some(true)).and_then(|status| status.user))
    }

    async fn may_read(&self, UserInfo { username, uid, groups, extra }: UserInfo) -> kube::Result<bool> {
        let non_resource_attributes = Some(NonResourceAttributes { path: Some(PATH.into()), verb: Some("get".into()) });
        let spec = SubjectAccessReviewSpec {
            user: username,
            uid,
            groups,
            extra,
            non_resource_attributes,
            ..Default::default()
        };
        is_allowed(&self.api, spec).await
    }
}

/// The error may quote the request, which holds a token. So only its status is logged.
fn unanswered(error: kube::Error) -> Refusal {
    let cause = match error {
        kube::Error::Api(status) => format!("{} {}", status.code, status.reason),
        _ => "no answer".into(),
    };
    tracing::warn!(error = %printable(&cause), "cannot create a TokenReview or a SubjectAccessReview for a caller");
    Refusal::Unanswered
}
