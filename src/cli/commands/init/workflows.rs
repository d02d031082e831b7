//! The four workflows, fitted to config files and a branch.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use serde_json::json;

use super::secrets::Secrets;
use crate::session::error::{Error, Result};

const TEMPLATES: [(&str, &str); 4] = [
    ("poolwright-plan.yml", include_str!("plan.yml")),
    ("poolwright-apply.yml", include_str!("apply.yml")),
    ("poolwright-schedule.yml", include_str!("schedule.yml")),
    ("poolwright-drift.yml", include_str!("drift.yml")),
];

const JOBS: &str = "\njobs:\n";

/// A config file, as the workflows know it.
struct Cluster {
    /// From the top of the repository.
    file: String,
    /// Of its jobs, its GitHub environment and its variables. A file that is alone needs none.
    name: Option<String>,
    secrets: Secrets,
}

/// The workflows of one config file, or of several in the order in which they are applied.
pub struct Workflows {
    /// The top of the configs' git checkout, or else the current folder.
    root: PathBuf,
    clusters: Vec<Cluster>,
}

impl Workflows {
    pub fn new(configs: Vec<(PathBuf, Secrets)>) -> Result<Self> {
        let located = configs.iter().map(|(config, _)| locate(config)).collect::<Result<Vec<_>>>()?;
        let root = located.first().map(|(root, _)| root.clone()).unwrap_or_default();
        if let Some((_, file)) = located.iter().find(|(other, _)| *other != root) {
            return Err(Error::with_hint(format!("{file} is in another repository"), "name files of one repository"));
        }
        let files = Vec::from_iter(located.into_iter().map(|(_, file)| file));
        let mut names = if files.len() > 1 { names(&files)? } else { Vec::new() }.into_iter();
        let cluster = |(file, (_, secrets))| Cluster { file, name: names.next(), secrets };
        Ok(Self { root, clusters: files.into_iter().zip(configs).map(cluster).collect() })
    }

    /// Each workflow's path and text.
    pub fn files(&self, branch: &str) -> Vec<(PathBuf, String)> {
        let repository = env!("CARGO_PKG_REPOSITORY").trim_start_matches("https://github.com/");
        let names = Vec::from_iter(self.clusters.iter().filter_map(|it| it.name.as_ref()));
        let input = format!(
            "cluster:\n  description: The cluster that approve and allow-delete are for\n  \
             type: choice\n  options: {}",
            json!(names)
        );
        let shared = [
            ("{action}", format!("{repository}@v{}", env!("CARGO_PKG_VERSION"))),
            ("{branch}", json!(branch).to_string()),
            ("{cluster-input}", if names.is_empty() { String::new() } else { input }),
        ];
        let text = |template: &str| {
            let (head, jobs) = template.split_once(JOBS).unwrap_or_default();
            let earlier = [None].into_iter().chain(names.iter().map(|name| Some(name.as_str())));
            let each = self.clusters.iter().zip(earlier).map(|(cluster, earlier)| fill(jobs, &cluster.values(earlier)));
            fill(&format!("{head}{JOBS}{}", Vec::from_iter(each).join("\n")), &shared)
        };
        TEMPLATES.iter().map(|(name, it)| (self.root.join(".github/workflows").join(name), text(it))).collect()
    }

    pub fn next_steps(&self) -> String {
        let steps = |Cluster { file, name, secrets }: &Cluster| {
            let suffix = variable_suffix(name.as_deref());
            let flags =
                name.as_ref().map(|name| format!(" -f {} --environment {name}", json!(file))).unwrap_or_default();
            let environment =
                name.as_ref().map(|it| format!(" Make the GitHub environment {it}, for the branch alone."));
            let add = |names: &BTreeSet<String>, place: &str| {
                let list = Vec::from_iter(names.iter().map(String::as_str)).join(", ");
                if names.is_empty() { list } else { format!(" Add to the secrets of the {place}: {list}.") }
            };
            format!(
                "Make the two AWS roles that `poolwright permissions --repository OWNER/NAME{flags}` describes, and put \
                 their ARNs in the repository variables POOLWRIGHT{suffix}_PLAN_ROLE and POOLWRIGHT{suffix}_APPLY_ROLE.{}{}{}",
                environment.unwrap_or_default(),
                add(&(&secrets.apply - &secrets.drift), if name.is_some() { "environment" } else { "repository" }),
                add(&secrets.drift, "repository"),
            )
        };
        Vec::from_iter(self.clusters.iter().map(steps)).join("\n")
    }
}

