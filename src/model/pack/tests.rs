use std::fmt::Debug;

use proptest::prelude::{any, proptest};
use rstest::rstest;
use serde_json::json;

use super::{Pack, Packer, Unpacker};
use crate::model::{IntOrPercent, JsonObject, Object, PodSpec, TypeMeta};
use crate::text::Str;

fn packed(value: &impl Pack) -> Vec<u8> {
    let mut out = Packer::default();
    value.pack(&mut out);
    out.bytes
}

fn assert_comes_back<T: Pack + PartialEq + Debug>(value: &T) {
    let bytes = packed(value);
    let mut input = Unpacker::new(&bytes);
    assert_eq!(T::unpack(&mut input), *value);
    assert!(input.rest.is_empty());
}

fn object(api_version: &str, kind: &str, text: &str) -> Object {
    JsonObject { type_meta: &TypeMeta::new(api_version, kind, &[]), custom: &[] }.read(text).unwrap()
}

proptest! {
    #[test]
    fn any_numbers_and_texts_come_back(numbers in any::<Vec<Option<i64>>>(), texts in any::<Vec<String>>()) {
        assert_comes_back(&numbers);
        assert_comes_back(&texts.into_iter().map(Str::from).collect::<Vec<Str>>());
    }

    #[test]
    fn texts_that_repeat_come_back(texts in proptest::collection::vec("[ab]{0,6}|app|x{63,64}", 0..200)) {
        assert_comes_back(&texts.into_iter().map(Str::from).collect::<Vec<Str>>());
    }
}

#[test]
fn a_text_takes_one_byte_the_second_time() {
    let name = Str::from("checkout");
    assert_eq!(packed(&vec![name.clone(), name.clone()]).len(), packed(&vec![name]).len() + 1);
}

#[test]
fn what_is_there_but_empty_differs_from_what_is_absent() {
    assert_comes_back(&vec![None, Some(Str::default()), Some("\0".into())]);
    assert_comes_back(&vec![None, Some(IntOrPercent::Count(0)), Some(IntOrPercent::Percent(0))]);
    assert_comes_back(&vec![PodSpec::default(), PodSpec { active_deadline_seconds: Some(0), ..PodSpec::default() }]);
}

#[test]
fn an_empty_struct_and_a_common_word_take_one_byte() {
    assert_eq!(packed(&PodSpec::default()), [0]);
    assert_eq!(packed(&Str::from("app.kubernetes.io/instance")).len(), 1);
}

#[rstest]
#[case("extensions/v1beta1", "Deployment", json!({"spec": {
    "replicas": 0,
    "strategy": {"rollingUpdate": {"maxSurge": "25%", "maxUnavailable": "some"}},
    "template": {"metadata": {"labels": {"app": "wéb"}}, "spec": {
        "priority": -5,
        "containers": [{"name": "a", "resources": {"requests": {"cpu": "100m", "memory": "1e30"}}}, {}],
        "volumes": [{"emptyDir": {}}],
        "workloadRef": {},
        "affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [{"labelSelector": {}}]}},
    }},
}}))]
#[case("batch/v1", "Job", json!({"status": {"conditions": [{"type": "Complete", "status": "True"}]}}))]
#[case("policy/v1", "PodDisruptionBudget", json!({"spec": {"minAvailable": 0}, "status": {"expectedPods": 3}}))]
#[case("v1", "PersistentVolume", json!({"spec": {"nfs": {}, "claimRef": {}, "capacity": {"storage": "1Gi"}}}))]
#[case("v1", "PersistentVolumeClaim", json!({"spec": {"storageClassName": ""}, "status": {"phase": "Bound"}}))]
#[case("autoscaling/v2", "HorizontalPodAutoscaler", json!({"spec": {"maxReplicas": 9}}))]
#[case("storage.k8s.io/v1", "CSINode", json!({"spec": {"drivers": [{"name": "d", "allocatable": {"count": 0}}]}}))]
fn an_object_comes_back_whole(#[case] api_version: &str, #[case] kind: &str, #[case] mut fields: serde_json::Value) {
    fields["metadata"] = json!({
        "name": "web",
        "creationTimestamp": "1969-07-20T20:17:40.5Z",
        "deletionTimestamp": "1970-01-01T00:00:00Z",
        "annotations": {"volume.beta.kubernetes.io/storage-class": ""},
        "ownerReferences": [{"apiVersion": "example.com/v1", "kind": "App", "name": "web", "controller": true}],
    });
    let object = object(api_version, kind, &fields.to_string());
    assert!(object.is_kept_packed());
    assert_comes_back(&object);
}

#[rstest]
#[case::a_template_that_stands_elsewhere("v1", "PodTemplate", r#"{"template": {"spec": {"nodeName": "a"}}}"#)]
#[case::a_free_volume("v1", "PersistentVolume", r#"{"spec": {"capacity": {"storage": "1Gi"}}}"#)]
#[case::a_capacity("storage.k8s.io/v1", "CSIStorageCapacity", r#"{"storageClassName": "local"}"#)]
fn what_would_lose_fields_or_is_read_in_bulk_is_kept_whole(
    #[case] api_version: &str,
    #[case] kind: &str,
    #[case] fields: &str,
) {
    assert!(!object(api_version, kind, fields).is_kept_packed());
}
