//! The lock file: the image that `poolwright pin` found for each pool. This is a stored format.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::check::Checker;
use super::kube_aws::Skipped;
use super::problems::{Problems, quoted};
use super::shape::Shape;
use super::source::Text;
use super::tree::Node;
use super::{encoding, typed, yaml};
use crate::diagnostic::{Diagnostic, Location};

const FORMAT_VERSION: u32 = 1;
const START_OVER: &str = "restore it from git, or delete it and run `poolwright pin`";

static SHAPE: LazyLock<Shape> = LazyLock::new(Shape::of::<Document>);

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Document {
    /// The version of the lock file's format.
    #[expect(dead_code, reason = "it is checked in the tree, before anything else is")]
    format_version: u32,
    /// One entry for each pinned pool.
    images: Vec<Entry>,
}

/// One pool's image.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Entry {
    /// The pool's name.
    pub pool: String,
    /// What the config said of the image when it was pinned.
    pub settings: Settings,
    /// The cluster whose release it is, for an entry that was promoted.
    pub promoted_from: Option<String>,
    /// The image's name in EC2.
    pub name: String,
    /// The image's id.
    #[schemars(regex(pattern = "^ami-[0-9a-z]+$"))]
    pub id: String,
}

/// All that decides which published image is a pool's.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Settings {
    pub region: String,
    pub family: String,
    pub arch: String,
    pub variant: String,
    pub version: Option<String>,
    pub kubernetes_version: Option<String>,
    pub ssm_parameter: Option<String>,
}

impl Settings {
    fn members(&self) -> [(&'static str, Option<&str>); 7] {
        let Self { region, family, arch, variant, version, kubernetes_version, ssm_parameter } = self;
        [
            ("region", Some(region)),
            ("family", Some(family)),
            ("arch", Some(arch)),
            ("variant", Some(variant)),
            ("version", version.as_deref()),
            ("kubernetesVersion", kubernetes_version.as_deref()),
            ("ssmParameter", ssm_parameter.as_deref()),
        ]
    }

    /// Each setting that is different in `now`, in words.
    pub fn changes(&self, now: &Self) -> Vec<String> {
        let show = |value: Option<&str>| value.map_or_else(|| "unset".to_owned(), quoted);
        let changed = self.members().into_iter().zip(now.members()).filter(|(then, now)| then != now);
        changed.map(|((key, then), (_, now))| format!("{key} was {} and is {}", show(then), show(now))).collect()
    }
}

/// A lock file's entries by pool, each with its place. Without a file there are none.
#[derive(Clone, Debug, Default)]
pub struct Lock(BTreeMap<String, (Entry, Location)>);

impl Lock {
    /// Where the lock of the config at `path` is: `prod.yaml` has `prod.lock.yaml`.
    pub fn path_for(path: &Path) -> PathBuf {
        path.with_extension("lock.yaml")
    }

    pub fn read(name: &str, bytes: &[u8]) -> Result<Self, Vec<Diagnostic>> {
        let text = encoding::decode(name, bytes).map_err(|fault| vec![fault])?;
        let mut problems = Problems::new(&text);
        let root = root(&mut problems).map_err(|fault| vec![fault])?;
        let tree = Checker::new(&mut problems, &mut Skipped::default()).document(&root, &SHAPE).0;
        let document: Option<Document> = typed(&tree, &mut problems);
        let problems = problems.finish();
        match document {
            Some(document) if problems.is_empty() => Self::index(document.images, &text, &tree),
            _ => Err(problems),
        }
    }

    fn index(entries: Vec<Entry>, text: &Text, tree: &Node) -> Result<Self, Vec<Diagnostic>> {
        let (mut lock, mut problems) = (Self::default(), Problems::new(text));
        for (index, entry) in entries.into_iter().enumerate() {
            let location = text.locate_steps(tree, ["images", &index.to_string(), "pool"]);
            if let Some((first, _)) = lock.0.insert(entry.pool.clone(), (entry, location.clone())) {
                let message = format!("the pool {} has two entries", quoted(&first.pool));
                problems.list(None, Diagnostic::error(message), |error| error.at(location).hint("keep one of them"));
            }
        }
        let problems = problems.finish();
        if problems.is_empty() { Ok(lock) } else { Err(problems) }
    }

    pub fn get(&self, pool: &str) -> Option<&(Entry, Location)> {
        self.0.get(pool)
    }

    pub fn entries(&self) -> impl Iterator<Item = &(Entry, Location)> {
        self.0.values()
    }

