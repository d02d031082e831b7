//! Posting a message. The URL is a credential, so no error or log line may hold any part of it.

use std::time::Duration;

use async_trait::async_trait;
use backon::Retryable as _;
use reqwest::header::RETRY_AFTER;
use reqwest::{Client, Url};
use serde_json::Value;
use tracing::instrument::WithSubscriber as _;
use tracing::subscriber::NoSubscriber;

use super::message::Message;
use super::slack;
use crate::config::file::{Notification, NotificationFormat};
use crate::retry;

const ATTEMPTS: usize = 3;
const CONNECT_WITHIN: Duration = Duration::from_secs(3);

/// A longer `Retry-After` leaves the message to the next run.
const LONGEST_PAUSE: Duration = Duration::from_secs(3);

/// A shorter path, such as `/hook`, is no secret, and may be a part of other words.
const SHORTEST_SECRET: usize = 12;

const SLACK_HOSTS: [&str; 2] = ["hooks.slack.com", "hooks.slack-gov.com"];

/// Errors say why, in words that follow a colon.
#[async_trait(?Send)]
pub trait Courier {
    /// Whether there is anywhere to post to.
    fn check(&self, hook: &Notification) -> Result<(), String>;

    /// The caller sets the deadline.
    async fn post(&self, hook: &Notification, message: &Message) -> Result<(), String>;

    /// `text` without the hook's URL, which a check's output could hold.
    fn redact(&self, _hook: &Notification, text: String) -> String {
        text
    }
}

/// Posts to the URLs that are in the environment.
pub struct Http;

pub fn written_url(hook: &Notification) -> Option<String> {
    std::env::var(&hook.url_from_env).ok().map(|url| url.trim().to_owned()).filter(|url| !url.is_empty())
}

fn url(hook: &Notification) -> Result<Url, String> {
    let written = written_url(hook).ok_or("the variable is not set, or is empty")?;
    let url = Url::parse(&written).ok().filter(|url| ["https", "http"].contains(&url.scheme()));
    Ok(url.ok_or("the variable does not hold an https:// or http:// URL")?)
}

#[async_trait(?Send)]
impl Courier for Http {
    fn check(&self, hook: &Notification) -> Result<(), String> {
        url(hook).map(drop)
    }

    async fn post(&self, hook: &Notification, message: &Message) -> Result<(), String> {
        let url = url(hook)?;
        let is_slack = url.host_str().is_some_and(|host| SLACK_HOSTS.contains(&host));
        let body = if hook.format.map_or(is_slack, |format| format == NotificationFormat::Slack) {
            slack::body(message)
        } else {
            serde_json::to_value(message).map_err(|cause| cause.to_string())?
        };
        // The HTTP libraries log the host.
        post(&url, &body).with_subscriber(NoSubscriber::new()).await
    }

    fn redact(&self, hook: &Notification, text: String) -> String {
        hide(&written_url(hook).unwrap_or_default(), text)
    }
}

fn hide(url: &str, text: String) -> String {
    let parsed = Url::parse(url).ok();
    let secrets = [url].into_iter().chain(parsed.as_ref().map(Url::path)).filter(|it| it.len() >= SHORTEST_SECRET);
    secrets.fold(text, |text, secret| text.replace(secret, "(hidden)"))
}

struct Refusal {
    why: String,
    /// The least pause before another attempt; `None` if there is no use in one.
    again_after: Option<Duration>,
}

async fn post(url: &Url, body: &Value) -> Result<(), String> {
    let client = Client::builder()
        .user_agent(concat!("poolwright/", env!("CARGO_PKG_VERSION")))
        .redirect(reqwest::redirect::Policy::none())
        .connect_timeout(CONNECT_WITHIN)
        .pool_max_idle_per_host(0)
        .build()
        .map_err(|cause| format!("could not set up HTTPS: {}", retry::root_cause(&cause)))?;
    let pause = |refusal: &Refusal, backoff: Option<Duration>| {
        Some(backoff?.max(refusal.again_after.filter(|asked| *asked <= LONGEST_PAUSE)?))
    };
    (|| attempt(&client, url, body)).retry(retry::backoff(ATTEMPTS)).adjust(pause).await.map_err(|it| it.why)
}

/// The reply's body is never read, since it may repeat the URL.
async fn attempt(client: &Client, url: &Url, body: &Value) -> Result<(), Refusal> {
    let reply = client.post(url.clone()).json(body).send().await.map_err(|cause| {
        let why = retry::root_cause(&cause.without_url());
        // A certificate's names may differ from the host by a wildcard alone.
        let why =
            if why.contains("not valid for name") { "its certificate is for another name".to_owned() } else { why };
        Refusal { why: why.replace(url.host_str().unwrap_or("//"), "(hidden)"), again_after: Some(Duration::ZERO) }
    })?;
    let status = reply.status();
    if status.is_success() {
        return Ok(());
    }
    let asked = reply.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.trim().parse().ok());
    let passes = status.is_server_error() || [408, 429].contains(&status.as_u16());
    let note = if status.is_redirection() { ", and redirects are not followed" } else { "" };
    let again_after = passes.then(|| Duration::from_secs(asked.unwrap_or(0)));
    Err(Refusal { why: format!("the webhook answered with HTTP {}{note}", status.as_u16()), again_after })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_that_repeats_the_url_or_its_path_loses_it() {
        let url = "https://hooks.example/services/s3cret";
        assert_eq!(hide(url, format!("{url} or /services/s3cret")), "(hidden) or (hidden)");
        assert_eq!(hide("https://hooks.example/", "a/b".to_owned()), "a/b");
    }
}
