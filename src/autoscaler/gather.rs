//! Gathers what [`crate::autoscaler::check`] judges. A read that fails makes a "cannot tell", and never an error.

mod roles;

use std::collections::{BTreeMap, BTreeSet};

use futures::future::join_all;

use self::roles::Roles;
use super::check::{self, Autoscaler, Candidate, Evidence, Flags};
use crate::config::file::{File, Pool};
use crate::model::cluster_autoscaler::installation::{Installation, Intent, Known};
use crate::model::cluster_autoscaler::{self, DesiredAutoscaler, NAME, NAMESPACE};
use crate::model::desired::DesiredPool;
use crate::model::marks;
use crate::model::object::{Manifest, ObjectKind};
use crate::model::plan::Notice;
use crate::plan::options::Options;
use crate::plan::tags_after;
use crate::ports::{CloudRead, ClusterRead, Select};
use crate::run::observed_state::ObservedState;

/// Where the autoscaler's flags, its role and the groups' tags will disagree once the plan is applied.
pub async fn check(
    cloud: &dyn CloudRead,
    cluster: Known<&dyn ClusterRead>,
    observed: &ObservedState,
    file: &File,
    options: &Options,
) -> Vec<Notice> {
    let Some(addon) = &observed.addon else { return Vec::new() };
    let intent = &intent(file, observed, addon);
    let running = match &cluster {
        Ok(cluster) => cluster.autoscalers().await.map_err(|error| error.to_string()),
        Err(why) => Err(why.clone()),
    };
    let mut notices = Vec::new();
    if let (Err(why), Some(_), true) = (&running, &intent.deployed, cluster.is_ok()) {
        notices.push(Notice::note(None, format!("cannot tell whether another {NAME} runs: {why}")));
    }
    let mut roles = Roles::new(cloud, cluster.ok(), observed, intent, options.thorough);
    let mut autoscalers = Vec::new();
    for installation in after_the_plan(running.as_deref().unwrap_or_default(), intent) {
        let flags = Flags::read(&installation);
        if !flags.other_provider {
            let name = format!("{NAME} {}", installation.title());
            let roles = roles.of(&installation, &name, &mut notices).await;
            notices.extend(admitted_too_soon(&installation, intent));
            autoscalers.push(Autoscaler { name, flags, roles });
        }
    }
    if autoscalers.is_empty() {
        // Without flags, the intended role can still be checked against the groups' tags.
        let why = running.err().unwrap_or_else(|| "none with the usual labels runs in the cluster".to_owned());
        let flags = Flags { unknown: Some(why), ..Flags::default() };
        autoscalers.push(Autoscaler { name: NAME.to_owned(), flags, roles: roles.intended().await });
    }

    let declared = observed.pools.iter().map(|pool| (pool.names.group.to_string(), declared(observed, file, pool)));
    let mut groups: BTreeMap<String, Candidate> = declared.collect();
    let complete = add_others(cloud, observed, options, &autoscalers, &mut groups, &mut notices).await;
    let evidence = Evidence {
        scope: &observed.scope,
        account: &observed.facts.account,
        scope_tag: intent.scope_tag.as_deref(),
        groups: groups.into_values().collect(),
        autoscalers,
        complete,
    };
    notices.extend(check::check(&evidence));
    notices
}

/// Somebody else's pod is not ours to evict.
fn admitted_too_soon(installation: &Installation, intent: &Intent) -> Option<Notice> {
    let Installation { namespace, name, service_account, lacks_pod_identity, .. } = installation;
    let associated = intent.pod_identity && namespace == NAMESPACE && service_account == NAME;
    let message = format!(
        "a pod of {} has no Pod Identity credentials; once the association exists, run \
         `kubectl -n {namespace} rollout restart deployment {name}`",
        installation.title()
    );
    (associated && *lacks_pod_identity).then(|| Notice::warning(None, message))
}

