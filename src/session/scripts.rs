//! A file's checks with the digests of the scripts that they run, in a working tree or at a commit.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use futures::executor::block_on;

use super::checks::folder_of;
use super::source::Source;
use super::source::bases::{self, Stop, Tree};
use crate::config::Config;
use crate::config::file::pool_path;
use crate::model::check::Check;
use crate::model::digest;
use crate::plan::Options;
use crate::plan::checks::{DEFAULTS, DIGITS, Declared, Found, named_files};

/// The most words that are looked up at one commit. Each can cost requests to GitHub.
const LOOKUPS: usize = 200;

/// A file's digest; `None` for a word that names no file.
type Read = Result<Option<String>, String>;

/// `read` is given the name of the file in which a check is written, and a word of its command.
async fn declared(config: &Config, mut read: impl AsyncFnMut(&str, &str) -> Read) -> Declared {
    let pools = config.file.worker.node_pools.iter().enumerate().map(|(place, it)| (pool_path(place), it.name.clone()));
    let entries = config.file.discover.iter().enumerate().filter_map(|(place, it)| {
        Some((format!("discover[{place}]"), format!("discover {}", it.name.as_ref().or(it.spec.as_ref())?)))
    });
    let places: BTreeMap<String, String> = pools.chain(entries).collect();
    let (mut declared, mut known) = (Declared::new(), BTreeMap::new());
    let checks: Vec<(String, Check)> = config.checks().filter_map(|(path, it)| Some((path, it.to_model()?))).collect();
    for (path, check) in checks {
        let file = config.locate(&format!("{path}.command")).file;
        let mut found = Found { check, scripts: BTreeMap::new(), unread: BTreeMap::new() };
        for word in named_files(&found.check) {
            let key = (file.clone(), word.clone());
            let digest = match known.get(&key) {
                Some(digest) => Read::clone(digest),
                None => read(&file, &word).await,
            };
            known.insert(key, digest.clone());
            match digest {
                Ok(digest) => found.scripts.extend(digest.map(|digest| (word, digest))),
                Err(why) => _ = found.unread.insert(word, why),
            }
        }
        let place = path.split_once(".rollout").and_then(|(place, _)| places.get(place));
        declared.entry(place.map_or(DEFAULTS, String::as_str).to_owned()).or_default().push(found);
    }
    declared
}

fn from_disk(config: &Config, counts: impl Fn(&Path) -> bool) -> Declared {
    block_on(declared(config, async |file, word| {
        let path = folder_of(Path::new(file)).ok().and_then(|folder| folder.join(word).canonicalize().ok());
        let Some(path) = path.filter(|path| path.is_file() && counts(path)) else { return Ok(None) };
        fs::read(path).map(|bytes| Some(digest::of_bytes(&bytes, DIGITS))).map_err(|cause| cause.to_string())
    }))
}

/// With the scripts that a run would find now.
pub fn on_disk(config: &Config) -> Declared {
    from_disk(config, |_| true)
}

/// The same, to compare with a commit. That leaves out what git does not track, such as a program that was just built.
pub fn tracked(source: &Source) -> Declared {
    let Some(checkout) = &source.checkout else { return on_disk(&source.config) };
    let real = source.path.canonicalize().unwrap_or_default();
    let top = real.ancestors().nth(checkout.file().components().count()).unwrap_or(&real);
    let tracked = std::cell::LazyCell::new(|| BTreeSet::from_iter(checkout.tracked_files()));
    from_disk(&source.config, |path| path.strip_prefix(top).is_ok_and(|path| tracked.contains(path)))
}

/// For a config that was read from `tree`. `path_of` turns the name of one of its files into a path from the top.
pub async fn in_tree(config: &Config, tree: &impl Tree, path_of: impl Fn(&str) -> PathBuf) -> Declared {
    let mut lookups = 0;
    declared(config, async |file, word| {
        lookups += 1;
        if lookups > LOOKUPS {
            return Err(format!("the commands have more than {LOOKUPS} words"));
        }
        let folder = path_of(file).parent().map(Path::to_owned).unwrap_or_default();
        let read = async {
            let path = bases::resolve(tree, folder, Path::new(word), &mut Vec::new()).await?;
            if path.as_os_str().is_empty() { Ok(None) } else { tree.file(&path).await }
        };
        match read.await {
            Ok(bytes) => Ok(bytes.map(|bytes| digest::of_bytes(&bytes, DIGITS))),
            // It leads out of the repository, where no commit changes anything.
            Err(Stop::Refused(_)) => Ok(None),
            Err(Stop::Failed(error)) => Err(error.to_string()),
        }
    })
    .await
}

/// Without the declared pools that `--pool` leaves out.
pub fn chosen(mut declared: Declared, options: &Options) -> Declared {
    let is_pool = |place: &str| place != DEFAULTS && !place.starts_with("discover ");
    let is_chosen = |place: &str| options.only.is_empty() || options.only.iter().any(|pool| pool.in_file() == place);
    declared.retain(|place, _| !is_pool(place) || is_chosen(place));
    declared
}
