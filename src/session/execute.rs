//! Applying one planned session.

use std::pin::Pin;

use super::error::{Error, Result};
use crate::model::outcome::Report;
use crate::ports::Progress;
use crate::run::sequence::{NotRun, Run, Target};

/// Yields the reason to stop early.
pub type StopSignal<'a> = Pin<&'a mut dyn Future<Output = String>>;

pub const LEASE_HELD: &str = "another run holds the cluster's Lease";

/// Applies a prepared session, and sends no notification.
pub async fn one(session: &mut Run<impl Target>, progress: &dyn Progress, stop: StopSignal<'_>) -> Result<Report> {
    let ran = session.apply(&holder(), progress, stop).await;
    conclude(session, ran)
}

/// Applies only the growth of a prepared session, since the change to the `earlier` cluster lacks its approval.
pub async fn behind(session: &mut Run<impl Target>, earlier: &str, progress: &dyn Progress) -> Result<Report> {
    let ran = session.wait_behind(earlier, progress).await;
    conclude(session, ran)
}

/// A Lease that is held counts as work left, and an overtaken plan as an error.
pub fn conclude(session: &Run<impl Target>, ran: std::result::Result<Report, NotRun>) -> Result<Report> {
    match ran {
        Ok(report) => Ok(report),
        Err(NotRun::LeaseHeld(other)) => Ok(session.not_started(&lease_held(&other))),
        Err(NotRun::Overtaken) => Err(Error::with_hint(
            "the cloud has changed since the plan was printed, so nothing was applied",
            "run this again",
        )),
        Err(NotRun::Failed(error)) => Err(error.into()),
    }
}

pub fn lease_held(holder: &str) -> String {
    format!("{LEASE_HELD}: {holder}; wait for it to end")
}

/// Who holds the Lease, as others will see it.
pub fn holder() -> String {
    let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "poolwright".to_owned());
    format!("{host}-{}-{:04x}", std::process::id(), fastrand::u16(..))
}
