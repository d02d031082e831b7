//! The cluster that `pin` promotes from: its file, its credentials, and whether it has run what its lock file names.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::ValueHint;

use crate::aws::Aws;
use crate::cli::ui::Ui;
use crate::config::lock::Entry;
use crate::desired;
use crate::image::observe;
use crate::image::promote::Promotion;
use crate::image::soak::Observed;
use crate::model::facts::Image;
use crate::model::image::Pin;
use crate::model::live::Live;
use crate::model::marks::Scope;
use crate::ports::{Groups, Lookups};
use crate::session::error::{Error, Result};
use crate::session::source::Source;
use crate::session::{self, lock_file};

#[derive(Debug, clap::Args)]
#[group(id = "promotion")]
pub struct Args {
    /// Take the releases in the lock file of this other cluster's config [default: the file's promotion.from]
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    from: Option<PathBuf>,
    /// Exit with 3 unless the other cluster has run each release this long, such as 24h [default: promotion.soaked]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    soaked: Option<Duration>,
    /// Go by the other cluster's lock file alone, whatever promotion.soaked says
    #[arg(long, conflicts_with = "soaked")]
    no_soak: bool,
    /// The AWS profile that reads the other cluster [default: the same credentials as for this one]
    #[arg(long, value_name = "NAME")]
    from_profile: Option<String>,
    /// A role to assume in order to read the other cluster [default: promotion.roleArn, unless --from-profile is given]
    #[arg(long, value_name = "ARN", value_parser = crate::cli::commands::permissions::role)]
    from_role_arn: Option<String>,
    /// Take a release that is older than the pool's own
    #[arg(long)]
    pub allow_older: bool,
}

/// Zero asks only that the rollout has finished.
fn duration(text: &str) -> std::result::Result<Duration, String> {
    crate::model::duration::parse(text).ok_or_else(|| "write a duration such as 30m, 24h or 168h".to_owned())
}

pub struct Other {
    pub source: Source,
    soak: Option<Duration>,
    settings: crate::aws::Settings,
}

impl Other {
    /// The cluster that `ours` is promoted from, if there is one.
    pub fn of(ours: &Source, args: &Args, profile: Option<&str>, ui: &Ui) -> Result<Option<Self>> {
        let written = ours.config.file.promotion.as_ref();
        // A link to a config has its target's lock file, and its target's neighbours.
        let folder = lock_file::path_for(&ours.path).parent().map(Path::to_owned).unwrap_or_default();
        let usual = written.map(|it| folder.join(&it.from));
        let Some(path) = args.from.as_ref().or(usual.as_ref()) else {
            let Args { soaked, no_soak, from_profile, from_role_arn, allow_older, .. } = args;
            if soaked.is_some() || *no_soak || from_profile.is_some() || from_role_arn.is_some() || *allow_older {
                let message = format!("these flags are for a promotion, and {} names no cluster", ours.path.display());
                return Err(Error::with_hint(message, "add --from FILE, or set promotion.from"));
            }
            return Ok(None);
        };
        if let Some(config) = path.to_str().and_then(|it| it.strip_suffix(".lock.yaml")) {
            let hint = format!("name the config beside it, such as {config}.yaml");
            return Err(Error::with_hint(format!("{} is a lock file", path.display()), hint));
        }
        if is_same_file(path, &ours.path) {
            let hint = "name the other cluster's file; `promotion` belongs in no base that both extend";
            return Err(Error::with_hint(format!("{} cannot be promoted from itself", path.display()), hint));
        }
        let source = Source::load(path, ui)?;
        if source.config.lock.entries().next().is_none() {
            let message = format!("{} is missing or has no entries", lock_file::path_for(path).display());
            return Err(Error::with_hint(message, format!("run `poolwright pin -f {}`, and apply it", path.display())));
        }
        let is_usual = usual.as_ref().is_some_and(|usual| is_same_file(usual, path));
        let role = written.filter(|_| is_usual && args.from_profile.is_none()).and_then(|it| it.role_arn.clone());
        let mut settings = session::settings(&source, args.from_profile.as_deref().or(profile));
        settings.assume_role_arn = args.from_role_arn.clone().or(role).or(settings.assume_role_arn);
        let soak = written.and_then(|it| it.soaked.as_deref()).map(duration).transpose().map_err(Error::new)?;
        Ok(Some(Self { source, soak: args.soaked.or(soak).filter(|_| !args.no_soak), settings }))
    }

    /// Marks those of `pins` that would get a release which has not soaked. The cluster is read only if one changes.
    pub async fn check_soak(&self, promotion: &Promotion<'_>, pins: &mut [Pin]) -> Result<()> {
        let changing = pins.iter_mut().filter(|pin| pin.state.is_change());
        let changing = Vec::from_iter(changing.filter_map(|pin| Some((promotion.wanted.get(&pin.pool)?, pin))));
        let Some(time) = self.soak.filter(|_| !changing.is_empty()) else { return Ok(()) };
        let scope = desired::scope(&self.source.config);
        let (live, images) = self.read(&scope).await.map_err(|mut error| {
            for diagnostic in &mut error.diagnostics {
                diagnostic.message = format!("could not read cluster {}: {}", scope.cluster, diagnostic.message);
                diagnostic.hint = Some(format!(
                    "name its credentials with --from-profile, --from-role-arn or promotion.roleArn; `poolwright \
                     permissions soak-policy -f {}` prints what they need",
                    self.source.path.display()
                ));
            }
            error
        })?;
        let observed = Observed { scope: &scope, live: &live, now: jiff::Timestamp::now() };
        for (wanted, pin) in changing {
            // The soak goes by an entry's id, and the promotion by its name.
            for Entry { pool, name, id, .. } in &wanted.sources {
                if let Some(image) = images.get(id).filter(|image| image.name != *name) {
                    let message = format!(
                        "the lock file of cluster {} gives pool {pool} {name} as {id}, but that id is of {}",
                        scope.cluster, image.name
                    );
                    return Err(Error::with_hint(message, "restore that lock file from git, or pin it again"));
                }
            }
            pin.unsoaked = observed.unsoaked(&wanted.sources, time);
        }
        Ok(())
    }

    async fn read(&self, scope: &Scope) -> Result<(Live, BTreeMap<String, Image>)> {
        let cloud =
            session::clouds::Clouds::without_gce(&self.source.config.file, Aws::connect(&self.settings)).await?;
        let account = cloud.aws.account().await?.id;
        if let Some(wanted) = self.source.account().filter(|wanted| *wanted != account) {
            return Err(Error::new(format!("these credentials are for account {account}, not {wanted}")));
        }
        let mut live = observe::launching(&cloud, scope).await?;
        // Credentials for the wrong account must not read as a soak that never ends.
        if live.groups.is_empty() {
            return Err(Error::new(format!("account {account} has none of its groups in {}", scope.region)));
        }
        let instances = live.groups.values().flat_map(|group| group.running()).map(|it| it.id.clone()).collect();
        live.machines = cloud.machines(&instances).await?;
        let locked = self.source.config.lock.entries().map(|(entry, _)| entry.id.clone()).collect();
        Ok((live, cloud.aws.images(&locked).await?))
    }
}

fn is_same_file(one: &Path, other: &Path) -> bool {
    one.canonicalize().is_ok_and(|one| other.canonicalize().is_ok_and(|other| one == other))
}
