//! The variables that a command is started with.

use std::ffi::OsStr;

use super::kubeconfig::{self, Kubeconfig};
use super::secrets::Secrets;
use super::{Environment, Obstacle, Setting};
use crate::model::check::Check;
use crate::ports::{AwsIdentity, AwsKeys};

/// poolwright's own ways into GitHub and git, and the files through which a step steers its job.
const WITHHELD: [&str; 8] = [
    "GITHUB_ENV",
    "GITHUB_OUTPUT",
    "GITHUB_PATH",
    "GITHUB_STATE",
    "GITHUB_STEP_SUMMARY",
    "GITHUB_TOKEN",
    "POOLWRIGHT_GIT_TOKEN",
    "POOLWRIGHT_REPO",
];
const WITHHELD_PREFIXES: [&str; 2] = ["ACTIONS_", "INPUT_"];

/// What is left of another identity. Some SDKs prefer a profile to keys.
const OTHER_IDENTITY: [&str; 6] = [
    "AWS_ACCOUNT_ID",
    "AWS_CREDENTIAL_EXPIRATION",
    "AWS_DEFAULT_PROFILE",
    "AWS_PROFILE",
    "AWS_SECURITY_TOKEN",
    "AWS_SESSION_TOKEN",
];

/// poolwright's environment, pointed at the run's cluster, account and region.
pub struct Inherited {
    pub variables: Environment,
    pub secrets: Secrets,
    _kubeconfig: Option<Kubeconfig>,
}

impl Inherited {
    pub async fn of(setting: &Setting<'_>, check: &Check) -> Result<Self, Obstacle> {
        let mut variables = setting.environment.clone();
        variables.retain(|name, _| !is_withheld(name));
        for name in &check.secrets {
            if is_withheld(name.as_ref()) {
                return Err(Obstacle { what: format!("no command gets {name}"), hint: "give its secret another name" });
            }
            super::variable(&variables, name)?;
        }
        let mut inherited = Self { variables, secrets: Secrets::of(setting), _kubeconfig: None };
        if let Some(identity) = setting.aws {
            inherited.point_at_aws(identity, setting.region).await?;
        }
        let Some(access) = setting.kube else { return Ok(inherited) };
        let kubeconfig = kubeconfig::write(access, &mut inherited.secrets).await.map_err(|cause| Obstacle {
            what: format!("could not write a kubeconfig: {cause}"),
            hint: "name a folder that can be written with TMPDIR",
        })?;
        inherited.variables.insert("KUBECONFIG".into(), kubeconfig.list.clone());
        Ok(Self { _kubeconfig: Some(kubeconfig), ..inherited })
    }

    async fn point_at_aws(&mut self, identity: &dyn AwsIdentity, region: &str) -> Result<(), Obstacle> {
        self.variables.extend(["AWS_REGION", "AWS_DEFAULT_REGION"].map(|name| (name.into(), region.into())));
        let keys = identity.keys().await;
        let keys = keys.map_err(|error| Obstacle { what: error.to_string(), hint: "renew the run's credentials" })?;
        let Some(AwsKeys { id, secret, token }) = keys else { return Ok(()) };
        self.variables.retain(|name, _| !OTHER_IDENTITY.iter().any(|other| name == other));
        let keys = [("AWS_ACCESS_KEY_ID", id), ("AWS_SECRET_ACCESS_KEY", secret)];
        for (name, value) in keys.into_iter().chain(token.map(|token| ("AWS_SESSION_TOKEN", token))) {
            self.secrets.add(&value, &format!("${name}"));
            self.variables.insert(name.into(), value.into());
        }
        Ok(())
    }
}

fn is_withheld(name: &OsStr) -> bool {
    let name = name.to_string_lossy();
    WITHHELD.contains(&&*name) || WITHHELD_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}
