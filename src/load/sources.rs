//! Checks that snapshot files come from one cluster. Otherwise pods would be judged against another cluster's nodes.

use jiff::Timestamp;

use crate::model::{Kind, Object};

/// What one file shows of the cluster that it is from.
#[derive(Default)]
pub(super) struct Source {
    /// The file has `coveredKinds`, so it holds every object of those kinds.
    pub is_complete: bool,
    has_nodes: bool,
    has_pods_or_namespaces: bool,
    /// The creation time of `kube-system`, which identifies the cluster.
    founded: Option<Timestamp>,
}

/// The first file that has `kube-system`'s creation time, and the first that looks like a whole cluster.
#[derive(Default)]
pub(super) struct Sources {
    dated: Option<(String, Timestamp)>,
    whole: Option<(String, Source)>,
}

impl Source {
    pub fn note(&mut self, object: &Object) {
        self.has_nodes |= object.kind() == Kind::Node;
        self.has_pods_or_namespaces |= matches!(object.kind(), Kind::Pod | Kind::Namespace);
        if object.identity() == (Kind::Namespace, "", "kube-system") {
            self.founded = object.meta.creation_timestamp;
        }
    }
}

impl Sources {
    /// Fails on a file that is of another cluster, and gives a warning for one that may be.
    pub fn add(&mut self, name: String, source: Source) -> Result<Option<String>, String> {
        const WAY_OUT: &str = "run Berth once for each cluster";
        if let Some(founded) = source.founded {
            let (first, expected) = self.dated.get_or_insert_with(|| (name.clone(), founded));
            if *expected != founded {
                return Err(format!(
                    "this is of another cluster than {first}: their `kube-system` namespaces were made at different \
                     times; {WAY_OUT}"
                ));
            }
        }
        if !source.has_nodes || !(source.has_pods_or_namespaces || source.is_complete) {
            return Ok(None);
        }
        let Some((first, earlier)) = &self.whole else {
            self.whole = Some((name, source));
            return Ok(None);
        };
        let are_of_one_cluster = source.founded.is_some() && earlier.founded.is_some();
        if are_of_one_cluster {
            return Ok(None);
        }
        let doubt = format!("{first} and {name} each describe a whole cluster, and are merged into one");
        Ok(Some(format!("{doubt}. If they are of different clusters, {WAY_OUT}")))
    }
}
