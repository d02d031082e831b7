//! One set of credentials for every client, fetched once and again as it expires.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use aws_credential_types::Credentials;
use aws_credential_types::provider::error::CredentialsError;
use aws_credential_types::provider::{ProvideCredentials, SharedCredentialsProvider, future};
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::fault;
use crate::ports::{Error, ErrorKind, Result};

/// Stands where errors name an IAM action.
pub const ACTION: &str = "getting AWS credentials";

/// Long enough for a `credential_process` that asks for a second factor.
const FETCH_TIMEOUT: Duration = Duration::from_secs(120);

/// How long before their expiry credentials are replaced.
const MARGIN: Duration = Duration::from_secs(300);

/// Keeps a crowd of waiting calls from each asking a failing source in turn.
const SHORTEST_KEEP: Duration = Duration::from_secs(5);
const LONGEST_KEEP: Duration = Duration::from_secs(12 * 3600);

#[derive(Clone, Debug)]
pub struct Session {
    source: SharedCredentialsProvider,
    held: Arc<Mutex<Option<Held>>>,
}

#[derive(Debug)]
struct Held {
    outcome: Result<Credentials>,
    until: Instant,
}

impl Session {
    pub fn new(source: SharedCredentialsProvider) -> Self {
        Self { source, held: Arc::default() }
    }

    pub async fn credentials(&self) -> Result<Credentials> {
        let mut held = self.held.lock().await;
        if let Some(fresh) = held.as_ref().filter(|held| Instant::now() < held.until) {
            return fresh.outcome.clone();
        }
        // A failed refresh is no reason to stop while the old credentials still work.
        let old = held.as_ref().and_then(|held| held.outcome.clone().ok());
        let outcome = self.fetch().await.or_else(|error| old.filter(|old| !lifetime(old).is_zero()).ok_or(error));
        let keep = outcome.as_ref().map_or(SHORTEST_KEEP, |credentials| keep_for(lifetime(credentials)));
        *held = Some(Held { outcome: outcome.clone(), until: Instant::now() + keep });
        outcome
    }

    /// Drops credentials that AWS called expired. Those in a file carry no expiry, but another tool may renew them.
    pub async fn discard(&self, expired: &Credentials) {
        self.held.lock().await.take_if(|held| held.outcome.as_ref() == Ok(expired));
    }

    async fn fetch(&self) -> Result<Credentials> {
        let message = match tokio::time::timeout(FETCH_TIMEOUT, self.source.provide_credentials()).await {
            Ok(Ok(credentials)) => return Ok(credentials),
            Ok(Err(CredentialsError::CredentialsNotLoaded(_))) => {
                "found no credentials in the environment, in a profile, or from a container or instance role".to_owned()
            }
            Ok(Err(error)) => fault::causes(&error),
            Err(_) => format!("their source gave no answer in {}s", FETCH_TIMEOUT.as_secs()),
        };
        Err(Error::new(ErrorKind::Credentials, ACTION, message))
    }
}

impl ProvideCredentials for Session {
    fn provide_credentials<'a>(&'a self) -> future::ProvideCredentials<'a>
    where
        Self: 'a,
    {
        future::ProvideCredentials::new(async { self.credentials().await.map_err(CredentialsError::provider_error) })
    }
}

fn lifetime(credentials: &Credentials) -> Duration {
    credentials.expiry().map_or(Duration::MAX, |expiry| expiry.duration_since(SystemTime::now()).unwrap_or_default())
}

/// Credentials that are born inside the margin are kept for half their life.
fn keep_for(lifetime: Duration) -> Duration {
    lifetime.saturating_sub(MARGIN).max(lifetime / 2).clamp(SHORTEST_KEEP, LONGEST_KEEP)
}
