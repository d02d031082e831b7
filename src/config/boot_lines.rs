//! The lines of a file that may hold the user's boot text. They are told by the text alone, since the errors that
//! would quote them include those of YAML that cannot be read, and of keys that are misspelt.

use std::ops::Range;

use crate::diagnostic::BootText;

/// In lower case. A key that holds one of these starts boot text.
const KEYS: [&str; 8] =
    ["bootstrap", "command", "userdata", "user_data", "kubelet", "bottlerocket", "customfiles", "systemdunits"];

/// By their numbers, from 1.
#[derive(Clone, Debug, Default)]
pub struct BootLines(Vec<Range<usize>>);

impl BootLines {
    pub fn of(text: &str) -> Self {
        let (mut blocks, mut open, mut has_key) = (Vec::<Range<usize>>::new(), None, false);
        for (line, number) in text.lines().zip(1..) {
            let content = line.trim_start();
            let indent = line.len() - content.len();
            let is_inside = |outer| {
                indent > outer
                    || content.is_empty()
                    || content.starts_with('#')
                    || (indent == outer && content.starts_with('-'))
            };
            let names_key = names_key(line);
            has_key |= names_key;
            if let Some(block) = blocks.last_mut().filter(|_| open.is_some_and(is_inside)) {
                block.end = number + 1;
            } else {
                // Text under an anchor can be used as boot text anywhere.
                let starts = names_key || line.starts_with(super::paths::EXTENSION) || line.contains(": &");
                open = starts.then(|| line.len() - line.trim_start_matches([' ', '-']).len());
                blocks.extend(starts.then_some(number..number + 1));
            }
        }
        Self(if has_key { blocks } else { Vec::new() })
    }

    pub fn near(&self, line: usize) -> BootText {
        match self.0.get(self.0.partition_point(|block| block.end <= line)) {
            Some(block) if block.contains(&line) => BootText::Here,
            _ if self.0.is_empty() => BootText::None,
            _ => BootText::InFile,
        }
    }
}

fn names_key(line: &str) -> bool {
    let line = line.to_ascii_lowercase();
    let is_key = |rest: &str| {
        rest.trim_start_matches(|it: char| it.is_ascii_alphabetic() || "\"' ".contains(it)).starts_with(':')
    };
    let without_colon =
        |key: &str| line.split_whitespace().next().is_some_and(|word| word.contains(key) && !word.contains(':'));
    KEYS.iter().any(|key| line.split(key).skip(1).any(is_key) || without_colon(key))
}
