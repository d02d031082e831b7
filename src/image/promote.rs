//! Finds here the image release that another cluster's lock file names.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};

use super::counterpart::{self, Fault, is_same_build};
use super::lock::{is_pinnable, locked, settings};
use super::release::Release;
use super::{choice, family, hardware, versions};
use crate::config::Config;
use crate::config::file::{File, Pool, Variant};
use crate::config::lock::Entry;
use crate::config::rules::{Report, Section};
use crate::desired::cluster;
use crate::diagnostic::Diagnostic;
use crate::model::facts::{Facts, Image};

/// The release that one pool is to get.
#[derive(Debug)]
pub struct Wanted<'a> {
    /// The other cluster's entry for it.
    pub theirs: &'a Entry,
    /// That entry, and those of other pools which stand for this one as much.
    pub sources: Vec<&'a Entry>,
    pub search: Search,
}

/// How the release's image is found in this region.
#[derive(Debug, PartialEq, Eq)]
pub enum Search {
    Parameter(String),
    /// Anybody can publish an image under any name, so only those of one account count.
    Name {
        name: String,
        owner: String,
    },
}

/// What is promoted from one cluster, by pool.
#[derive(Debug)]
pub struct Promotion<'a> {
    pub cluster: &'a str,
    pub wanted: BTreeMap<String, Wanted<'a>>,
    /// The images that the groups of pools without a lock file entry launch.
    pub launched: BTreeMap<String, BTreeSet<String>>,
    pub allow_older: bool,
    /// What the user should know of a promotion that goes ahead.
    pub warnings: Vec<Diagnostic>,
}

impl<'a> Promotion<'a> {
    /// For the pools named in `only`, or all of them.
    pub fn new(config: &Config, facts: &Facts, other: &'a Config, only: &[String]) -> Result<Self, Vec<Diagnostic>> {
        if let Some(cause) = cluster::wrong_place(config, facts) {
            return Err(vec![cause]);
        }
        let (file, cluster) = (&config.file, other.file.cluster_name.as_str());
        let is_excepted = |pool: &Pool| file.promotion.as_ref().is_some_and(|it| it.except.contains(&pool.name));
        let mut report = Report::new(config);
        let wanted = report.each_pool(|pool, section| {
            if is_excepted(pool) || !(only.is_empty() || only.contains(&pool.name)) {
                return None;
            }
            if !is_pinnable(pool) {
                let key = if pool.ami_id.is_some() { "amiId" } else { "image.update" };
                let message = format!("{key} decides the image, so none is promoted from {cluster}");
                section.warning(key, message, "remove the key, or list the pool in promotion.except");
                return None;
            }
            let wanted = want(file, pool, facts, other, section);
            Some((pool.name.clone(), wanted.map_err(|(why, hint)| section.error("image", why, hint)).ok()??))
        });
        let warnings = report.finish();
        if warnings.iter().any(Diagnostic::is_error) {
            return Err(warnings);
        }
        let wanted = wanted.into_iter().flatten().collect();
        Ok(Self { cluster, wanted, launched: BTreeMap::new(), allow_older: false, warnings })
    }

    /// The new entry of a pool that is promoted. `facts` must hold what its search found.
    pub fn entry(&self, config: &Config, pool: &Pool, facts: &Facts, section: &mut Section) -> Option<Entry> {
        let (Wanted { theirs, search, .. }, cluster) = (self.wanted.get(&pool.name)?, self.cluster);
        let (ours, old) = (settings(&config.file, pool, facts), locked(&config.file, &config.lock, pool, facts));
        let described = |id: &String| facts.images.get_key_value(id);
        let is_theirs = |(_, image): &(&String, &Image)| image.name == theirs.name;
        let searched = || match search {
            Search::Parameter(name) => described(facts.parameters.get(name)?),
            Search::Name { name, owner } => facts.images.iter().find(|(_, it)| it.name == *name && it.owner == *owner),
        };
        let same_image = Some(*theirs).filter(|it| it.settings.region == ours.region);
        let known = same_image.into_iter().chain(old).filter(|it| is_same_build(&it.settings, &ours));
        let Some((id, image)) = known.filter_map(|it| described(&it.id)).find(is_theirs).or_else(searched) else {
            let (message, hint) = not_found(theirs, search, cluster, &ours.region);
            section.error("image", message, hint);
            return None;
        };
        hardware::check_described(facts, pool, id, section);
        let launched = self.launched.get(&pool.name).into_iter().flatten();
        let before = old.map(|it| (it.name.as_str(), facts.images.get(&it.id))).into_iter();
        let mut before = before.chain(launched.filter_map(described).map(|(_, it)| (it.name.as_str(), Some(it))));
        if let Some((newer, _)) = before.find(|before| !self.allow_older && is_older(pool, image, *before)) {
            let message = format!("cluster {cluster} has {}, which is older than this pool's {newer}", theirs.name);
            section.error("image", message, format!("wait for {cluster} to catch up, or go back with --allow-older"));
        }
        let (name, promoted_from) = (image.name.clone(), Some(cluster.to_owned()));
        Some(Entry { pool: pool.name.clone(), settings: ours, promoted_from, name, id: id.clone() })
    }
}