    /// The text of a lock file. Values are quoted and the id comes last, so an entry that is cut off does not read.
    pub fn text(entries: &[Entry]) -> String {
        let mut out = format!(
            "# Written by `poolwright pin`. Commit it: another id here replaces the pool's nodes.\n\
             formatVersion: {FORMAT_VERSION}\nimages:{}\n",
            if entries.is_empty() { " []" } else { "" }
        );
        let quote = |text: &str| yaml::printable(&Value::from(text).to_string());
        for Entry { pool, settings, promoted_from, name, id } in entries {
            let _ = writeln!(out, "  - pool: {}\n    settings:", quote(pool));
            for (key, value) in settings.members().into_iter().filter_map(|(key, value)| Some((key, value?))) {
                let _ = writeln!(out, "      {key}: {}", quote(value));
            }
            if let Some(cluster) = promoted_from {
                let _ = writeln!(out, "    promotedFrom: {}", quote(cluster));
            }
            let _ = writeln!(out, "    name: {}\n    id: {}", quote(name), quote(id));
        }
        out
    }
}

/// The tree of a file in this release's format. Another format's keys would only give misleading errors.
fn root(problems: &mut Problems) -> Result<Node, Diagnostic> {
    let text = problems.text;
    let empty = || Diagnostic::error("the lock file is empty").at(Location::whole_file(text.name())).hint(START_OVER);
    let or_start_over = |mut fault: Diagnostic| {
        let mend = fault.hint.take().map(|hint| format!("{hint}; or ")).unwrap_or_default();
        fault.hint(mend + START_OVER)
    };
    let root = yaml::parse(problems).map_err(or_start_over)?.ok_or_else(empty)?;
    let version = root.entry("formatVersion").and_then(|entry| entry.value.text()?.parse::<u32>().ok());
    match version.filter(|version| *version != FORMAT_VERSION) {
        None => Ok(root),
        Some(version) => Err(Diagnostic::error(format!(
            "the lock file has format version {version}, and this release reads {FORMAT_VERSION}"
        ))
        .at(text.locate_steps(&root, ["formatVersion"]))
        .hint("use the release of poolwright that wrote it")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What the first release wrote. Every later one has to read it.
    const STORED: &str = r#"# Written by `poolwright pin`. Commit it: another id here replaces the pool's nodes.
formatVersion: 1
images:
  - pool: "web"
    settings:
      region: "us-west-2"
      family: "AL2023"
      arch: "x86_64"
      variant: "standard"
      kubernetesVersion: "1.30"
    name: "a \"name\": #1"
    id: "ami-0123456789abcdef0"
"#;

    #[test]
    fn the_stored_format_reads_and_is_written_back_the_same() {
        let lock = Lock::read("cluster.lock.yaml", STORED.as_bytes()).unwrap();
        let (entry, location) = lock.get("web").unwrap();
        assert_eq!((entry.name.as_str(), location.line), ("a \"name\": #1", 4));
        assert_eq!(Lock::text(std::slice::from_ref(entry)), STORED);
        assert_eq!(Lock::read("empty", Lock::text(&[]).as_bytes()).unwrap().entries().count(), 0);
    }

    #[test]
    fn a_character_that_json_allows_and_yaml_does_not_is_escaped() {
        let stored = STORED.replace("#1", "\\u007f");
        let lock = Lock::read("cluster.lock.yaml", stored.as_bytes()).unwrap();
        assert_eq!(Lock::text(std::slice::from_ref(&lock.get("web").unwrap().0)), stored);
    }

    #[test]
    fn a_file_cut_off_inside_an_entry_is_refused() {
        for length in 0..STORED.len() - 1 {
            let problems = Lock::read("cut", &STORED.as_bytes()[..length]).unwrap_err();
            assert!(problems.iter().any(Diagnostic::is_error), "at {length}");
        }
    }

    #[test]
    fn a_broken_file_gets_an_error_at_its_line() {
        let entry = STORED.split_once("images:\n").unwrap().1;
        for (text, line, words) in [
            (STORED.replace("formatVersion: 1", "formatVersion: 2\nnew: key"), 2, "format version 2"),
            (STORED.replace("formatVersion: 1", "formatVersion: 4294967296"), 2, "from 0 to 4294967295"),
            (STORED.replace("ami-0123456789abcdef0", "latest"), 12, "`latest` is not valid"),
            (STORED.replace("arch:", "arc:"), 8, "unknown key `arc`"),
            (format!("{STORED}{entry}"), 13, "two entries"),
        ] {
            let found = Lock::read("broken", text.as_bytes()).unwrap_err();
            let is_it = |it: &Diagnostic| it.message.contains(words) && it.location.as_ref().unwrap().line == line;
            assert!(matches!(&found[..], [one] if is_it(one)), "{found:#?}");
        }
    }

    #[test]
    fn broken_yaml_keeps_the_hint_that_names_its_cause() {
        let found = Lock::read("tabs", STORED.replace("    ", "\t").as_bytes()).unwrap_err();
        let hint = found[0].hint.as_ref().unwrap();
        assert!(hint.starts_with("indent with spaces") && hint.ends_with(START_OVER), "{hint}");
    }

    #[test]
    fn a_lock_is_named_after_its_config() {
        for (config, lock) in [("cluster.yaml", "cluster.lock.yaml"), ("a/prod.eu.json", "a/prod.eu.lock.yaml")] {
            assert_eq!(Lock::path_for(Path::new(config)), Path::new(lock));
        }
    }
}
