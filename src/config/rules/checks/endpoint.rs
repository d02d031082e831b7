//! Requests that could not be sent.

use http::{HeaderName, HeaderValue};
use reqwest::Url;

use super::placeholder_hint;
use crate::config::file::CheckEndpoint;
use crate::config::problems::quoted;
use crate::config::rules::{Section, repeats};
use crate::model::check::placeholders::{self, SAMPLE};

pub fn check(endpoint: &CheckEndpoint, path: &str, section: &mut Section) {
    if endpoint.url.is_some() == endpoint.url_from_env.is_some() {
        let hint = "use urlFromEnv for a URL that is a secret, and otherwise url";
        section.depending_on(&["url", "urlFromEnv"]).error(path, "this needs exactly one of url and urlFromEnv", hint);
    }
    if let Some((message, hint)) = endpoint.url.as_deref().and_then(url_fault) {
        section.error(&format!("{path}.url"), message, hint);
    }
    let written = endpoint.headers.keys().map(|name| ("headers", name));
    let headers = Vec::from_iter(written.chain(endpoint.headers_from_env.keys().map(|name| ("headersFromEnv", name))));
    let repeated = Vec::from_iter(repeats(headers.iter().map(|(_, name)| name.to_lowercase())).map(|(place, _)| place));
    for (place, (map, name)) in headers.into_iter().enumerate() {
        let is_unsendable = |value: &String| HeaderValue::from_str(value).is_err();
        let (fault, hint) = match HeaderName::try_from(name).as_ref().map(HeaderName::as_str) {
            Err(_) => ("is not a header's name", "use letters, digits and hyphens"),
            Ok("content-length" | "transfer-encoding") => ("is set by poolwright", "remove it"),
            Ok("authorization") if endpoint.bearer_token_from_env.is_some() => {
                ("is set by bearerTokenFromEnv too", "remove one of them")
            }
            Ok(_) if repeated.contains(&place) => ("is given twice", "remove one of them"),
            Ok(_) if endpoint.headers.get(name).is_some_and(is_unsendable) => {
                ("has a line break or a control character", "write its value on one line")
            }
            Ok(_) if endpoint.headers.get(name).is_some_and(|value| placeholders::any_in(value)) => {
                ("has a placeholder, which is not filled in there", "put it in the URL's path or query")
            }
            Ok(_) => continue,
        };
        section.key_error(&format!("{path}.{map}"), name, format!("{} {fault}", quoted(name)), hint);
    }
}

fn url_fault(url: &str) -> Option<(String, String)> {
    if url.starts_with('$') || url.contains("${") {
        return Some(("variables are not expanded in a URL".to_owned(), "name one with urlFromEnv".to_owned()));
    }
    let filled = match placeholders::in_url(url, SAMPLE) {
        Ok(filled) => filled,
        Err(fault) => return Some((fault, placeholder_hint("https://example.com/nodes/{{node}}"))),
    };
    let fault = match Url::parse(&filled) {
        _ if !url.starts_with("http://") && !url.starts_with("https://") => {
            "it starts with neither http:// nor https://".to_owned()
        }
        _ if filled.contains(char::is_whitespace) => "it has a space or a line break".to_owned(),
        Err(cause) => cause.to_string(),
        Ok(_) => return None,
    };
    Some((format!("this is not a URL: {fault}"), "write one such as http://prometheus.monitoring:9090".to_owned()))
}
