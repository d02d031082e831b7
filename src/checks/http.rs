//! An HTTP call as a check, and the requests that a query shares with it.

use std::ffi::OsStr;
use std::time::Duration;

use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Client, Method, StatusCode, Url, redirect};
use serde_json::{Value, json};

use super::secrets::Secrets;
use super::{Asker, Obstacle, Question, with_words};
use crate::model::check::placeholders::{self, Values};
use crate::model::check::{Answer, Endpoint, Text};
use crate::retry::root_cause;

const CONNECT_WITHIN: Duration = Duration::from_secs(10);
const MOST_READ: usize = 64 << 10;

pub async fn ask(
    asker: &Asker<'_>,
    endpoint: &Endpoint,
    posts: bool,
    question: &Question<'_>,
) -> Result<Answer, Obstacle> {
    let mut call = Call::to(asker, endpoint, question.values)?;
    let reply = match call.send(posts.then(|| json!(question.facts)), MOST_READ).await {
        Ok(reply) => reply,
        Err(cause) => return Ok(Answer::Unknown(cause)),
    };
    let said = call.describe(&reply);
    Ok(match reply.status.as_u16() {
        200..=299 if reply.asks_for_password() => Answer::Unknown(format!("{said}, but with a login page")),
        200..=299 => Answer::Passed,
        // These are about the request, and say nothing of the node.
        ..=199 | 300..=399 | 401 | 403 | 407 | 408 | 429 => Answer::Unknown(said),
        _ => Answer::Failed(said),
    })
}

/// A request with its secrets filled in.
pub struct Call<'a> {
    client: &'a Client,
    pub url: Url,
    headers: HeaderMap,
    pub secrets: Secrets,
}

pub struct Reply {
    pub status: StatusCode,
    is_html: bool,
    pub body: String,
    /// There was more than was read.
    pub is_cut: bool,
}

impl<'a> Call<'a> {
    pub fn to(asker: &'a Asker<'_>, endpoint: &Endpoint, values: Values) -> Result<Self, Obstacle> {
        let variable = |name: &str| {
            let value = asker.setting.environment.get(OsStr::new(name)).and_then(|it| it.to_str()).map(str::trim);
            value.filter(|value| !value.is_empty()).map(str::to_owned).ok_or_else(|| Obstacle {
                what: format!("the environment variable {name} is unset or empty"),
                hint: "set it where poolwright runs; in a workflow, under the step's `env`",
            })
        };
        let text = |text: &Text| match text {
            Text::Written(text) => Ok(text.clone()),
            Text::FromEnv(name) => variable(name),
        };
        let url = placeholders::in_url(&text(&endpoint.url)?, values).ok().and_then(|url| Url::parse(&url).ok());
        let url = url.filter(|url| ["http", "https"].contains(&url.scheme())).ok_or_else(|| Obstacle {
            what: format!("{endpoint} is not an http or https URL"),
            hint: "check the variable's value",
        })?;
        let mut given = Vec::new();
        for (name, value) in &endpoint.headers {
            given.push((name.as_str(), text(value)?));
        }
        if let Some(name) = &endpoint.token {
            given.push((AUTHORIZATION.as_str(), format!("Bearer {}", variable(name)?)));
        }
        let headers = given.into_iter().map(|(name, value)| header(name, &value)).collect::<Result<_, _>>()?;
        let client = asker.client.get_or_init(client).as_ref().map_err(|cause| Obstacle {
            what: format!("could not set up HTTPS: {cause}"),
            hint: "install the system's certificates, or name a bundle with SSL_CERT_FILE",
        })?;
        Ok(Self { client, url, headers, secrets: Secrets::of(&asker.setting) })
    }

    /// A POST of `body`, or without one a GET. It reads about `most` bytes of the reply.
    pub async fn send(&mut self, body: Option<Value>, most: usize) -> Result<Reply, String> {
        let exchange = async {
            let request = match &body {
                Some(body) => self.client.request(Method::POST, self.url.clone()).json(body),
                None => self.client.request(Method::GET, self.url.clone()),
            };
            let request = request.headers(self.headers.clone()).build()?;
            // A user and password in the URL have become this header, which a server may echo.
            if let Some(Ok(value)) = request.headers().get(AUTHORIZATION).map(HeaderValue::to_str) {
                self.secrets.add(value, "[redacted]");
            }
            let mut response = self.client.execute(request).await?;
            let kind = response.headers().get(CONTENT_TYPE).and_then(|it| it.to_str().ok());
            let (is_html, mut bytes) = (kind.is_some_and(|kind| kind.contains("html")), Vec::new());
            while bytes.len() <= most
                && let Some(chunk) = response.chunk().await?
            {
                bytes.extend_from_slice(&chunk);
            }
            let body = String::from_utf8_lossy(&bytes).into_owned();
            Ok(Reply { status: response.status(), is_html, body, is_cut: bytes.len() > most })
        };
        let reply: reqwest::Result<Reply> = exchange.await;
        reply.map_err(|error| format!("no answer: {}", self.secrets.start_of(&root_cause(&error.without_url()))))
    }

    /// The status, and the start of a body that is short and plain.
    pub fn describe(&self, reply: &Reply) -> String {
        let lead = format!("HTTP {}", reply.status.as_u16());
        if reply.status.is_redirection() {
            format!("{lead}, a redirect, which is not followed")
        } else if reply.is_html || reply.body.len() > MOST_READ {
            lead
        } else {
            with_words(lead, &self.secrets.start_of(&reply.body))
        }
    }
}

impl Reply {
    fn asks_for_password(&self) -> bool {
        self.is_html && self.body.to_lowercase().replace(['"', '\''], "").contains("type=password")
    }
}

fn header(name: &str, value: &str) -> Result<(HeaderName, HeaderValue), Obstacle> {
    let (Ok(known), Ok(mut value)) = (HeaderName::try_from(name), HeaderValue::from_str(value)) else {
        let what = format!("the value for the header {name} has a line break or a control character");
        return Err(Obstacle { what, hint: "check the variable's value" });
    };
    value.set_sensitive(true);
    Ok((known, value))
}

fn client() -> Result<Client, String> {
    // A drain may have moved the server, so no connection is kept.
    let builder = Client::builder().redirect(redirect::Policy::none()).pool_max_idle_per_host(0);
    let builder = builder.user_agent(concat!("poolwright/", env!("CARGO_PKG_VERSION"))).connect_timeout(CONNECT_WITHIN);
    builder.build().map_err(|cause| root_cause(&cause))
}
