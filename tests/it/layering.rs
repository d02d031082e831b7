//! One crate gives the compiler no way to keep its layers apart, so this reads the imports.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

/// What each module may import from this crate. `cli` may import anything, and nothing may import it.
const LAYERS: &[(&str, &[&str])] = &[
    ("diagnostic", &[]),
    ("model", &[]),
    ("config", &["diagnostic", "model"]),
    ("desired", &["config", "diagnostic", "model"]),
    ("diff", &["model"]),
    ("rollout", &["model"]),
    ("plan", &["diagnostic", "diff", "model", "rollout"]),
    ("permissions", &["config", "desired", "diagnostic", "model"]),
    ("import", &["config", "desired", "diagnostic", "model"]),
    ("export", &["diagnostic", "model"]),
    ("render", &["diagnostic", "model"]),
    ("ports", &["model"]),
    ("engine", &["config", "desired", "diagnostic", "import", "model", "plan", "ports", "rollout"]),
    ("aws", &["model", "ports"]),
    ("gce", &["model", "ports"]),
    ("k8s", &["model", "ports"]),
    ("sim", &["model", "ports"]),
    ("git", &["model"]),
    ("github", &["diagnostic", "model"]),
];

const PURE: &[&str] = &[
    "config",
    "desired",
    "diagnostic",
    "diff",
    "export",
    "import",
    "model",
    "permissions",
    "plan",
    "render",
    "rollout",
];

const EFFECTS: &[&str] = &["async fn", "tokio::", "std::fs", "std::env", "TcpStream", "::now()", "println!"];

/// Libraries, and the only modules that may name them.
const CONFINED: &[(&str, &[&str])] = &[
    ("aws_sdk_", &["aws"]),
    ("kube::", &["k8s"]),
    ("k8s_openapi::", &["k8s"]),
    ("git2::", &["git"]),
    ("google_cloud_auth::", &["gce"]),
];

struct Source {
    path: PathBuf,
    module: String,
    /// Without comments and tests.
    code: String,
}

fn sources() -> Vec<Source> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let files = glob::glob(&format!("{}/**/*.rs", glob::Pattern::escape(&root.to_string_lossy()))).unwrap();
    let read = |file: PathBuf| {
        let path = file.strip_prefix(&root).unwrap().with_extension("");
        let text = fs::read_to_string(&file).unwrap();
        let product = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
        let code = product.lines().filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n");
        Source { module: path.iter().next().unwrap().to_string_lossy().into_owned(), path, code }
    };
    let is_test =
        |source: &Source| source.path.iter().any(|part| part == "tests" || part == "contract" || part == "fuzz");
    let sources: Vec<_> = files.map(|file| read(file.unwrap())).filter(|source| !is_test(source)).collect();
    assert!(sources.len() > LAYERS.len(), "found only {} source files", sources.len());
    sources
}

/// The first segment of every `crate::` path, those in a `crate::{…}` group included.
fn imports(code: &str) -> BTreeSet<&str> {
    let word = |text: &'_ str| {
        text.trim_start().find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(text.trim_start().len())
    };
    let mut found = BTreeSet::new();
    for rest in code.split("crate::").skip(1) {
        let group = rest.strip_prefix('{').and_then(|group| group.split('}').next());
        for item in group.map_or_else(|| vec![rest], |group| group.split(',').collect()) {
            found.insert(&item.trim_start()[..word(item)]);
        }
    }
    found.remove("");
    found
}

#[test]
fn imports_are_read_in_every_form() {
    let found = imports("use crate::{aws, sim::Sim,\n};\nlet x = crate::git::open();");
    assert_eq!(found, BTreeSet::from(["aws", "git", "sim"]));
}

#[test]
fn each_module_imports_only_from_the_layers_below_it() {
    for source in sources().iter().filter(|source| !["cli", "lib", "main"].contains(&source.module.as_str())) {
        let layer = LAYERS.iter().find(|(module, _)| *module == source.module);
        let (module, allowed) = layer.unwrap_or_else(|| panic!("{} has no place in LAYERS", source.module));
        for import in imports(&source.code) {
            assert!(import == *module || allowed.contains(&import), "{} imports {import}", source.path.display());
        }
    }
}

#[test]
fn pure_modules_have_no_effects() {
    for source in sources().iter().filter(|source| PURE.contains(&source.module.as_str())) {
        for effect in EFFECTS {
            assert!(!source.code.contains(effect), "{} uses {effect}", source.path.display());
        }
    }
}

#[test]
fn client_libraries_stay_in_their_adapters() {
    for source in sources() {
        for (library, homes) in CONFINED {
            let named = source.code.contains(&format!("use {library}"));
            assert!(!named || homes.contains(&source.module.as_str()), "{} uses {library}", source.path.display());
        }
    }
}
