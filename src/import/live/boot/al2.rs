//! A script that calls `bootstrap.sh`, with any scripts that run before it.

use std::collections::BTreeMap;

use serde_json::json;

use super::node::{Joined, Node, is_usual_dns};
use super::shell::{self, Statement, Variables};
use super::{Read, script};
use crate::desired::cluster::Cluster;

pub const BOOTSTRAP: &str = "/etc/eks/bootstrap.sh";

/// Each option, and the variable that `bootstrap.sh` reads in its place.
const OPTIONS: [(&str, &str); 19] = [
    ("--apiserver-endpoint", "APISERVER_ENDPOINT"),
    ("--aws-api-retry-attempts", "API_RETRY_ATTEMPTS"),
    ("--b64-cluster-ca", "B64_CLUSTER_CA"),
    ("--cluster-id", "CLUSTER_ID"),
    ("--container-runtime", "CONTAINER_RUNTIME"),
    ("--containerd-config-file", "CONTAINERD_CONFIG_FILE"),
    ("--dns-cluster-ip", DNS),
    ("--docker-config-json", "DOCKER_CONFIG_JSON"),
    ("--enable-docker-bridge", "ENABLE_DOCKER_BRIDGE"),
    ("--enable-local-outpost", "ENABLE_LOCAL_OUTPOST"),
    ("--ip-family", "IP_FAMILY"),
    ("--kubelet-extra-args", ARGUMENTS),
    ("--local-disks", "LOCAL_DISKS"),
    ("--mount-bpf-fs", "MOUNT_BPF_FS"),
    ("--pause-container-account", "PAUSE_CONTAINER_ACCOUNT"),
    ("--pause-container-version", "PAUSE_CONTAINER_VERSION"),
    ("--service-ipv4-cidr", "SERVICE_IPV4_CIDR"),
    ("--service-ipv6-cidr", "SERVICE_IPV6_CIDR"),
    ("--use-max-pods", "USE_MAX_PODS"),
];
const ARGUMENTS: &str = "KUBELET_EXTRA_ARGS";
const DNS: &str = "DNS_CLUSTER_IP";
const AFTERWARDS: &str = "it runs commands after bootstrap.sh, and a pool only has commands that run before it";

/// By the names of their variables.
pub type Options = BTreeMap<&'static str, String>;

pub fn read(cluster: &Cluster, scripts: &[String], node: &mut Node) -> Read<()> {
    let is_call = |it: &Statement| !it.compound && command(it).first() == Some(&BOOTSTRAP);
    let calls = |script: &String| shell::statements(script).is_ok_and(|all| all.iter().any(is_call));
    let Some(place) = scripts.iter().position(calls) else {
        return Err(match scripts.iter().any(|script| script.contains(BOOTSTRAP)) {
            true => "it does not call bootstrap.sh as a plain command at the top level of a script".into(),
            false => "it has no NodeConfig, and does not call bootstrap.sh".into(),
        });
    };
    scripts[..place].iter().try_for_each(|earlier| script::add(earlier, node))?;
    let (interpreter, body) = script::interpreter(&scripts[place])?;
    let shell_options = script::shell_options(interpreter).filter(|it| it.chars().all(|it| "-euvx ".contains(it)));
    let shell_options = shell_options.ok_or("it calls bootstrap.sh from other than a plain shell script")?;
    let statements = shell::statements(body)?;
    let (before, rest) = statements.split_at(statements.iter().take_while(|it| !is_call(it)).count());
    let (call, after) = rest.split_first().ok_or("it does not call bootstrap.sh")?;
    after.iter().try_for_each(|statement| check_after(statement, node))?;
    for later in &scripts[place + 1..] {
        shell::statements(later)?.iter().try_for_each(|statement| check_after(statement, node))?;
    }

    let Before { variables, mut options, kept } = follow(before, call, node)?;
    let name = arguments(call, &variables, &mut options)?;
    node.commands.extend(as_command(shell_options, &kept));
    let set_elsewhere = |name: &str| node.commands.iter().any(|command| shell::mentions(command, name));
    let (sets_arguments, sets_dns) = (set_elsewhere(ARGUMENTS), set_elsewhere(DNS) && !options.contains_key(DNS));
    let has_arguments = options.get(ARGUMENTS).is_some_and(|it| !it.trim().is_empty());
    apply(cluster, name.as_deref(), options, node)?;
    // An option wins over a variable, so the commands only keep their effect if both versions pass the option.
    if sets_dns || (sets_arguments && !has_arguments) {
        return Err("its commands give bootstrap.sh settings that cannot be told from the text alone".into());
    }
    Ok(())
}

