//! The steps of an admission, each as a closure to be timed.

use std::hint::black_box;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{DEFAULTS, cluster_of, objects};
use crate::analysis::RunContext;
use crate::engine::{as_admitted, judge};
use crate::model::User;
use crate::placement::filters::Filters;
use crate::placement::solver::Conjunction;
use crate::placement::{Constraints, Facts};
use crate::rules::Channel;
use crate::server::review::read_review;

const NODES: usize = 5_000;

fn pod(spec: Value) -> String {
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web"}, "spec": spec}).to_string()
}

fn with_terms(count: usize) -> String {
    let rack = |number: usize| json!({"matchExpressions": [{"key": "rack", "operator": "In", "values": [format!("r{number}")]}]});
    let required = json!({"nodeSelectorTerms": (0..count).map(rack).collect::<Value>()});
    pod(
        json!({"nodeSelector": {"pool": "p1"}, "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}}}),
    )
}

/// Calls `time` with the name of each benchmark and one run of it.
pub fn each(review: &[u8], mut time: impl FnMut(&str, &dyn Fn())) {
    assert!(read_review(review, &[]).is_ok_and(|review| review.object.is_some()));
    time(&format!("read a review of {} bytes", review.len()), &|| drop(black_box(read_review(review, &[]))));

    let node = |number: usize| {
        let labels = json!({"pool": format!("p{}", number % 5), "rack": format!("r{}", number / 40)});
        let status = json!({"allocatable": {"cpu": "16", "pods": "110"}});
        json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": format!("n{number}"), "labels": labels}, "status": status}).to_string()
    };
    let (cluster, user) = (cluster_of(&(0..NODES).map(node).collect::<String>()), User::default());
    assert_eq!(cluster.nodes.all().len(), NODES);
    let ports: Value = (20_000..21_000).map(|port| json!({"containerPort": port, "hostPort": port})).collect();
    let pods = [
        ("a plain pod", pod(json!({"containers": [{"resources": {"requests": {"cpu": "1"}}}]}))),
        ("3 affinity terms", with_terms(3)),
        ("1,000 affinity terms", with_terms(1000)),
        ("1,000 host ports", pod(json!({"containers": [{"ports": ports}]}))),
    ];
    let facts = Facts::of(&cluster);
    for (policy, (name, text)) in DEFAULTS.iter().flat_map(|policy| pods.iter().map(move |pod| (policy, pod))) {
        for object in objects(text) {
            let request = RunContext::new(policy, &user, Timestamp::UNIX_EPOCH).request(&object, Channel::Admission);
            for constraints in
                object.pods().map(|pod| Constraints::of(pod.spec)).filter(|found| !found.required.is_empty())
            {
                time(&format!("solve {name}"), &|| {
                    let common = Conjunction::new(constraints.common());
                    constraints.alternatives().for_each(|term| drop(black_box(common.clash_with(term))));
                });
            }
            time(&format!("filter 5,000 nodes for {name}"), &|| {
                drop(black_box(as_admitted(&request, policy, facts, |pod| Filters::new(pod, &[], facts).run())))
            });
            time(&format!("run every rule on {name}"), &|| drop(black_box(judge(&request, policy, facts))));
        }
    }
}
