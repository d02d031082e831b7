//! One file, connected to its real cloud and cluster: what the command line, the Action and `watch` share.

pub mod access;
mod checks;
pub mod clouds;
pub mod cluster;
pub mod error;
pub mod execute;
pub mod file;
pub mod lock_file;
pub mod scripts;
pub mod simulate;
pub mod source;
pub mod stop;

use std::collections::BTreeSet;

use self::access::AccessArgs;
use self::clouds::Clouds;
use self::error::{Error, Result};
use self::source::Source;
use crate::aws::{self, Aws};
use crate::config::{self, Config};
use crate::k8s::Kube;
use crate::model::history::History;
use crate::model::ids::PoolName;
use crate::model::plan::Commit;
use crate::model::words;
use crate::plan::Options;
use crate::plan::checks::Declared;
use crate::ports::{Checks, Clock};
use crate::run::observed_state::{self, ObservedState};
use crate::run::sequence::{Run, Target};

pub type Session = Run<Real>;

pub struct Real {
    pub source: Source,
    pub access: AccessArgs,
    exported: checks::Exported,
}

impl Target for Real {
    type Cloud = Clouds;
    type Cluster = Kube;

    fn config(&self) -> &Config {
        &self.source.config
    }

    fn commit(&self) -> Option<&Commit> {
        self.source.commit.as_ref()
    }

    fn declared_checks(&self) -> Declared {
        // A bare clone has no scripts on disk, and its commit cannot change.
        let is_bare = self.source.checkout.as_ref().is_some_and(|checkout| checkout.export("HEAD").is_some());
        if is_bare { Declared::new() } else { scripts::on_disk(&self.source.config) }
    }

    fn history(&self) -> Option<&dyn History> {
        Some(self.source.checkout.as_ref()?)
    }

    fn checks<'a>(&'a self, cloud: &'a Clouds, cluster: Option<&'a Kube>) -> Box<dyn Checks + 'a> {
        Box::new(checks::asker(&self.source, &self.exported, &cloud.aws, cluster.and_then(|it| it.access.as_ref())))
    }

    async fn connect(
        &self,
        cloud: &Clouds,
        observed: &ObservedState,
    ) -> std::result::Result<Kube, observed_state::Error> {
        cluster::connect(&self.source, &self.access, cloud, observed)
            .await
            .map_err(|error| observed_state::Error::Refused(error.diagnostics))
    }
}

pub fn settings(source: &Source, profile: Option<&str>) -> aws::Settings {
    let file = &source.config.file;
    aws::Settings {
        region: file.region.clone(),
        profile: profile.map(str::to_owned),
        assume_role_arn: file.assume_role_arn.clone(),
    }
}

pub async fn connect(source: &Source, access: &AccessArgs) -> Result<Clouds> {
    Ok(Clouds::connect(&source.config.file, Aws::connect(&settings(source, access.profile.as_deref()))).await?)
}

pub async fn open(source: Source, access: &AccessArgs, options: &Options) -> Result<Session> {
    over(connect(&source, access).await?, source, access, options).await
}

/// Plans `source` against a cloud that is connected already.
pub async fn over(cloud: Clouds, source: Source, access: &AccessArgs, options: &Options) -> Result<Session> {
    let clock = Clock::starting_at(jiff::Timestamp::now());
    Ok(Run::open(Real { source, access: access.clone(), exported: checks::Exported::new() }, cloud, options, clock)
        .await?)
}

/// A mistyped `--pool` must not read as "no changes".
pub fn check_pools(options: &Options, known: impl Iterator<Item = PoolName>) -> Result<()> {
    if options.only.is_empty() {
        return Ok(());
    }
    let known: BTreeSet<PoolName> = known.flat_map(|pool| [pool.in_file().into(), pool]).collect();
    let Some(name) = options.only.difference(&known).next() else { return Ok(()) };
    let hint = match config::closest(name.as_str(), known.iter().map(PoolName::as_str)) {
        Some(nearest) => format!("did you mean {nearest}?"),
        None if known.is_empty() => "there are no pools; leave --pool out".to_owned(),
        None => format!("the pools are: {}", words::some_of(&known)),
    };
    Err(Error::with_hint(format!("there is no pool named {name}"), hint))
}
