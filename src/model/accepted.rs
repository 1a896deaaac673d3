//! Reads an object that an API server has accepted. A custom resource may still have values of the wrong type, because
//! its schema may allow any type.

use foldhash::HashSet;

use super::custom::{MAX_TEMPLATES, declared_slots};
use super::{IntOrPercent, JsonObject, Kind, Object, Quantity, object_from_tree};
use crate::syntax::{Entry, Expected, FieldPath, Mismatch, Position, Step, Tree, Walk, parse_json, read_strict};

/// An object, and the values that were left out of it because they have the wrong type.
pub struct Accepted {
    pub object: Object,
    pub mistyped: Vec<Mismatch>,
}

impl JsonObject<'_> {
    /// Like `read`, but goes on past the mistyped values of a custom resource.
    pub fn read_accepted(self, json: &str) -> Result<Accepted, String> {
        if self.type_meta.kind != Kind::Custom {
            match self.read(json) {
                Ok(object) => return Ok(Accepted { object, mistyped: Vec::new() }),
                // Skipping a value of a pool would give a wrong picture of the nodes that it can create.
                Err(error) if self.type_meta.kind.is_pool() => return Err(error.to_string()),
                Err(error) if !self.type_meta.kind.is_extension() => return Err(error.to_string()),
                Err(_) => {}
            }
        }
        let (mut tree, _) = parse_json(json, Position::START).map_err(|error| error.message)?;
        if declared_slots(self.type_meta, &tree, self.custom).len() > MAX_TEMPLATES {
            return Err(format!("it has more than the limit of {MAX_TEMPLATES} pod templates"));
        }
        self.read_tree(&tree, Vec::new()).or_else(|_| {
            let mistyped = take_out_bad_amounts(&mut tree);
            self.read_tree(&tree, mistyped)
        })
    }

    fn read_tree(self, tree: &Tree, mut mistyped: Vec<Mismatch>) -> Result<Accepted, String> {
        let object = object_from_tree(self.type_meta.clone(), tree, self.custom, &mut mistyped);
        Ok(Accepted { object: object.map_err(|error| error.message)?, mistyped })
    }
}

/// Removes invalid quantities. They may be numbers or strings, so the lenient reader cannot skip them by their type.
fn take_out_bad_amounts(tree: &mut Tree) -> Vec<Mismatch> {
    let mut bad = Vec::new();
    tree.walk_maps(&FieldPath::default(), &mut |trail, map| {
        for entry in map.entries().iter().filter(|entry| !entry.node.is_null()) {
            if let Some(expected) = unmet_by(entry, trail)
                && bad.len() < Mismatch::MAX
            {
                let path = FieldPath::from(trail.to_vec()).step(Step::Field(entry.key.clone()));
                bad.push(Mismatch::new(path, &entry.node, expected));
            }
        }
        Walk::Deeper
    });
    let starts: HashSet<(u32, u32)> = bad.iter().map(|bad| (bad.span.start.line, bad.span.start.column)).collect();
    tree.retain(&|entry| !starts.contains(&(entry.node.span.start.line, entry.node.span.start.column)));
    bad
}

/// The expected type, if the entry should hold a quantity or a count and its value is invalid.
fn unmet_by(entry: &Entry, trail: &[Step]) -> Option<Expected> {
    if matches!(trail.last().and_then(Step::key), Some("requests" | "limits" | "overhead")) {
        return read_strict::<Quantity>(&entry.node).is_err().then_some(Expected::Quantity);
    }
    let is_count = matches!(entry.key.as_str(), "maxSurge" | "maxUnavailable");
    (is_count && read_strict::<IntOrPercent>(&entry.node).is_err()).then_some(Expected::Integer)
}
