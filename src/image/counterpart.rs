//! Which pool of another cluster a pool takes its release from.

use super::lock::{is_pinnable, locked, settings};
use super::release::Release;
use super::versions;
use crate::config::Config;
use crate::config::file::{File, Pool, spelling};
use crate::config::lock::{Entry, Settings};
use crate::model::facts::Facts;
use crate::model::words;

/// What is wrong, and what to do.
pub type Fault = (String, String);

/// A pool of the other cluster.
struct Theirs<'a> {
    pool: &'a Pool,
    settings: Settings,
    /// Unless it is missing or stale.
    entry: Option<&'a Entry>,
}

/// The entries of the other cluster's lock file that `pool` goes by. There is at least one, and all have one release.
pub fn find<'a>(file: &File, pool: &Pool, facts: &Facts, other: &'a Config) -> Result<Vec<&'a Entry>, Fault> {
    let (cluster, unasked) = (&other.file.cluster_name, Facts::default());
    let describe = |pool: &'a Pool| Theirs {
        pool,
        settings: settings(&other.file, pool, &unasked),
        entry: locked(&other.file, &other.lock, pool, &unasked),
    };
    let all = Vec::from_iter(other.file.worker.node_pools.iter().map(describe));
    let mut ours = settings(file, pool, facts);
    ours.kubernetes_version = ours.kubernetes_version.or_else(|| Some(facts.cluster.as_ref()?.version.clone()));

    let asked = file.promotion.as_ref().and_then(|it| it.pools.get(&pool.name));
    let named = all.iter().find(|it| it.pool.name == *asked.unwrap_or(&pool.name));
    match (named, asked) {
        (Some(theirs), _) if theirs.mismatch(&ours).is_none() => return Ok(vec![theirs.locked(other)?]),
        (Some(theirs), Some(_)) => return Err(theirs.unfit(&ours, cluster)),
        (None, Some(name)) => {
            let hint =
                format!("correct promotion.pools; it has {}", words::some_of(all.iter().map(|it| &it.pool.name)));
            return Err((format!("cluster {cluster} has no pool {name}"), hint));
        }
        (Some(_) | None, None) => {}
    }

    // Nothing but the parameter shows that two of a team's own images are builds of one thing.
    let is_alike = |it: &&Theirs| it.mismatch(&ours).is_none() && it.settings.ssm_parameter == ours.ssm_parameter;
    let mut alike = Vec::from_iter(all.iter().filter(is_alike).filter(|it| is_pinnable(it.pool)));
    if alike.iter().any(|it| is_same_build(&it.settings, &ours)) {
        alike.retain(|it| is_same_build(&it.settings, &ours));
    }
    let entries = alike.iter().map(|it| it.locked(other)).collect::<Result<Vec<_>, _>>()?;
    let release = |entry: &'a Entry| Release::in_name(&entry.name).map_or(entry.name.as_str(), |it| it.text);
    match (entries.first(), named.or(all.iter().find(|it| it.settings.family == ours.family)).or(all.first())) {
        (Some(first), _) if entries.iter().all(|it| release(it) == release(first)) => Ok(entries),
        (Some(_), _) => {
            let each = words::some_of(entries.iter().map(|it| format!("{} has {}", it.pool, release(it))));
            let message = format!("cluster {cluster} has no such pool, and those like it differ: {each}");
            Err((message, "say which one it follows in promotion.pools".to_owned()))
        }
        (None, Some(nearest)) => Err(nearest.unfit(&ours, cluster)),
        (None, None) => Err((format!("cluster {cluster} has no pools"), "name another file".to_owned())),
    }
}

pub fn is_same_build(one: &Settings, other: &Settings) -> bool {
    (&one.arch, &one.variant) == (&other.arch, &other.variant)
}

impl<'a> Theirs<'a> {
    /// Why its release is none of a pool with the settings `ours`.
    fn mismatch(&self, ours: &Settings) -> Option<String> {
        let theirs = &self.settings;
        let in_name = self.entry.and_then(|it| versions::in_name(&it.name)).map(|minor| format!("1.{minor}"));
        let versions = in_name.as_ref().or(theirs.kubernetes_version.as_ref()).zip(ours.kubernetes_version.as_ref());
        let is_own = ours.ssm_parameter.is_some();
        if theirs.family != ours.family {
            Some(format!("has {}, not {}", theirs.family, ours.family))
        } else if let Some((theirs, ours)) = versions.filter(|(theirs, ours)| theirs != ours) {
            Some(format!("has Kubernetes {theirs}, not {ours}"))
        } else if theirs.ssm_parameter.is_some() != is_own {
            Some(format!("has {}", if is_own { "no image.ssmParameter" } else { "an image of your own, not AWS's" }))
        } else {
            (is_own && theirs.arch != ours.arch).then(|| format!("has an image for {}, not {}", theirs.arch, ours.arch))
        }
    }

    fn unfit(&self, ours: &Settings, cluster: &str) -> Fault {
        let why = self.mismatch(ours).unwrap_or_else(|| match self.pool.ami_id {
            Some(_) => "has amiId".to_owned(),
            None if is_pinnable(self.pool) => "has another image.ssmParameter".to_owned(),
            None => format!("has image.update {}", spelling(self.pool.image.update)),
        });
        (
            format!("cluster {cluster} has no release for this pool: its pool {} {why}", self.pool.name),
            format!(
                "give {cluster} such a pool first, name its counterpart in promotion.pools, or leave this pool out \
                 with --pool or promotion.except"
            ),
        )
    }

    fn locked(&self, other: &Config) -> Result<&'a Entry, Fault> {
        let (name, cluster) = (&self.pool.name, &other.file.cluster_name);
        let pin = || format!("run `poolwright pin` on the file of {cluster}, and apply it");
        self.entry.ok_or_else(|| match other.lock.get(name) {
            _ if !is_pinnable(self.pool) => self.unfit(&self.settings, cluster),
            None => (format!("the lock file of cluster {cluster} has no entry for pool {name}"), pin()),
            Some((entry, _)) => {
                let why = entry.settings.changes(&self.settings).join(", ");
                (format!("the entry for pool {name} in the lock file of cluster {cluster} is stale: {why}"), pin())
            }
        })
    }
}
