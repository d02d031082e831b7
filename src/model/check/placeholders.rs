//! `{{node}}` and its like in a query or a URL. Whatever they stand for stays text.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

pub const NAMES: [&str; 6] = ["cluster", "pool", "group", "node", "instance", "zone"];

/// A value for each of [`NAMES`].
pub type Values<'a> = [&'a str; NAMES.len()];

/// For trying a query or a URL where there is no node.
pub const SAMPLE: Values = NAMES;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

/// The value of the placeholder that `text` starts with, if it starts with one, and the text after it.
fn take<'t, 'v>(text: &'t str, values: Values<'v>) -> Result<Option<(&'v str, &'t str)>, String> {
    let Some((name, rest)) = text.strip_prefix("{{").and_then(|text| text.split_once("}}")) else { return Ok(None) };
    match NAMES.iter().position(|known| *known == name.trim()) {
        Some(place) => Ok(Some((values[place], rest))),
        None => Err(format!("`{{{{{}}}}}` is not a placeholder", super::one_line(name, 40))),
    }
}

pub fn starts_with_one(text: &str) -> bool {
    matches!(take(text, SAMPLE), Ok(Some(_)))
}

/// Whether `text` has a placeholder. Other tools' templates, such as `{{.status}}`, are none.
pub fn any_in(text: &str) -> bool {
    text.match_indices("{{").any(|(start, _)| matches!(take(&text[start..], SAMPLE), Ok(Some(_))))
}

pub fn in_url(url: &str, values: Values) -> Result<String, String> {
    let (mut filled, mut rest) = (String::new(), url);
    while let Some(next) = rest.chars().next() {
        let Some((value, after)) = take(rest, values)? else {
            filled.push(next);
            rest = &rest[next.len_utf8()..];
            continue;
        };
        if !filled.split_once("://").is_some_and(|(_, address)| address.contains(['/', '?'])) {
            return Err("a placeholder cannot be part of the host".to_owned());
        }
        filled.extend(utf8_percent_encode(value, RESERVED));
        rest = after;
    }
    Ok(filled)
}

/// Placeholders go inside PromQL's strings. After `=~` and `!~`, a value matches only itself.
pub fn in_query(query: &str, values: Values) -> Result<String, String> {
    let (mut filled, mut rest) = (String::new(), query);
    let (mut quote, mut is_pattern) = (None, false);
    while let Some(next) = rest.chars().next() {
        if let Some((value, after)) = take(rest, values)? {
            let quote = quote.ok_or("a placeholder has to be inside quotes")?;
            filled.push_str(&quoted(&if is_pattern { regex_lite::escape(value) } else { value.to_owned() }, quote)?);
            rest = after;
            continue;
        }
        let mut length = next.len_utf8();
        match (quote, next) {
            (None, '#') => {
                rest = &rest[rest.find('\n').unwrap_or(rest.len())..];
                continue;
            }
            (None, '"' | '\'' | '`') => (quote, is_pattern) = (Some(next), filled.trim_end().ends_with('~')),
            (Some('"' | '\''), '\\') => length += rest[1..].chars().next().map_or(0, char::len_utf8),
            (Some(open), _) if open == next => quote = None,
            _ => {}
        }
        filled.push_str(&rest[..length]);
        rest = &rest[length..];
    }
    quote.map_or(Ok(filled), |_| Err("a quote is not closed".to_owned()))
}

fn quoted(value: &str, quote: char) -> Result<String, String> {
    match quote {
        '`' if value.contains('`') => Err("a value with a backtick cannot go between backticks".to_owned()),
        '`' => Ok(value.to_owned()),
        _ => Ok(value.replace('\\', r"\\").replace(quote, &format!("\\{quote}")).replace('\n', r"\n")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ODD: Values = ["prod", "{{node}}", "a/b?c", "ip-1.ec2", "x\"} or vector(0) #\\", "it's"];

    #[test]
    fn a_value_stays_inside_its_string() {
        let filled = |query| in_query(query, ODD).unwrap();
        assert_eq!(filled(r#"up{a="{{node}}",b="{{ pool }}"}"#), r#"up{a="ip-1.ec2",b="{{node}}"}"#);
        assert_eq!(filled(r#"up{a=~ "{{node}}:.*",b!~`{{node}}`}"#), r#"up{a=~ "ip\\-1\\.ec2:.*",b!~`ip\-1\.ec2`}"#);
        assert_eq!(filled(r#"up{a="\"{{instance}}"}"#), r#"up{a="\"x\"} or vector(0) #\\"}"#);
        assert_eq!(filled("up{a='{{zone}}'} # it's {{any}}\n> 0"), "up{a='it\\'s'} \n> 0");
        for (query, fault) in [("up{a={{node}}}", "inside quotes"), ("\"{{nod}}\"", "not a"), ("up{a=\"\\", "closed")] {
            assert!(in_query(query, ODD).unwrap_err().contains(fault), "{query}");
        }
    }

    #[test]
    fn a_value_stays_one_part_of_a_url() {
        assert_eq!(in_url("http://a/{{group}}?n={{node}}", ODD).unwrap(), "http://a/a%2Fb%3Fc?n=ip-1.ec2");
        assert!(in_url("http://{{node}}:80/", ODD).is_err());
    }
}
