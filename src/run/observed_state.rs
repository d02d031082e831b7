//! The observed state: everything that has to be read before a plan can be made for a file.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures::try_join;
use jiff::Timestamp;

use super::observe::{self, Subject};
use super::resolve::{Purpose, resolve};
use super::{adoption, left_behind, outside_users};
use crate::config::Config;
use crate::desired::zones;
use crate::diagnostic::{Diagnostic, Severity};
use crate::image::{self, follow};
use crate::model::cluster::Node;
use crate::model::cluster_autoscaler::{self, DesiredAutoscaler};
use crate::model::desired::DesiredPool;
use crate::model::discovery::Rule;
use crate::model::facts::Facts;
use crate::model::ids::PoolName;
use crate::model::live::{Group, Live};
use crate::model::marks::Scope;
use crate::model::plan::{Commit, Notice};
use crate::model::policy::{PoolOrder, RolloutPolicy};
use crate::model::work::Program;
use crate::model::{digest, words};
use crate::plan::discovered::{self, DiscoveredGroup};
use crate::plan::inputs::Inputs;
use crate::plan::{self, Options, commits};
use crate::ports::{self, CloudRead, ClusterRead};
use crate::rollout::marks::has_any;
use crate::{autoscaler, desired};

const FILE_DIGITS: usize = 16;

/// Why there is no plan, or none that may be applied.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Read(#[from] ports::Error),
    #[error("the file cannot be applied")]
    Refused(Vec<Diagnostic>),
}

impl Error {
    pub fn diagnostics(self) -> Vec<Diagnostic> {
        match self {
            Self::Read(error) => vec![
                Diagnostic { hint: error.hint(), ..Diagnostic::error(error.to_string()) }.of_type(error.error_type()),
            ],
            Self::Refused(diagnostics) => diagnostics,
        }
    }
}

#[derive(Clone, Debug)]
pub struct ObservedState {
    pub scope: Scope,
    pub facts: Facts,
    pub live: Live,
    pub pools: Vec<DesiredPool>,
    /// `None` when the cluster-autoscaler add-on is off.
    pub addon: Option<DesiredAutoscaler>,
    /// When the reading began.
    pub taken: Timestamp,
    /// The cluster's nodes, where the plan depends on them and they could be read.
    pub nodes: Option<Vec<Arc<Node>>>,
    file_digest: String,
    rules: Vec<Rule>,
    manages_pools: bool,
    order: PoolOrder,
    default_policy: RolloutPolicy,
    notices: Vec<Notice>,
}

impl ObservedState {
    /// Reads only: it is handed nothing that could write.
    pub async fn take(
        cloud: &dyn CloudRead,
        config: &Config,
        options: &Options,
        now: Timestamp,
    ) -> Result<Self, Error> {
        let scope = desired::scope(config);
        let rules = desired::discovery::rules(&config.file);
        let manages_pools = config.manages_pools && config.file.uses_aws();
        let subject = Subject { scope: &scope, names: &[], options, rules: &rules, manages_pools };
        let purpose = if options.applies_file() && !options.only_read { Purpose::Templates } else { Purpose::Other };
        let (mut facts, mut live) = read(cloud, config, subject, purpose).await?;
        let (pools, addon, mut notices) = build(cloud, config, &mut facts, &live).await?;
        if facts.cluster.as_ref().is_some_and(|cluster| cluster.access_entries) {
            let describe_all = options.release || !live.renames.is_empty();
            observe::access_entries(cloud, &scope, &pools, &mut live, describe_all).await?;
        }
        crate::autoscaler::observe::observe(cloud, (&scope, &facts), addon.as_ref(), options, &mut live).await?;
        if options.applies_file() && !options.only_read && manages_pools {
            adoption::observe(cloud, &config.file, &facts, options, &mut live).await?;
            live.outside_users = outside_users::observe(cloud, &scope, &pools, &live).await?;
        } else if options.applies_file() && !options.only_read && config.file.uses_aws() {
            // Ignore errors: a file that only discovers groups need not have permission for these reads.
            notices.extend(left_behind::observe(cloud, &scope).await.unwrap_or_default());
        }
        if options.applies_file() {
            let short = live.groups.values().filter(|group| group.unlaunched() > 0);
            let since = now.checked_sub(observe::OLDEST_FAILURE).unwrap_or(now);
            live.launch_failures = observe::launch_failures(cloud, short.map(|it| (it.name.clone(), since))).await;
        }
        let (order, default_policy) = (desired::order(&config.file), desired::policy(&config.default_rollout));
        let mut observed = Self {
            scope,
            facts,
            live,
            pools,
            addon,
            taken: now,
            nodes: None,
            file_digest: digest::of_value(&config.file, FILE_DIGITS),
            rules,
            manages_pools,
            order,
            default_policy,
            notices,
        };
        if purpose == Purpose::Templates && manages_pools {
            observed.describe_the_past(cloud, options).await?;
        }
        Ok(observed)
    }

