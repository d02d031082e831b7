//! A message as Slack's blocks. All that comes from a file, a cloud or a check goes in as plain text.

use serde_json::{Value, json};

use super::message::Message;
use crate::model::words;
use crate::render::escape;

/// Slack's limits, in characters.
const HEADER: usize = 150;
const SECTION: usize = 3000;

/// Slack also refuses blocks that are too long in all, from about 13,000 characters.
const POOLS_SHOWN: usize = 5;
const PER_PART: usize = 700;

pub fn body(message: &Message) -> Value {
    let commit = message.commit.as_deref().map(|id| id.get(..7).unwrap_or(id));
    let commit = commit.map(|id| format!(" at {id}{}", if message.uncommitted { ", with edits" } else { "" }));
    let origin = prose(&format!("{}{} ({})", message.file, commit.unwrap_or_default(), message.region), PER_PART);

    let mut parts = Vec::new();
    for pool in message.pools.iter().take(POOLS_SHOWN) {
        let changes = pool.changes.iter().map(|change| format!("• {}", inert(change))).collect::<Vec<_>>().join("\n");
        let why = prose(&format!("{}: {}", pool.name, pool.reason), PER_PART);
        parts.push(format!("{why}\n{}", escaped(&changes, PER_PART)).trim_end().to_owned());
    }
    match message.pools.len() {
        0 => parts.push(prose(&message.reason, 2 * PER_PART)),
        count if count > POOLS_SHOWN => parts.push(format!("And {}.", words::count(count - POOLS_SHOWN, "more pool"))),
        _ => {}
    }
    // Half a command could do something else than the whole.
    let next = Some(escaped(&format!("Next: {}", escape::line(&message.next_command)), usize::MAX))
        .filter(|next| next.encode_utf16().count() <= SECTION)
        .unwrap_or_else(|| "The next command names too many pools to be shown here.".to_owned());

    let plain = |text: &str| json!({"type": "plain_text", "text": text, "emoji": false});
    let mut context = vec![plain(&origin)];
    context.extend(message.run_url.as_ref().filter(|url| url.len() <= PER_PART).map(|url| {
        let link = format!("<{}|Open the run>", escaped(&url.replace('|', "%7C"), usize::MAX));
        json!({"type": "mrkdwn", "text": link, "verbatim": true})
    }));
    let mut blocks = vec![json!({"type": "header", "text": plain(&prose(&message.summary, HEADER))})];
    blocks.extend(parts.iter().chain([&next]).map(|part| json!({"type": "section", "text": plain(part)})));
    blocks.push(json!({"type": "context", "elements": context}));

    // What a phone's notification shows, and all that a server without blocks does.
    let (summary, why) = (prose(&message.summary, PER_PART), prose(&message.reason, PER_PART));
    let text = [summary, why, origin, next].join("\n");
    json!({"text": text, "blocks": blocks, "mrkdwn": false, "unfurl_links": false, "unfurl_media": false})
}

fn prose(text: &str, limit: usize) -> String {
    escaped(&inert(text), limit)
}

/// On one line, with a word joiner in whatever would be taken for a mention or a link.
fn inert(text: &str) -> String {
    let text = escape::line(text).replace("://", ":\u{2060}//").replace("www.", "www\u{2060}.");
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        let starts_word = !safe.ends_with(char::is_alphanumeric);
        safe.push(c);
        safe.extend((starts_word && matches!(c, '@' | '#')).then_some('\u{2060}'));
    }
    safe
}

/// With Slack's three control characters as entities, and cut between them to `limit` UTF-16 units.
fn escaped(text: &str, limit: usize) -> String {
    let (mut safe, mut length) = (String::new(), 0);
    for c in text.chars() {
        let piece = match c {
            '&' => "&amp;".to_owned(),
            '<' => "&lt;".to_owned(),
            '>' => "&gt;".to_owned(),
            _ => c.to_string(),
        };
        length += piece.encode_utf16().count();
        if length >= limit {
            safe.push('…');
            break;
        }
        safe.push_str(&piece);
    }
    safe
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::file::NotificationEvent;
    use crate::notify::message::Pool;

    fn message(text: &str, pools: usize) -> Message {
        let pool = Pool { name: text.into(), changes: vec![text.to_owned(); 3], reason: text.to_owned() };
        Message {
            format_version: 1,
            event: NotificationEvent::Stopped,
            time: jiff::Timestamp::UNIX_EPOCH,
            summary: text.to_owned(),
            cluster: "prod".to_owned(),
            region: "us-west-2".to_owned(),
            owner: "default".to_owned(),
            file: text.to_owned(),
            commit: Some("0123456789".to_owned()),
            uncommitted: false,
            run_url: None,
            pools: vec![pool; pools],
            reason: text.to_owned(),
            next_command: "poolwright apply -f 'a<b.yaml'".to_owned(),
        }
    }

    #[test]
    fn text_mentions_links_and_formats_nothing() {
        let hostile = "<!channel> <@U1> @here #general <https://evil.example|see> www.evil.example *bold*\nNext: rm";
        for pools in [0, 1] {
            let body = body(&message(hostile, pools));
            let sent = body.to_string();
            for live in ["<", ">", "@here", "#general", "://", "www.", "\\nNext: rm\"", "\"type\":\"mrkdwn\""] {
                assert!(!sent.replace("\\\\n", " ").contains(live), "{live} in {sent}");
            }
            assert!(sent.contains("&lt;!channel&gt;") && sent.contains("Next: poolwright apply -f 'a&lt;b.yaml'"));
            assert_eq!(body["mrkdwn"], false);
        }
    }

    #[test]
    fn the_longest_message_is_within_the_limits_and_has_no_half_command() {
        let long = "&🦀".repeat(5000);
        let body = body(&Message { next_command: format!("poolwright {long}"), ..message(&long, 200) });
        let length = |text: &Value| text.as_str().unwrap_or_default().encode_utf16().count();
        let lengths = Vec::from_iter(body["blocks"].as_array().unwrap().iter().map(|it| length(&it["text"]["text"])));
        assert!(lengths[0] <= HEADER && lengths.iter().all(|it| *it <= SECTION), "{lengths:?}");
        assert!(lengths.iter().sum::<usize>() < 12_000 && length(&body["text"]) < 4000);
        assert!(body.to_string().contains("And 195 more pools.") && !body.to_string().contains("Next:"));
    }

    #[test]
    fn the_run_is_the_only_link() {
        let body = body(&Message { run_url: Some("https://ci.example/1?a|b&c".to_owned()), ..message("x", 1) });
        assert_eq!(body["blocks"][3]["elements"][1]["text"], "<https://ci.example/1?a%7Cb&amp;c|Open the run>");
    }
}
