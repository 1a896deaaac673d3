//! The steps of an admission, each as a closure to be timed.

use std::hint::black_box;
use std::io::BufReader;

use jiff::Timestamp;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::{DEFAULTS, cluster_of, objects};
use crate::admission::Provenance;
use crate::constraints::Constraints;
use crate::constraints::solver::Conjunction;
use crate::engine::{Request, RunContext, judge, with_admitted_pods};
use crate::facts::Facts;
use crate::model::{REQUIRED, User};
use crate::scheduler::filters::Filters;
use crate::server::review::read_review;
use crate::work::Work;

const NODES: usize = 5_000;

/// Takes the name of a benchmark, and one run of it.
type Timer<'a> = &'a mut dyn FnMut(&str, &dyn Fn());

/// Calls `time` with the name of each benchmark and one run of it.
pub fn each(review: &[u8], mut time: impl FnMut(&str, &dyn Fn())) {
    reading(review, &mut time);

    let cluster = cluster_of(&(0..NODES).map(node).collect::<String>());
    assert_eq!(cluster.nodes.all().len(), NODES);
    let ports: Value = (20_000..21_000).map(|port| json!({"containerPort": port, "hostPort": port})).collect();
    let pods = [
        ("a plain pod", pod(json!({"containers": [{"resources": {"requests": {"cpu": "1"}}}]}))),
        ("3 affinity terms", with_terms(3)),
        ("1,000 affinity terms", with_terms(1000)),
        ("1,000 host ports", pod(json!({"containers": [{"ports": ports}]}))),
    ];
    assert!(DEFAULTS.is_some());
    let Some(policy) = DEFAULTS.as_ref() else { return };
    let user = User::default();
    let context = RunContext::new(policy, &user, Timestamp::UNIX_EPOCH);
    for (name, text) in pods {
        for object in objects(&text) {
            let request = context.request(&object, Provenance::REVIEW);
            judging(name, &request, context.facts(&cluster), &mut time);
        }
    }
}

/// Times reading a review, and the extra passes that plain serde would need for a review and for a snapshot's item.
fn reading(review: &[u8], time: Timer<'_>) {
    assert!(read_review(review, &[]).is_ok_and(|review| review.object.is_some()));
    time(&format!("read a review of {} bytes", review.len()), &|| drop(black_box(read_review(review, &[]))));
    let text = String::from_utf8_lossy(review);
    time("skip over it in a string", &|| drop(black_box(serde_json::from_str::<IgnoredAny>(&text))));
    time("copy it out of a reader", &|| {
        drop(black_box(serde_json::from_reader::<_, Box<RawValue>>(BufReader::new(review))));
    });
}

fn judging(name: &str, request: &Request<'_>, facts: Facts<'_>, time: Timer<'_>) {
    for pod in request.object.pods().filter(|pod| pod.spec.required_terms().is_some()) {
        let constraints = Constraints::of(pod.spec);
        time(&format!("solve {name}"), &|| {
            let common = Conjunction::new(constraints.common(), Work::UNLIMITED);
            for term in constraints.alternatives() {
                black_box(common.clash_with(term));
            }
        });
    }
    time(&format!("filter 5,000 nodes for {name}"), &|| {
        black_box(with_admitted_pods(request, facts, |pod| Filters::new(pod, &[]).run()));
    });
    time(&format!("run every rule on {name}"), &|| drop(black_box(judge(request, facts))));
}

fn node(number: usize) -> String {
    let labels = json!({"pool": format!("p{}", number % 5), "rack": format!("r{}", number / 40)});
    let metadata = json!({"name": format!("n{number}"), "labels": labels});
    let status = json!({"allocatable": {"cpu": "16", "pods": "110"}});
    json!({"apiVersion": "v1", "kind": "Node", "metadata": metadata, "status": status}).to_string()
}

fn pod(spec: Value) -> String {
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web"}, "spec": spec}).to_string()
}

fn with_terms(count: usize) -> String {
    let rack = |number: usize| {
        let expression = json!({"key": "rack", "operator": "In", "values": [format!("r{number}")]});
        json!({"matchExpressions": [expression]})
    };
    let required = json!({"nodeSelectorTerms": (0..count).map(rack).collect::<Value>()});
    pod(json!({"nodeSelector": {"pool": "p1"}, "affinity": {"nodeAffinity": {REQUIRED: required}}}))
}
