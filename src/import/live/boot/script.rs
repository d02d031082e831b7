//! A script of the user data, as an entry of `preBootstrapCommands`.

use super::node::Node;
use super::{Read, shell};
use crate::model::digest;

pub const SIGNAL: &str = "cfn-signal is left out: no stack waits for a new node";

/// The command that a script is run with, and the rest of it.
pub fn interpreter(script: &str) -> Read<(&str, &str)> {
    let Some(rest) = script.strip_prefix("#!") else { return Ok(("/bin/sh", script)) };
    let (command, body) = rest.split_once('\n').unwrap_or((rest, ""));
    let is_plain = command.chars().all(|it| it.is_ascii_alphanumeric() || " /._-".contains(it));
    if !is_plain || !command.trim().starts_with('/') {
        return Err("the first line of one of its scripts names no interpreter".into());
    }
    Ok((command.trim(), body))
}

/// The options of a command that starts a shell, such as `-xe`. `None` for any other program.
pub fn shell_options(command: &str) -> Option<&str> {
    let command = command.strip_prefix("/usr/bin/env ").unwrap_or(command);
    let (program, options) = command.split_once(' ').unwrap_or((command, ""));
    matches!(program.rsplit('/').next(), Some("bash" | "sh")).then_some(options.trim())
}

/// Adds a command that runs `script` as cloud-init does: in a process of its own, whose failure stops nothing.
pub fn add(script: &str, node: &mut Node) -> Read<()> {
    let (command, body) = interpreter(script)?;
    let mut body = body.to_owned();
    if shell_options(command).is_some()
        && let Ok(mut statements) = shell::statements(&body)
    {
        if statements.iter().any(shell::Statement::is_signal) {
            node.note(SIGNAL);
        }
        statements.retain(|it| !it.is_signal());
        if statements.iter().all(shell::Statement::is_idle) {
            return Ok(());
        }
        body = statements.iter().map(|it| it.text).collect();
    }
    node.commands.push(format!("{command} /dev/fd/3 3{}", document(&body, " || true")));
    Ok(())
}

/// A here-document of `text`, with `rest` on the line that opens it.
pub fn document(text: &str, rest: &str) -> String {
    let end = if text.contains("END_OF_TEXT") { digest::of_text(text, 32) } else { "END_OF_TEXT".to_owned() };
    format!("<<'{end}'{rest}\n{}\n{end}\n", text.trim_matches('\n'))
}
