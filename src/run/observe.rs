//! Reads a complete [`Live`], or fails. Whatever the cloud can list in one call is read that way.

mod node_groups;

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, TryStreamExt, stream, try_join};
use jiff::{SignedDuration, Timestamp};

use crate::model::cluster_autoscaler;
use crate::model::desired::{DesiredPool, PoolNames};
use crate::model::discovery::{Rule, Search};
use crate::model::ids::GroupName;
use crate::model::live::{Group, Launch, LaunchFailure, Live, Profile};
use crate::model::marks::{self, Scope};
use crate::plan::Options;
use crate::ports::{CloudRead, Result, Select};

/// Reads under way at once. The adapter bounds each service more tightly.
const AT_ONCE: usize = 64;

/// AWS suspends a group's launches once they have failed for this long, and tries ever more seldom until then.
pub const OLDEST_FAILURE: SignedDuration = SignedDuration::from_hours(24);

/// What to read.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub scope: &'a Scope,
    pub names: &'a [PoolNames],
    pub options: &'a Options,
    pub rules: &'a [Rule],
    /// Whether to look for resources of ours at all.
    pub manages_pools: bool,
}

impl<'a> Subject<'a> {
    fn chosen(self) -> impl Iterator<Item = &'a PoolNames> {
        self.names.iter().filter(move |names| self.options.includes(&names.pool))
    }

    pub fn tagged(scope: &Scope) -> Select {
        let tag = |key: &str, value: &String| (key.to_owned(), Some(value.clone()));
        Select::Tagged(vec![tag(marks::CLUSTER, &scope.cluster), tag(marks::OWNER, &scope.owner)])
    }
}

pub async fn observe(cloud: &dyn CloudRead, subject: Subject<'_>) -> Result<Live> {
    if !subject.manages_pools {
        let mut live = Live::default();
        discover(cloud, subject.rules, &mut live).await?;
        launches(cloud, &mut live, BTreeSet::new(), subject.options.all_warm_instances).await?;
        return Ok(live);
    }
    let (compute, identity) = try_join!(compute(cloud, subject), identity(cloud, subject))?;
    Ok(Live {
        roles: identity.roles,
        profiles: identity.profiles,
        inline_policy_names: identity.inline_policy_names,
        ..compute
    })
}

/// Reads one thing for each key, several at a time.
pub async fn each<K: Clone + Ord, V, F: Future<Output = Result<V>>>(
    keys: impl IntoIterator<Item = K>,
    read: impl Fn(K) -> F,
) -> Result<BTreeMap<K, V>> {
    let reads = keys.into_iter().map(|key| {
        let reading = read(key.clone());
        async move { Ok((key, reading.await?)) }
    });
    stream::iter(reads).buffer_unordered(AT_ONCE).try_collect().await
}

async fn compute(cloud: &dyn CloudRead, subject: Subject<'_>) -> Result<Live> {
    let mut live = Live::default();
    let ours = Subject::tagged(subject.scope);
    let (groups, templates) = try_join!(cloud.groups(&ours), cloud.templates(&ours))?;
    live.groups.extend(groups.into_iter().map(|group| (group.name.clone(), group)));
    live.templates.extend(templates.into_iter().map(|template| (template.name.clone(), template)));

    // A name that is not tagged as ours may still be taken.
    let untagged = subject.chosen().map(|names| &names.group).filter(|name| !live.groups.contains_key(*name));
    let replaced = subject.names.iter().filter_map(|names| names.replaces.as_ref()?.pool_or_group().map(str::to_owned));
    let groups = cloud.groups(&Select::Named(untagged.map(ToString::to_string).chain(replaced).collect())).await?;
    live.groups.extend(groups.into_iter().map(|group| (group.name.clone(), group)));
    node_groups::observe(cloud, subject.scope, subject.names, &mut live).await?;

    discover(cloud, subject.rules, &mut live).await?;

    let chosen: Vec<_> =
        subject.chosen().map(|names| names.group.clone()).filter(|name| live.groups.contains_key(name)).collect();
    let hooks = each(chosen, |name| async move { cloud.auto_scaling().hooks(&name).await });
    let wanted = subject.chosen().map(|names| names.template.clone()).collect();
    let (hooks, ()) = try_join!(hooks, launches(cloud, &mut live, wanted, subject.options.all_warm_instances))?;
    Ok(Live { hooks, ..live })
}

/// Adds the groups that each rule finds.
async fn discover(cloud: &dyn CloudRead, rules: &[Rule], live: &mut Live) -> Result<()> {
    let searches = rules.iter().map(|rule| async move {
        let select = match &rule.search {
            Search::Name(name) => Select::Named([name.clone()].into()),
            Search::Tags(tags) => Select::Tagged(tags.clone()),
            Search::Prefix { prefix, .. } => Select::Prefixed { project: rule.project.clone(), prefix: prefix.clone() },
        };
        cloud.groups(&select).await
    });
    for groups in stream::iter(searches).buffered(AT_ONCE).try_collect::<Vec<_>>().await? {
        live.discovered.push(groups.iter().map(|group| group.name.clone()).collect());
        live.groups.extend(groups.into_iter().map(|group| (group.name.clone(), group)));
    }
    Ok(())
}

