//! Checks that could never pass, or that would put a secret in git.

mod endpoint;
mod secrets;
#[cfg(test)]
mod tests;

use super::{Report, Section, repeats};
use crate::config::Config;
use crate::config::checks::command_hint;
use crate::config::file::{Check, PrometheusCheck, Rollout};
use crate::config::problems::quoted;
use crate::model::check::placeholders::{self, NAMES, SAMPLE};
use crate::model::words;

const KINDS: &[&str] = &["command", "http", "prometheus", "cloudWatchAlarm"];

pub fn check(config: &Config, report: &mut Report) {
    let uses_aws = config.file.uses_aws();
    report.each_pool(|pool, section| {
        check_list(&pool.rollout, uses_aws, section);
        check_left_out(&pool.rollout.checks, &config.default_rollout.checks, section);
    });
    check_list(&config.default_rollout, uses_aws, &mut report.under("worker.defaults".to_owned()));
    for (index, entry) in config.file.discover.iter().enumerate() {
        if let Some(rollout) = &entry.rollout {
            check_list(rollout, uses_aws, &mut report.under(format!("discover[{index}]")));
        }
    }
}

/// Whoever gives a pool a check means to add one. An empty list says what it means.
fn check_left_out(own: &[Check], defaults: &[Check], section: &mut Section) {
    let left_out = defaults.iter().map(|it| &it.name).filter(|name| own.iter().all(|it| it.name != **name));
    let left_out = Vec::from_iter(left_out.map(|name| quoted(name)));
    if !own.is_empty() && !left_out.is_empty() {
        let message =
            format!("these checks replace those of worker.defaults, which drops {}", words::some_of(left_out));
        let hint = "repeat them here, with a YAML anchor if you like; or move them to the pools that need them";
        section.warning("rollout.checks", message, hint);
    }
}

fn check_list(rollout: &Rollout, uses_aws: bool, section: &mut Section) {
    let repeated = Vec::from_iter(repeats(rollout.checks.iter().map(|it| &it.name)).map(|(index, _)| index));
    for (index, check) in rollout.checks.iter().enumerate() {
        let path = format!("rollout.checks[{index}]");
        // Any other error would quote the line.
        if let Some((key, hint)) = secrets::written_in(check) {
            section.secret_error(&format!("{path}.{key}"), "this looks like a secret, which git would keep", hint);
            continue;
        }
        if repeated.contains(&index) {
            let hint = "give each its own name; one check can have several moments in `when`";
            section.error(&format!("{path}.name"), format!("two checks are named `{}`", check.name), hint);
        }
        check_timing(check, &path, section);
        check_kind(check, &path, section);
        if let Some(alarm) = &check.cloud_watch_alarm {
            check_alarm(alarm, uses_aws, &format!("{path}.cloudWatchAlarm"), section);
        }
    }
}

fn check_timing(check: &Check, path: &str, section: &mut Section) {
    if check.when.is_empty() {
        let hint = "list some of NodeReady, BeforeDrain, AfterDrain and Soak";
        section.error(&format!("{path}.when"), "`when` is empty, so this check would never be asked", hint);
    }
    for (key, duration, usual) in [("timeout", &check.timeout, "5m"), ("interval", &check.interval, "10s")] {
        if duration.as_deref().is_some_and(super::rollout::is_zero) {
            section.error(&format!("{path}.{key}"), format!("{key} is zero"), format!("give one such as {usual}"));
        }
    }
}

