//! Requests: their credentials, deadlines, retries and pages.

use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use kube::api::ListParams;
use kube::{Api, Client, Config, Resource};
use serde::de::DeserializeOwned;
use tokio::sync::{Mutex, oneshot};
use tokio::time::{Instant, sleep, timeout};

use super::failure::Failure;
use crate::ports::{self, ErrorKind, Tokens};

const CONNECT: Duration = Duration::from_secs(5);
const REQUEST: Duration = Duration::from_secs(30);
/// Long enough for an exec plugin that opens a browser.
const SIGN_IN: Duration = Duration::from_secs(120);
const ATTEMPTS: u32 = 5;
/// A page of nodes is some megabytes until it is converted.
const PAGE: u32 = 250;

pub struct Session {
    config: Config,
    server: String,
    tokens: Option<Arc<dyn Tokens>>,
    current: Mutex<Option<SignedIn>>,
}

struct SignedIn {
    client: Client,
    /// By the wall clock, which goes on while a laptop sleeps.
    renew_at: Option<Timestamp>,
}

impl Session {
    pub async fn open(mut config: Config, tokens: Option<Arc<dyn Tokens>>) -> ports::Result<Self> {
        config.connect_timeout = Some(CONNECT);
        // kube's own retries would sit on a blocked eviction for minutes.
        config.default_retry = false;
        let session = Self { server: server_of(&config), config, tokens, current: Mutex::default() };
        match session.send(CONNECT, &|client: Client| async move { client.apiserver_version().await }).await {
            // A server that is busy, or keeps its version to itself, has still answered.
            Err(failure) if !matches!(failure.code(), Some(403 | 429)) => Err(failure.during("connection")),
            _ => Ok(session),
        }
    }

    pub fn server(&self) -> &str {
        &self.server
    }

    pub fn config(&self) -> &Config {
        &self.config
    }

    /// For a request that must not be carried out twice.
    pub async fn once<T, F>(&self, request: impl Fn(Client) -> F) -> Result<T, Failure>
    where
        F: Future<Output = kube::Result<T>>,
    {
        match self.send(REQUEST, &request).await {
            Err(failure) if failure.code() == Some(401) => {
                // Credentials can end early, and a request that is turned away here has had no effect.
                *self.current.lock().await = None;
                self.send(REQUEST, &request).await
            }
            other => other,
        }
    }

    /// For a request that is safe to repeat: waits out throttling and passing faults.
    pub async fn retrying<T, F>(&self, request: impl Fn(Client) -> F) -> Result<T, Failure>
    where
        F: Future<Output = kube::Result<T>>,
    {
        let started = Instant::now();
        let mut attempt = 1;
        loop {
            match self.once(&request).await {
                Err(failure) => sleep(pause(&failure, attempt, started.elapsed()).ok_or(failure)?).await,
                done => return done,
            }
            attempt += 1;
        }
    }

    /// Every match in every namespace, converted a page at a time, and the snapshot's resourceVersion.
    pub async fn list<K, T>(&self, params: ListParams, convert: impl Fn(K) -> T) -> ports::Result<(Vec<T>, String)>
    where
        K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned,
    {
        let mut params = params.limit(PAGE);
        let (mut items, mut restarts) = (Vec::new(), 0);
        loop {
            let asked = &params;
            match self.retrying(|client| async move { Api::<K>::all(client).list(asked).await }).await {
                Ok(page) => {
                    items.extend(page.items.into_iter().map(&convert));
                    params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
                    if params.continue_token.is_none() {
                        return Ok((items, page.metadata.resource_version.unwrap_or_default()));
                    }
                }
                Err(failure) if failure.code() == Some(410) && restarts < ATTEMPTS => {
                    restarts += 1;
                    items.clear();
                    params.continue_token = None;
                }
                Err(failure) => return Err(failure.during(&format!("list {}", K::plural(&())))),
            }
        }
    }

    async fn send<T, F>(&self, limit: Duration, request: &impl Fn(Client) -> F) -> Result<T, Failure>
    where
        F: Future<Output = kube::Result<T>>,
    {
        let client = self.client().await?;
        let answer = timeout(limit, request(client)).await.map_err(|_| Failure::silence(&self.server, limit))?;
        answer.map_err(|error| Failure::of(error, &self.server))
    }

    async fn client(&self) -> Result<Client, Failure> {
        let mut current = self.current.lock().await;
        if let Some(valid) = current.as_ref().filter(|it| it.renew_at.is_none_or(|at| Timestamp::now() < at)) {
            return Ok(valid.client.clone());
        }
        let late = format!("no credentials for {} came within {} s", self.server, SIGN_IN.as_secs());
        let fresh = timeout(SIGN_IN, self.sign_in()).await.map_err(|_| Failure::Local(ErrorKind::Credentials, late))?;
        Ok(current.insert(fresh?).client.clone())
    }

    async fn sign_in(&self) -> Result<SignedIn, Failure> {
        let now = Timestamp::now();
        let mut config = self.config.clone();
        let mut lifetime = None;
        if let Some(tokens) = &self.tokens {
            let (token, valid_for) = tokens.token().await.map_err(Failure::Token)?;
            config.auth_info.token = Some(token.into());
            lifetime = Some(valid_for);
        }
        let client = self.build(config).await?;
        // kube renews an exec plugin's token by itself, but not its certificate.
        let certificate = client.valid_until().map(|end| end.duration_since(now).try_into().unwrap_or_default());
        let renew_at = lifetime.or(certificate).and_then(|lifetime| now.checked_add(useful_life(lifetime)).ok());
        Ok(SignedIn { client, renew_at })
    }

    /// An exec plugin blocks. It gets a thread of its own, since the runtime would wait for one of its pool at exit.
    async fn build(&self, config: Config) -> Result<Client, Failure> {
        let (sender, receiver) = oneshot::channel();
        let runtime = tokio::runtime::Handle::current();
        std::thread::spawn(move || {
            let _inside = runtime.enter();
            // Nobody listens once the deadline has passed.
            let _ = sender.send(Client::try_from(config));
        });
        let stopped = |_| Failure::Local(ErrorKind::Refused, "the client could not be set up".to_owned());
        receiver.await.map_err(stopped)?.map_err(|error| Failure::of(error, &self.server))
    }
}

/// How long a credential is used for, leaving room for a slow request and for clocks that differ.
pub fn useful_life(lifetime: Duration) -> Duration {
    lifetime / 5 * 4
}

/// Without the user name and password that a URL can hold.
fn server_of(config: &Config) -> String {
    let url = &config.cluster_url;
    let host = url.authority().and_then(|authority| authority.as_str().rsplit('@').next()).unwrap_or_default();
    format!("{}://{host}{}", url.scheme_str().unwrap_or("https"), url.path().trim_end_matches('/'))
}

/// How long to wait before another attempt, if one is worth making.
fn pause(failure: &Failure, attempt: u32, spent: Duration) -> Option<Duration> {
    if attempt >= ATTEMPTS || spent >= REQUEST {
        return None;
    }
    let backoff = Duration::from_millis(fastrand::u64(100..150) << attempt);
    match failure {
        Failure::Status(status) if matches!(status.code, 429 | 500 | 502..=504) => {
            let asked = status.details.as_ref().map_or(0, |details| details.retry_after_seconds.min(10));
            Some(backoff.max(Duration::from_secs(asked.into())))
        }
        // A dropped connection fails at once. A server that is out of reach is not waited for twice.
        Failure::Transport(_) if spent < Duration::from_secs(1) => Some(backoff),
        _ => None,
    }
}
