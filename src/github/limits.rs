//! What a reply's headers ask of the next request: when to send it, and where.

use std::time::Duration;

use reqwest::Url;
use reqwest::header::HeaderMap;

/// What GitHub asks for when a secondary limit names no time.
const UNSTATED_WAIT: Duration = Duration::from_secs(60);

/// How long to wait, if this reply is a rate limit. `now` is in seconds since 1970.
pub fn wait(status: u16, headers: &HeaderMap, message: &str, now: u64) -> Option<Duration> {
    let number = |name| headers.get(name)?.to_str().ok()?.trim().parse::<u64>().ok();
    if status != 403 && status != 429 {
        return None;
    }
    let reset = number("x-ratelimit-reset").filter(|_| number("x-ratelimit-remaining") == Some(0));
    let stated = number("retry-after").or(reset.map(|reset| reset.saturating_sub(now)));
    // Without headers, only the message tells a secondary rate limit from a missing permission.
    let limited = status == 429 || message.to_lowercase().contains("rate limit");
    stated.map(|seconds| Duration::from_secs(seconds.max(1))).or(limited.then_some(UNSTATED_WAIT))
}

/// The page after `current`. Requests carry the token, so only the query of a link to another host is used.
pub fn next_page(current: &Url, headers: &HeaderMap) -> Option<Url> {
    let values = headers.get_all("link").into_iter().filter_map(|value| value.to_str().ok());
    let mut links = values.flat_map(|value| value.split('<')).filter_map(|link| link.split_once('>'));
    let (target, _) = links.find(|(_, parameters)| parameters.replace('"', "").contains("rel=next"))?;
    let next = current.join(target).ok()?;
    if next.origin() == current.origin() {
        return Some(next);
    }
    let mut ours = current.clone();
    ours.set_query(next.query());
    Some(ours)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn headers(pairs: &[(&'static str, &str)]) -> HeaderMap {
        pairs.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect()
    }

    #[test]
    fn each_kind_of_limit_gives_its_wait_and_a_missing_permission_none() {
        let seconds =
            |status, pairs: &[_], message| wait(status, &headers(pairs), message, 1000).map(|it| it.as_secs());
        let reset = ("x-ratelimit-reset", "1030");
        assert_eq!(seconds(403, &[("x-ratelimit-remaining", "0"), reset], ""), Some(30));
        assert_eq!(seconds(429, &[("retry-after", "7"), ("x-ratelimit-remaining", "0"), reset], ""), Some(7));
        assert_eq!(seconds(403, &[], "You have exceeded a secondary rate limit"), Some(60));
        assert_eq!(seconds(403, &[("x-ratelimit-remaining", "9"), reset], "Resource not accessible"), None);
        assert_eq!(seconds(200, &[("x-ratelimit-remaining", "0"), reset], ""), None);
    }

    #[test]
    fn paging_never_leaves_the_api_host() {
        let current = Url::parse("https://api.example/a?page=1").unwrap();
        let next = |link| next_page(&current, &headers(&[("link", link)])).map(String::from);
        let both = r#"<https://api.example/b?page=9>; rel="last", <https://api.example/b?page=2>; rel="next""#;
        assert_eq!(next(both).unwrap(), "https://api.example/b?page=2");
        assert_eq!(next(r#"<https://other.example/b?page=2>; rel="next""#).unwrap(), "https://api.example/a?page=2");
        assert_eq!(next(r#"<https://api.example/a?page=1>; rel="prev""#), None);
    }
}
