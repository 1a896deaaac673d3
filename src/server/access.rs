//! Asks the API server what the requester of a review may do.

use std::time::Duration;

use k8s_openapi::api::authorization::v1::{ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec};
use kube::api::PostParams;

use super::review::Review;
use crate::facts::Right;
use crate::load::Api;
use crate::text::printable;

/// In addition to the time that live reads may take.
const TIMEOUT: Duration = Duration::from_millis(500);
/// Its members pass every authorizer, so there is no need to ask.
const MASTERS: &str = "system:masters";

/// Sends a SubjectAccessReview. An error or a timeout counts as "not allowed".
pub(super) async fn has_right(api: Option<&Api>, review: &Review, right: Right) -> bool {
    let Review { user, credentials, .. } = review;
    if user.groups.iter().any(|group| group == MASTERS) {
        return true;
    }
    let Some(api) = api else { return false };
    let (verb, resource, namespace) = match right {
        Right::ListNodes => ("list", "nodes", None),
        Right::PatchNodes => ("patch", "nodes", None),
        Right::ListPods => ("list", "pods", review.object.as_ref().map(|object| object.scope().into())),
    };
    let attributes = ResourceAttributes {
        verb: Some(verb.into()),
        resource: Some(resource.into()),
        namespace,
        ..ResourceAttributes::default()
    };
    let spec = SubjectAccessReviewSpec {
        user: Some(user.username.to_string()),
        groups: Some(user.groups.iter().map(ToString::to_string).collect()),
        uid: credentials.uid.as_ref().map(ToString::to_string),
        extra: credentials.extra.as_ref().and_then(|extra| serde_json::from_str(extra.get()).ok()),
        resource_attributes: Some(attributes),
        ..SubjectAccessReviewSpec::default()
    };
    let cause = match tokio::time::timeout(TIMEOUT, is_allowed(api, spec)).await {
        Ok(Ok(answer)) => return answer,
        Ok(Err(error)) => error.to_string(),
        Err(_) => "the API server did not answer in time".into(),
    };
    tracing::warn!(error = %printable(&cause), "cannot ask whether a requester may {verb} {resource}; taking it as no");
    false
}

pub(super) async fn is_allowed(api: &Api, spec: SubjectAccessReviewSpec) -> kube::Result<bool> {
    let question = SubjectAccessReview { spec, ..SubjectAccessReview::default() };
    let answer = kube::Api::all(api.client.clone()).create(&PostParams::default(), &question).await?;
    Ok(answer.status.is_some_and(|status| status.allowed))
}
