//! One set of credentials for every client, fetched once and again as it expires.
//!
//! The SDK's identity cache fails the tests in `tests/it/faults/credentials.rs`. It goes on using keys from a file or a
//! process after AWS has called them expired (EC2's `RequestExpired`, for one), although another tool has renewed them.
//! Nor can it lend its keys to sign an EKS token, so a `credential_process` would ask for a second factor again.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use aws_credential_types::Credentials;
use aws_credential_types::provider::error::CredentialsError;
use aws_credential_types::provider::{ProvideCredentials, SharedCredentialsProvider, future};
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::fault;
use crate::ports::{Error, ErrorKind, Result};

/// Used in errors in place of an IAM action.
const ACTION: &str = "getting AWS credentials";

pub const NONE_FOUND: &str =
    "found no credentials in the environment, in a profile, or from a container or instance role";

/// Long enough for a `credential_process` that asks for a second factor.
const FETCH_TIMEOUT: Duration = Duration::from_secs(120);

/// How long before their expiry credentials are replaced.
const MARGIN: Duration = Duration::from_secs(300);

/// The shortest time a result is cached, so that waiting calls do not each ask a failing source in turn.
const SHORTEST_KEEP: Duration = Duration::from_secs(5);
const LONGEST_KEEP: Duration = Duration::from_secs(12 * 3600);

#[derive(Clone, Debug)]
pub struct CredentialCache {
    source: SharedCredentialsProvider,
    held: Arc<Mutex<Option<Held>>>,
}

#[derive(Debug)]
struct Held {
    outcome: Result<Credentials>,
    until: Instant,
    /// The source is not asked again before this time, even if AWS reports the credentials as expired.
    at_least_until: Instant,
    called_expired: bool,
}

impl CredentialCache {
    pub fn new(source: SharedCredentialsProvider) -> Self {
        Self { source, held: Arc::default() }
    }

    pub async fn credentials(&self) -> Result<Credentials> {
        let mut held = self.held.lock().await;
        if let Some(fresh) = held.as_ref().filter(|held| Instant::now() < held.until) {
            return fresh.outcome.clone();
        }
        // A failed refresh is no reason to stop while the old credentials still work.
        let old = held.as_ref().filter(|held| !held.called_expired).and_then(|held| held.outcome.clone().ok());
        let outcome = self.fetch().await.or_else(|error| old.filter(|old| !lifetime(old).is_zero()).ok_or(error));
        let keep = outcome.as_ref().map_or(SHORTEST_KEEP, |credentials| keep_for(lifetime(credentials)));
        let unrenewed = held.as_ref().is_some_and(|held| held.called_expired && held.outcome == outcome);
        let now = Instant::now();
        let at_least_until = if unrenewed { now + SHORTEST_KEEP } else { now };
        *held = Some(Held { outcome: outcome.clone(), until: now + keep, at_least_until, called_expired: false });
        outcome
    }

    /// Drops credentials that AWS called expired. Those in a file carry no expiry, but another tool may renew them.
    pub async fn discard(&self, expired: &Credentials) {
        if let Some(held) = self.held.lock().await.as_mut().filter(|held| held.outcome.as_ref() == Ok(expired)) {
            held.until = held.at_least_until;
            held.called_expired = true;
        }
    }

    async fn fetch(&self) -> Result<Credentials> {
        let message = match tokio::time::timeout(FETCH_TIMEOUT, self.source.provide_credentials()).await {
            Ok(Ok(credentials)) if has_control_character(&credentials) => {
                "a key or the session token holds a line break or another control character; remove it".to_owned()
            }
            Ok(Ok(credentials)) => return Ok(credentials),
            Ok(Err(CredentialsError::CredentialsNotLoaded(_))) => NONE_FOUND.to_owned(),
            Ok(Err(error)) => fault::causes(&error),
            Err(_) => format!("their source gave no answer in {}s", FETCH_TIMEOUT.as_secs()),
        };
        Err(Error::new(ErrorKind::Credentials, ACTION, message))
    }
}

impl ProvideCredentials for CredentialCache {
    fn provide_credentials<'a>(&'a self) -> future::ProvideCredentials<'a>
    where
        Self: 'a,
    {
        future::ProvideCredentials::new(async { self.credentials().await.map_err(CredentialsError::provider_error) })
    }
}

