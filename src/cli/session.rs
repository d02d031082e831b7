//! One file, connected to its cloud and planned.

use std::collections::BTreeSet;

use futures::future::try_join_all;

use super::context::{AccessArgs, ConfigArgs};
use super::error::{Error, Result};
use super::source::Source;
use super::ui::Ui;
use crate::aws::{self, Aws};
use crate::engine::survey::Survey;
use crate::model::ids::PoolName;
use crate::model::words;
use crate::model::work::Program;
use crate::plan::{Options, record};

pub struct Session {
    pub source: Source,
    pub cloud: Aws,
    pub survey: Survey,
    pub program: Program,
}

impl Session {
    pub async fn open(source: Source, access: &AccessArgs, options: &Options) -> Result<Self> {
        let file = &source.config.file;
        let settings = aws::Settings {
            region: file.region.clone(),
            profile: access.profile.clone(),
            assume_role_arn: file.assume_role_arn.clone(),
        };
        let cloud = Aws::connect(&settings).await?;
        let survey = Survey::take(&cloud, &source.config, options).await?;
        let program = survey.plan(source.commit.as_ref(), options)?;
        Ok(Self { source, cloud, survey, program })
    }

    /// A session for each file, in the order given.
    pub async fn open_all(config: &ConfigArgs, access: &AccessArgs, options: &Options, ui: &Ui) -> Result<Vec<Self>> {
        let sources = Source::load_all(&config.files, ui)?;
        let sessions = try_join_all(sources.into_iter().map(|source| Self::open(source, access, options))).await?;
        check_pools(options, sessions.iter().map(|session| &session.survey))?;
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

/// A mistyped `--pool` must not read as "no changes".
pub fn check_pools<'a>(options: &Options, surveys: impl Iterator<Item = &'a Survey>) -> Result<()> {
    if options.only.is_empty() {
        return Ok(());
    }
    let known: BTreeSet<PoolName> = surveys.flat_map(Survey::pool_names).collect();
    match options.only.difference(&known).next() {
        None => Ok(()),
        Some(name) => Err(Error::with_hint(
            format!("there is no pool named {name}"),
            format!("the pools are: {}", words::some_of(&known)),
        )),
    }
}
