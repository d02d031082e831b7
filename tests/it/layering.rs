//! One crate gives the compiler no way to keep its layers apart, so this reads the imports.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use regex_lite::Regex;

/// What each layer may import besides `model` and `diagnostic`. `cli` may import anything, and nothing may import it.
const LAYERS: &[(&str, &[&str])] = &[
    ("model", &[]),
    ("diagnostic", &[]),
    ("retry", &[]),
    ("config", &[]),
    ("desired", &["config"]),
    ("diff", &[]),
    ("rollout", &[]),
    ("plan", &["diff", "rollout"]),
    ("permissions", &["config", "desired"]),
    ("import", &["config", "desired"]),
    ("export", &[]),
    ("render", &[]),
    ("ports", &[]),
    ("run", &["config", "desired", "import", "plan", "ports", "rollout"]),
    ("aws", &["ports", "retry"]),
    ("gce", &["ports", "retry"]),
    ("k8s", &["ports", "retry"]),
    ("sim", &["ports"]),
    ("checks", &["ports", "retry"]),
    ("git", &[]),
    ("github", &["retry"]),
    ("session", &["aws", "checks", "config", "desired", "gce", "git", "k8s", "plan", "ports", "rollout", "run", "sim"]),
    ("notify", &["config", "desired", "plan", "ports", "render", "retry", "run", "session"]),
    ("action", &["aws", "config", "desired", "git", "github", "notify", "plan", "ports", "render", "run", "session"]),
    ("watch", &["config", "git", "k8s", "notify", "plan", "ports", "render", "run", "session"]),
];

/// The layer of each part of a feature's folder; the first match counts. Any other module is a layer of its own name.
const PARTS: &[(&str, &str)] = &[
    ("autoscaler::desired", "desired"),
    ("autoscaler::node_template", "desired"),
    ("autoscaler::check", "plan"),
    ("autoscaler::plan", "plan"),
    ("autoscaler::permissions", "permissions"),
    ("autoscaler", "run"),
    ("image::plan", "plan"),
    ("image::observe", "run"),
    ("image", "desired"),
    ("rollout::policy", "desired"),
    ("rollout::plan", "plan"),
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
    module: String,
    /// Without comments and tests.
    code: String,
    /// The other modules that it names something in.
    imports: BTreeSet<String>,
}

fn is_within(module: &str, outer: &str) -> bool {
    module.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with("::"))
}

fn layer(module: &str) -> &str {
    let part = PARTS.iter().find(|(part, _)| is_within(module, part));
    part.map_or_else(|| module.split("::").next().unwrap(), |(_, layer)| layer)
}

fn sources() -> Vec<Source> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let files = glob::glob(&format!("{}/**/*.rs", glob::Pattern::escape(&root.to_string_lossy()))).unwrap();
    let mut codes = BTreeMap::new();
    for file in files.map(Result::unwrap) {
        let module = file.strip_prefix(&root).unwrap().with_extension("").to_string_lossy().replace('/', "::");
        let text = fs::read_to_string(&file).unwrap();
        let product = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
        let code = product.lines().filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n");
        if !module.split("::").any(|part| ["tests", "testing", "lib", "main"].contains(&part)) {
            codes.insert(module, code);
        }
    }
    let modules = BTreeSet::from_iter(codes.keys().map(String::as_str));
    assert!(modules.len() > LAYERS.len(), "found only {} source files", modules.len());
    let source = |(module, code): (&String, &String)| Source {
        module: module.clone(),
        code: code.clone(),
        imports: imports(module, code, &modules),
    };
    codes.iter().map(source).collect()
}

/// The paths in a `use` tree.
fn leaves(tree: &str) -> Vec<String> {
    let innermost = Regex::new(r"([\w:]*)\{([^{}]*)\}").unwrap();
    let mut tree = tree.to_owned();
    while let Some(group) = innermost.captures(&tree) {
        let items = group[2].split(',').map(str::trim).filter(|item| !item.is_empty());
        let spread = items.map(|item| format!("{}{item}", &group[1])).collect::<Vec<_>>().join(",");
        tree = tree.replacen(&group[0], &spread, 1);
    }
    tree.split(',')
        .map(|path| path.split(" as ").next().unwrap().trim().trim_end_matches("::self").to_owned())
        .collect()
}

