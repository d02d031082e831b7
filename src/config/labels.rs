//! Kubernetes' grammar for the keys and values of labels.

const NAME_LIMIT: usize = 63;

const DOMAIN_LIMIT: usize = 253;

/// Kubernetes' "qualified name": of a label, a taint or a resource.
pub fn is_key(key: &str) -> bool {
    match key.split_once('/') {
        Some((domain, name)) => is_domain(domain) && is_name(name),
        None => is_name(key),
    }
}

pub fn is_value(value: &str) -> bool {
    value.is_empty() || is_name(value)
}

fn is_name(name: &str) -> bool {
    name.len() <= NAME_LIMIT && is_word(name, "-_.")
}

fn is_domain(domain: &str) -> bool {
    domain.len() <= DOMAIN_LIMIT
        && !domain.contains(char::is_uppercase)
        && domain.split('.').all(|part| is_word(part, "-"))
}

/// Letters and digits, with any of `inner` between them.
fn is_word(word: &str, inner: &str) -> bool {
    let is_plain = |character: char| character.is_ascii_alphanumeric();
    word.starts_with(is_plain) && word.ends_with(is_plain) && word.chars().all(|it| is_plain(it) || inner.contains(it))
}
