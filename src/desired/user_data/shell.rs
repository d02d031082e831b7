//! The script that both Amazon Linux families run at every boot: the user's commands, then the warm-pool gate.

use super::mime::Part;
use crate::config::file::Pool;
use crate::model::digest;

const GATE: &str = include_str!("gate.sh");

/// By default, a script cut short by an instance stop never runs again.
pub const SCRIPTS_AT_EVERY_BOOT: &str = "[scripts-user, always]";

/// cloud-init points this at a folder for each instance, so an image made from a node inherits no progress.
const PROGRESS: &str = "/var/lib/cloud/instance/poolwright";

const END_OF_COMMANDS: &str = "POOLWRIGHT_COMMANDS";

/// What differs between the families.
pub struct Script<'a> {
    /// cloud-init's last stage. It replaces the image's list, so it repeats that, with [`SCRIPTS_AT_EVERY_BOOT`].
    /// EKS takes `package-update-upgrade-install` out, so that a node's packages do not depend on when it started.
    pub final_modules: &'a [&'a str],
    /// The command that is given the file of the user's commands.
    pub interpreter: &'a str,
    /// May call `prepare` and `wait_for_service`, and keep files in `$progress`, which only root can read.
    pub steps: &'a str,
}

pub fn parts(pool: &Pool, script: &Script) -> [Part; 2] {
    let modules = script.final_modules.join("\n  - ");
    let (prepare, steps) = (prepare(pool, script.interpreter), script.steps);
    let body = format!(
        r#"#!/bin/bash
# shellcheck disable=SC2016
progress={PROGRESS}
mkdir -p "$progress" && chmod 700 "$progress"

{prepare}
{GATE}
{steps}"#
    );
    [
        Part {
            content_type: "text/cloud-config",
            body: format!("#cloud-config\ncloud_final_modules:\n  - {modules}\n"),
        },
        Part { content_type: "text/x-shellscript", body },
    ]
}

/// The commands get a shell of their own, so that no `exit`, variable or open quote of theirs reaches the gate.
fn prepare(pool: &Pool, interpreter: &str) -> String {
    if pool.pre_bootstrap_commands.is_empty() {
        return "prepare() { :; }\n".to_owned();
    }
    let commands = pool.pre_bootstrap_commands.join("\n");
    let end = if commands.contains(END_OF_COMMANDS) { digest::of_text(&commands, 32) } else { END_OF_COMMANDS.into() };
    format!(
        r#"prepare() {{
  [[ -e $progress/prepared ]] && return 0
  cat >"$progress/commands" <<'{end}' || return
{commands}
{end}
  {interpreter} "$progress/commands" </dev/null && touch "$progress/prepared"
}}
"#
    )
}

/// Quotes `text` as a single shell word.
pub fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}