/// Those of `modules` that `code` names an item of, in a `use` or in a path.
fn imports(module: &str, code: &str, modules: &BTreeSet<&str>) -> BTreeSet<String> {
    let (uses, paths) = (Regex::new(r"\buse ([^;\x22]+);").unwrap(), Regex::new(r"\b[a-z_0-9]+(::\w+)+").unwrap());
    let from_root = |path: &str| {
        let mut whole = Vec::from_iter(module.split("::"));
        for (place, part) in path.split("::").enumerate() {
            match part {
                "crate" => whole.clear(),
                "super" => drop(whole.pop()),
                "self" => {}
                _ if place == 0 && !modules.contains(&*format!("{module}::{part}")) => return None,
                _ => whole.push(part),
            }
        }
        Some(whole.join("::"))
    };
    let used = Vec::from_iter(uses.captures_iter(code).flat_map(|it| leaves(&it[1])).filter_map(|it| from_root(&it)));
    let rest = uses.replace_all(code, "");
    let in_code = paths.find_iter(&rest).filter_map(|path| {
        let (first, tail) = path.as_str().split_once("::")?;
        let imported = used.iter().find(|it| it.rsplit("::").next() == Some(first));
        imported.map(|it| format!("{it}::{tail}")).or_else(|| from_root(path.as_str()))
    });
    // A module that is imported whole counts through the paths that begin with it.
    let items = used.iter().filter(|path| !modules.contains(path.as_str())).cloned().chain(in_code);
    let home = |path: String| modules.iter().filter(|it| is_within(&path, it)).max_by_key(|it| it.len()).copied();
    items.filter_map(home).filter(|it| *it != module).map(str::to_owned).collect()
}

/// The modules that lead back to themselves. A module may use what those that it is declared in define.
fn in_circles(sources: &[Source]) -> Vec<&str> {
    let edges: BTreeMap<&str, Vec<&str>> = (sources.iter())
        .map(|it| {
            (&*it.module, it.imports.iter().map(String::as_str).filter(|to| !is_within(&it.module, to)).collect())
        })
        .collect();
    let leads_back = |start: &&str| {
        let (mut seen, mut next) = (BTreeSet::new(), edges[start].clone());
        while let Some(module) = next.pop() {
            next.extend(edges[module].iter().filter(|it| seen.insert(**it)));
        }
        seen.contains(start)
    };
    edges.keys().copied().filter(leads_back).collect()
}

#[test]
fn imports_are_read_in_every_form() {
    let modules = BTreeSet::from(["a", "a::b", "a::b::c", "a::d", "e", "e::f", "g", "h", "unused"]);
    let code =
        "use crate::{e::{self, Item as _},\n g::G};\nuse super::d;\nfn x() { d::y(c::z(), e::f::W, crate::h::V) }";
    assert_eq!(Vec::from_iter(imports("a::b", code, &modules)), ["a::b::c", "a::d", "e", "e::f", "g", "h"]);
}

#[test]
fn each_module_imports_only_from_the_layers_below_it() {
    for source in sources().iter().filter(|source| layer(&source.module) != "cli") {
        let own = layer(&source.module);
        let (_, allowed) = LAYERS.iter().find(|it| it.0 == own).unwrap_or_else(|| panic!("{own} is not in LAYERS"));
        for import in &source.imports {
            let is_allowed = [own, "model", "diagnostic"].iter().chain(*allowed).any(|it| *it == layer(import));
            assert!(is_allowed, "{} imports {import}", source.module);
        }
    }
}

#[test]
fn no_files_import_one_another_in_a_circle() {
    let source = |(module, import): (&str, &str)| Source {
        module: module.to_owned(),
        code: String::new(),
        imports: [import.to_owned()].into(),
    };
    let sample = [("a", "a::b"), ("a::b", "a"), ("c", "d"), ("d", "e"), ("e", "c"), ("f", "c")].map(source);
    assert_eq!(in_circles(&sample), ["c", "d", "e"]);
    assert_eq!(in_circles(&sources()), [""; 0]);
}

#[test]
fn pure_modules_have_no_effects() {
    for source in sources().iter().filter(|source| PURE.contains(&layer(&source.module))) {
        for effect in EFFECTS {
            assert!(!source.code.contains(effect), "{} uses {effect}", source.module);
        }
    }
}

#[test]
fn client_libraries_stay_in_their_adapters() {
    for source in sources() {
        for (library, homes) in CONFINED {
            let named = source.code.contains(&format!("use {library}"));
            assert!(!named || homes.contains(&layer(&source.module)), "{} uses {library}", source.module);
        }
    }
}