fn intent(file: &File, observed: &ObservedState, addon: &DesiredAutoscaler) -> Intent {
    let iam = &file.addons.cluster_autoscaler.iam;
    let own = || cluster_autoscaler::role_arn(&observed.scope, &observed.facts.account);
    let lenders = file.worker.node_pools.iter().filter(|pool| file.lends_role_to_autoscaler(pool));
    // If another owner manages the add-on, this file's Deployment will not be applied, so it is ignored.
    let marker =
        observed.live.profiles.get(&cluster_autoscaler::identity_name(&observed.scope)).and_then(|it| it.tags.as_ref());
    let ours = marker.is_none_or(|tags| observed.scope.pool_of(tags).is_some());
    Intent {
        deployed: addon.objects.iter().find(|it| ours && it.id.kind == ObjectKind::Deployment).map(deployed),
        pod_identity: addon.association.is_some(),
        role_arn: iam.role_arn.clone().or_else(|| addon.role.is_some().then(own)),
        own_role: addon.role.clone().filter(|_| ours),
        lenders: lenders.map(|pool| pool.name.as_str().into()).collect(),
        scope_tag: iam.scope_tag.clone(),
    }
}

fn deployed(manifest: &Manifest) -> Installation {
    let words = |field: &str| {
        let words = manifest.body.pointer(&format!("/spec/template/spec/containers/0/{field}"));
        words.and_then(|words| serde_json::from_value(words.clone()).ok()).unwrap_or_default()
    };
    Installation {
        namespace: NAMESPACE.to_owned(),
        name: manifest.id.name.clone(),
        command: words("command"),
        args: words("args"),
        service_account: NAME.to_owned(),
        ..Installation::default()
    }
}

fn after_the_plan(running: &[Installation], intent: &Intent) -> Vec<Installation> {
    let replaced = |it: &&Installation| intent.deployed.as_ref().is_some_and(|ours| ours.title() == it.title());
    intent.deployed.iter().chain(running.iter().filter(|it| !replaced(it))).cloned().collect()
}

fn declared(observed: &ObservedState, file: &File, pool: &DesiredPool) -> Candidate {
    let written = file.worker.node_pools.iter().filter(|written| written.name == pool.names.pool.in_file());
    Candidate {
        name: pool.names.group.to_string(),
        tags: tags_after(&observed.scope, pool, observed.live.groups.get(&pool.names.group)),
        pool: Some(pool.names.pool.clone()),
        autoscaled: pool.tags.contains_key(marks::AUTOSCALER_ENABLED),
        sizes: (pool.group.min_size, pool.group.max_size),
        startup_taints: written.flat_map(Pool::startup_taints).map(str::to_owned).collect(),
    }
}

/// Adds the groups that the flags find and the file does not declare. False if they could not be read.
async fn add_others(
    cloud: &dyn CloudRead,
    observed: &ObservedState,
    options: &Options,
    autoscalers: &[Autoscaler],
    groups: &mut BTreeMap<String, Candidate>,
    notices: &mut Vec<Notice>,
) -> bool {
    let flags = || autoscalers.iter().map(|it| &it.flags).filter(|flags| flags.looks_in(&observed.scope.region));
    let mut searches: BTreeSet<_> = flags().flat_map(|flags| flags.searches.iter().cloned()).collect();
    // A search by the cluster's own tag finds no other cluster's group, so only `drift` spends a call on it.
    let [_, own_key] = observed.scope.discovery_keys();
    searches.retain(|tests| options.thorough || tests.iter().all(|(key, _)| *key != own_key));
    let named = flags().flat_map(|flags| flags.named.keys()).filter(|name| !groups.contains_key(*name)).cloned();
    let selects: Vec<_> = searches.into_iter().map(Select::Tagged).chain([Select::Named(named.collect())]).collect();
    for read in join_all(selects.iter().map(|select| cloud.groups(select))).await {
        match read {
            Ok(found) => {
                for group in found.into_iter().filter(|group| !group.deleting) {
                    let (name, tags) = (group.name.to_string(), group.plain_tags());
                    groups.entry(name.clone()).or_insert(Candidate { name, tags, ..Candidate::default() });
                }
            }
            Err(error) => {
                notices.push(Notice::warning(None, format!("cannot tell which other groups {NAME} finds: {error}")));
                return false;
            }
        }
    }
    true
}
