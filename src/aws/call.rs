//! The one path that every request takes.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use aws_smithy_runtime_api::client::orchestrator::HttpResponse;
use aws_smithy_runtime_api::client::result::SdkError;
use aws_smithy_types::error::metadata::ProvideErrorMetadata;
use futures::future::BoxFuture;
use tokio::time::{Instant, sleep, timeout};

use super::credentials::CredentialCache;
use super::fault::Fault;
use super::rate_limiter::RateLimiter;
use super::retry::{self, RetryBudget, Wait};
use crate::ports::{Error, ErrorKind, Result};

const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(30);

/// When an attempt and the pause after it take this long, a silent run looks hung.
const NOTICEABLE: Duration = Duration::from_secs(5);

/// Far more pages than any real list has. It stops a list that keeps returning new page tokens.
const PAGE_LIMIT: usize = 10_000;

/// An SDK client, with what bounds and signs its calls.
pub struct Service<C> {
    pub client: C,
    rate_limiter: RateLimiter,
    credential_cache: CredentialCache,
    has_answered: AtomicBool,
}

/// A call that failed for good, with the detail that tells absence and our own work from an error.
#[derive(Debug)]
pub struct Failure {
    error: Error,
    /// `None` when there were no credentials to make the call with.
    fault: Option<Box<Fault>>,
    /// An attempt of this call may have taken effect unseen.
    pub uncertain: bool,
}

pub type Outcome<T> = std::result::Result<T, Failure>;

/// A request that can be sent again: a closure around one of the SDK's builders.
pub trait Request<T>: Sync {
    fn attempt(&self) -> BoxFuture<'static, std::result::Result<T, Fault>>;
}

impl<T, E, F, Reply> Request<T> for F
where
    F: Fn() -> Reply + Sync,
    Reply: Future<Output = std::result::Result<T, SdkError<E, HttpResponse>>> + Send + 'static,
    E: ProvideErrorMetadata + std::error::Error + 'static,
{
    fn attempt(&self) -> BoxFuture<'static, std::result::Result<T, Fault>> {
        // The SDK's futures run to tens of kilobytes; boxed here, they exist only while a call is in flight.
        let reply = Box::pin(self());
        Box::pin(async { reply.await.map_err(|error| Fault::of(&error)) })
    }
}

impl<C> Service<C> {
    pub fn new(client: C, credential_cache: &CredentialCache, width: usize) -> Self {
        Self {
            client,
            rate_limiter: RateLimiter::new(width),
            credential_cache: credential_cache.clone(),
            has_answered: AtomicBool::new(false),
        }
    }

    /// Sends `request` until it succeeds, or fails in a way that waiting has not cured.
    pub async fn call<T>(&self, action: &str, request: &dyn Request<T>) -> Outcome<T> {
        self.call_waiting(action, request, |_| true).await
    }

    /// The same, for a write whose reply says nothing.
    pub async fn put<T>(&self, action: &str, request: &dyn Request<T>) -> Result<()> {
        Ok(self.call(action, request).await.map(drop)?)
    }

    /// Like [`Self::call`], but only waits for what `worthwhile` accepts.
    pub async fn call_waiting<T>(
        &self,
        action: &str,
        request: &dyn Request<T>,
        worthwhile: fn(Wait) -> bool,
    ) -> Outcome<T> {
        let mut budget = RetryBudget::default();
        let mut uncertain = false;
        loop {
            let queued = Instant::now();
            let slot = self.rate_limiter.enter().await;
            let credentials =
                self.credential_cache.credentials().await.map_err(|error| Failure { error, fault: None, uncertain })?;
            let started = Instant::now();
            let fault = match timeout(ATTEMPT_TIMEOUT, request.attempt()).await {
                Ok(Ok(reply)) => {
                    self.has_answered.store(true, Ordering::Relaxed);
                    return Ok(reply);
                }
                Ok(Err(fault)) => fault.without(&credentials),
                Err(_) => Fault::Lost(format!("timed out after {}s", ATTEMPT_TIMEOUT.as_secs())),
            };
            let (wait, since) = match Wait::of(action, &fault) {
                Some(Wait::Throttling) => {
                    slot.throttled();
                    // Time queued in the rate limiter counts towards the throttling deadline.
                    (Some(Wait::Throttling), queued)
                }
                Some(Wait::Connection) if self.has_answered.load(Ordering::Relaxed) => {
                    (Some(Wait::Reconnection), started)
                }
                wait => (wait, started),
            };
            drop(slot);
            uncertain |= wait == Some(Wait::Service);
            let Some(wait) = wait.filter(|&wait| worthwhile(wait)) else {
                return Err(Failure::new(action, fault, "", uncertain));
            };
            let pause = budget.pause(wait, since.elapsed(), fastrand::f64()).map_err(|spent| {
                let waited = format!(" (waited {}s for {})", spent.as_secs().max(1), wait.awaited());
                Failure::new(action, fault.clone(), &waited, uncertain)
            })?;
            tracing::debug!(action, %fault, ?pause, "waiting for {}", wait.awaited());
            if started.elapsed() + pause >= NOTICEABLE {
                tracing::warn!("{action} is waiting for {} ({fault})", wait.awaited());
            }
            if wait == Wait::FreshCredentials {
                self.credential_cache.discard(&credentials).await;
            }
            sleep(pause).await;
        }
    }