/// A secret pasted into a CI system often brings its newline along, which would otherwise read as a network fault.
fn has_control_character(credentials: &Credentials) -> bool {
    let token = credentials.session_token().unwrap_or_default();
    [credentials.access_key_id(), credentials.secret_access_key(), token].iter().any(|it| it.contains(char::is_control))
}

fn lifetime(credentials: &Credentials) -> Duration {
    credentials.expiry().map_or(Duration::MAX, |expiry| expiry.duration_since(SystemTime::now()).unwrap_or_default())
}

/// How long to cache credentials: until `MARGIN` before they expire, but for at least half their lifetime.
fn keep_for(lifetime: Duration) -> Duration {
    lifetime.saturating_sub(MARGIN).max(lifetime / 2).clamp(SHORTEST_KEEP, LONGEST_KEEP)
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;

    /// Hands out numbered keys that last an hour, until it has given `supply` of them.
    #[derive(Debug)]
    struct Source {
        asked: Arc<AtomicUsize>,
        supply: usize,
    }

    impl ProvideCredentials for Source {
        fn provide_credentials<'a>(&'a self) -> future::ProvideCredentials<'a>
        where
            Self: 'a,
        {
            let number = self.asked.fetch_add(1, Ordering::Relaxed);
            let expiry = SystemTime::now() + Duration::from_secs(3600);
            let keys = Credentials::new(format!("key-{number}"), "secret", None, Some(expiry), "test");
            let outcome = if number < self.supply { Ok(keys) } else { Err(CredentialsError::not_loaded("none")) };
            future::ProvideCredentials::ready(outcome)
        }
    }

    fn credential_cache(supply: usize) -> (CredentialCache, Arc<AtomicUsize>) {
        let asked = Arc::<AtomicUsize>::default();
        (CredentialCache::new(SharedCredentialsProvider::new(Source { asked: asked.clone(), supply })), asked)
    }

    async fn key_after(credential_cache: &CredentialCache, minutes: u64) -> String {
        tokio::time::advance(Duration::from_secs(minutes * 60)).await;
        credential_cache.credentials().await.unwrap().access_key_id().to_owned()
    }

    #[tokio::test(start_paused = true)]
    async fn credentials_are_renewed_before_they_expire_and_outlive_a_failed_renewal() {
        let (credential_cache, asked) = credential_cache(2);
        for (minutes, key) in [(0, "key-0"), (54, "key-0"), (2, "key-1"), (56, "key-1")] {
            assert_eq!(key_after(&credential_cache, minutes).await, key);
        }
        assert_eq!(asked.load(Ordering::Relaxed), 3);
    }

    #[tokio::test(start_paused = true)]
    async fn credentials_that_aws_calls_expired_are_fetched_again_once() {
        let (credential_cache, _) = credential_cache(9);
        let expired = credential_cache.credentials().await.unwrap();
        for _ in 0..2 {
            credential_cache.discard(&expired).await;
            assert_eq!(key_after(&credential_cache, 0).await, "key-1");
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_source_that_gives_the_expired_keys_again_is_left_alone_for_a_while() {
        let keys = Credentials::new("stale", "secret", None, None, "test");
        let credential_cache = CredentialCache::new(SharedCredentialsProvider::new(keys));
        for wait in [Duration::ZERO, SHORTEST_KEEP] {
            credential_cache.discard(&credential_cache.credentials().await.unwrap()).await;
            assert_eq!(credential_cache.held.lock().await.as_ref().unwrap().until, Instant::now() + wait);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn having_none_is_found_out_once() {
        let (credential_cache, asked) = credential_cache(0);
        for _ in 0..3 {
            assert_eq!(credential_cache.credentials().await.unwrap_err().kind, ErrorKind::Credentials);
        }
        assert_eq!(asked.load(Ordering::Relaxed), 1);
    }

    #[tokio::test]
    async fn a_line_break_in_credentials_is_named_and_they_are_not_shown() {
        for (id, secret, token) in
            [("hush\n", "hush", "hush"), ("hush", "hush\r\n", "hush"), ("hush", "hush", "hu\nsh")]
        {
            let keys = Credentials::new(id, secret, Some(token.to_owned()), None, "test");
            let said =
                CredentialCache::new(SharedCredentialsProvider::new(keys)).credentials().await.unwrap_err().to_string();
            assert!(said.contains("line break") && !said.contains("hush"), "{said}");
        }
    }
}