    /// Looks up the instance types that pools are leaving, and the images of those that launch no version of a
    /// template, so that the plan can show both sides. A plan with no change has none of either.
    async fn describe_the_past(&mut self, cloud: &dyn CloudRead, options: &Options) -> ports::Result<()> {
        let types = plan::capacity::types_before(self.inputs(None, options));
        let configured = self.live.launch_configurations.values();
        let chosen = self.pools.iter().map(|pool| &pool.names).filter(|names| options.includes(&names.pool));
        let groupless = chosen.filter(|names| !self.live.groups.contains_key(&names.group));
        let latest = groupless.filter_map(|names| self.live.versions.get(&names.template)?.values().next_back());
        let images = configured.chain(latest.map(|version| &version.data)).filter_map(|it| it.image_id.clone());
        image::observe::describe(cloud, &mut self.facts, images.collect()).await?;
        image::observe::describe_types(cloud, &mut self.facts, types).await
    }

    /// The groups whose image depends on what their nodes run. Only a run that applies the file changes a template.
    pub fn followers(&self, config: &Config, options: &Options) -> Vec<&Group> {
        let chosen = follow::followers(&config.file, &self.facts).filter(|(_, names)| options.includes(&names.pool));
        let groups = chosen.filter_map(|(_, names)| self.live.groups.get(&names.group));
        groups.filter(|group| options.applies_file() && group.running().next().is_some()).collect()
    }

    /// Updates the images of the [`Self::followers`] to match their nodes, or notes why the nodes could not be read.
    pub async fn follow_nodes(
        &mut self,
        cloud: &dyn CloudRead,
        cluster: Result<&dyn ClusterRead, String>,
        config: &Config,
        options: &Options,
    ) -> Result<(), Error> {
        let groups = self.followers(config, options);
        if groups.is_empty() {
            return Ok(());
        }
        let systems = match cluster {
            Ok(cluster) => image::observe::running_systems(cloud, cluster, &groups).await?,
            Err(why) => Err(why),
        };
        let Self { facts, live, .. } = self;
        live.running_systems = match systems {
            Ok(systems) => systems,
            Err(why) => {
                let message = format!(
                    "pools with FollowNodes keep the image last applied, since their nodes could not be read: {why}"
                );
                self.notices.push(Notice::note(None, message));
                return Ok(());
            }
        };
        let followed = cloud.lookups().parameters(&follow::parameters(&config.file, facts, live)).await?;
        let kept =
            self.pools.iter().filter(|pool| pool.image.floats).filter_map(|pool| pool.template.image_id.as_ref());
        image::observe::describe(cloud, facts, kept.chain(followed.values()).cloned().collect()).await?;
        facts.parameters.extend(followed);
        (self.pools, self.addon, self.notices) = build(cloud, config, facts, live).await?;
        Ok(())
    }

    /// Whether the add-on has objects in Kubernetes that a whole plan has to look at.
    pub fn involves_objects(&self, options: &Options) -> bool {
        options.includes_addon() && autoscaler::plan::involves_kubernetes(&self.scope, self.addon.as_ref(), &self.live)
    }

