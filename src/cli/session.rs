//! One file, connected to its cloud and planned.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures::future::try_join_all;

use super::clouds::Clouds;
use super::cluster;
use super::context::{AccessArgs, ConfigArgs};
use super::error::{Error, Result};
use super::source::Source;
use super::ui::Ui;
use crate::aws::{self, Aws};
use crate::config::{self, Config};
use crate::diagnostic::Diagnostic;
use crate::engine::survey::Survey;
use crate::engine::{agreement, forecast, nodes, stale_nodes};
use crate::k8s::Kube;
use crate::model::ids::PoolName;
use crate::model::plan::Notice;
use crate::model::words;
use crate::model::work::Program;
use crate::plan::{Options, record};
use crate::ports::{Clock, ClusterRead};

pub struct Session {
    pub source: Source,
    pub access: AccessArgs,
    pub options: Options,
    pub clock: Clock,
    pub cloud: Clouds,
    /// Connected when something first needs it.
    pub cluster: Option<Arc<Kube>>,
    /// Why a try to connect failed, so that a command which can do without waits only once.
    unreachable: Option<Diagnostic>,
    pub survey: Survey,
    pub program: Program,
}

impl Session {
    pub async fn open(source: Source, access: &AccessArgs, options: &Options) -> Result<Self> {
        let cloud =
            Clouds::connect(&source.config.file, Aws::connect(&Self::settings(&source, access.profile.as_deref())))
                .await?;
        Self::over(cloud, source, access, options).await
    }

    pub fn settings(source: &Source, profile: Option<&str>) -> aws::Settings {
        let file = &source.config.file;
        aws::Settings {
            region: file.region.clone(),
            profile: profile.map(str::to_owned),
            assume_role_arn: file.assume_role_arn.clone(),
        }
    }

    /// Plans `source` against a cloud that is connected already.
    pub async fn over(cloud: Clouds, source: Source, access: &AccessArgs, options: &Options) -> Result<Self> {
        let clock = Clock::starting_at(jiff::Timestamp::now());
        let survey = Survey::take(&cloud, &source.config, options, clock.now()).await?;
        let program = survey.plan(source.commit.as_ref(), options)?;
        let mut session = Self {
            source,
            access: access.clone(),
            options: options.clone(),
            clock,
            cloud,
            cluster: None,
            unreachable: None,
            survey,
            program,
        };
        session.plan_with_cluster().await?;
        Ok(session)
    }

    fn plan(&self) -> Result<Program> {
        Ok(self.survey.plan(self.source.commit.as_ref(), &self.options)?)
    }

    /// Plans again if some pool's image follows its nodes, or the add-on has objects. Kubernetes is asked only then.
    async fn plan_with_cluster(&mut self) -> Result<()> {
        let follows = !self.survey.followers(&self.source.config, &self.options).is_empty();
        if follows {
            self.follow_nodes().await?;
        }
        let objects = self.survey.involves_objects(&self.options);
        if objects {
            self.read_objects().await;
        }
        if follows || objects {
            self.program = self.plan()?;
        }
        Ok(())
    }

    async fn follow_nodes(&mut self) -> Result<()> {
        let kube = self.try_cluster().await;
        if self.options.skip_rollout {
            // A session that keeps a cluster takes its Lease, and such a run may only be allowed to read.
            self.cluster = None;
        }
        let cluster = kube.as_ref().map(|kube| kube.as_ref() as &dyn ClusterRead).map_err(|why| why.message.clone());
        Ok(self.survey.follow_nodes(&self.cloud, cluster, &self.source.config, &self.options).await?)
    }

    async fn read_objects(&mut self) {
        if !self.options.skip_rollout {
            // Out of reach is a note, which the survey words.
            self.unreachable = self.try_cluster().await.err();
        }
        self.survey.read_objects(reached(self.cluster.as_deref(), self.unreachable.as_ref()), &self.options).await;
    }

    /// Another file's survey of the same cluster.
    pub async fn survey_of(&self, config: &Config) -> Result<Survey> {
        let mut survey = Survey::take(&self.cloud, config, &self.options, self.survey.taken).await?;
        if let Some(kube) = &self.cluster {
            survey.follow_nodes(&self.cloud, Ok(kube.as_ref()), config, &self.options).await?;
        }
        survey.read_objects(reached(self.cluster.as_deref(), self.unreachable.as_ref()), &self.options).await;
        Ok(survey)
    }

    /// Reads the cloud afresh.
    pub async fn plan_again(&mut self) -> Result<()> {
        // Each is checked again before it is deleted.
        let stale_nodes = self.survey.live.stale_nodes.clone();
        let nodes = self.survey.nodes.clone();
        self.survey = Survey::take(&self.cloud, &self.source.config, &self.options, self.clock.now()).await?;
        (self.survey.live.stale_nodes, self.survey.nodes) = (stale_nodes, nodes);
        self.program = self.plan()?;
        self.plan_with_cluster().await
    }

    pub async fn cluster(&mut self) -> Result<Arc<Kube>> {
        let kube = match &self.cluster {
            Some(kube) => Arc::clone(kube),
            None => Arc::new(cluster::connect(self).await?),
        };
        Ok(Arc::clone(self.cluster.insert(kube)))
    }

    /// For commands that do without Kubernetes, which is often out of a hosted runner's reach.
    pub async fn try_cluster(&mut self) -> std::result::Result<Arc<Kube>, Diagnostic> {
        if let (None, Some(why)) = (&self.cluster, &self.unreachable) {
            return Err(why.clone());
        }
        self.cluster().await.map_err(|error| Diagnostic::warning(error.to_string()))
    }

