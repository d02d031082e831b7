//! Secrets that were written into a check, where a plan would show them.

use std::sync::LazyLock;

use regex_lite::Regex;

use crate::config::file::{Check, CheckEndpoint};

/// A password in a URL, or a value for a flag, a parameter or a header that is named as secrets are.
static CARRIES_ONE: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let ways = [
        r"://[^/?@\s]*:[^/?@\s$][^/?@\s]*@",
        r#"(^|[-_?&\s])(password|passwd|secret|token|api[-_]?key|sig)=[^\s$"'&{]"#,
        r"authorization: *(bearer|basic) +[a-z0-9]",
        r"hooks\.slack\.com/services/[a-z0-9]",
    ];
    Regex::new(&format!("(?i){}", ways.join("|"))).ok()
});

fn carries_one(text: &str) -> bool {
    CARRIES_ONE.as_ref().is_some_and(|pattern| pattern.is_match(text))
}

/// The key that holds one, and what to do.
pub fn written_in(check: &Check) -> Option<(String, &'static str)> {
    if check.command.iter().flatten().any(|word| carries_one(word)) {
        return Some(("command".to_owned(), "have a script read it from the environment, which the command inherits"));
    }
    if !check.secrets_from_env.iter().all(|name| is_variable(name)) {
        return Some(("secretsFromEnv".to_owned(), NAME_ONE));
    }
    let http = check.http.iter().map(|it| ("http", &it.endpoint));
    let mut endpoints = http.chain(check.prometheus.iter().map(|it| ("prometheus", &it.endpoint)));
    endpoints.find_map(|(kind, endpoint)| in_endpoint(endpoint).map(|(key, hint)| (format!("{kind}.{key}"), hint)))
}

fn in_endpoint(endpoint: &CheckEndpoint) -> Option<(&'static str, &'static str)> {
    let has_user =
        |url: &str| url.split('/').nth(2).and_then(|it| it.split('?').next()).is_some_and(|it| it.contains('@'));
    if endpoint.url.as_deref().is_some_and(|url| has_user(url) || carries_one(url)) {
        return Some(("url", "put the whole URL in an environment variable, and name that with urlFromEnv"));
    }
    let is_secret = |name: &String| {
        let name = name.to_lowercase();
        ["authorization", "cookie", "token", "secret", "password", "api-key", "apikey"]
            .iter()
            .any(|it| name.ends_with(it))
    };
    if endpoint.headers.keys().any(is_secret) {
        return Some(("headers", "put the value in an environment variable, and name that under headersFromEnv"));
    }
    let single = [("urlFromEnv", &endpoint.url_from_env), ("bearerTokenFromEnv", &endpoint.bearer_token_from_env)];
    let single = single.into_iter().filter_map(|(key, name)| Some((key, name.as_ref()?)));
    let mut named = single.chain(endpoint.headers_from_env.values().map(|name| ("headersFromEnv", name)));
    let (key, _) = named.find(|(_, name)| !is_variable(name))?;
    Some((key, NAME_ONE))
}

const NAME_ONE: &str = "write the name of an environment variable here, such as SMOKE_TOKEN, with no `$`";

/// Many a token would do as a variable's name, but no name has such a long run of small letters and digits.
fn is_variable(name: &str) -> bool {
    let is_random = |part: &str| {
        part.len() >= 20 && part.contains(|it: char| it.is_ascii_digit()) && part.contains(char::is_lowercase)
    };
    name.starts_with(|it: char| !it.is_ascii_digit())
        && name.chars().all(|it| it.is_ascii_alphanumeric() || it == '_')
        && !name.split('_').any(is_random)
}