    /// Adds the add-on's objects, or else a note on why they are left out. That is never an error.
    pub async fn read_objects(&mut self, cluster: Result<&dyn ClusterRead, String>, options: &Options) {
        if !self.involves_objects(options) {
            return;
        }
        let cluster =
            if options.skip_rollout { Err("--skip-rollout leaves Kubernetes alone".to_owned()) } else { cluster };
        let read = async {
            crate::autoscaler::observe::installed(cluster?, self.addon.as_ref()).await.map_err(|it| it.to_string())
        };
        match read.await {
            Ok(installed) => self.live.installed = Some(installed),
            Err(why) => {
                let message =
                    format!("cluster-autoscaler's objects in Kubernetes are neither checked nor changed: {why}");
                self.notices.push(Notice::note(None, message));
            }
        }
    }

    /// The pools in the file, and those that have left it but not the cloud.
    pub fn pool_names(&self) -> BTreeSet<PoolName> {
        let tags = (self.live.groups.values().map(|group| group.plain_tags()))
            .chain(self.live.templates.values().map(|template| template.tags.clone()))
            .chain(self.live.profiles.values().filter_map(|profile| profile.tags.clone()));
        let everything = Options::default();
        let discovered = self.discovered(&everything).into_iter().map(|found| found.pool);
        let declared = self.pools.iter().map(|pool| pool.names.pool.clone()).chain(discovered);
        tags.filter_map(|tags| self.scope.pool_of(&tags))
            .filter(|pool| *pool != cluster_autoscaler::pool())
            .chain(declared)
            .collect()
    }

    /// The live group of each pool that `options` includes.
    pub fn groups<'a>(&'a self, options: &'a Options) -> impl Iterator<Item = (&'a PoolName, &'a Group)> {
        let chosen = self.pools.iter().map(|pool| &pool.names).filter(|names| options.includes(&names.pool));
        chosen.filter_map(|names| Some((&names.pool, self.live.groups.get(&names.group)?)))
    }

    /// The discovered groups that `options` includes.
    pub fn discovered<'a>(&'a self, options: &'a Options) -> Vec<DiscoveredGroup<'a>> {
        let mut found = discovered::found(self.inputs(None, options));
        found.retain(|found| options.includes(&found.pool));
        found
    }

    /// The declared and discovered groups that `options` includes.
    pub fn all_groups<'a>(&'a self, options: &'a Options) -> impl Iterator<Item = &'a Group> {
        self.groups(options)
            .map(|(_, group)| group)
            .chain(self.discovered(options).into_iter().map(|found| found.group))
    }

    /// Whether the plan needs the nodes. A discovered group has no tag of ours, so only they show an interrupted
    /// rollout.
    pub fn depends_on_nodes(&self, options: &Options) -> bool {
        self.discovered(options).iter().any(|found| discovered::rolled_by(found).is_ok())
    }

    pub fn inputs<'a>(&'a self, commit: Option<&'a Commit>, options: &'a Options) -> Inputs<'a> {
        Inputs {
            scope: &self.scope,
            pools: &self.pools,
            addon: self.addon.as_ref(),
            facts: &self.facts,
            live: &self.live,
            commit,
            file_digest: &self.file_digest,
            options,
            now: self.taken,
            order: self.order,
            default_policy: &self.default_policy,
            manages_pools: self.manages_pools,
            rules: &self.rules,
            nodes: self.nodes.as_deref(),
            marked_nodes: &[],
            applied: &[],
        }
    }

    /// Gives `decide` all that a plan depends on.
    pub fn with_inputs<R>(
        &self,
        commit: Option<&Commit>,
        options: &Options,
        decide: impl FnOnce(Inputs<'_>) -> R,
    ) -> R {
        let marked: Vec<&Node> = self.nodes.iter().flatten().map(AsRef::as_ref).filter(|node| has_any(node)).collect();
        let applied = commits::applied(&self.scope, &self.live);
        decide(Inputs { marked_nodes: &marked, applied: &applied, ..self.inputs(commit, options) })
    }

    /// What was read, in words, so that "nothing to do" is not mistaken for "nothing found".
    pub fn looked_at(&self, options: &Options) -> String {
        let nodes: usize = self.all_groups(options).map(|group| group.running().count()).sum();
        format!(
            "looked at {} in {}",
            words::count(nodes, "node"),
            words::count(self.all_groups(options).count(), "pool")
        )
    }

    pub fn plan(&self, commit: Option<&Commit>, options: &Options) -> Result<Program, Error> {
        let mut program = self.with_inputs(commit, options, plan::plan).map_err(Error::Refused)?;
        let uncommitted = commit.filter(|commit| commit.uncommitted).map(|commit| {
            Notice::warning(
                None,
                format!("the file has uncommitted changes, so this is not the plan of {}", commit.short()),
            )
        });
        program.plan.notices.splice(0..0, uncommitted.into_iter().chain(self.notices.iter().cloned()));
        if program.plan.changes.is_empty() && options.request.is_none() && options.scale.is_none() {
            program
                .plan
                .notices
                .push(Notice::note(None, format!("{}, and found nothing to change", self.looked_at(options))));
        }
        Ok(program)
    }
}

