//! One writer at a time, by a Lease in the cluster.

use std::time::Duration;

use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::model::cluster::Lease;
use crate::model::marks::Scope;
use crate::ports::{Clock, Cluster, Error, ErrorKind, Result};

/// How long a killed run keeps the next one out.
const DURATION: Duration = Duration::from_secs(30);
const RENEW_EVERY: Duration = Duration::from_secs(5);

/// A holder stops this long after its last renewal, which is well before anybody may take over.
const GIVE_UP_AFTER: Duration = Duration::from_secs(20);

/// The timeout of one call, short enough to retry before the Lease is given up.
const ANSWER_WITHIN: Duration = Duration::from_secs(7);
const ATTEMPTS: u32 = 3;

/// The clock skew that we allow for. A Lease that expired longer ago is taken without watching it first.
const CLOCK_SKEW: Duration = Duration::from_mins(2);

/// A run that was told to stop has five seconds in all.
const RELEASE_WITHIN: Duration = Duration::from_secs(2);
const LOOK_EVERY: Duration = Duration::from_secs(1);

pub struct Held<'a> {
    cluster: &'a dyn Cluster,
    clock: Clock,
    name: String,
    lease: Lease,
    /// When the last write that succeeded was sent. Others may have seen it from then on.
    renewed: Instant,
}

/// Whether one read shows the Lease as free. A failed or slow read counts as held.
pub async fn is_free(cluster: &dyn Cluster, scope: &Scope) -> bool {
    promptly(cluster.lease(&scope.lease_name())).await.is_ok_and(|lease| lease.holder.is_none_or(|it| it.is_empty()))
}

/// Takes the Lease for `holder`, or gives the name of the live run that has it.
pub async fn acquire<'a>(
    cluster: &'a dyn Cluster,
    clock: Clock,
    scope: &Scope,
    holder: &str,
) -> Result<std::result::Result<Held<'a>, String>> {
    let name = scope.lease_name();
    let first = cluster.lease(&name).await?;
    let lasts = Duration::from_secs(first.seconds.into()).min(CLOCK_SKEW);
    let long_dead = first
        .renewed
        .is_none_or(|at| clock.now().duration_since(at).as_secs() > (lasts + CLOCK_SKEW).as_secs().cast_signed());
    let expiry = Instant::now() + if long_dead { Duration::ZERO } else { lasts };
    let mut seen = first.clone();
    while let Some(other) = seen.holder.as_ref().filter(|other| !other.is_empty() && *other != holder) {
        if seen.version != first.version {
            return Ok(Err(other.clone()));
        }
        if Instant::now() >= expiry {
            break;
        }
        sleep(LOOK_EVERY).await;
        seen = cluster.lease(&name).await?;
    }
    let mut ours = Lease { holder: Some(holder.to_owned()), seconds: DURATION.as_secs() as u32, ..seen };
    let mut attempt = 1;
    loop {
        let renewed = Instant::now();
        ours.renewed = Some(clock.now());
        match promptly(cluster.put_lease(&name, &ours)).await {
            Ok(Some(lease)) => return Ok(Ok(Held { cluster, clock, name, lease, renewed })),
            Ok(None) => {}
            Err(Error { kind: ErrorKind::Unavailable | ErrorKind::Throttled, .. }) if attempt < ATTEMPTS => {
                sleep(LOOK_EVERY).await;
            }
            Err(error) => return Err(error),
        }
        // A write whose reply was lost may have given us the Lease, so check the holder before giving up.
        let current = cluster.lease(&name).await?;
        if attempt >= ATTEMPTS || (current.version != ours.version && current.holder != ours.holder) {
            return Ok(Err(current.holder.unwrap_or_else(|| "another run".to_owned())));
        }
        (ours.version, attempt) = (current.version, attempt + 1);
    }
}

async fn promptly<T>(call: impl Future<Output = Result<T>>) -> Result<T> {
    timeout(ANSWER_WITHIN, call).await.unwrap_or_else(|_| {
        let message = format!("the API server did not answer within {} s", ANSWER_WITHIN.as_secs());
        Err(Error::kubernetes(ErrorKind::Unavailable, "update leases", message))
    })
}

impl Held<'_> {
    /// Renews the Lease for as long as it can, and then says why it could not.
    pub async fn keep(&mut self) -> String {
        let (mut pause, mut trouble) = (RENEW_EVERY, "the API server did not answer".to_owned());
        loop {
            let attempt = async {
                sleep(pause).await;
                (Instant::now(), promptly(self.put(self.lease.holder.clone())).await)
            };
            let outcome = timeout_at(self.renewed + GIVE_UP_AFTER, attempt).await;
            match outcome {
                Ok((asked, Ok(true))) => (self.renewed, pause) = (asked, RENEW_EVERY),
                Ok((_, Ok(false))) => return "another run has taken the Lease".to_owned(),
                Ok((_, Err(error))) => (trouble, pause) = (error.to_string(), LOOK_EVERY),
                Err(_) => return format!("the Lease could not be renewed: {trouble}"),
            }
        }
    }

    /// Lets the next run start at once. If this fails, the Lease runs out by itself.
    pub async fn release(self) {
        let _ = timeout(RELEASE_WITHIN, self.put(None)).await;
    }

    /// Writes the Lease, and says whether it was still ours.
    async fn put(&self, holder: Option<String>) -> Result<bool> {
        // Read first: a renewal whose reply was lost has moved the version on.
        let current = self.cluster.lease(&self.name).await?;
        if current.holder != self.lease.holder {
            return Ok(false);
        }
        let next = Lease { holder, renewed: Some(self.clock.now()), ..current };
        // The conflict may be with a delayed write of our own, so return an error and let the caller retry.
        let overtaken = || Error::kubernetes(ErrorKind::Refused, "update leases", "it was changed meanwhile");
        self.cluster.put_lease(&self.name, &next).await?.map(|_| true).ok_or_else(overtaken)
    }
}
