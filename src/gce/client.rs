//! Compute Engine's REST API: retries, pages and operations.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::time::Duration;

use backon::Retryable as _;
use reqwest::{Method, StatusCode, Url, redirect};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep};

use super::token::Tokens;
use super::wire::{Operation, Page, Refusal};
use crate::ports::{Error, ErrorKind, Result};
use crate::retry;

/// gcloud's own setting. Its value ends in the API's version, as the default does.
const OVERRIDE: &str = "CLOUDSDK_API_ENDPOINT_OVERRIDES_COMPUTE";
const ENDPOINT: &str = "https://compute.googleapis.com/compute/v1/";

pub const UPDATE_GROUP: &str = "compute.instanceGroupManagers.update";

const REQUESTS_AT_ONCE: usize = 16;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
/// The pauses between this many attempts total about a minute, the period of Compute Engine's rate quotas.
const ATTEMPTS: usize = 9;
const RETRY_WITHIN: Duration = Duration::from_mins(2);
const OPERATION_POLL: Duration = Duration::from_millis(500);
const OPERATION_TIMEOUT: Duration = Duration::from_mins(3);
const MOST_PAGES: usize = 1000;

#[derive(Clone)]
pub struct Call {
    /// The IAM permission that it needs.
    pub action: &'static str,
    pub method: Method,
    /// From `projects/` on.
    pub path: String,
    pub query: Vec<(&'static str, String)>,
    pub body: Option<Value>,
}

impl Call {
    pub fn get(action: &'static str, path: String) -> Self {
        Self { action, method: Method::GET, path, query: Vec::new(), body: None }
    }

    pub fn with(mut self, key: &'static str, value: &str) -> Self {
        self.query.push((key, value.to_owned()));
        self
    }

    fn error(&self, kind: ErrorKind, message: impl Into<String>) -> Error {
        Error::new(kind, self.action, message)
    }
}

pub struct Client {
    http: reqwest::Client,
    endpoint: Url,
    tokens: Tokens,
    slots: Semaphore,
}

impl Client {
    pub async fn connect() -> Result<Self> {
        let fail = |message: String| Error::new(ErrorKind::Refused, "connecting to Compute Engine", message);
        let given = std::env::var(OVERRIDE).ok().filter(|it| !it.is_empty());
        let endpoint = endpoint(given.as_deref().unwrap_or(ENDPOINT))
            .ok_or_else(|| fail(format!("{OVERRIDE} has to be an https URL such as {ENDPOINT}")))?;
        let http = reqwest::Client::builder()
            .user_agent(concat!("poolwright/", env!("CARGO_PKG_VERSION")))
            .timeout(REQUEST_TIMEOUT)
            .redirect(redirect::Policy::none())
            .build()
            .map_err(|cause| fail(format!("could not set up HTTPS: {}", retry::root_cause(&cause))))?;
        let tokens = Tokens::find()?;
        // Failing to get the first token usually means missing credentials, whatever the library reports.
        tokens.headers().await.map_err(|error| Error { kind: ErrorKind::Credentials, ..error })?;
        Ok(Self { http, endpoint, tokens, slots: Semaphore::new(REQUESTS_AT_ONCE) })
    }

    /// `None` if there is no such resource.
    pub async fn send<T: DeserializeOwned>(&self, call: &Call) -> Result<Option<T>> {
        let started = Instant::now();
        let passes = |error: &Error| {
            matches!(error.kind, ErrorKind::Throttled | ErrorKind::Unavailable) && started.elapsed() < RETRY_WITHIN
        };
        let attempts = || (|| self.attempt(call)).retry(retry::backoff(ATTEMPTS)).when(passes);
        let body = match attempts().await {
            // A token can expire early. The rejected request had no effect, so it is safe to repeat.
            Err(Error { kind: ErrorKind::Credentials, .. }) => {
                self.tokens.renew().await?;
                attempts().await?
            }
            body => body?,
        };
        let reply = body.map(|body| serde_json::from_slice(&body)).transpose();
        reply.map_err(|cause| call.error(ErrorKind::Unavailable, format!("the reply is not Compute Engine's: {cause}")))
    }

    /// Every page; `None` if what is listed does not exist.
    pub async fn pages<T: DeserializeOwned>(&self, call: &Call) -> Result<Option<Vec<T>>> {
        let (mut pages, mut tokens, mut next) = (Vec::new(), BTreeSet::new(), call.clone());
        while pages.len() < MOST_PAGES {
            let Some(page) = self.send::<Page<T>>(&next).await? else {
                if pages.is_empty() {
                    return Ok(None);
                }
                break;
            };
            pages.push(page.content);
            match page.next_page_token.filter(|token| !token.is_empty()) {
                None => return Ok(Some(pages)),
                Some(token) if tokens.insert(token.clone()) => next = call.clone().with("pageToken", &token),
                Some(_) => break,
            }
        }
        Err(call.error(ErrorKind::Unavailable, format!("the list of {} could not be read to its end", call.path)))
    }

