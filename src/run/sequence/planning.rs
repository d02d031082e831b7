//! The reading half of a run, which is all that `plan`, `drift` and `status` do.

use std::sync::Arc;

use super::{Run, Target};
use crate::autoscaler;
use crate::config::Config;
use crate::model::plan::Notice;
use crate::model::words;
use crate::model::work::Program;
use crate::plan::{Options, checks};
use crate::ports::{Clock, ClusterRead, Groups};
use crate::rollout::NodeIndex;
use crate::run::observed_state::{Error, ObservedState};
use crate::run::{forecast, headroom, stale_nodes};

impl<T: Target> Run<T> {
    /// Observes and plans. Kubernetes is asked only if an image follows its nodes, or the add-on has objects.
    pub async fn open(target: T, cloud: T::Cloud, options: &Options, clock: Clock) -> Result<Self, Error> {
        let observed = ObservedState::take(&cloud, target.config(), options, clock.now()).await?;
        let program = plan(&target, &observed, options)?;
        let mut run = Self {
            target,
            options: options.clone(),
            clock,
            cloud,
            cluster: None,
            unreachable: None,
            observed,
            program,
            unforecast: Vec::new(),
            saved: None,
            grown: Default::default(),
        };
        if run.observe_the_rest().await? {
            run.program = run.plan()?;
        }
        Ok(run)
    }

    /// The plan for what has been read, under the options as they stand.
    pub fn plan(&self) -> Result<Program, Error> {
        plan(&self.target, &self.observed, &self.options)
    }

    /// Adds node images and add-on objects from Kubernetes to the observed state. Returns whether either was needed.
    async fn observe_the_rest(&mut self) -> Result<bool, Error> {
        let follows = !self.observed.followers(self.target.config(), &self.options).is_empty();
        if follows {
            let cluster = self.try_cluster().await;
            self.observed.follow_nodes(&self.cloud, readable(&cluster), self.target.config(), &self.options).await?;
        }
        let objects = self.observed.involves_objects(&self.options);
        if objects {
            // An unreachable cluster is not an error: `read_objects` adds a note.
            let cluster = match self.target.shows_objects() {
                true if self.options.skip_rollout => self.known_cluster(),
                true => self.try_cluster().await,
                false => Err("they could not be read".to_owned()),
            };
            self.observed.read_objects(readable(&cluster), &self.options).await;
        }
        Ok(follows || objects)
    }

    /// The observed state for another file of the same cluster.
    pub async fn observed_state_of(&self, config: &Config) -> Result<ObservedState, Error> {
        let mut observed = ObservedState::take(&self.cloud, config, &self.options, self.observed.taken).await?;
        let cluster = self.known_cluster();
        if cluster.is_ok() {
            observed.follow_nodes(&self.cloud, readable(&cluster), config, &self.options).await?;
        }
        observed.read_objects(readable(&cluster), &self.options).await;
        Ok(observed)
    }

    /// Reads the cloud afresh, and the nodes if the plan goes by them.
    pub async fn plan_again(&mut self) -> Result<(), Error> {
        let fresh = ObservedState::take(&self.cloud, self.target.config(), &self.options, self.clock.now()).await?;
        let before = std::mem::replace(&mut self.observed, fresh);
        // Each is checked again before it is deleted, and one that has turned stale since can wait for the next run.
        self.observed.live.stale_nodes = before.live.stale_nodes;
        self.observed.live.machines = before.live.machines;
        let needs_nodes = before.nodes.is_some() || self.observed.depends_on_nodes(&self.options);
        if let Some(cluster) = self.cluster.as_ref().filter(|_| needs_nodes && !self.options.skip_rollout) {
            self.observed.nodes = Some(cluster.nodes().await?);
        }
        self.observe_the_rest().await?;
        self.program = self.plan()?;
        Ok(())
    }

    pub async fn cluster(&mut self) -> Result<Arc<T::Cluster>, Error> {
        let cluster = match &self.cluster {
            Some(cluster) => Arc::clone(cluster),
            None => Arc::new(self.target.connect(&self.cloud, &self.observed).await?),
        };
        Ok(Arc::clone(self.cluster.insert(cluster)))
    }

    /// Tries to connect once, for commands that can do without Kubernetes, which a hosted runner often cannot reach.
    pub async fn try_cluster(&mut self) -> Result<Arc<T::Cluster>, String> {
        if self.unreachable.is_none() {
            self.unreachable = self.cluster().await.err().map(in_words);
        }
        self.known_cluster()
    }

    fn known_cluster(&self) -> Result<Arc<T::Cluster>, String> {
        let why_not = || self.unreachable.clone().unwrap_or_else(|| "Kubernetes was not asked".to_owned());
        self.cluster.clone().ok_or_else(why_not)
    }

    /// Adds to the plan what the nodes show and which drains would be blocked, or says what was not checked.
    pub async fn forecast(&mut self) {
        // `read_nodes` goes first because it may plan again, which drops earlier notices.
        self.read_nodes().await;
        self.warn().await;
    }