/// Adds the `wanted` templates, and the templates and versions that the groups in `live` refer to.
pub async fn launches(
    cloud: &dyn CloudRead,
    live: &mut Live,
    mut wanted: BTreeSet<String>,
    all_warm: bool,
) -> Result<()> {
    // The templates read so far have our tags. An adopted group's template may not be named after its pool.
    let own: BTreeSet<String> = wanted.iter().chain(live.templates.keys()).cloned().collect();
    wanted.extend(in_use(live).map(|launch| launch.template.clone()));
    wanted.retain(|name| !live.templates.contains_key(name));
    let templates = cloud.templates(&Select::Named(wanted)).await?;
    live.templates.extend(templates.into_iter().map(|template| (template.name.clone(), template)));

    let mut versions = cloud.latest_versions(&live.templates.keys().cloned().collect()).await?;
    let suspect: Vec<_> = live
        .groups
        .values()
        .filter(|group| (all_warm && group.warm_pool.is_some()) || may_hold_stale_warm(live, group))
        .map(|group| group.name.clone())
        .collect();
    live.warm_instances = each(suspect, |name| async move { cloud.auto_scaling().warm_instances(&name).await }).await?;

    // If somebody else wrote the latest version, read all versions to find the image that we last applied.
    let mut oldest: BTreeMap<&str, u64> = versions
        .iter()
        .filter(|version| version.stamp.is_none() && version.number > 1 && own.contains(&version.template))
        .map(|version| (version.template.as_str(), 1))
        .collect();
    // Read from version 1, against which the nodes that a group was adopted with are compared.
    let template = |launch: &Option<Launch>| launch.as_ref().map(|it| it.template.clone());
    let adopted =
        live.groups.values().filter(|group| group.running().any(|it| template(&it.launch) != template(&group.launch)));
    let launched = adopted.filter_map(|group| live.templates.get(&group.launch.as_ref()?.template));
    let launched: Vec<_> = launched.filter(|it| own.contains(&it.name) && it.latest_version > 1).collect();
    oldest.extend(launched.into_iter().map(|template| (template.name.as_str(), 1)));
    // Read failed versions too, so that pools without a canary can be kept from the same change.
    let failed = live.groups.values().filter(|group| group.tag(marks::FAILED).is_some());
    let failed = failed.filter_map(|group| live.templates.get(&group.launch.as_ref()?.template));
    oldest.extend(failed.map(|template| (template.name.as_str(), 1)));
    for launch in in_use(live) {
        let Some(template) = live.templates.get(&launch.template) else { continue };
        let number = template.resolve(launch.version);
        if number != template.latest_version {
            oldest.entry(&template.name).and_modify(|from| *from = number.min(*from)).or_insert(number);
        }
    }
    let older = each(oldest, |(template, from)| cloud.auto_scaling().versions(template, from)).await?;
    let mut older: Vec<_> = older.into_values().flatten().collect();
    // If somebody else wrote a version, read from version 1: a revert may need a version before theirs.
    let edited = older.iter().filter(|it| it.stamp.is_none() && own.contains(&it.template));
    let mut edited: BTreeSet<String> = edited.map(|version| version.template.clone()).collect();
    edited.retain(|name| !older.iter().any(|it| it.template == *name && it.number == 1));
    older.extend(
        each(edited, |name| async move { cloud.auto_scaling().versions(&name, 1).await })
            .await?
            .into_values()
            .flatten(),
    );
    versions.extend(older);
    for version in versions {
        live.versions.entry(version.template.clone()).or_default().insert(version.number, version);
    }
    Ok(())
}

/// The last launch of each group, if it failed and began at the given time or later. This only explains why a group is
/// short, so one that cannot be read is left out.
pub async fn launch_failures(
    cloud: &dyn CloudRead,
    groups: impl IntoIterator<Item = (GroupName, Timestamp)>,
) -> BTreeMap<GroupName, LaunchFailure> {
    let read = each(groups, |(name, since)| async move { Ok(cloud.launch_failure(&name, since).await.ok().flatten()) });
    read.await.into_iter().flatten().filter_map(|((name, _), failure)| Some((name, failure?))).collect()
}

fn in_use(live: &Live) -> impl Iterator<Item = &Launch> {
    let instances =
        live.groups.values().flat_map(|group| &group.instances).chain(live.warm_instances.values().flatten());
    let groups = live.groups.values().filter_map(|group| group.launch.as_ref());
    groups.chain(instances.filter_map(|instance| instance.launch.as_ref()))
}

