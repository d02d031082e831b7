//! A PowerShell block that calls `Start-EKSBootstrap.ps1`.

use std::collections::BTreeMap;

use regex_lite::Regex;
use serde_json::json;

use super::node::{Joined, Node, is_usual_dns};
use super::{Read, script, shell};
use crate::desired::cluster::Cluster;

/// In lower case, as are the names of variables.
const BOOTSTRAP: &str = r"$env:programfiles\amazon\eks\start-eksbootstrap.ps1";
const DYNAMIC: &str = "it works out the arguments of Start-EKSBootstrap.ps1 as it runs";

type Variables = BTreeMap<String, String>;

pub fn read(cluster: &Cluster, text: &str, node: &mut Node) -> Read<()> {
    let (body, repeats) = block(text).ok_or("it has more than one PowerShell block")?;
    let lines = lines(body);
    let mut variables = Variables::from([("env:programfiles".to_owned(), "$env:ProgramFiles".to_owned())]);
    let (mut before, mut rest) = (Vec::new(), lines.iter());
    let arguments = loop {
        let line = rest.next().ok_or("it does not call the image's Start-EKSBootstrap.ps1")?;
        let words = words(line.trim(), &variables);
        if let Some([operator, program, arguments @ ..]) = words.as_deref()
            && operator == "&"
            && program.eq_ignore_ascii_case(BOOTSTRAP)
        {
            break arguments.to_vec();
        }
        if line.trim_start().starts_with('&') && line.to_ascii_lowercase().contains("eksbootstrap") {
            return Err(DYNAMIC.into());
        }
        let assigned = match words.as_deref() {
            Some([_, sign, value]) if sign == "=" => variable(line).map(|name| (name, value.clone())),
            _ => None,
        };
        let assigned = assigned.filter(|_| is_top_level(&before));
        if assigned.is_none() {
            variables.retain(|name, _| name.starts_with("env:") || !mentions(line, name));
        }
        before.push((line.as_str(), assigned.as_ref().map(|(name, _)| name.clone())));
        variables.extend(assigned);
    };
    if !is_top_level(&before) {
        return Err("it does not call Start-EKSBootstrap.ps1 at the top level".into());
    }
    for line in rest.map(|line| line.trim().to_ascii_lowercase()).filter(|line| !is_idle(line)) {
        if line.starts_with("& $cfn_signal ") && !line.contains([';', '|']) {
            node.note(script::SIGNAL);
        } else if line != "$lasterror = if ($?) { 0 } else { $error[0].exception.hresult }" {
            return Err("it runs commands after Start-EKSBootstrap.ps1, and a pool only has commands before it".into());
        }
    }
    apply(cluster, &arguments, node)?;
    commands(&before, repeats, node)
}

/// The script, and whether it runs at every start.
fn block(text: &str) -> Option<(&str, bool)> {
    let (head, rest) = text.split_once("<powershell>")?;
    let (body, tail) = rest.split_once("</powershell>")?;
    match format!("{head}{tail}").trim() {
        "" | "<persist>false</persist>" => Some((body, false)),
        "<persist>true</persist>" => Some((body, true)),
        _ => None,
    }
}

/// A line that ends in a backtick goes on.
fn lines(body: &str) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for line in body.lines() {
        match lines.last_mut().filter(|last| last.ends_with('`') && !is_idle(last)) {
            Some(last) => last.extend(["\n", line]),
            None => lines.push(line.to_owned()),
        }
    }
    lines
}

fn is_idle(line: &str) -> bool {
    line.trim().is_empty() || line.trim_start().starts_with('#')
}

fn mentions(line: &str, name: &str) -> bool {
    shell::mentions(&line.to_ascii_lowercase(), name)
}

fn is_top_level(before: &[(&str, Option<String>)]) -> bool {
    let count = |mark: &str| before.iter().map(|(line, _)| line.matches(mark).count()).sum::<usize>();
    [("{", "}"), ("<#", "#>"), ("@\"", "\"@"), ("@'", "'@")].into_iter().all(|(open, end)| count(open) == count(end))
}