/// `Ok(None)` if the error has been reported.
fn want<'a>(
    file: &File,
    pool: &Pool,
    facts: &Facts,
    other: &'a Config,
    section: &mut Section,
) -> Result<Option<Wanted<'a>>, Fault> {
    let sources = counterpart::find(file, pool, facts, other)?;
    let Some(&theirs) = sources.first() else { return Ok(None) };
    let (ours, cluster) = (settings(file, pool, facts), &other.file.cluster_name);
    let mut by_name = |name: String| {
        let owner = facts.images.get(choice::published(file, pool, facts, section)?).map(|it| it.owner.clone());
        if owner.is_none() {
            let message = "the image in the pool's SSM parameter is not described, so its owner is not known";
            section.error("image", message, "put an image that this account can launch in the parameter");
        }
        Some(Search::Name { name, owner: owner? })
    };
    if pool.image.ssm_parameter.is_some() {
        return Ok(by_name(theirs.name.clone()).map(|search| Wanted { theirs, sources, search }));
    }
    let unreadable = || {
        let message = format!("the lock file of cluster {cluster} names {}, which shows no release", theirs.name);
        (message, format!("run `poolwright pin` on the file of {cluster}"))
    };
    let (release, minor) =
        Release::in_name(&theirs.name).zip(versions::in_name(&theirs.name)).ok_or_else(unreadable)?;
    let bare = |text: &str| text.trim_start_matches('v').to_owned();
    if let Some(written) = pool.image.version.as_ref().filter(|it| bare(it) != bare(release.text)) {
        let message = format!("image.version is {written}, but cluster {cluster} has {}", release.text);
        return Err((message, "remove image.version, or list the pool in promotion.except".to_owned()));
    }
    let search = if pool.is_windows() {
        // SSM has only the newest Windows image.
        let edition = if family::variant(pool) == Variant::Full { "-Full-" } else { "-Core-" };
        by_name(theirs.name.replace("-Full-", edition).replace("-Core-", edition))
    } else {
        family::parameter(pool, &format!("1.{minor}"), &ours.arch, Some(release.text)).map(Search::Parameter)
    };
    if !is_same_build(&theirs.settings, &ours) {
        let [there, here] = [&theirs.settings, &ours].map(|it| format!("{} {}", it.arch, it.variant));
        let message =
            format!("cluster {cluster} has release {} as {there}, and this pool takes it as {here}", release.text);
        section.warning("image", message, format!("to have this build tried first, give {cluster} a pool like it"));
    }
    Ok(search.map(|search| Wanted { theirs, sources, search }))
}

fn not_found(theirs: &Entry, search: &Search, cluster: &str, region: &str) -> Fault {
    let (why, hint) = match search {
        Search::Parameter(name) => {
            (format!("SSM has no image at {name}"), "a release reaches some regions later than others: try again later")
        }
        Search::Name { name, owner } => (
            format!("account {owner} has no image named {name} that this account can launch"),
            "an image of your own has to be copied here under the same name, and shared; for AWS's, try again later",
        ),
    };
    (format!("the release of cluster {cluster}, {}, is not in {region}: {why}", theirs.name), hint.to_owned())
}

/// AWS's images go by their release, and a team's own by when they were made.
fn is_older(pool: &Pool, image: &Image, (name, before): (&str, Option<&Image>)) -> bool {
    match Release::in_name(&image.name).zip(Release::in_name(name)) {
        Some((new, old)) => new.order(old) == Some(Ordering::Less),
        None => {
            let dates = image.created.zip(before.and_then(|it| it.created));
            pool.image.ssm_parameter.is_some() && image.name != name && dates.is_some_and(|(new, old)| new < old)
        }
    }
}
