//! The runner's side: workflow commands as lines to print, and the files that it reads when the step ends.

use std::fs::OpenOptions;
use std::io::Write;
use std::path::{Path, PathBuf};

use super::{Error, Result, variable};
use crate::diagnostic::{Diagnostic, Severity};

/// A larger step summary is dropped whole.
pub const SUMMARY_LIMIT: usize = 1 << 20;

pub const END_GROUP: &str = "::endgroup::";

pub fn group(title: &str) -> String {
    format!("::group::{}", data(title))
}

/// The command after which the runner hides `secret` wherever the job prints it.
pub fn mask(secret: &str) -> String {
    format!("::add-mask::{}", data(secret))
}

/// The command that puts a diagnostic on its line of the pull request's diff.
pub fn annotation(diagnostic: &Diagnostic) -> String {
    let command = match diagnostic.severity {
        Severity::Error => "error",
        Severity::Warning => "warning",
        Severity::Notice => "notice",
    };
    let place = diagnostic.location.as_ref().map_or_else(String::new, |at| {
        let file = data(&from_workspace(&at.file)).replace(':', "%3A").replace(',', "%2C");
        if at.line == 0 { format!(" file={file}") } else { format!(" file={file},line={},col={}", at.line, at.column) }
    });
    let hint = diagnostic.hint.as_ref().map(|hint| format!("\nhint: {hint}")).unwrap_or_default();
    format!("::{command}{place}::{}", data(&format!("{}{hint}", diagnostic.message)))
}

/// `text` with no line that the runner would take for a command.
pub fn inert(text: &str) -> String {
    let line = |line: &str| if line.trim_start().starts_with("::") { format!("| {line}") } else { line.to_owned() };
    text.split(['\n', '\r']).map(line).collect::<Vec<_>>().join("\n").replace("##[", "## [")
}

fn data(text: &str) -> String {
    let text = text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A");
    text.replace(char::is_control, " ").replace("##[", "## [")
}

/// GitHub matches an annotation to a file by its path from the top of the repository.
fn from_workspace(file: &str) -> String {
    let inside = || {
        let top = Path::new(&variable("GITHUB_WORKSPACE")?).canonicalize().ok()?;
        Some(Path::new(file).canonicalize().ok()?.strip_prefix(top).ok()?.display().to_string())
    };
    inside().unwrap_or_else(|| file.trim_start_matches("./").to_owned())
}

/// Adds to the step summary, unless that would lose what it holds already.
pub fn add_summary(markdown: &str) -> Result<()> {
    let Some(path) = variable("GITHUB_STEP_SUMMARY") else { return Ok(()) };
    let used = std::fs::metadata(&path).map_or(0, |file| file.len());
    if used.saturating_add(markdown.len() as u64) >= SUMMARY_LIMIT as u64 {
        return Err(Error::new("the step summary is full; the rest is in the log"));
    }
    append(Path::new(&path), &format!("{markdown}\n"))
}

pub fn set_outputs(outputs: &[(&str, String)]) -> Result<()> {
    let Some(path) = variable("GITHUB_OUTPUT") else { return Ok(()) };
    let entry = |(name, value): &(&str, String)| {
        if !value.contains(['\n', '\r']) {
            return format!("{name}={value}\n");
        }
        let end = format!("end-{:032x}", fastrand::u128(..));
        format!("{name}<<{end}\n{value}\n{end}\n")
    };
    append(Path::new(&path), &outputs.iter().map(entry).collect::<String>())
}

/// Writes a file that later steps can read, outside the checkout and for this user alone.
pub fn keep_file(extension: &str, contents: &str) -> Result<PathBuf> {
    use std::os::unix::fs::OpenOptionsExt;
    let folder = variable("RUNNER_TEMP").map_or_else(std::env::temp_dir, PathBuf::from);
    let path = folder.join(format!("poolwright-{:016x}.{extension}", fastrand::u64(..)));
    write(OpenOptions::new().write(true).create_new(true).mode(0o600), &path, contents)?;
    Ok(path)
}

fn append(path: &Path, text: &str) -> Result<()> {
    write(OpenOptions::new().append(true).create(true), path, text)
}

fn write(options: &OpenOptions, path: &Path, text: &str) -> Result<()> {
    let written = options.open(path).and_then(|mut file| file.write_all(text.as_bytes()));
    written.map_err(|cause| Error::new(format!("could not write {}: {cause}", path.display())))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnostic::Location;

    #[test]
    fn an_annotation_is_one_line_whatever_it_quotes() {
        let at = Location { file: "./a,b:c.yaml".into(), line: 3, column: 7, width: 1, ..Location::default() };
        let line = annotation(&Diagnostic::error("50%\n::stop-commands::x").at(at).hint("mend it"));
        assert_eq!(line, "::error file=a%2Cb%3Ac.yaml,line=3,col=7::50%25%0A::stop-commands::x%0Ahint: mend it");
    }

    #[test]
    fn log_text_issues_no_command() {
        assert_eq!(inert("a::b\n  ::error::x\r::debug::y ##[z]"), "a::b\n|   ::error::x\n| ::debug::y ## [z]");
    }
}
