//! An HTTP call as a check, and the requests that a query shares with it.

use std::error::Error;
use std::time::Duration;

use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Client, ClientBuilder, Method, StatusCode, Url, redirect};
use serde_json::{Value, json};
use tower::BoxError;
use tower::util::MapResultLayer;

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
    let reply = match call.send(posts.then(|| json!(question.facts)), MOST_READ).await? {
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
        let variable = |name: &str| super::variable(&asker.setting.environment, name);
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
        let client = asker
            .client
            .get_or_init(|| builder().build().map_err(|it| no_https(&it)))
            .as_ref()
            .map_err(Clone::clone)?;
        Ok(Self { client, url, headers, secrets: Secrets::of(&asker.setting) })
    }

    /// A POST of `body`, or without one a GET. It reads about `most` bytes of the reply, or says why there was none.
    pub async fn send(&mut self, body: Option<Value>, most: usize) -> Result<Result<Reply, String>, Obstacle> {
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
        let error = match reply {
            Ok(reply) => return Ok(Ok(reply)),
            Err(error) => error.without_url(),
        };
        let cause = self.secrets.start_of(&root_cause(&error));
        if is_about_certificate(&error) {
            let hint =
                "use a name that the certificate has, and add a private authority to the system's or to SSL_CERT_FILE";
            return Err(Obstacle { what: format!("the server is not trusted: {cause}"), hint });
        }
        Ok(Err(format!("no answer: {cause}")))
    }

    /// Shakes hands with an HTTPS server and hangs up, to find a certificate that is not trusted. No request is sent.
    pub async fn try_certificate(self) -> Result<(), Obstacle> {
        fn hang_up<T>(connection: Result<T, BoxError>) -> Result<T, BoxError> {
            connection.and(Err("hung up".into()))
        }
        if self.url.scheme() != "https" {
            return Ok(());
        }
        let client = builder().connector_layer(MapResultLayer::new(hang_up)).build().map_err(|it| no_https(&it))?;
        Call { client: &client, ..self }.send(None, 0).await.map(drop)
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

fn is_about_certificate(error: &(dyn Error + 'static)) -> bool {
    // The `source` of an I/O error skips the error that it wraps.
    let inner = match error.downcast_ref::<std::io::Error>() {
        Some(error) => error.get_ref().map(|it| it as &(dyn Error + 'static)),
        None => error.source(),
    };
    matches!(error.downcast_ref(), Some(rustls::Error::InvalidCertificate(_)))
        || inner.is_some_and(is_about_certificate)
}

fn header(name: &str, value: &str) -> Result<(HeaderName, HeaderValue), Obstacle> {
    let (Ok(known), Ok(mut value)) = (HeaderName::try_from(name), HeaderValue::from_str(value)) else {
        let what = format!("the value for the header {name} has a line break or a control character");
        return Err(Obstacle { what, hint: "check the variable's value" });
    };
    value.set_sensitive(true);
    Ok((known, value))
}

fn builder() -> ClientBuilder {
    // A drain may have moved the server, so no connection is kept.
    let builder = Client::builder().redirect(redirect::Policy::none()).pool_max_idle_per_host(0);
    builder.user_agent(concat!("poolwright/", env!("CARGO_PKG_VERSION"))).connect_timeout(CONNECT_WITHIN)
}

fn no_https(cause: &reqwest::Error) -> Obstacle {
    Obstacle {
        what: format!("could not set up HTTPS: {}", root_cause(cause)),
        hint: "install the system's certificates, or name a bundle with SSL_CERT_FILE",
    }
}
