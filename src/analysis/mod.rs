//! Questions about a whole cluster, answered with the engine and the scheduler's filters. Nothing here does I/O.

pub mod audit;
pub mod drain;
pub mod explain;

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::Offset;

use crate::engine::Request;
use crate::model::{Object, User};
use crate::policy::Policy;
use crate::rules::Channel;

/// What stays the same for every object of a run.
#[derive(Clone, Copy)]
pub struct RunContext<'a> {
    pub policy: &'a Policy,
    pub user: &'a User,
    pub today: Date,
}

pub fn utc_date(time: Timestamp) -> Date {
    Offset::UTC.to_datetime(time).date()
}

impl<'a> RunContext<'a> {
    pub fn new(policy: &'a Policy, user: &'a User, now: Timestamp) -> Self {
        Self { policy, user, today: utc_date(now) }
    }

    pub fn request(self, object: &'a Object, channel: Channel) -> Request<'a> {
        Request::new(object, self.user, self.today, channel)
    }
}