    /// Plans again with what only the nodes show: stale Node objects, recorded requests and interrupted work.
    pub async fn read_nodes(&mut self) {
        let is_about_sizes = self.options.only_grow || self.options.scale.is_some();
        let has_groups =
            self.observed.groups(&self.options).next().is_some() || self.observed.depends_on_nodes(&self.options);
        if self.options.skip_rollout || !(self.program.involves_nodes() || (has_groups && !is_about_sizes)) {
            return;
        }
        let Ok(cluster) = self.try_cluster().await else { return };
        if let Err(error) = self.plan_with_nodes(cluster.as_ref()).await {
            let note = Notice::note(None, format!("Node objects were not checked: {}", in_words(error)));
            self.program.plan.notices.push(note);
        }
    }

    async fn plan_with_nodes(&mut self, cluster: &dyn ClusterRead) -> Result<(), Error> {
        let nodes = cluster.nodes().await?;
        if self.options.applies_file() {
            let groups: Vec<_> = self.observed.groups(&self.options).map(|(_, group)| group).collect();
            self.observed.live.stale_nodes = stale_nodes::among(&self.cloud, &groups, &nodes).await?;
            let groups = self.observed.groups(&self.options).map(|(_, group)| group);
            let index = NodeIndex::new(&nodes);
            let in_doubt = groups.flat_map(|group| index.in_doubt(group)).collect();
            self.observed.live.machines = self.cloud.machines(&in_doubt).await?;
        }
        self.observed.nodes = Some(nodes);
        let mut program = self.plan()?;
        // Keep any notice that a command has added, unless the changes are now different.
        if program.plan.changes == self.program.plan.changes {
            let mut own = std::mem::take(&mut self.program.plan.notices);
            own.retain(|notice| !program.plan.notices.contains(notice));
            program.plan.notices.extend(own);
        }
        self.program = program;
        Ok(())
    }

    /// Adds warnings and notices, and no change.
    pub(super) async fn warn(&mut self) {
        self.unforecast = self.program.plan.changes.clone();
        let cramped = headroom::check(&self.cloud, &self.observed, &self.options, &self.program).await;
        self.program.plan.notices.extend(cramped);
        self.check_autoscaler().await;
        if !self.program.involves_nodes() {
            return;
        }
        let checked = match self.try_cluster().await {
            Ok(cluster) => {
                let (state, now) = (&self.observed, self.clock.now());
                let warned = forecast::warn_of_obstacles(&self.cloud, cluster.as_ref(), state, &mut self.program, now);
                warned.await.map_err(|error| error.to_string())
            }
            Err(why) => Err(why),
        };
        let unchecked = checked.err().map(|why| format!("disruption budgets and pods were not checked: {why}"));
        self.program.plan.notices.extend(unchecked.map(|message| Notice::note(None, message)));
    }

    /// Adds to the plan where cluster-autoscaler's flags, its role and the groups' tags disagree.
    async fn check_autoscaler(&mut self) {
        if self.checks_autoscaler(&self.observed) {
            _ = self.try_cluster().await;
            let found = self.autoscaler_notices(&self.observed, self.target.config()).await;
            self.program.plan.notices.extend(found);
        }
    }

    fn checks_autoscaler(&self, observed: &ObservedState) -> bool {
        observed.addon.is_some() && self.options.includes_addon() && self.target.shows_autoscaler()
    }

    async fn autoscaler_notices(&self, observed: &ObservedState, config: &Config) -> Vec<Notice> {
        let cluster = self.known_cluster();
        autoscaler::gather::check(&self.cloud, readable(&cluster), observed, &config.file, &self.options).await
    }

    /// What a plan of `config` has to say, given its observed state and the nodes that the forecast has read. That
    /// leaves out what the forecast finds about the plan's own work: its room, and its effect on workloads.
    pub async fn standing_notices(&self, config: &Config, mut observed: ObservedState) -> Vec<Notice> {
        observed.nodes.clone_from(&self.observed.nodes);
        observed.live.machines.clone_from(&self.observed.live.machines);
        let mut notices = observed.plan(None, &self.options).map(|it| it.plan.notices).unwrap_or_default();
        if self.checks_autoscaler(&observed) {
            notices.extend(self.autoscaler_notices(&observed, config).await);
        }
        notices
    }
}

fn plan(target: &impl Target, observed: &ObservedState, options: &Options) -> Result<Program, Error> {
    let mut program = observed.plan(target.commit(), options)?;
    checks::list(&mut program, || target.declared_checks());
    Ok(program)
}

fn readable<C: ClusterRead>(cluster: &Result<Arc<C>, String>) -> Result<&dyn ClusterRead, String> {
    match cluster {
        Ok(cluster) => Ok(cluster.as_ref()),
        Err(why) => Err(why.clone()),
    }
}

fn in_words(error: Error) -> String {
    words::some_of(error.diagnostics().iter().map(|diagnostic| diagnostic.concealed().message))
}
