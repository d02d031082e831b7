//! Keeps text from files, clouds and clusters from acting on whatever displays it.

use std::fmt::Write;

/// `text` on one line, with everything that a terminal would obey spelled out.
///
/// A CI runner takes `##[` anywhere in a line as a command, so that is broken up too.
pub fn line(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        let reorders = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{2028}' | '\u{2029}');
        if c.is_control() || reorders {
            let _ = write!(safe, "{}", c.escape_default());
        } else {
            safe.push(c);
        }
    }
    safe.replace("##[", "## [")
}

/// `text` as a Markdown code span, which is safe in a table cell too.
pub fn code(text: &str) -> String {
    let text = line(text).replace('|', "\\|");
    let ticks = "`".repeat(longest_ticks(&text) + 1);
    let pad = if text.is_empty() || text.starts_with(['`', ' ']) || text.ends_with(['`', ' ']) { " " } else { "" };
    format!("{ticks}{pad}{text}{pad}{ticks}")
}

/// `text` as Markdown prose that formats nothing, links nothing and mentions nobody.
pub fn prose(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for c in line(text).chars() {
        match c {
            // An escaped @ or # still mentions or links; a word joiner after it does not.
            '@' => safe.push_str("@&#8288;"),
            '#' => safe.push_str("\\#&#8288;"),
            '<' => safe.push_str("&lt;"),
            '>' => safe.push_str("&gt;"),
            '&' => safe.push_str("&amp;"),
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '$' => safe.extend(['\\', c]),
            _ => safe.push(c),
        }
    }
    safe
}

/// `lines` in a code fence that none of them can close.
pub fn fence(language: &str, lines: &str) -> String {
    let ticks = "`".repeat(longest_ticks(lines).max(2) + 1);
    format!("{ticks}{language}\n{}\n{ticks}\n", lines.trim_end_matches('\n'))
}

fn longest_ticks(text: &str) -> usize {
    text.split(|c| c != '`').map(str::len).max().unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_cannot_steer_a_terminal_or_a_runner() {
        assert_eq!(line("a\u{1b}[2J\r\n::error::b ##[error]c"), "a\\u{1b}[2J\\r\\n::error::b ## [error]c");
    }

    #[test]
    fn backticks_cannot_close_a_span_or_a_fence() {
        assert_eq!(code("`a``"), "``` `a`` ```");
        assert_eq!(fence("diff", "```\n"), "````diff\n```\n````\n");
    }

    #[test]
    fn prose_mentions_nobody_and_holds_no_html() {
        assert_eq!(prose("@team <b>*x*"), "@&#8288;team &lt;b&gt;\\*x\\*");
    }
}
