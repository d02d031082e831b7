//! Warns of resources that have our tags but no file, because the file was deleted or now describes something else.

use futures::try_join;

use super::observe::Subject;
use crate::config::Config;
use crate::config::file::Pool;
use crate::desired;
use crate::model::marks::Scope;
use crate::model::plan::Notice;
use crate::model::{cluster_autoscaler, words};
use crate::ports::{CloudRead, Result};

/// Whether none of the files that there are `now` manages what `before` did.
pub fn is_orphaned<'a>(before: &Config, now: impl IntoIterator<Item = &'a Config>) -> bool {
    let account = |config: &Config| config.file.account_id.clone();
    let succeeds = |after: &Config| {
        let elsewhere = account(before).zip(account(after)).is_some_and(|(one, other)| one != other);
        after.manages_pools && desired::scope(after) == desired::scope(before) && !elsewhere
    };
    before.manages_pools && before.file.uses_aws() && !now.into_iter().any(succeeds)
}

/// A warning for each resource of `scope`.
pub async fn observe(cloud: &dyn CloudRead, scope: &Scope) -> Result<Vec<Notice>> {
    let (ours, path) = (Subject::tagged(scope), scope.profile_path());
    let (groups, templates, profiles) =
        try_join!(cloud.groups(&ours), cloud.templates(&ours), cloud.iam().profiles(&path))?;
    let groups = groups.iter().map(|group| {
        let nodes = words::count(group.running().count(), "node");
        (scope.pool_of(&group.plain_tags()), format!("auto scaling group {}, with {nodes},", group.name))
    });
    let templates = templates.iter().map(|it| (scope.pool_of(&it.tags), format!("launch template {}", it.name)));
    let profiles = profiles.iter().map(|profile| match profile.name == cluster_autoscaler::identity_name(scope) {
        true => (Some(cluster_autoscaler::pool()), "the cluster-autoscaler add-on".to_owned()),
        false => (None, format!("role {}, with its instance profile and any access entry,", profile.name)),
    });
    let warning = |(pool, what): (Option<_>, String)| Notice::warning(pool.as_ref(), format!("{what} {STAYS}"));
    Ok(with_way_out(scope, groups.chain(templates).chain(profiles).map(warning).collect()))
}

/// The warnings of [`observe`], worked out from the old file when the cloud cannot be read.
pub fn by_file(before: &Config) -> Vec<Notice> {
    let warning = |pool: &Pool| {
        let (names, zones) = (desired::names::of_pool(&before.file, pool), if pool.per_zone { "-<zone>" } else { "" });
        Notice::warning(
            Some(&names.pool),
            format!("auto scaling group {}{zones}, with its template and role, {STAYS}", names.group),
        )
    };
    with_way_out(&desired::scope(before), before.file.worker.node_pools.iter().map(warning).collect())
}

const STAYS: &str = "keeps poolwright's tags, and no file manages it";

fn with_way_out(Scope { cluster, region, owner }: &Scope, mut notices: Vec<Notice>) -> Vec<Notice> {
    let message = format!(
        "what owner {owner} has in cluster {cluster} ({region}) runs on unmanaged; to delete it, first apply its file \
         with `nodePools: []` and --allow-delete, and to keep it, first run `poolwright release --all`"
    );
    notices.splice(0..0, (!notices.is_empty()).then(|| Notice::warning(None, message)));
    notices
}