    /// Calls a method of a group, and waits until its operation is done. The request id makes a retry safe.
    pub async fn change(&self, group: &str, method: &str, body: Value) -> Result<()> {
        let call = Call::get(UPDATE_GROUP, format!("{group}/{method}"));
        let call = Call { method: Method::POST, body: Some(body), ..call }.with("requestId", &request_id());
        let missing = |what: &str| call.error(ErrorKind::Refused, format!("{method}: {what} was not found"));
        let mut operation: Operation = self.send(&call).await?.ok_or_else(|| missing(group))?;

        let location = group.split_once("/instanceGroupManagers/").map_or(group, |(location, _)| location);
        let action =
            if location.contains("/regions/") { "compute.regionOperations.get" } else { "compute.zoneOperations.get" };
        let poll = Call::get(action, format!("{location}/operations/{}", operation.name));
        let started = Instant::now();
        while operation.status != "DONE" {
            if started.elapsed() >= OPERATION_TIMEOUT {
                let message = format!("gave up waiting for {method}, which is {}", poll.path);
                return Err(call.error(ErrorKind::Unavailable, message));
            }
            sleep(OPERATION_POLL).await;
            operation = self.send(&poll).await?.ok_or_else(|| missing(&poll.path))?;
        }
        let Some(errors) = operation.error else { return Ok(()) };
        let kind = match operation.http_error_status_code {
            Some(403) if errors.errors.iter().any(|it| it.code.contains("PERMISSION")) => ErrorKind::Denied,
            Some(500..) => ErrorKind::Unavailable,
            _ => ErrorKind::Refused,
        };
        Err(call.error(kind, format!("{method}: {}", errors.text())))
    }

    async fn attempt(&self, call: &Call) -> Result<Option<Vec<u8>>> {
        let _slot = self.slots.acquire().await;
        let mut url = self.endpoint.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(call.path.split('/'));
        }
        let request = self.http.request(call.method.clone(), url).query(&call.query);
        let request = match &call.body {
            Some(body) => request.json(body),
            // Google's front end refuses a POST that does not give its length.
            None if call.method == Method::POST => request.header(http::header::CONTENT_LENGTH, 0),
            None => request,
        };
        let lost = |cause: reqwest::Error| {
            let late = cause.is_timeout().then(|| format!("no answer within {} s", REQUEST_TIMEOUT.as_secs()));
            call.error(ErrorKind::Unavailable, late.unwrap_or_else(|| retry::root_cause(&cause)))
        };
        let reply = request.headers(self.tokens.headers().await?).send().await.map_err(lost)?;
        let status = reply.status();
        let body = reply.bytes().await.map_err(lost)?;
        if status.is_success() {
            return Ok(Some(body.into()));
        }
        let refusal = serde_json::from_slice::<Refusal>(&body).ok().map(|it| it.error);
        let reasons: Vec<&str> = refusal.iter().flat_map(|it| &it.errors).map(|it| it.reason.as_str()).collect();
        // A 404 from a proxy or a wrong endpoint says nothing about the resource.
        if status == StatusCode::NOT_FOUND && reasons.contains(&"notFound") {
            return Ok(None);
        }
        let kind = kind_of(status, &reasons);
        Err(call.error(kind, refusal.map_or_else(|| format!("HTTP {status} for {}", call.path), |it| it.message)))
    }
}

fn kind_of(status: StatusCode, reasons: &[&str]) -> ErrorKind {
    let because = |wanted: &[&str]| reasons.iter().any(|reason| wanted.contains(reason));
    match status.as_u16() {
        401 => ErrorKind::Credentials,
        403 if because(&["rateLimitExceeded", "userRateLimitExceeded"]) => ErrorKind::Throttled,
        403 if because(&["quotaExceeded", "accessNotConfigured"]) => ErrorKind::Refused,
        403 => ErrorKind::Denied,
        429 => ErrorKind::Throttled,
        408 | 500.. => ErrorKind::Unavailable,
        _ => ErrorKind::Refused,
    }
}

/// Parses an endpoint. Plain HTTP is allowed only on loopback, because requests carry a token.
fn endpoint(text: &str) -> Option<Url> {
    let url = Url::parse(text).ok()?;
    let host = url.host_str()?.trim_matches(['[', ']']);
    let local = host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback());
    (url.scheme() == "https" || (url.scheme() == "http" && local)).then_some(url)
}

/// A version 4 UUID.
fn request_id() -> String {
    let (a, b, c) = (fastrand::u32(..), fastrand::u16(..), fastrand::u16(..0x1000));
    format!("{a:08x}-{b:04x}-4{c:03x}-{:04x}-{:012x}", fastrand::u16(0x8000..0xc000), fastrand::u64(..1 << 48))
}
