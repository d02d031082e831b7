//! `drop`: the keys and pools that a file does not take from its base.

use super::merging::name;
use crate::config::limits::DROPS;
use crate::config::paths::POOLS_PATH;
use crate::config::problems::{Problems, quoted};
use crate::config::suggest;
use crate::config::tree::{Entry, Kind, Node};
use crate::diagnostic::Diagnostic;

/// How many paths that name nothing are reported. The hint for each compares it with every pool.
const MISSES: usize = 20;

const FORM: &str = "write paths such as `drop: [worker.nodePools.gpu, worker.defaults.spotPrice]`";

/// Each path has to name something, so that a slip does not keep what was to go.
pub fn apply(entry: &Entry, base: &mut Node, problems: &mut Problems) {
    let paths = entry.value.items();
    if !matches!(entry.value.kind, Kind::List(_)) {
        return problems.add(entry.focus(), Diagnostic::error("`drop` must be a list of paths").hint(FORM));
    }
    if let Some(path) = paths.get(DROPS) {
        let problem = Diagnostic::error(format!("`drop` is over the limit of {DROPS} paths"));
        return problems.add(path.span, problem.hint("move what few files use out of the base"));
    }
    let whole = base.clone();
    let mut misses = 0;
    for item in paths {
        if misses == MISSES {
            break;
        }
        let Some(path) = item.text() else {
            problems.add(item.span, Diagnostic::error("an item of `drop` must be a path").hint(FORM));
            continue;
        };
        match without(base, "", path) {
            Ok(rest) => *base = rest,
            // It went with an earlier path.
            Err(_) if without(&whole, "", path).is_ok() => {}
            Err(hint) => {
                misses += 1;
                let problem = Diagnostic::error(format!("the base has no {} to drop", quoted(path)));
                problems.add(item.span, problem.hint(hint));
            }
        }
    }
}

/// `node`, which is at the path `at`, less what is at `path` in it; or a hint.
fn without(node: &Node, at: &str, path: &str) -> Result<Node, String> {
    let is_pools = at == POOLS_PATH;
    let is_pool = at.strip_prefix(POOLS_PATH).is_some_and(|rest| rest.matches('.').count() == 1);
    let pools = node.items().iter().filter(|_| is_pools).map(|pool| (name(pool).unwrap_or_default(), pool));
    let children: Vec<_> = pools.chain(node.entries().iter().map(|it| (&*it.key, &it.value))).collect();
    // A key can hold dots, as a label's does, so the longest that fits is the one meant.
    let fitting = children.iter().enumerate().filter_map(|(place, (key, child))| {
        let rest = path.strip_prefix(key)?;
        let rest = if rest.is_empty() { None } else { Some(rest.strip_prefix('.')?) };
        Some((place, *key, *child, rest))
    });
    let Some((place, key, child, rest)) = fitting.max_by_key(|(_, key, ..)| key.len()) else {
        let keys = || children.iter().map(|(key, _)| *key);
        let step = path.split('.').next().unwrap_or(path);
        return Err(match suggest::closest(path, keys()).or_else(|| suggest::closest(step, keys())) {
            Some(meant) => format!("did you mean {}?", quoted(meant)),
            None if is_pool => {
                "the base's pool does not write it; if it comes from `worker.defaults`, drop it there".into()
            }
            None if !node.items().is_empty() && !is_pools => "to change a list, write the whole list".into(),
            None if at.is_empty() || children.is_empty() || path.contains('[') => FORM.into(),
            None => format!("under {} it has {}", quoted(at), suggest::listing(keys().take(20))),
        });
    };
    if is_pool && key == "name" {
        return Err(format!("a pool keeps its name; to drop the pool, write {}", quoted(at)));
    }
    let inner = if at.is_empty() { key.to_owned() } else { format!("{at}.{key}") };
    let left = rest.map(|rest| without(child, &inner, rest)).transpose()?;
    if is_pools && !node.is_map() {
        let mut pools = node.items().to_vec();
        pools.splice(place..=place, left);
        return Ok(Node::list(node.span, pools));
    }
    let mut entries = node.entries().to_vec();
    let left = left.zip(entries.get(place)).map(|(value, entry)| entry.with_value(value));
    entries.splice(place..=place, left);
    Ok(Node::map(node.span, entries))
}
