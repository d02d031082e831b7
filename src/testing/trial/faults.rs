//! What comes between the ports and the world in a test: errors, lag, kills and the log of writes.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::oneshot;

use crate::model::ids::GroupName;
use crate::model::live::Group;
use crate::ports::{Error, ErrorKind, Result};
use crate::sim::world::World;
use crate::sim::{Call, Sim};

type Groups = BTreeMap<GroupName, Group>;

#[derive(Default)]
pub struct Faults {
    error_rate: f64,
    /// How many of the next writes never arrive, and how many after those lose their reply.
    stalls: usize,
    lost_replies: usize,
    /// Picks further writes that lose theirs.
    unanswered: Option<fn(&Call) -> bool>,
    pub(super) lag: Duration,
    /// The groups' past states, each with the time from which reads show it.
    history: VecDeque<(Timestamp, Groups)>,
    kill: Option<Kill>,
    log: Vec<(Timestamp, Call)>,
}

struct Kill {
    writes_left: usize,
    /// Taken when the process dies.
    death: Option<oneshot::Sender<()>>,
}

/// Lets the next process live, however the test stops waiting for the kill.
struct Disarm(Sim);

impl Drop for Disarm {
    fn drop(&mut self) {
        self.0.world().trial.faults.kill = None;
    }
}

impl World {
    pub fn remember_groups(&mut self) {
        let visible = self.time_in(self.trial.faults.lag);
        let Faults { lag, history, .. } = &mut self.trial.faults;
        if !lag.is_zero() && history.back().is_none_or(|(_, last)| *last != self.live.groups) {
            history.push_back((visible, self.live.groups.clone()));
        }
        while history.get(1).is_some_and(|(from, _)| *from <= self.now) {
            history.pop_front();
        }
    }

    pub fn stale_groups(&self) -> Option<&Groups> {
        self.trial.faults.history.iter().rfind(|(from, _)| *from <= self.now).map(|(_, groups)| groups)
    }

    fn unlucky(&mut self) -> bool {
        self.trial.faults.error_rate > 0.0 && self.rng.f64() < self.trial.faults.error_rate
    }

    /// `None` when the caller does not live to see the reply.
    fn attempt<T>(&mut self, call: Call, change: impl FnOnce(&mut Self) -> Result<T>) -> Option<Result<T>> {
        if self.trial.faults.kill.as_ref().is_some_and(|kill| kill.death.is_none()) {
            return None;
        }
        let due = |left: &mut usize| std::mem::replace(left, left.saturating_sub(1)) > 0;
        if due(&mut self.trial.faults.stalls) {
            return None;
        }
        let unlucky = self.unlucky();
        if unlucky && self.rng.bool() {
            return Some(Err(Error::new(ErrorKind::Unavailable, "a write", "the request was lost")));
        }
        let unlucky = unlucky || due(&mut self.trial.faults.lost_replies);
        let unlucky = unlucky || self.trial.faults.unanswered.is_some_and(|picks| picks(&call));
        let renewal = matches!(&call, Call::PutLease(name, lease)
            if self.leases.get(name).is_some_and(|held| held.holder == lease.holder));
        let result = self.observe(&call, change);
        self.remember_groups();
        if !renewal {
            self.trial.faults.log.push((self.now, call));
            if let Some(kill) = &mut self.trial.faults.kill {
                kill.writes_left -= 1;
                if kill.writes_left == 0 {
                    kill.death.take()?.send(()).ok();
                    return None;
                }
            }
        }
        Some(if unlucky { Err(Error::new(ErrorKind::Unavailable, "a write", "the reply was lost")) } else { result })
    }
}

impl Sim {
    pub fn read<T>(&self, action: &str, read: impl FnOnce(&World) -> T) -> Result<T> {
        let mut world = self.world();
        if world.unlucky() {
            let kind = if world.rng.bool() { ErrorKind::Throttled } else { ErrorKind::Unavailable };
            return Err(Error::new(kind, action, "a passing fault"));
        }
        Ok(read(&world))
    }

    pub async fn change<T>(&self, call: Call, change: impl FnOnce(&mut World) -> Result<T>) -> Result<T> {
        if let Some(reply) = self.world().attempt(call, change) {
            return reply;
        }
        std::future::pending().await
    }

    /// This share of calls fails. Half of the writes that fail have been carried out.
    pub fn fail_calls(&self, rate: f64) {
        self.world().trial.faults.error_rate = rate;
    }

    /// The next writes are neither carried out nor answered.
    pub fn stall_writes(&self, count: usize) {
        self.world().trial.faults.stalls = count;
    }

    /// The next writes are carried out, and fail.
    pub fn lose_replies(&self, count: usize) {
        self.world().trial.faults.lost_replies = count;
    }

    /// From now on, so are all that this picks.
    pub fn lose_replies_to(&self, picks: fn(&Call) -> bool) {
        self.world().trial.faults.unanswered = Some(picks);
    }

    /// From now on, `groups` shows what was true this long ago.
    pub fn lag_groups(&self, lag: Duration) {
        let mut world = self.world();
        let present = (!lag.is_zero()).then(|| (world.now, world.live.groups.clone()));
        (world.trial.faults.lag, world.trial.faults.history) = (lag, present.into_iter().collect());
    }

    /// The nth write from now is carried out and never returns, and no later one is made. The future is then
    /// ready; once it is dropped, writes work again. Renewals of a Lease do not count.
    pub fn kill_after(&self, writes: usize) -> impl Future<Output = ()> + use<> {
        assert!(writes > 0, "the first write is number one");
        let (death, died) = oneshot::channel();
        self.world().trial.faults.kill = Some(Kill { writes_left: writes, death: Some(death) });
        let disarm = Disarm(self.clone());
        async move {
            let _disarm = disarm;
            died.await.ok();
        }
    }

    /// Every write that reached the world, refused or not, apart from renewals of a Lease.
    pub fn writes(&self) -> Vec<(Timestamp, Call)> {
        self.world().trial.faults.log.clone()
    }
}