fn check_kind(check: &Check, path: &str, section: &mut Section) {
    let given =
        [check.command.is_some(), check.http.is_some(), check.prometheus.is_some(), check.cloud_watch_alarm.is_some()];
    let count = given.iter().filter(|is_given| **is_given).count();
    if count != 1 {
        let message = "a check needs exactly one of command, http, prometheus and cloudWatchAlarm";
        let hint = if count == 0 { "add the one that it is to ask" } else { "make each a check of its own" };
        section.depending_on(KINDS).error(path, message, hint);
    }
    if let Some(words) = &check.command {
        check_command(words, &format!("{path}.command"), section);
    } else if count == 1 && !check.secrets_from_env.is_empty() {
        let hint = "remove it; a request names its secrets with keys such as bearerTokenFromEnv";
        section.depending_on(KINDS).error(&format!("{path}.secretsFromEnv"), "secretsFromEnv is for a command", hint);
    }
    if let Some(http) = &check.http {
        endpoint::check(&http.endpoint, &format!("{path}.http"), section);
    }
    if let Some(prometheus) = &check.prometheus {
        endpoint::check(&prometheus.endpoint, &format!("{path}.prometheus"), section);
        check_query(prometheus, &format!("{path}.prometheus"), section);
    }
}

fn check_command(words: &[String], path: &str, section: &mut Section) {
    let Some((program, arguments)) = words.split_first().filter(|(program, _)| !program.trim().is_empty()) else {
        return section.error(path, "the command names no program", "write one such as `[scripts/in-sync, --all]`");
    };
    // A path may have a space in it.
    let is_line = program.split_once(' ').is_some_and(|(first, _)| !first.contains('/') || program.contains(" -"));
    if is_line {
        section.error(path, "the program and its arguments are one string", command_hint(&words.join(" ")));
    }
    if words.iter().any(|word| word.contains('\0')) {
        section.error(path, "an argument has a NUL character, which no program can be given", "remove it");
    }
    let has_script = arguments.iter().any(|it| it.starts_with('-') && !it.starts_with("--") && it.ends_with('c'));
    let is_for_shell = |word: &&String| {
        ["|", "||", "&&", ">", ">>", "2>&1"].contains(&word.as_str())
            || placeholders::any_in(word)
            || (!has_script && ["$POOLWRIGHT_", "${POOLWRIGHT_", "$(POOLWRIGHT_"].iter().any(|it| word.contains(it)))
    };
    if let Some(word) = arguments.iter().find(is_for_shell) {
        let message = format!("the program gets {} as it is written", quoted(word));
        section.warning(path, message, "there is no shell; a script can use pipes and read $POOLWRIGHT_NODE");
    }
}

fn check_query(PrometheusCheck { query, below, above, .. }: &PrometheusCheck, path: &str, section: &mut Section) {
    let at = format!("{path}.query");
    let as_variable = |name: &&str| query.contains(&format!("\"${name}")) || query.contains(&format!("${{{name}}}"));
    match placeholders::in_query(query, SAMPLE) {
        Err(fault) => section.error(&at, fault, placeholder_hint("up{node=\"{{node}}\"}")),
        Ok(filled) if filled.trim().is_empty() => section.error(&at, "the query is empty", "write it in PromQL"),
        Ok(_) => {
            if let Some(name) = NAMES.into_iter().chain(["POOLWRIGHT_NODE"]).find(as_variable) {
                section.warning(&at, format!("`${name}` is not filled in"), placeholder_hint("up{node=\"{{node}}\"}"));
            }
        }
    }
    match (above, below) {
        (None, None) => section.depending_on(&["below", "above"]).error(
            path,
            "the query has no limit",
            "add `below` or `above`, or both",
        ),
        (Some(above), Some(below)) if above >= below => section.error(
            &format!("{path}.above"),
            format!("no value is both above {above} and below {below}"),
            "the limits say what passes, so `above` has to be the smaller",
        ),
        _ => {}
    }
}

fn placeholder_hint(example: &str) -> String {
    format!("write it as in `{example}`; the placeholders are {}", NAMES.join(", "))
}

fn check_alarm(alarm: &str, uses_aws: bool, path: &str, section: &mut Section) {
    if !uses_aws {
        let hint = "use a command that calls AWS, or another kind of check";
        section.error(path, "a file with nothing on AWS has no account to read an alarm in", hint);
    } else if alarm.starts_with("arn:") {
        let hint = "write what follows `:alarm:`; the alarm has to be in the file's account and region";
        section.error(path, "this is an ARN, and not an alarm's name", hint);
    }
}