    /// Plans again with what only the nodes show: objects that instances have left behind, and a rollout that
    /// was cut short in a group that is not ours.
    async fn add_nodes(&mut self, kube: &Kube) -> Result<()> {
        let discovered = Vec::from_iter(self.survey.discovered(&self.options).iter().map(|found| found.group));
        let view = nodes::of_groups(&self.cloud, kube, &discovered, &mut Default::default(), self.clock.now()).await?;
        if self.options.request.is_none() {
            let groups: Vec<_> = self.survey.groups(&self.options).map(|(_, group)| group).collect();
            self.survey.live.stale_nodes = stale_nodes::find(&self.cloud, kube, &groups).await?;
        }
        self.survey.nodes = Some(view.nodes);
        let program = self.plan()?;
        if program.plan.changes != self.program.plan.changes {
            self.program = program;
        }
        Ok(())
    }

    /// Adds to the plan its stale Node objects and which drains would be blocked now, or says what was not checked.
    pub async fn forecast(&mut self) {
        // It may plan again, which drops the notices that were added before.
        self.check_nodes().await;
        self.check_autoscaler().await;
        if !self.program.involves_nodes() {
            return;
        }
        let checked = match self.try_cluster().await {
            Ok(kube) => {
                let warned = forecast::warn_of_obstacles(
                    &self.cloud,
                    kube.as_ref(),
                    &self.survey.live,
                    &mut self.program,
                    self.clock.now(),
                );
                warned.await.map_err(|error| error.to_string())
            }
            Err(why) => Err(why.message),
        };
        let unchecked = checked.err().map(|why| format!("disruption budgets and pods were not checked: {why}"));
        self.program.plan.notices.extend(unchecked.map(|message| Notice::note(None, message)));
    }

    async fn check_nodes(&mut self) {
        let tidies = self.options.request.is_none() && self.survey.groups(&self.options).next().is_some();
        if self.options.skip_rollout || !(tidies || self.survey.depends_on_nodes(&self.options)) {
            return;
        }
        match self.try_cluster().await {
            Ok(kube) => {
                let unchecked = self.add_nodes(&kube).await.err();
                let note = |why| Notice::note(None, format!("Node objects were not checked: {why}"));
                self.program.plan.notices.extend(unchecked.map(note));
            }
            Err(why) => self.unreachable = Some(why),
        }
    }

    /// Adds to the plan where cluster-autoscaler's flags, its role and the groups' tags disagree.
    async fn check_autoscaler(&mut self) {
        if self.survey.addon.is_none() || !self.options.includes_addon() {
            return;
        }
        self.unreachable = self.try_cluster().await.err();
        let cluster = reached(self.cluster.as_deref(), self.unreachable.as_ref());
        let found = agreement::check(&self.cloud, cluster, &self.survey, &self.source.config.file, &self.options);
        self.program.plan.notices.extend(found.await);
    }

    /// Makes sure, before any write, that a run which may drain nodes can reach the right cluster.
    pub async fn prepare(&mut self) -> Result<()> {
        if self.options.skip_rollout {
            return Ok(());
        }
        if self.program.has_work()
            && let Err(mut error) = self.cluster().await
        {
            if self.options.request.is_none() {
                error.diagnostics.push(Diagnostic::notice(
                    "nothing was applied; `apply --skip-rollout` does all that needs no Kubernetes",
                ));
            }
            return Err(error);
        }
        self.forecast().await;
        Ok(())
    }

    /// A session for each file, in the order given.
    pub async fn open_all(config: &ConfigArgs, access: &AccessArgs, options: &Options, ui: &Ui) -> Result<Vec<Self>> {
        let sources = Source::load_all(&config.files, ui)?;
        let sessions = try_join_all(sources.into_iter().map(|source| Self::open(source, access, options))).await?;
        check_pools(options, sessions.iter().flat_map(|session| session.survey.pool_names()))?;
        Ok(sessions)
    }

    /// A re-run of an old job would undo what has been merged since.
    pub fn refuse_older_commit(&self) -> Result<()> {
        let (Some(checkout), Some(head)) = (&self.source.checkout, &self.source.commit) else { return Ok(()) };
        let recorded = record::commits(&self.survey.scope, &self.survey.live);
        match recorded.iter().find(|(id, time)| checkout.is_older(head, id, *time)) {
            None => Ok(()),
            Some((id, _)) => Err(Error::with_hint(
                format!(
                    "commit {} is older than {}, which has been applied to cluster {}",
                    head.short(),
                    id.get(..7).unwrap_or(id),
                    self.survey.scope.cluster
                ),
                "apply the newest commit; to go back, commit a revert and apply that",
            )),
        }
    }
}

fn reached<'a>(
    kube: Option<&'a Kube>,
    why_not: Option<&Diagnostic>,
) -> std::result::Result<&'a dyn ClusterRead, String> {
    match kube {
        Some(kube) => Ok(kube),
        None => Err(why_not.map_or_else(|| "Kubernetes was not asked".to_owned(), |why| why.message.clone())),
    }
}

/// A mistyped `--pool` must not read as "no changes".
pub fn check_pools(options: &Options, known: impl Iterator<Item = PoolName>) -> Result<()> {
    if options.only.is_empty() {
        return Ok(());
    }
    let known: BTreeSet<PoolName> = known.collect();
    let Some(name) = options.only.difference(&known).next() else { return Ok(()) };
    let hint = match config::closest(name.as_str(), known.iter().map(PoolName::as_str)) {
        Some(nearest) => format!("did you mean {nearest}?"),
        None if known.is_empty() => "there are no pools; leave --pool out".to_owned(),
        None => format!("the pools are: {}", words::some_of(&known)),
    };
    Err(Error::with_hint(format!("there is no pool named {name}"), hint))
}
