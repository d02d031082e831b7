//! Names a file that is not a config, where a list of its unknown keys would help nobody.
//!
//! It goes by the text, since a template is not YAML and a kops file has several documents.

use std::collections::HashSet;

use crate::config::problems::Problems;
use crate::config::source::Text;
use crate::config::tree::{Node, Span};
use crate::config::yaml;
use crate::diagnostic::{BootText, Diagnostic, Location};
use crate::model::check::placeholders;

const LIVE: &str = "`poolwright import --cluster-name NAME --region REGION`";
const EKSCTL: &str = "eksctl.io/";

/// Why a file with these `faults` is none that `import` could read either.
pub fn unreadable(text: &Text, faults: &[Diagnostic]) -> Option<Diagnostic> {
    other_tool(text).or_else(|| unrendered(text, faults))
}

/// What a file with these `faults` is, if it is not a config.
pub fn not_a_config(text: &Text, faults: &[Diagnostic]) -> Option<Diagnostic> {
    let eksctl = || {
        let has_kind = || text.as_str().lines().any(|line| line.trim_end() == "kind: ClusterConfig");
        api_version(text.as_str()).map_or_else(has_kind, |it| it.starts_with(EKSCTL)).then_some(())?;
        let hint = "convert it with `poolwright import FILE -f cluster.yaml`, and pass the result";
        let message = "the file is an eksctl ClusterConfig, not a poolwright config";
        Some(Diagnostic::error(message).hint(hint).at(Location::whole_file(text.name())))
    };
    unreadable(text, faults).or_else(eksctl)
}

fn other_tool(text: &Text) -> Option<Diagnostic> {
    let starts_a_line = |start: &str| text.as_str().lines().any(|line| line.starts_with(start));
    let groups = format!("import the groups that it made with {LIVE}, or leave them to it and list them in `discover`");
    let (what, hint) = match api_version(text.as_str()) {
        Some(it) if it.starts_with(EKSCTL) => return None,
        Some(it) if it.starts_with("kops") => ("a kops spec", groups),
        Some(it) if it.contains("cluster.x-k8s.io/") => ("a Cluster API manifest", groups),
        Some(it) if it.starts_with("karpenter.") => {
            ("a Karpenter manifest", "Karpenter makes no groups to import; start from `poolwright init`".to_owned())
        }
        Some(_) => ("a Kubernetes manifest", format!("start from `poolwright init`, or import groups with {LIVE}")),
        None if is_ours(text.as_str()) => return None,
        None if text.as_str().contains("AWSTemplateFormatVersion") => ("a CloudFormation template", groups),
        None if ["resource \"", "module \""].into_iter().any(starts_a_line) => ("a Terraform configuration", groups),
        None => return None,
    };
    let message = format!("the file is {what}, which poolwright does not read");
    Some(Diagnostic::error(message).hint(hint).at(Location::whole_file(text.name())))
}

fn is_ours(text: &str) -> bool {
    let has = |key: &str| text.lines().any(|line| line.starts_with(key)) || (is_flow(text) && text.contains(key));
    ["clusterName", "worker:", "discover:", "extends:"].into_iter().any(has)
}

fn is_flow(text: &str) -> bool {
    text.trim_start().strip_prefix('{').is_some_and(|rest| !rest.starts_with(['{', '%', '#']))
}

/// The text from the value of the first top-level `apiVersion` on, to the end of its word.
fn api_version(text: &str) -> Option<&str> {
    const KEY: &str = "apiVersion";
    let rest = match is_flow(text) {
        true => text.split_once(KEY).map(|(_, rest)| rest),
        false => text.lines().find_map(|line| line.strip_prefix(KEY)),
    };
    let is_around = |it: char| it.is_whitespace() || "\"':,".contains(it);
    let value = rest.filter(|_| !is_ours(text))?.trim_start_matches(is_around);
    value.split(is_around).next().filter(|word| !word.is_empty())
}

