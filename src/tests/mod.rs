//! What must hold across modules.

mod agreement;
mod memory;
mod structure;
mod versions;