/// We drop a warm pool before every move to a new version, so only a move by someone else leaves stale
/// instances in it; that shows as a later version, or as nodes on another one.
fn may_hold_stale_warm(live: &Live, group: &Group) -> bool {
    let latest = |launch: &Launch| {
        live.templates
            .get(&launch.template)
            .is_some_and(|template| template.resolve(launch.version) == template.latest_version)
    };
    group.warm_pool.as_ref().is_some_and(|warm| warm.size > 0)
        && !(group.launch.as_ref().is_some_and(latest)
            && group.running().all(|instance| instance.launch == group.launch))
}

async fn identity(cloud: &dyn CloudRead, subject: Subject<'_>) -> Result<Live> {
    // The add-on's marker is an instance profile too, and must not be taken for a removed pool's.
    let marker = cluster_autoscaler::identity_name(subject.scope);
    let declared: BTreeSet<&String> = subject.names.iter().filter_map(|it| it.role.as_ref()).chain([&marker]).collect();
    let chosen: BTreeSet<String> = subject.chosen().filter_map(|names| names.role.clone()).collect();
    let read_roles = |names| each(names, |name: String| async move { cloud.iam().role(&name).await });
    let path = subject.scope.profile_path();
    let (listed, mut roles) = try_join!(cloud.iam().profiles(&path), read_roles(chosen.clone()))?;
    let mut profiles: BTreeMap<_, _> = listed.into_iter().map(|profile| (profile.name.clone(), profile)).collect();

    // A profile under our path that holds its own role needs no write, so its tags need not be read.
    let settled =
        |name: &String| !subject.options.release && profiles.get(name).and_then(Profile::role_name) == Some(name);
    let left_over = profiles.keys().filter(|name| !declared.contains(name));
    let doubtful: Vec<String> = chosen.iter().filter(|name| !settled(name)).chain(left_over).cloned().collect();
    for (name, profile) in each(doubtful, |name| async move { cloud.iam().profile(&name).await }).await? {
        profiles.remove(&name);
        profiles.extend(profile.map(|profile| (name, profile)));
    }

    let left_over: BTreeSet<String> = profiles.keys().filter(|name| !declared.contains(name)).cloned().collect();
    roles.extend(read_roles(left_over.clone()).await?);
    let roles: BTreeMap<_, _> = roles.into_iter().filter_map(|(name, role)| Some((name, role?))).collect();
    let in_full =
        roles.keys().filter(|name| subject.options.reads_inline_policies() || left_over.contains(*name)).cloned();
    let inline_policy_names = each(in_full, |name| async move { cloud.iam().inline_policy_names(&name).await }).await?;
    Ok(Live { roles, profiles, inline_policy_names, ..Live::default() })
}

/// Corrects `live` for a renamed pool, whose role was taken to be `usual` and is `kept`. One called `usual` is left over.
pub async fn kept_role(
    cloud: &dyn CloudRead,
    options: &Options,
    usual: &str,
    kept: &str,
    live: &mut Live,
) -> Result<()> {
    if !options.reads_inline_policies() {
        live.inline_policy_names.remove(kept);
    }
    if live.profiles.contains_key(usual) {
        live.profiles.extend(cloud.iam().profile(usual).await?.map(|profile| (usual.to_owned(), profile)));
    }
    if live.profiles.contains_key(usual) && live.roles.contains_key(usual) {
        live.inline_policy_names.insert(usual.to_owned(), cloud.iam().inline_policy_names(usual).await?);
    }
    Ok(())
}

/// Adds the access entries of our roles. Each is described only if it may have to go.
pub async fn access_entries(
    cloud: &dyn CloudRead,
    scope: &Scope,
    pools: &[DesiredPool],
    live: &mut Live,
    describe_all: bool,
) -> Result<()> {
    let wanted: BTreeMap<&String, &DesiredPool> =
        pools.iter().filter_map(|pool| Some((&pool.access_entry.as_ref()?.principal, pool))).collect();
    let marked: BTreeMap<&String, &String> =
        live.roles.values().filter_map(|role| Some((&role.arn, role.tags.get(marks::ACCESS_ENTRY)?))).collect();
    if wanted.is_empty() && marked.is_empty() {
        return Ok(());
    }
    let mut listed = cloud.eks().access_entries(&scope.cluster).await?;
    listed.retain(|principal| wanted.contains_key(principal) || marked.contains_key(principal));
    let settled = |principal: &String| {
        !describe_all
            && wanted.get(principal).is_some_and(|pool| {
                pool.role.is_none()
                    || pool.access_entry.as_ref().map(|entry| &entry.kind) == marked.get(principal).copied()
            })
    };
    let (settled, doubtful): (Vec<_>, Vec<_>) = listed.into_iter().partition(settled);
    let details =
        each(doubtful, |principal| async move { cloud.eks().access_entry(&scope.cluster, &principal).await }).await?;
    live.access_entries.extend(settled.into_iter().map(|principal| (principal, None)));
    live.access_entries.extend(details.into_iter().filter(|(_, details)| details.is_some()));
    Ok(())
}
