//! Berth decides where a Kubernetes pod may land. Its interface is the `berth` command and its webhook; the library
//! only lets that command be embedded. `docs/architecture.md` maps the modules.

mod analysis;
mod cli;
mod cluster;
mod engine;
mod input;
#[cfg(any(test, feature = "internals"))]
#[doc(hidden)]
pub mod internals;
mod manifest;
mod model;
mod mutations;
mod placement;
mod policy;
mod report;
mod rules;
mod server;
mod syntax;
mod text;

pub use cli::run;
