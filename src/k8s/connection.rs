//! Requests: their credentials, deadlines, retries and pages.

use std::collections::BTreeSet;
use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use backon::Retryable as _;
use futures::{StreamExt as _, TryStreamExt as _};
use jiff::Timestamp;
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ListMeta;
use kube::api::ListParams;
use kube::core::{ObjectList, Request};
use kube::{Client, Config, Resource};
use serde::de::DeserializeOwned;
use tokio::sync::{Mutex, oneshot};
use tokio::time::{Instant, timeout};

use super::failure::Failure;
use crate::model::duration;
use crate::ports::{self, ErrorKind, Tokens};
use crate::retry;

const CONNECT: Duration = Duration::from_secs(5);
pub const REQUEST: Duration = Duration::from_secs(30);
/// Long enough for an exec plugin that opens a browser.
const SIGN_IN: Duration = Duration::from_secs(120);
pub const ATTEMPTS: usize = 5;
/// A page of nodes is some megabytes until it is converted.
pub const PAGE: u32 = 250;
const MOST_PAGES: usize = 10_000;
const NAMESPACES_AT_ONCE: usize = 8;

/// One of Kubernetes' own kinds.
pub trait Object: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned {}

impl<K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned> Object for K {}

pub struct Connection {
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

impl Connection {
    pub async fn open(mut config: Config, tokens: Option<Arc<dyn Tokens>>) -> ports::Result<Self> {
        config.connect_timeout = Some(CONNECT);
        // kube's own retries would sit on a blocked eviction for minutes.
        config.default_retry = false;
        let connection = Self { server: server_of(&config), config, tokens, current: Mutex::default() };
        let version = async { connection.timed(CONNECT, connection.client().await?.apiserver_version()).await }.await;
        match version {
            // A server that is busy, or keeps its version to itself, has still answered.
            Err(failure) if !matches!(failure.code(), Some(403 | 429)) => Err(failure.during("connection")),
            _ => Ok(connection),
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
        self.signed_in(&|client| self.timed(REQUEST, request(client))).await
    }

    /// For a request that is safe to repeat: waits out throttling and passing faults.
    pub async fn retrying<T, F>(&self, request: impl Fn(Client) -> F) -> Result<T, Failure>
    where
        F: Future<Output = kube::Result<T>>,
    {
        self.retrying_untimed(|client| self.timed(REQUEST, request(client))).await
    }

    /// The same for a series of requests, which has to keep its own deadlines.
    pub async fn retrying_untimed<T, F>(&self, requests: impl Fn(Client) -> F) -> Result<T, Failure>
    where
        F: Future<Output = Result<T, Failure>>,
    {
        let started = Instant::now();
        let attempts = (|| self.signed_in(&requests)).retry(retry::backoff(ATTEMPTS));
        attempts.adjust(|failure, backoff| pause(failure, backoff?, started.elapsed())).await
    }

    /// Every match in every namespace, converted a page at a time, and the snapshot's resourceVersion.
    pub async fn list<K, T>(&self, params: ListParams, convert: impl Fn(K) -> T) -> ports::Result<(Vec<T>, String)>
    where
        K: Object,
    {
        self.pages(
            &K::plural(&()),
            params.limit(PAGE),
            |client, asked| page(client, None, asked),
            |it| Some(convert(it)),
        )
        .await
    }

    /// What `keep` makes of the matches in one namespace, or with `None` in all. The rest is dropped page by page.
    pub async fn select<K: Object, T>(
        &self,
        namespace: Option<&str>,
        params: ListParams,
        keep: impl Fn(K) -> Option<T>,
    ) -> ports::Result<Vec<T>> {
        let fetch = |client, asked| page(client, namespace, asked);
        Ok(self.pages(&K::plural(&()), params.limit(PAGE), fetch, keep).await?.0)
    }

    /// At least the matches in `namespaces`, at a cost that follows their number and not the cluster's size.
    pub async fn list_within<K, T>(
        &self,
        namespaces: &BTreeSet<String>,
        params: ListParams,
        convert: fn(K) -> T,
    ) -> ports::Result<Vec<T>>
    where
        K: Object<Scope = NamespaceResourceScope>,
    {
        let resource = &K::plural(&());
        // The whole cluster usually has few matches, and then one short page saves a request for each namespace.
        if namespaces.len() > NAMESPACES_AT_ONCE {
            let short = params.clone().limit(u32::try_from(namespaces.len()).unwrap_or(PAGE).min(PAGE));
            let first = self.retrying(|client| page(client, None, short.clone())).await;
            let (items, meta) = first.map_err(|failure| failure.during(&format!("list {resource}")))?;
            if meta.continue_.is_none_or(|token| token.is_empty()) {
                return Ok(items.into_iter().map(convert).collect());
            }
        }
        let mut lists = Vec::new();
        for namespace in namespaces {
            lists.push(self.select(Some(namespace), params.clone(), move |it| Some(convert(it))));
        }
        Ok(few_at_a_time(lists).await?.into_iter().flatten().collect())
    }

    /// Only a missing token ends a list: a page may be short or empty.
    async fn pages<K, T, F>(
        &self,
        resource: &str,
        mut params: ListParams,
        fetch: impl Fn(Client, ListParams) -> F,
        keep: impl Fn(K) -> Option<T>,
    ) -> ports::Result<(Vec<T>, String)>
    where
        F: Future<Output = kube::Result<(Vec<K>, ListMeta)>>,
    {
        let (mut items, mut tokens, mut restarts) = (Vec::new(), BTreeSet::new(), 0);
        let failure = loop {
            match self.retrying(|client| fetch(client, params.clone())).await {
                Ok((page, meta)) => {
                    items.extend(page.into_iter().filter_map(&keep));
                    let Some(token) = meta.continue_.filter(|token| !token.is_empty()) else {
                        return Ok((items, meta.resource_version.unwrap_or_default()));
                    };
                    if !tokens.insert(token.clone()) || tokens.len() >= MOST_PAGES {
                        break Failure::endless_pages(&self.server);
                    }
                    params.continue_token = Some(token);
                }
                Err(failure) if failure.code() == Some(410) && restarts < ATTEMPTS => {
                    restarts += 1;
                    items.clear();
                    tokens.clear();
                    params.continue_token = None;
                }
                Err(failure) => break failure,
            }
        };
        Err(failure.during(&format!("list {resource}")))
    }

    async fn signed_in<T, F>(&self, request: &impl Fn(Client) -> F) -> Result<T, Failure>
    where
        F: Future<Output = Result<T, Failure>>,
    {
        let client = self.client().await?;
        match request(client).await {
            Err(failure) if failure.code() == Some(401) => {}
            other => return other,
        }
        // Credentials can expire early. The rejected request had no effect, so it is safe to repeat.
        *self.current.lock().await = None;
        let client = self.client().await?;
        request(client).await
    }

    async fn timed<T>(&self, limit: Duration, request: impl Future<Output = kube::Result<T>>) -> Result<T, Failure> {
        let answer = timeout(limit, request).await.map_err(|_| Failure::silence(&self.server, limit))?;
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
        let certificate = client.valid_until().map(|end| duration::between(now, end));
        let renew_at = lifetime.or(certificate).and_then(|lifetime| now.checked_add(useful_life(lifetime)).ok());
        Ok(SignedIn { client, renew_at })
    }

    /// Builds the client on its own thread: an exec plugin blocks, and at exit tokio would wait for its blocking pool.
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

async fn page<K: Object>(
    client: Client,
    namespace: Option<&str>,
    params: ListParams,
) -> kube::Result<(Vec<K>, ListMeta)> {
    let request = Request::new(K::url_path(&(), namespace)).list(&params).map_err(kube::Error::BuildRequest)?;
    client.request(request).await.map(|page: ObjectList<K>| (page.items, page.metadata))
}

/// The answers to one read for each of many namespaces, in order.
pub async fn few_at_a_time<T>(reads: Vec<impl Future<Output = ports::Result<T>>>) -> ports::Result<Vec<T>> {
    futures::stream::iter(reads).buffered(NAMESPACES_AT_ONCE).try_collect().await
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
fn pause(failure: &Failure, backoff: Duration, spent: Duration) -> Option<Duration> {
    match failure {
        _ if spent >= REQUEST => None,
        Failure::Status(status) if matches!(status.code, 429 | 500 | 502..=504) => {
            let asked = status.details.as_ref().map_or(0, |details| details.retry_after_seconds.min(10));
            Some(backoff.max(Duration::from_secs(asked.into())))
        }
        // A dropped connection fails at once. A server that is out of reach is not waited for twice.
        Failure::Transport(_) if spent < Duration::from_secs(1) => Some(backoff),
        _ => None,
    }
}