impl Cluster {
    /// For its jobs, which follow those of the cluster called `earlier`.
    fn values(&self, earlier: Option<&str>) -> Vec<(&'static str, String)> {
        let named = |text: fn(&str) -> String| self.name.as_deref().map(text).unwrap_or_default();
        let suffix = named(|name| format!("-{name}"));
        // A deferred run succeeds, so its job's result is not enough.
        let finished = |name: &str| {
            format!(r#"contains(fromJSON('["applied", "unchanged"]'), needs.apply-{name}.outputs.outcome)"#)
        };
        let waits = |name: &str| {
            format!("# Only once {name} has all of this commit: not while it has failed, stopped or been deferred.")
        };
        let apply_order = match earlier {
            None => format!("needs: grow{suffix}\nif: ${{{{ !cancelled() }}}}"),
            Some(it) => format!(
                "{}\nneeds: [grow{suffix}, apply-{it}]\n\
                 if: ${{{{ !cancelled() && needs.apply-{it}.result == 'success' && {} }}}}",
                waits(it),
                finished(it)
            ),
        };
        let schedule_order = earlier.map(|it| format!("{}\nneeds: apply-{it}\nif: {}", waits(it), finished(it)));
        vec![
            ("{file}", json!(self.file).to_string()),
            ("{SUFFIX}", variable_suffix(self.name.as_deref())),
            ("{suffix}", suffix),
            ("{environment}", named(|name| format!("environment: {}", json!(name)))),
            ("{outputs}", named(|_| "outputs:\n  outcome: ${{ steps.apply.outputs.outcome }}".to_owned())),
            ("{step}", named(|_| "id: apply".to_owned())),
            ("{if-chosen}", named(|name| format!("inputs.cluster == '{name}' && "))),
            ("{grow-order}", earlier.map(|it| format!("needs: grow-{it}")).unwrap_or_default()),
            ("{apply-order}", apply_order),
            ("{schedule-order}", schedule_order.unwrap_or_default()),
            ("{apply-secrets}", env(&self.secrets.apply)),
            ("{drift-secrets}", env(&self.secrets.drift)),
        ]
    }
}

fn variable_suffix(name: Option<&str>) -> String {
    name.map(|name| format!("_{}", name.to_uppercase().replace('-', "_"))).unwrap_or_default()
}

fn env(secrets: &BTreeSet<String>) -> String {
    let lines = secrets.iter().map(|name| format!("\n  {}: ${{{{ secrets.{name} }}}}", json!(name)));
    if secrets.is_empty() { String::new() } else { format!("env:{}", lines.collect::<String>()) }
}

/// Puts each value in its place. A place that is alone on its line takes any number of lines, at its indentation.
fn fill(template: &str, values: &[(&str, String)]) -> String {
    let filled = template.lines().flat_map(|line| match values.iter().find(|(place, _)| *place == line.trim_start()) {
        Some((place, value)) => value.lines().map(|part| line.replace(place, part)).collect(),
        None => vec![values.iter().fold(line.to_owned(), |line, (place, value)| line.replace(place, value))],
    });
    filled.map(|line| line + "\n").collect()
}

/// A name for each file: its own, or else its folder's, or else its whole path, whichever tells all of them apart.
fn names(files: &[String]) -> Result<Vec<String>> {
    let ways: [fn(&Path) -> Option<&OsStr>; 3] =
        [Path::file_name, |path| path.parent()?.file_name(), |path| Some(path.as_os_str())];
    let name = |way: fn(&Path) -> Option<&OsStr>, file: &String| {
        let text = way(&Path::new(file).with_extension(""))?.to_str()?.to_ascii_lowercase();
        let words = Vec::from_iter(text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()));
        Some(words.join("-")).filter(|name| (1..=NAME_LIMIT).contains(&name.len()))
    };
    let mut named =
        ways.into_iter().filter_map(|way| files.iter().map(|file| name(way, file)).collect::<Option<Vec<_>>>());
    named.find(|names| BTreeSet::from_iter(names).len() == files.len()).ok_or_else(|| {
        let hint = format!("name each file with up to {NAME_LIMIT} ASCII letters and digits that tell it apart");
        Error::with_hint(format!("jobs cannot be named after {}", files.join(", ")), hint)
    })
}

/// GitHub takes 100 characters for a job's id.
const NAME_LIMIT: usize = 90;

/// The top folder, and the config's path from there.
fn locate(config: &Path) -> Result<(PathBuf, String)> {
    let unreadable = |cause| {
        let message = format!("could not open the folder of {}: {cause}", config.display());
        Error::with_hint(message, "name a file in a folder that exists")
    };
    let here = Path::new(".").canonicalize().map_err(unreadable)?;
    let folder = here.join(config.parent().unwrap_or(&here)).canonicalize().map_err(unreadable)?;
    let root = folder.ancestors().find(|folder| folder.join(".git").exists()).unwrap_or(&here);
    let file = folder.strip_prefix(root).ok().zip(config.file_name()).map(|(folder, name)| folder.join(name));
    let file = file.as_deref().and_then(Path::to_str).ok_or_else(|| {
        Error::with_hint(format!("{} is outside the repository", config.display()), "name a file inside it")
    })?;
    if !is_plain(file) {
        let message = format!("a workflow would take part of the path {file} for a pattern or an expression");
        return Err(Error::with_hint(message, format!("use a path of {PLAIN}")));
    }
    Ok((root.strip_prefix(&here).unwrap_or(root).to_owned(), file.to_owned()))
}

const PLAIN: &str = "letters, digits and `/._-@=`";

fn is_plain(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_alphanumeric() || "/._-@= ".contains(c))
}

/// Parses a branch's name, which must mean only itself in a workflow's filter and in a trust policy.
pub fn branch(text: &str) -> std::result::Result<String, String> {
    let fits = is_plain(text)
        && !text.contains(' ')
        && !text.contains("..")
        && !text.ends_with(['/', '.'])
        && !text.starts_with(['/', '.']);
    if fits { Ok(text.to_owned()) } else { Err(format!("expected a branch name of {PLAIN}")) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cluster_is_named_by_the_part_of_its_path_that_differs() {
        let of = |files: [&str; 2]| names(&files.map(str::to_owned)).ok().map(|names| names.join(" "));
        assert_eq!(of(["a/Staging EU.yaml", "a/prod.eu.json"]).unwrap(), "staging-eu prod-eu");
        assert_eq!(of(["envs/staging/cluster.yaml", "envs/prod/cluster.yaml"]).unwrap(), "staging prod");
        assert_eq!(of(["cluster.yaml", "prod/cluster.yaml"]).unwrap(), "cluster prod-cluster");
        assert_eq!(
            [of(["a_b.yaml", "a-b.yaml"]), of(["a.yaml", "a.yaml"]), of(["é.yaml", "b.yaml"])],
            [None, None, None]
        );
    }
}
