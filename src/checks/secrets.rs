//! Makes what a command or a server said fit to be shown.

use std::cmp::Reverse;

use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use super::Setting;
use crate::model::check::one_line;

const SHOWN: usize = 240;
const SHOWN_LINES: usize = 3;
/// A shorter value is hidden only if it is known to be a secret: `true` and `80` are ordinary words.
const TELLING_LENGTH: usize = 8;

const SECRET_WORDS: [&str; 7] = ["TOKEN", "SECRET", "PASS", "KEY", "CREDENTIAL", "WEBHOOK", "AUTH"];
const HARMLESS: [&str; 14] = [
    "_",
    "AWS_DEFAULT_REGION",
    "AWS_REGION",
    "HOME",
    "HOSTNAME",
    "KUBECONFIG",
    "LANG",
    "LOGNAME",
    "OLDPWD",
    "PATH",
    "PWD",
    "SHELL",
    "TMPDIR",
    "USER",
];
const HARMLESS_PREFIXES: [&str; 4] = ["GITHUB_", "INPUT_", "LC_", "RUNNER_"];

/// Texts to hide, the longest first, each with what stands in for it.
#[derive(Default)]
pub struct Secrets(Vec<(String, String)>);

impl Secrets {
    /// Any variable may be a secret that a command uses, whatever its name.
    pub fn of(setting: &Setting) -> Self {
        let mut secrets = Self::default();
        for (name, value) in &setting.environment {
            let (name, value) = (name.to_string_lossy(), value.to_string_lossy());
            let sounds_secret = SECRET_WORDS.iter().any(|word| name.to_uppercase().contains(word));
            let is_harmless = HARMLESS.contains(&&*name) || HARMLESS_PREFIXES.iter().any(|it| name.starts_with(it));
            if setting.secret_names.iter().any(|it| *it == name)
                || (sounds_secret && value.len() >= TELLING_LENGTH / 2)
                || (!is_harmless && value.len() >= TELLING_LENGTH)
            {
                secrets.add(&value, &format!("${name}"));
            }
        }
        secrets
    }

    /// Hides its parts too, such as the token after `Bearer`, the password in a URL and each line of a key.
    pub fn add(&mut self, value: &str, stand_in: &str) {
        let value = value.trim();
        let parts = value.split(|it: char| it.is_whitespace() || "/?&=:@,;\"".contains(it));
        let user = value.split_once("://").and_then(|(_, rest)| rest.split_once('@')).map(|(user, _)| user);
        let password = user.and_then(|user| user.rsplit(':').next());
        for text in parts.filter(|part| part.len() >= TELLING_LENGTH).chain(password).chain([value]) {
            let encoded = utf8_percent_encode(text, NON_ALPHANUMERIC).to_string();
            let forms = [text.to_owned(), encoded, percent_decode_str(text).decode_utf8_lossy().into_owned()];
            self.0.extend(forms.into_iter().filter(|it| !it.is_empty()).map(|it| (it, stand_in.to_owned())));
        }
        self.0.sort_by_key(|(text, _)| Reverse(text.len()));
    }

    /// One short line from the start of `text`.
    pub fn start_of(&self, text: &str) -> String {
        one_line(&inert(&self.hidden(text)), SHOWN)
    }

    /// One short line from the end of `text`, which is where a program says what went wrong.
    pub fn end_of(&self, text: &str) -> String {
        let text = self.hidden(text);
        let lines = Vec::from_iter(text.lines().filter(|line| !line.trim().is_empty()));
        let line = inert(&lines[lines.len().saturating_sub(SHOWN_LINES)..].join(" / "));
        match line.char_indices().nth_back(SHOWN) {
            Some((start, _)) => format!("…{}", &line[start..]),
            None => line,
        }
    }

    fn hidden(&self, text: &str) -> String {
        // Line by line, or a control sequence that never ends would swallow the rest.
        let plain = Vec::from_iter(text.lines().map(|line| anstream::adapter::strip_str(line).to_string())).join("\n");
        let (mut hidden, mut rest) = (String::new(), plain.as_str());
        while let Some(next) = rest.chars().next() {
            let own = &rest[..next.len_utf8()];
            let secret = self.0.iter().find(|(secret, _)| rest.starts_with(secret));
            let (taken, shown) = secret.map_or((own, own), |(secret, stand_in)| (secret, stand_in));
            hidden.push_str(shown);
            rest = &rest[taken.len()..];
        }
        hidden
    }
}

/// On one line, and without what a CI runner would take as a command, or what reorders a line.
fn inert(text: &str) -> String {
    let reorders = |it: char| matches!(it, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let line = format!(" {}", one_line(&text.replace(reorders, ""), usize::MAX));
    line.replace("##[", "## [").replace(" ::", " : :").trim_start().to_owned()
}
