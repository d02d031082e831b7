//! Requests to the REST API, with its paging and its rate limits.

use std::collections::HashSet;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use backon::Retryable as _;
use reqwest::header::{ACCEPT, HeaderMap};
use reqwest::{Method, Url};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Error, ErrorKind, Result, limits};
use crate::model::words;
use crate::retry;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
/// The longest total wait for rate limits in one request. The hourly limit can ask for longer than a job can wait.
const LONGEST_WAIT: Duration = Duration::from_secs(300);
const ATTEMPTS: usize = 6;
pub const ATTEMPTS_AT_A_FAULT: usize = 3;
/// A workflow's token has 1,000 requests an hour.
const MOST_PAGES: usize = 1000;

pub struct Client {
    http: reqwest::Client,
    api: Url,
    token: Option<String>,
}

struct Reply {
    status: u16,
    headers: HeaderMap,
    body: Value,
}

impl Client {
    pub fn new(api: &str, token: Option<String>) -> Result<Self> {
        let api = Url::parse(api).map_err(|cause| Error::new(format!("GITHUB_API_URL is not a URL: {cause}")))?;
        let http = reqwest::Client::builder()
            .user_agent(concat!("poolwright/", env!("CARGO_PKG_VERSION")))
            .timeout(REQUEST_TIMEOUT)
            .build()
            .map_err(|cause| Error::new(format!("could not set up HTTPS: {}", retry::root_cause(&cause))))?;
        Ok(Self { http, api, token })
    }

    /// `path` under the API's root, which has a path of its own on GitHub Enterprise Server and Gitea.
    pub fn url(&self, path: &str, query: &[(&str, &str)]) -> Url {
        let mut url = self.api.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(path.split('/'));
        }
        if !query.is_empty() {
            url.query_pairs_mut().extend_pairs(query);
        }
        url
    }

    /// `url`, if the token may be sent there.
    pub fn own(&self, url: &str) -> Option<Url> {
        Url::parse(url).ok().filter(|url| url.origin() == self.api.origin())
    }

    pub async fn get(&self, url: Url) -> Result<Value> {
        Ok(self.send(Method::GET, &url, None, ATTEMPTS_AT_A_FAULT).await?.body)
    }

    /// For a request that is safe to repeat.
    pub async fn write(&self, method: Method, url: Url, body: &Value) -> Result<Value> {
        self.signed(method, &url, body, ATTEMPTS_AT_A_FAULT).await
    }

    /// Sends a POST without retrying a fault: after [`ErrorKind::Unavailable`] it may have succeeded anyway.
    pub async fn create(&self, url: &Url, body: &Value) -> Result<Value> {
        self.signed(Method::POST, url, body, 1).await
    }

    async fn signed(&self, method: Method, url: &Url, body: &Value, attempts: usize) -> Result<Value> {
        if self.token.is_none() {
            return Err(Error { message: "there is no github-token".to_owned(), kind: ErrorKind::Forbidden });
        }
        Ok(self.send(method, url, Some(body), attempts).await?.body)
    }

    /// Every page of a list.
    pub async fn list<T: DeserializeOwned>(&self, first: Url) -> Result<Vec<T>> {
        let (mut items, mut seen, mut next) = (Vec::new(), HashSet::new(), Some(first));
        while let Some(url) = next {
            if seen.len() >= MOST_PAGES || !seen.insert(url.clone()) {
                return Err(Error::new(format!("the pages of {} do not end", url.path())));
            }
            let reply = self.send(Method::GET, &url, None, ATTEMPTS_AT_A_FAULT).await?;
            next = limits::next_page(&url, &reply.headers);
            let page = serde_json::from_value::<Vec<T>>(reply.body);
            items.extend(page.map_err(|_| Error::new(format!("GET {} did not give a list", url.path())))?);
        }
        Ok(items)
    }

    async fn send(&self, method: Method, url: &Url, body: Option<&Value>, attempts_at_a_fault: usize) -> Result<Reply> {
        let (mut faults, mut waited) = (0, Duration::ZERO);
        let pause = |refusal: &Refusal, backoff: Option<Duration>| match refusal {
            Refusal::RateLimit(wait) => {
                waited = waited.saturating_add(*wait);
                backoff.and(Some(*wait)).filter(|_| waited <= LONGEST_WAIT)
            }
            Refusal::Other(ErrorKind::Unavailable, _) => {
                faults += 1;
                backoff.filter(|_| faults < attempts_at_a_fault)
            }
            Refusal::Other(..) => None,
        };
        let attempt = || async { accept(self.attempt(method.clone(), url, body).await) };
        attempt.retry(retry::backoff(ATTEMPTS)).adjust(pause).await.map_err(|refusal| {
            let (kind, why) = match refusal {
                Refusal::RateLimit(wait) => {
                    (ErrorKind::RateLimited, format!("the rate limit lasts another {}", words::span(wait.as_secs())))
                }
                Refusal::Other(kind, why) => (kind, why),
            };
            Error { message: format!("{method} {} failed: {why}", url.path()), kind }
        })
    }

    async fn attempt(&self, method: Method, url: &Url, body: Option<&Value>) -> reqwest::Result<Reply> {
        let mut request = self.http.request(method, url.clone()).header(ACCEPT, "application/vnd.github+json");
        if let Some(token) = &self.token {
            request = request.bearer_auth(token);
        }
        if let Some(body) = body {
            request = request.json(body);
        }
        let response = request.send().await?;
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        Ok(Reply { status, headers, body: serde_json::from_slice(&response.bytes().await?).unwrap_or_default() })
    }
}

/// Why one attempt gave no reply that can be used.
enum Refusal {
    RateLimit(Duration),
    Other(ErrorKind, String),
}

fn accept(reply: reqwest::Result<Reply>) -> std::result::Result<Reply, Refusal> {
    let (kind, why) = match reply {
        Ok(Reply { status: 200 | 201, body: Value::Null, .. }) => {
            (ErrorKind::Unavailable, "the reply is not JSON".to_owned())
        }
        Ok(reply) if (200..300).contains(&reply.status) => return Ok(reply),
        Ok(Reply { status, headers, body }) => {
            let message = body["message"].as_str().unwrap_or_default();
            let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
            if let Some(wait) = limits::wait(status, &headers, message, now) {
                return Err(Refusal::RateLimit(wait));
            }
            let why = format!("HTTP {status} {message}").trim_end().to_owned();
            match status {
                401 => (ErrorKind::Unauthorized, format!("{why}; github-token has expired or is not valid")),
                403 => (ErrorKind::Forbidden, why),
                404 | 410 => (ErrorKind::NotFound, why),
                500.. => (ErrorKind::Unavailable, why),
                _ => (ErrorKind::Other, why),
            }
        }
        Err(cause) if cause.is_timeout() => {
            (ErrorKind::Unavailable, format!("no answer within {} s", REQUEST_TIMEOUT.as_secs()))
        }
        Err(cause) => (ErrorKind::Unavailable, retry::root_cause(&cause)),
    };
    Err(Refusal::Other(kind, why))
}
