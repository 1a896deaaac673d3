//! The slim view of Kubernetes objects: only the fields that placement depends on, in Kubernetes' words.
//!
//! The same types read admission reviews, watch events and files, and write snapshots. A field that is not declared
//! here, such as `env`, is skipped while reading and so can never reach a log or a snapshot.

/// Declares structs that read like Go's do: unknown fields are skipped, and an absent or null field is empty.
/// Empty fields are left out when writing.
macro_rules! records {
    ($($(#[$meta:meta])* pub struct $name:ident { $($(#[$field_meta:meta])* pub $field:ident: $type:ty,)* })*) => {$(
        $(#[$meta])*
        #[derive(Clone, Debug, Default, PartialEq, Eq, Hash, serde::Deserialize, serde::Serialize)]
        #[serde(default, rename_all = "camelCase", expecting = "a map")]
        pub struct $name {$(
            $(#[$field_meta])*
            #[serde(deserialize_with = "crate::model::null_as_empty", skip_serializing_if = "crate::model::is_empty")]
            pub $field: $type,
        )*}
    )*};
}

mod affinity;
mod budget;
pub mod fields;
mod kind;
pub mod label;
mod list;
mod meta;
mod namespace;
mod node;
mod object;
mod pod;
mod quantity;
mod read;
mod selector;
mod sorted_map;
mod storage;
mod taint;
#[cfg(test)]
mod tests;
pub mod validation;
mod workload;
mod write;

pub use affinity::*;
pub use budget::*;
pub use kind::*;
pub use list::*;
pub use meta::*;
pub use namespace::*;
pub use node::*;
pub use object::*;
pub use pod::*;
pub use quantity::*;
pub use read::*;
pub use selector::*;
pub use sorted_map::*;
pub use storage::*;
pub use taint::*;
pub use workload::*;

fn null_as_empty<'de, D: serde::Deserializer<'de>, T: serde::Deserialize<'de> + Default>(
    input: D,
) -> Result<T, D::Error> {
    <Option<T> as serde::Deserialize>::deserialize(input).map(Option::unwrap_or_default)
}

fn is_empty<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

records! {
    /// A field that matters only by being there.
    pub struct Present {}
}
