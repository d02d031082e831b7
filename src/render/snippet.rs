//! Diagnostics as annotated source.

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};

use super::escape;
use crate::diagnostic::{BootText, Diagnostic, Location, Severity};

/// Each diagnostic with its line of source and its hint, a blank line between them.
pub fn diagnostics(diagnostics: &[Diagnostic]) -> String {
    diagnostics.iter().map(|diagnostic| render(diagnostic) + "\n").collect::<Vec<_>>().join("\n")
}

fn render(Diagnostic { severity, message, location, hint, .. }: &Diagnostic) -> String {
    let level = match severity {
        Severity::Error => Level::ERROR,
        Severity::Warning => Level::WARNING,
        Severity::Notice => Level::NOTE.with_name("notice"),
    };
    let group = Group::with_title(level.primary_title(escape::line(message)));
    let finish = |group: Group| {
        let hint = hint.as_deref().map(|hint| Level::HELP.with_name("hint").message(escape::line(hint)));
        // Lines are cut already, so the renderer need not cut them again.
        Renderer::styled().term_width(1000).render(&[group.elements(hint)])
    };
    let Some(location) = location else { return finish(group) };
    let (file, line) = (escape::line(&location.file), location.line);
    if line == 0 {
        return finish(group.element(Origin::path(file)));
    }
    if location.source_line.is_empty() && location.boot_text != BootText::None {
        let note = Level::NOTE.message("the line is not shown, since it may hold boot text; --show-user-data shows it");
        return finish(group.element(Origin::path(file).line(line).char_column(location.column)).element(note));
    }
    let (source, underlined) = excerpt(location);
    let counted = source.get(..underlined.start).map_or(0, |before| before.chars().count()) + 1;
    let snippet = Snippet::source(source).path(file.clone()).line_start(line);
    let text = finish(group.element(snippet.annotation(AnnotationKind::Primary.span(underlined))));
    // The renderer counts the column in the escaped, cut line.
    text.replacen(&format!("{file}:{line}:{counted}\n"), &format!("{file}:{line}:{}\n", location.column), 1)
}

/// The part of the line around the position, made harmless, and the bytes of it to underline.
fn excerpt(location: &Location) -> (String, std::ops::Range<usize>) {
    const BEFORE: usize = 60;
    const AFTER: usize = 70;
    let start = location.column.saturating_sub(1).min(Location::CONTEXT);
    let (first, end, last) = (start.saturating_sub(BEFORE), start + location.width.min(AFTER), start + AFTER);
    let part = |from: usize, to: usize| {
        let text: String = location.source_line.chars().take(to).skip(from).collect();
        escape::line(&text.replace('\t', "    "))
    };
    let cut = |is_cut: bool| if is_cut { "…" } else { "" };
    let (before, marked) = (format!("{}{}", cut(first > 0), part(first, start)), part(start, end));
    let line = format!("{before}{marked}{}{}", part(end, last), cut(location.source_line.chars().count() > last));
    // Escaping in parts misses a runner's `##[` that straddles two of them. This keeps the length.
    (line.replace("##[", "##("), before.len()..before.len() + marked.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn plain(source_line: &str, column: usize, width: usize) -> String {
        let location = Location {
            file: "c.yaml".into(),
            line: 7,
            column,
            width,
            source_line: source_line.into(),
            ..Location::default()
        };
        let text = diagnostics(&[Diagnostic::error("bad").at(location).hint("mend it")]);
        anstream::adapter::strip_str(&text).to_string()
    }

    #[test]
    fn the_value_is_underlined_after_wide_text() {
        let text = plain("größe: many", 8, 4);
        assert!(text.contains("c.yaml:7:8") && text.contains("7 | größe: many\n  |        ^^^^\n"), "{text}");
    }

    #[test]
    fn source_cannot_steer_a_terminal_or_a_runner() {
        let text = plain("a: \u{1b}[2J ##[error]", 10, 1);
        assert!(text.contains("\\u{1b}[2J") && !text.contains("##["), "{text}");
    }

    #[test]
    fn a_long_line_is_cut_around_its_true_column() {
        let text = plain(&format!("{}HERE{}", "a".repeat(Location::CONTEXT), "b".repeat(116)), 90_001, 4);
        assert!(text.contains(":7:90001") && text.contains("aHEREb"), "{text}");
        assert!(text.lines().all(|line| line.chars().count() < 145), "{text}");
    }

    #[test]
    fn a_position_past_the_end_of_its_line_is_still_shown() {
        assert!(plain("", 5, 3).contains("mend it"));
    }
}
