//! What rules of several families share.

mod shortage;
mod spread;
mod widening;
mod wording;

pub(super) use shortage::{report_shortage, report_stuck_update};
pub(super) use spread::spread_keys;
pub(super) use widening::{NamespaceWidening, WideningCause};
pub(super) use wording::{describe_opened_taint, describe_residents};