/// A script may well hold `{{`, so it counts only where YAML has its structure, or on a line that is at fault.
/// A check has placeholders of its own, and its rules say what is wrong with one.
fn unrendered(text: &Text, faults: &[Diagnostic]) -> Option<Diagnostic> {
    let at_fault = |number: usize| {
        let mut places = faults.iter().filter(|it| it.is_error()).filter_map(|it| it.location.as_deref());
        places.any(|at| at.line == number && at.boot_text != BootText::Here)
    };
    let in_checks = std::cell::LazyCell::new(|| bytes_in_checks(text));
    let (mut start, mut block) = (0, None);
    for (line, number) in text.as_str().split_inclusive('\n').zip(1..) {
        let content = line.trim();
        let indent = line.len() - line.trim_start().len();
        let here = Span { start: start + indent, end: start + indent + content.len() };
        start += line.len();
        if content.is_empty() || content.starts_with('#') || block.is_some_and(|outer| indent > outer) {
            continue;
        }
        let before_comment = content.split(" #").next().unwrap_or_default().trim_end();
        block = before_comment.trim_end_matches(['-', '+']).ends_with(['|', '>']).then_some(indent);
        let Some((before, _)) = before_comment.split_once("{{").or_else(|| before_comment.split_once("{%")) else {
            continue;
        };
        let is_bare =
            !before.contains(['"', '\'']) && (before.trim_matches(['-', ' ']).is_empty() || before.ends_with(": "));
        let tag = here.start + before.len();
        let is_checks = || match &*in_checks {
            Some(bytes) => bytes.get(tag) == Some(&true),
            None => text.as_str().get(tag..).is_some_and(placeholders::starts_with_one),
        };
        let counts = || (is_bare || at_fault(number)) && !is_checks();
        if let Some(fault) = template(before_comment).filter(|_| counts()) {
            return Some(fault.at(text.locate(here)));
        }
    }
    None
}

/// For each byte, whether it is part of a list of checks, itself or through an anchor. `None` for broken YAML.
fn bytes_in_checks(text: &Text) -> Option<Vec<bool>> {
    fn collect(node: &Node, is_inside: bool, spans: &mut HashSet<Span>) {
        if is_inside {
            spans.insert(node.span);
        }
        for item in node.items() {
            collect(item, is_inside, spans);
        }
        for entry in node.entries() {
            collect(&entry.value, is_inside || &*entry.key == "checks", spans);
        }
    }
    let (mut spans, mut bytes) = (HashSet::new(), vec![false; text.as_str().len()]);
    collect(&yaml::parse(&mut Problems::new(text)).ok()??, false, &mut spans);
    for Span { start, end } in spans {
        bytes.get_mut(start..end).unwrap_or_default().fill(true);
    }
    Some(bytes)
}

/// The error for a text that holds a template's tag, if it does.
pub fn template(text: &str) -> Option<Diagnostic> {
    let language = match text.split_once("{{").and_then(|(_, rest)| rest.split_once("}}")) {
        _ if text.contains("{%") && text.contains("%}") => "a Jinja template",
        None => return None,
        // CloudFormation's own.
        Some((tag, _)) if tag.starts_with("resolve:") => return None,
        Some((tag, _)) if tag.split([' ', '(', '-']).any(is_go) => "a Go template",
        Some(_) => "a Jinja or Go template",
    };
    Some(Diagnostic::error(format!("the file is {language} that has not been rendered")).hint(
        "render it with the tool that it was written for, and pass the result; `poolwright import` converts an eksctl \
         or kube-aws file",
    ))
}

fn is_go(word: &str) -> bool {
    word.starts_with(['.', '$']) || ["range", "end", "define", "/*"].contains(&word)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_tag_is_a_templates_unless_it_is_in_a_check() {
        let is_template = |top: &str, pool: &str| {
            let text = format!(
                "{top}\nclusterName: a\nregion: us-west-2\nsubnets: [{{name: a, id: subnet-1}}]\n\
                 worker:\n  nodePools:\n  - name: web\n    {pool}\n"
            );
            let found = crate::config::load("a", text.as_bytes()).diagnostics;
            assert!(found.iter().any(super::Diagnostic::is_error), "{text}");
            found.iter().any(|it| it.message.contains("not been rendered"))
        };
        let check = |keys: &str| format!("rollout:\n     checks:\n     - name: a\n       when: [Soak]\n       {keys}");
        for keys in [
            "command:\n       - echo\n       - {{node}}",
            "http: {url: http://a/{{node}}}",
            "prometheus: {url: 'http://a', below: 1, query:\n        'up{a=\"{{nod}}\"}'}",
        ] {
            assert!(!is_template("", &check(keys)), "{keys}");
        }
        assert!(!is_template("x-a: &a 'http://{{node}}/'", &check("http: {url: *a}")));
        assert!(is_template("", &format!("nodeLabels: {{url: '{{{{ .A }}}}'}}\n    {}", check("command: [a]"))));
    }
}
