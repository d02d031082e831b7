//! The cloud-config that eksctl gives Amazon Linux 2: commands, its own scripts, and their settings in `/etc/eksctl`.

use std::collections::BTreeMap;

use regex_lite::Regex;
use serde::Deserialize;
use serde_json::{Value, json};

use super::al2::{self, Options};
use super::node::Node;
use super::shell::{self, Variables};
use super::{Read, script};
use crate::desired::cluster::Cluster;

pub const SCRIPTS: &str = "/var/lib/cloud/scripts/eksctl/";
pub const HELPER: &str = "/var/lib/cloud/scripts/eksctl/bootstrap.helper.sh";
const JOIN: &str = "/var/lib/cloud/scripts/eksctl/bootstrap.al2.sh";
const SETTINGS: &str = "/etc/eksctl/kubelet.env";
const KUBELET_EXTRA: &str = "/etc/eksctl/kubelet-extra.json";
const OTHER: &str = "it has a cloud-config with more than commands and the files of eksctl";

/// `bootstrap.sh` rewrites kubelet's config, so eksctl's additions are merged in when kubelet is about to start.
const MERGE: &str = include_str!("merge_kubelet_extra.sh");

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct CloudConfig {
    runcmd: Option<Vec<Command>>,
    packages: Option<Vec<Value>>,
    write_files: Option<Vec<File>>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Command {
    Words(Vec<String>),
    Line(String),
}

#[derive(Deserialize)]
struct File {
    path: String,
    content: String,
    encoding: Option<String>,
}

/// `lifecycle` is what the metadata of each of the group's instances says, if they all say the same.
pub fn read(cluster: &Cluster, text: &str, lifecycle: Option<&str>, node: &mut Node) -> Read<()> {
    let CloudConfig { runcmd, packages, write_files } = serde_saphyr::from_str(text).map_err(|_| OTHER)?;
    let files: Vec<File> = write_files.unwrap_or_default();
    let is_known = |file: &File| {
        file.encoding.is_none() && (file.path.starts_with(SCRIPTS) || [SETTINGS, KUBELET_EXTRA].contains(&&*file.path))
    };
    if packages.is_some_and(|list| !list.is_empty()) || !files.iter().all(is_known) {
        return Err(OTHER.into());
    }
    let files: BTreeMap<String, String> = files.into_iter().map(|file| (file.path, file.content)).collect();
    let (mut scripts, mut joins) = (Vec::new(), false);
    for command in runcmd.unwrap_or_default() {
        let words = match command {
            Command::Words(words) => words,
            Command::Line(path) => vec![path],
        };
        match &words[..] {
            _ if joins => return Err("it runs commands after eksctl's bootstrap script".into()),
            [path] if path == HELPER => {}
            [path] if path == JOIN => joins = true,
            [path] => scripts.push(files.get(path).ok_or(OTHER)?.clone()),
            [shell, option, text] if shell == "/bin/bash" && option == "-c" => {
                scripts.push(format!("#!{shell}\n{text}"));
            }
            _ => return Err(OTHER.into()),
        }
    }
    if scripts.iter().any(|it| it.contains(SCRIPTS) || it.contains("/etc/eksctl")) {
        return Err("its commands use files that eksctl writes".into());
    }
    if !joins {
        return al2::read(cluster, &scripts, node);
    }
    scripts.iter().try_for_each(|it| script::add(it, node))?;
    join(cluster, &files, lifecycle, node)
}

/// What eksctl's own two scripts do.
fn join(cluster: &Cluster, files: &BTreeMap<String, String>, lifecycle: Option<&str>, node: &mut Node) -> Read<()> {
    let file = |path: &str| files.get(path).map_or("", String::as_str);
    if !file(JOIN).contains(al2::BOOTSTRAP) {
        return Err("eksctl's script does not call bootstrap.sh".into());
    }
    let mut settings = Variables::new();
    for statement in shell::statements(file(SETTINGS))?.iter().filter(|it| !it.words.is_empty()) {
        let assignment = statement.assignment(&settings).ok_or("eksctl's kubelet.env has more than settings")?;
        settings.insert(assignment.name.to_owned(), assignment.value);
    }
    let mut take = |name: &str| settings.remove(name).filter(|value| !value.is_empty());
    // Some releases of eksctl have a number of their own for a group that gives none.
    let fallback =
        Regex::new(r"\$\{MAX_PODS:-(\d+)\}").ok().and_then(|it| Some(it.captures(file(HELPER))?[1].to_owned()));
    let flags = [
        ("--node-labels", take("NODE_LABELS")),
        ("--register-with-taints", take("NODE_TAINTS")),
        ("--max-pods", take("MAX_PODS").or(fallback)),
    ];
    let flags: Vec<_> = flags.into_iter().filter_map(|(flag, value)| Some(format!("{flag}={}", value?))).collect();
    let mut options = Options::from([("KUBELET_EXTRA_ARGS", flags.join(" "))]);
    for (variable, setting) in [
        ("APISERVER_ENDPOINT", "API_SERVER_URL"),
        ("B64_CLUSTER_CA", "B64_CLUSTER_CA"),
        ("DNS_CLUSTER_IP", "CLUSTER_DNS"),
        ("CONTAINER_RUNTIME", "CONTAINER_RUNTIME"),
    ] {
        options.extend(take(setting).map(|value| (variable, value)));
    }
    let name = take("CLUSTER_NAME");
    if let Some((unknown, _)) = settings.iter().find(|(_, value)| !value.is_empty()) {
        return Err(format!("eksctl's kubelet.env sets {unknown}, for which a pool has no key"));
    }
    al2::apply(cluster, name.as_deref(), options, node)?;

    if file(HELPER).contains("node-lifecycle=") {
        let lifecycle =
            lifecycle.ok_or("eksctl labels each node as spot or on-demand, and the group has both kinds")?;
        node.labels.insert("node-lifecycle".to_owned(), lifecycle.to_owned());
    }
    if file(HELPER).contains("alpha.eksctl.io/instance-id") {
        node.note("new nodes lack the label alpha.eksctl.io/instance-id; their providerID has the id");
    }
    let extra = file(KUBELET_EXTRA).trim();
    if !extra.is_empty() && serde_json::from_str::<Value>(extra).ok() != Some(json!({})) {
        node.commands.push(merging(extra));
    }
    Ok(())
}

/// The command that has `extra`, which is JSON, merged into kubelet's config.
pub fn merging(extra: &str) -> String {
    format!("cat >/etc/kubernetes/kubelet-extra.json {}{MERGE}", script::document(extra, ""))
}
