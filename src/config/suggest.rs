//! What an unknown key or word was probably meant to be.

use std::collections::VecDeque;

use super::shape::Shape;

/// The candidate that differs from `word` in case, separators or a slip of the finger.
pub fn closest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = folded(word);
    let allowed = (word.len() / 4).clamp(1, 3);
    let near = candidates.into_iter().filter_map(|candidate| {
        let other = folded(candidate);
        let distance = (word.len().abs_diff(other.len()) <= allowed).then(|| strsim::osa_distance(&word, &other))?;
        (distance <= allowed).then_some((distance, candidate))
    });
    near.min().map(|(_, candidate)| candidate)
}

/// The candidate of which `word` is the start or the end, as `labels` is of `nodeLabels`.
pub fn longer<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = Some(folded(word)).filter(|word| word.len() >= 3)?;
    let holds = |candidate: &&str| folded(candidate).starts_with(&word) || folded(candidate).ends_with(&word);
    candidates.into_iter().filter(holds).min_by_key(|candidate| candidate.len())
}

fn folded(word: &str) -> String {
    word.chars().take(100).filter(|character| character.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// The shortest path from `shape` to a key of this name.
pub fn path_to(key: &str, shape: &Shape) -> Option<String> {
    let mut queue = VecDeque::from([(String::new(), shape)]);
    while let Some((prefix, shape)) = queue.pop_front() {
        for (name, child) in shape.section().into_iter().flat_map(|section| &section.keys) {
            if name.eq_ignore_ascii_case(key) {
                return Some(format!("{prefix}{name}"));
            }
            queue.push_back(match child.item() {
                Some(item) => (format!("{prefix}{name}[]."), item),
                None => (format!("{prefix}{name}."), child),
            });
        }
    }
    None
}

pub fn listing(words: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    words.into_iter().map(|word| format!("`{}`", word.as_ref())).collect::<Vec<_>>().join(", ")
}