/// Reads the facts and the live state, under the names that the pools' resources turn out to have.
async fn read(
    cloud: &dyn CloudRead,
    config: &Config,
    subject: Subject<'_>,
    purpose: Purpose,
) -> ports::Result<(Facts, Live)> {
    let file = &config.file;
    let (facts, mut live) = if file.worker.node_pools.iter().any(|pool| pool.per_zone) {
        // The groups are named after zones, which only EC2 knows.
        let facts = resolve(cloud, config, purpose).await?;
        let live = observe::observe(cloud, Subject { names: &zones::all_names(file, &facts), ..subject }).await?;
        (facts, live)
    } else {
        let names = &desired::names(config);
        try_join!(resolve(cloud, config, purpose), observe::observe(cloud, Subject { names, ..subject }))?
    };
    desired::rename::assume(file, &zones::all_names(file, &facts), &mut live);
    for (pool, usual) in file.worker.node_pools.iter().flat_map(|pool| zones::members(file, pool, &facts)) {
        let made = desired::names::as_made(file, &pool, &live, usual.clone());
        if let Some((usual, kept)) = usual.role.zip(made.role).filter(|(usual, kept)| usual != kept) {
            observe::kept_role(cloud, subject.options, &usual, &kept, &mut live).await?;
        }
    }
    Ok((facts, live))
}

/// Builds the desired state. Also looks up each image that a group is leaving, so that the plan can name it.
async fn build(
    cloud: &dyn CloudRead,
    config: &Config,
    facts: &mut Facts,
    live: &Live,
) -> Result<(Vec<DesiredPool>, Option<DesiredAutoscaler>, Vec<Notice>), Error> {
    let kept = image::lookups::kept_images(&config.file, facts, live);
    image::observe::describe(cloud, facts, kept).await?;
    let running = image::requirements::running_types(&config.file, facts, live);
    image::observe::describe_types(cloud, facts, running).await?;
    let built = desired::build(config, facts, live);
    if built.diagnostics.iter().any(Diagnostic::is_error) {
        return Err(Error::Refused(built.diagnostics));
    }
    let left = built.pools.iter().filter_map(|pool| {
        let launched = &live.version(live.groups.get(&pool.names.group)?.launch.as_ref()?)?.data.image_id;
        launched.clone().filter(|_| *launched != pool.template.image_id)
    });
    image::observe::describe(cloud, facts, left.collect()).await?;
    Ok((built.pools, built.addon, built.diagnostics.iter().map(notice).collect()))
}

fn notice(diagnostic: &Diagnostic) -> Notice {
    let hint = diagnostic.hint.as_ref().map(|hint| format!("; {hint}")).unwrap_or_default();
    let message = format!("{}{hint}", diagnostic.concealed().message);
    match diagnostic.severity {
        Severity::Error | Severity::Warning => Notice::warning(None, message),
        Severity::Notice => Notice::note(None, message),
    }
}
