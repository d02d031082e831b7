//! The script that both Amazon Linux families run at every boot: the user's commands, then the warm-pool gate.

use super::mime::Part;
use crate::config::file::Pool;
use crate::model::digest;

const GATE: &str = include_str!("gate.sh");

/// Makes cloud-init run scripts at every boot; by default, a script cut short by an instance stop never runs again.
/// This list replaces the image's, so it also names the other modules that an image may rely on.
const EVERY_BOOT: &str = "\
#cloud-config
cloud_final_modules:
  - package-update-upgrade-install
  - scripts-vendor
  - scripts-per-once
  - scripts-per-boot
  - scripts-per-instance
  - [scripts-user, always]
  - ssh-authkey-fingerprints
  - keys-to-console
  - final-message
  - power-state-change
";

/// cloud-init points this at a folder for each instance, so an image made from a node inherits no progress.
const PROGRESS: &str = "/var/lib/cloud/instance/poolwright";

const END_OF_COMMANDS: &str = "POOLWRIGHT_COMMANDS";

/// `steps` may call `prepare` and `wait_for_service`, and keep files in `$progress`.
pub fn parts(pool: &Pool, steps: &str) -> [Part; 2] {
    let body =
        format!("#!/bin/bash\nprogress={PROGRESS}\nmkdir -p \"$progress\"\n\n{}\n{GATE}\n{steps}", prepare(pool));
    [
        Part { content_type: "text/cloud-config", body: EVERY_BOOT.to_owned() },
        Part { content_type: "text/x-shellscript", body },
    ]
}

/// The commands get a shell of their own, so that no `exit`, variable or open quote of theirs reaches the gate.
fn prepare(pool: &Pool) -> String {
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
  bash -o errexit "$progress/commands" </dev/null && touch "$progress/prepared"
}}
"#
    )
}

/// Quotes `text` as a single shell word.
pub fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}