    /// Every item of a list. `send` asks for the page at a token, and `split` gives its items and the next token.
    pub async fn list<Page, Item, E, Reply>(
        &self,
        action: &str,
        send: impl Fn(Option<String>) -> Reply + Sync,
        split: impl Fn(Page) -> (Option<Vec<Item>>, Option<String>),
    ) -> Outcome<Vec<Item>>
    where
        Reply: Future<Output = std::result::Result<Page, SdkError<E, HttpResponse>>> + Send + 'static,
        E: ProvideErrorMetadata + std::error::Error + 'static,
    {
        let mut items = Vec::new();
        let mut cursor = Cursor::default();
        loop {
            let (page, next) = split(self.call(action, &|| send(cursor.token())).await?);
            items.extend(page.into_iter().flatten());
            if !cursor.advance(action, next)? {
                return Ok(items);
            }
        }
    }
}

/// A place in a paged list.
#[derive(Default)]
pub struct Cursor {
    token: Option<String>,
    seen: HashSet<String>,
}

impl Cursor {
    pub fn token(&self) -> Option<String> {
        self.token.clone()
    }

    /// Moves to the page at `next`, and says whether there is one. A short or empty page is not the end.
    pub fn advance(&mut self, action: &str, next: Option<String>) -> Outcome<bool> {
        self.token = next.filter(|token| !token.is_empty());
        let Some(token) = self.token() else { return Ok(false) };
        if !self.seen.insert(token) || self.seen.len() > PAGE_LIMIT {
            return Err(Failure::new(action, Fault::Lost("the list's pages never end".to_owned()), "", false));
        }
        Ok(true)
    }
}

impl Failure {
    fn new(action: &str, fault: Fault, waited: &str, uncertain: bool) -> Self {
        let error = Error::new(retry::kind(action, &fault), action, format!("{fault}{waited}"));
        Self { error, fault: Some(Box::new(fault)), uncertain }
    }

    pub fn is(&self, code: &str) -> bool {
        self.fault.as_ref().is_some_and(|fault| fault.code() == code)
    }

    /// See [`Fault::says`].
    pub fn says(&self, fragment: &str) -> bool {
        self.fault.as_ref().is_some_and(|fault| fault.says(fragment))
    }

    pub fn is_refusal(&self) -> bool {
        self.error.kind == ErrorKind::Refused
    }

    /// Turns the failure into success if `done`, which means that a later read showed the write took effect.
    pub fn unless(self, done: bool) -> Result<()> {
        if done { Ok(()) } else { Err(self.error) }
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        failure.error
    }
}

/// `None` when the failure is the service's way to say that the thing does not exist.
pub fn found<T>(outcome: Outcome<T>, absent: fn(&Failure) -> bool) -> Result<Option<T>> {
    match outcome {
        Ok(reply) => Ok(Some(reply)),
        Err(failure) if absent(&failure) => Ok(None),
        Err(failure) => Err(failure.into()),
    }
}

/// What `read` finds of something that is known to exist. A service's reads can lag behind its writes.
pub async fn once_visible<T, F: Future<Output = Result<Option<T>>>>(read: impl Fn() -> F) -> Result<Option<T>> {
    let mut budget = RetryBudget::default();
    loop {
        let seen = read().await?;
        match budget.pause(Wait::Consistency, Duration::ZERO, fastrand::f64()) {
            Ok(pause) if seen.is_none() => sleep(pause).await,
            _ => return Ok(seen),
        }
    }
}

/// Fails if a reply lacks `field`, so that an incomplete reply is not mistaken for a missing resource.
pub fn required<T>(action: &str, name: &str, field: Option<T>) -> Result<T> {
    field.ok_or_else(|| Error::new(ErrorKind::Unavailable, action, format!("the reply has no {name}")))
}

/// An idempotency token for the attempts of one write. It is random because a digest of the content would replay an old
/// version when a change is reverted.
pub fn client_token() -> String {
    format!("poolwright-{:032x}", fastrand::u128(..))
}

/// `items` in lists of at most `size`; no list when there are none.
pub fn batches<'a>(items: impl IntoIterator<Item = &'a String>, size: usize) -> Vec<Vec<String>> {
    let items: Vec<String> = items.into_iter().cloned().collect();
    items.chunks(size).map(<[String]>::to_vec).collect()
}