/// The script's own variable that a line assigns to.
fn variable(line: &str) -> Option<String> {
    let target = line.split_once('=')?.0.trim().to_ascii_lowercase();
    let name = target.trim_start_matches("[string]").strip_prefix('$')?;
    // PowerShell itself reads the preferences.
    (name.chars().all(shell::is_name_character) && !name.ends_with("preference")).then(|| name.to_owned())
}

/// `None` if only the running script can tell them. The target of an assignment stays as it is written.
fn words(line: &str, variables: &Variables) -> Option<Vec<String>> {
    let word = Regex::new(r#"^(?:'([^']*)'|"([^"`]*)"|([^\s'"`;|(){}@#,]+))(?:\s|`\n|$)+"#).ok()?;
    let (mut words, mut rest) = (Vec::new(), line);
    while !rest.is_empty() {
        let found = word.captures(rest)?;
        rest = &rest[found[0].len()..];
        words.push(match (found.get(1), found.get(2).or(found.get(3))) {
            (None, Some(text)) if !rest.starts_with('=') => expand(text.as_str(), variables)?,
            (literal, text) => literal.or(text)?.as_str().to_owned(),
        });
    }
    Some(words)
}

fn expand(text: &str, variables: &Variables) -> Option<String> {
    let mut pieces = text.split('$');
    let mut expanded = pieces.next()?.to_owned();
    for piece in pieces {
        let (name, rest) =
            piece.split_at(piece.find(|it| !shell::is_name_character(it) && it != ':').unwrap_or(piece.len()));
        expanded.extend([variables.get(&name.to_ascii_lowercase())?.as_str(), rest]);
        if expanded.len() > shell::LONGEST_VALUE {
            return None;
        }
    }
    Some(expanded)
}

fn apply(cluster: &Cluster, arguments: &[String], node: &mut Node) -> Read<()> {
    let mut arguments = arguments.iter().filter(|it| !(it.len() == 4 && it.ends_with(">&1")));
    let mut options = BTreeMap::new();
    while let Some(name) = arguments.next() {
        options.insert(name.to_ascii_lowercase(), arguments.next().ok_or(DYNAMIC)?.as_str());
    }
    let mut take = |name: &str| options.remove(name).filter(|value| !value.is_empty());
    let (name, endpoint) = (take("-eksclustername"), take("-apiserverendpoint"));
    node.join(
        cluster,
        &Joined { name, endpoint, authority: take("-base64clusterca"), service_cidr: take("-servicecidr") },
    )?;
    node.read_flags(take("-kubeletextraargs").unwrap_or_default())?;
    options.retain(|name, value| match name.as_str() {
        "-dnsclusterip" => !is_usual_dns(cluster, &json!(value)),
        "-containerruntime" => *value != "containerd",
        _ => true,
    });
    match options.keys().next() {
        None => Ok(()),
        Some(name) if name.starts_with('-') => {
            Err(format!("it gives Start-EKSBootstrap.ps1 its own {name}, for which a pool has no key"))
        }
        Some(_) => Err(DYNAMIC.into()),
    }
}

/// Keeps the lines before the call, but for assignments that only serve it.
fn commands(before: &[(&str, Option<String>)], repeats: bool, node: &mut Node) -> Read<()> {
    let mut kept: Vec<&str> = Vec::new();
    for (line, assigned) in before.iter().rev() {
        if assigned.as_ref().is_none_or(|name| kept.iter().any(|later| mentions(later, name))) {
            kept.push(line);
        }
    }
    kept.reverse();
    if kept.iter().all(|line| is_idle(line)) {
        return Ok(());
    }
    if repeats {
        return Err("its commands run at every start, and a pool's run once".into());
    }
    let mut code = kept.iter().filter(|line| !is_idle(line));
    if code.any(|line| ["exit", "return", "trap"].into_iter().any(|word| mentions(line, word))) {
        return Err("it may end before Start-EKSBootstrap.ps1, which would work differently in a pool".into());
    }
    // A pool's commands stop at the first error unless they say otherwise.
    node.commands.push(format!("$ErrorActionPreference = 'Continue'\n{}\n", kept.join("\n").trim_matches('\n')));
    Ok(())
}