fn command<'a>(statement: &'a Statement<'a>) -> &'a [&'a str] {
    match &statement.words[..] {
        ["bash" | "/bin/bash" | "sudo", rest @ ..] => rest,
        all => all,
    }
}

fn check_after(statement: &Statement, node: &mut Node) -> Read<()> {
    let is_message = matches!(statement.words.first(), Some(&("echo" | "exit")))
        && !statement.compound
        && !statement.text.contains("$(")
        && !statement.text.contains('`');
    if statement.is_signal() {
        node.note(script::SIGNAL);
    } else if is_message {
        node.note("what the script prints after bootstrap.sh, and its exit code, are left out");
    } else if !statement.is_idle() {
        return Err(AFTERWARDS.into());
    }
    Ok(())
}

/// The state of a script when it comes to `bootstrap.sh`.
struct Before<'a> {
    variables: Variables,
    /// Those that it exports.
    options: Options,
    /// Without the assignments that only serve the call.
    kept: Vec<&'a Statement<'a>>,
}

fn follow<'a>(statements: &'a [Statement<'a>], call: &Statement, node: &mut Node) -> Read<Before<'a>> {
    let (mut variables, mut assignments) = (Variables::new(), Vec::new());
    let mut functions = Vec::new();
    for statement in statements {
        check_before(statement)?;
        functions.extend(statement.words.contains(&"{").then_some(statement));
        let assignment = statement.assignment(&variables);
        match &assignment {
            Some(it) => drop(variables.insert(it.name.to_owned(), it.value.clone())),
            None if statement.is_idle() => {}
            // It may call any function.
            None => functions.iter().chain([&statement]).for_each(|it| it.forget(&mut variables)),
        }
        assignments.push(assignment);
    }
    let (mut options, mut kept, mut dropped) = (Options::new(), Vec::<&Statement>::new(), vec![call]);
    let uses = |all: &[&Statement], name: &str| all.iter().any(|it| !it.is_idle() && shell::mentions(it.text, name));
    for (statement, assignment) in statements.iter().zip(assignments).rev() {
        let Some(assignment) = assignment.filter(|it| !uses(&kept, it.name)) else {
            if statement.is_signal() {
                node.note(script::SIGNAL)
            } else {
                kept.push(statement)
            }
            continue;
        };
        let option = OPTIONS.into_iter().find(|(_, variable)| *variable == assignment.name);
        match (option, variables.get(assignment.name)) {
            (Some((_, name)), Some(last)) if assignment.exported => drop(options.insert(name, last.clone())),
            _ if !assignment.exported && uses(&dropped, assignment.name) => {}
            _ => {
                kept.push(statement);
                continue;
            }
        }
        dropped.push(statement);
    }
    kept.reverse();
    // `sudo` keeps exports from the script.
    if call.words.first() == Some(&"sudo") && statements.iter().any(|it| it.words.contains(&"export")) {
        return Err("it exports variables and calls bootstrap.sh through sudo".into());
    }
    Ok(Before { variables, options, kept })
}

/// `preBootstrapCommands` that end well are followed by `bootstrap.sh`, however they end.
fn check_before(statement: &Statement) -> Read<()> {
    let next = statement.words.iter().skip(1).map(Some).chain([None]);
    for (word, next) in statement.words.iter().zip(next) {
        let ends_early = match *word {
            "exit" => next.and_then(|code| code.parse::<u8>().ok()).is_none_or(|code| code == 0),
            "exec" => !statement.text.split("exec").skip(1).all(is_redirection),
            "trap" | "reboot" | "shutdown" => true,
            _ => false,
        };
        if ends_early {
            return Err(format!("it has `{word}` before bootstrap.sh, which would work differently in a pool"));
        }
    }
    let is_edit = statement.words.iter().any(|it| matches!(*it, "sed" | "grep" | "cp" | "chmod"));
    if statement.words.contains(&BOOTSTRAP) && !is_edit {
        return Err("it may call bootstrap.sh more than once".into());
    }
    Ok(())
}

fn is_redirection(text: &str) -> bool {
    text.trim_start_matches(|it: char| it == ' ' || it == '&' || it.is_ascii_digit()).starts_with(['<', '>'])
}

/// Adds the call's options, and gives the cluster's name.
fn arguments(call: &Statement, variables: &Variables, options: &mut Options) -> Read<Option<String>> {
    let words = command(call).iter().skip(1).map(|word| shell::expand(word, variables, true));
    let words = words.collect::<Option<Vec<_>>>().ok_or("it works out the arguments of bootstrap.sh as it runs")?;
    let (mut words, mut name) = (words.into_iter().flatten(), None);
    while let Some(word) = words.next() {
        match OPTIONS.into_iter().find(|(option, _)| *option == word) {
            Some((option, variable)) => {
                options.insert(variable, words.next().ok_or_else(|| format!("it gives {option} no value"))?);
            }
            None if name.is_none() && !word.starts_with('-') => name = Some(word),
            None => return Err("it gives bootstrap.sh an argument that the script does not take".into()),
        }
    }
    Ok(name)
}

/// The statements share a shell with `bootstrap.sh`, and stop at a failure only if they did before.
fn as_command(shell_options: &str, kept: &[&Statement]) -> Option<String> {
    if kept.iter().all(|it| it.is_idle()) {
        return None;
    }
    let is_errexit = |word: &&str| *word == "errexit" || (word.starts_with('-') && word.contains('e'));
    let mut leading = kept.iter().take_while(|it| it.is_idle()).filter(|it| !it.text.contains('+'));
    let stops = is_errexit(&shell_options) || leading.any(|it| it.words.iter().any(is_errexit));
    let given = shell_options.contains(char::is_alphabetic).then(|| format!("set {shell_options}\n"));
    let head = (!stops).then(|| "set +e\n".to_owned()).into_iter().chain(given);
    let body: String = head.chain(kept.iter().map(|it| it.text.to_owned())).collect();
    // The last status did not count, and now it would.
    let may_fail = !stops || kept.iter().any(|it| it.compound || it.text.contains("set +"));
    Some(format!("{}\n{}", body.trim_matches('\n'), if may_fail { "true\n" } else { "" }))
}

/// Turns the options of `bootstrap.sh` into keys. One that has none becomes the variable that stands for it.
pub fn apply(cluster: &Cluster, name: Option<&str>, mut options: Options, node: &mut Node) -> Read<()> {
    options.retain(|_, value| !value.is_empty());
    let mut take = |name: &str| options.remove(name);
    let (endpoint, authority) = (take("APISERVER_ENDPOINT"), take("B64_CLUSTER_CA"));
    let range = take("SERVICE_IPV6_CIDR").or(take("SERVICE_IPV4_CIDR"));
    let (endpoint, authority, service_cidr) = (endpoint.as_deref(), authority.as_deref(), range.as_deref());
    node.join(cluster, &Joined { name, endpoint, authority, service_cidr })?;
    node.read_flags(&take(ARGUMENTS).unwrap_or_default())?;
    if let Some(dns) = take(DNS).filter(|dns| !is_usual_dns(cluster, &json!(dns)) && !node.has_flag("--cluster-dns")) {
        node.flags.push(format!("--cluster-dns={dns}"));
    }
    for (variable, value) in options {
        let is_moot = match (variable, value.as_str()) {
            // Both follow from what EKS says of the cluster, which nodes no longer ask it for.
            ("IP_FAMILY" | "API_RETRY_ATTEMPTS", _) => true,
            ("CONTAINER_RUNTIME", "containerd") | ("USE_MAX_PODS", "true") => true,
            ("USE_MAX_PODS", _) => node.has_flag("--max-pods"),
            _ => false,
        };
        if !is_moot {
            let value = shlex::try_quote(&value).map_err(|_| "an argument of bootstrap.sh has a NUL character")?;
            node.commands.push(format!("export {variable}={value}"));
        }
    }
    Ok(())
}
