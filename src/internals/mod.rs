//! Ways into the product for the fuzzers and micro-benchmarks. Not a stable interface.

pub mod costly;
pub mod devices;
pub mod fuzz;
pub mod micro;

use std::path::Path;
use std::sync::LazyLock;

use crate::index::Cluster;
use crate::input::load_policy;
use crate::manifest::{ManifestFile, ReadOptions};
use crate::model::Object;
use crate::policy::Policy;
pub use crate::server::crypto_provider;

/// The objects of a text; it may also hold errors.
fn manifests(text: &str, policy: &Policy) -> ManifestFile {
    ManifestFile::from_text(
        Path::new("input.yaml"),
        text.into(),
        &ReadOptions { namespace: "shop", custom: policy.workload_kinds() },
    )
}

fn objects(text: &str) -> Vec<Object> {
    DEFAULTS.iter().flat_map(|policy| manifests(text, policy).manifests).map(|manifest| manifest.object).collect()
}

fn cluster_of(text: &str) -> Cluster {
    let mut cluster = Cluster::default();
    for object in objects(text) {
        cluster.apply(object);
    }
    cluster
}

static DEFAULTS: LazyLock<Option<Policy>> = LazyLock::new(|| load_policy(&[]).ok());
