//! Which cluster to speak to, and as whom.

use std::env;
use std::path::PathBuf;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use kube::Config;
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject as _;
use serde_json::json;

use crate::ports::{Error, ErrorKind, Result, Tokens};

#[derive(Clone, Default)]
pub struct Settings {
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
    /// The config's. It gives way to `context`, and means nothing where there is no kubeconfig.
    pub file_context: Option<String>,
    /// For when there is no kubeconfig, and this is not a pod.
    pub eks: Option<Eks>,
}

#[derive(Clone)]
pub struct Eks {
    pub endpoint: String,
    /// PEM, in base64.
    pub certificate_authority: String,
    pub token: Arc<dyn Tokens>,
}

/// What the environment says of clusters.
#[derive(Default)]
pub struct Surroundings {
    /// The files in `KUBECONFIG`.
    pub listed: Vec<PathBuf>,
    pub home: Option<PathBuf>,
    pub in_cluster: bool,
}

impl Surroundings {
    pub fn of_process() -> Self {
        let listed = env::var_os("KUBECONFIG").unwrap_or_default();
        Self {
            listed: env::split_paths(&listed).filter(|path| !path.as_os_str().is_empty()).collect(),
            home: env::home_dir(),
            in_cluster: in_cluster(),
        }
    }
}

pub fn in_cluster() -> bool {
    env::var_os("KUBERNETES_SERVICE_HOST").is_some_and(|host| !host.is_empty())
}

/// The first source that exists. One that exists and is broken is an error: the next could be another cluster.
pub async fn load(settings: &Settings, around: &Surroundings) -> Result<(Config, Option<Arc<dyn Tokens>>)> {
    if let Some(kubeconfig) = kubeconfig(settings, around)? {
        let of_file = settings.file_context.as_ref().filter(|_| settings.context.is_none());
        if let Some(name) = of_file.filter(|name| kubeconfig.contexts.iter().all(|it| it.name != **name)) {
            return Err(unusable(format!(
                "the kubeconfig has no context {name}, which the file names in `kubeContext`; it has {}",
                contexts(&kubeconfig).unwrap_or_else(|| "none".to_owned())
            )));
        }
        return Ok((select(kubeconfig, settings.context.as_ref().or(of_file).cloned()).await?, None));
    }
    if let Some(context) = &settings.context {
        return Err(unusable(format!("there is no kubeconfig with the context {context}; name one with --kubeconfig")));
    }
    let mut absent = "there is no kubeconfig; name one with --kubeconfig or KUBECONFIG".to_owned();
    if around.in_cluster {
        match Config::incluster() {
            Ok(config) => return Ok((config, None)),
            // CI runners are often pods that are given no service account.
            Err(error) => absent = format!("{absent}, or mount this pod's service account ({error})"),
        }
    }
    let eks = settings.eks.as_ref().ok_or_else(|| unusable(absent))?;
    Ok((select(for_eks(eks)?, None).await?, Some(eks.token.clone())))
}

pub fn kubeconfig(settings: &Settings, around: &Surroundings) -> Result<Option<Kubeconfig>> {
    if let Some(path) = &settings.kubeconfig {
        return read(path).map(Some);
    }
    if let Some(first) = around.listed.first() {
        // Like kubectl, skip missing files. If all are missing, reading the first gives the error.
        let mut present = around.listed.iter().filter(|path| path.exists());
        let mut merged = read(present.next().unwrap_or(first))?;
        for path in present {
            merged = merged.merge(read(path)?).map_err(|error| unusable(format!("{}: {error}", path.display())))?;
        }
        return Ok(Some(merged));
    }
    let default = around.home.as_ref().map(|home| home.join(".kube/config")).filter(|path| path.exists());
    // Ignore a kubeconfig without contexts, which several tools leave behind.
    Ok(default.as_ref().map(read).transpose()?.filter(|kubeconfig| !kubeconfig.contexts.is_empty()))
}

fn read(path: &PathBuf) -> Result<Kubeconfig> {
    Kubeconfig::read_from(path).map_err(|error| {
        let path = path.display();
        unusable(match error {
            KubeconfigError::ReadConfig(cause, _) => format!("cannot read the kubeconfig {path}: {cause}"),
            // The parser's message quotes the file, credentials and all.
            KubeconfigError::Parse(cause) => {
                let line = cause.location().map(|at| format!(" at line {}", at.line())).unwrap_or_default();
                format!("{path} is not a valid kubeconfig{line}; check it with `kubectl config view`")
            }
            other => format!("{path}: {other}"),
        })
    })
}

fn contexts(kubeconfig: &Kubeconfig) -> Option<String> {
    let names = Vec::from_iter(kubeconfig.contexts.iter().map(|context| context.name.as_str()));
    (!names.is_empty()).then(|| names.join(", "))
}

async fn select(kubeconfig: Kubeconfig, context: Option<String>) -> Result<Config> {
    let choose =
        contexts(&kubeconfig).map_or_else(|| "it has none".to_owned(), |it| format!("choose with --context from {it}"));
    let options = KubeConfigOptions { context, ..KubeConfigOptions::default() };
    Config::from_custom_kubeconfig(kubeconfig, &options).await.map_err(|error| {
        unusable(match error {
            KubeconfigError::CurrentContextNotSet => format!("the kubeconfig has no current context; {choose}"),
            KubeconfigError::LoadContext(name) => format!("the kubeconfig has no context {name}; {choose}"),
            other => format!("the connection's settings are unusable: {other}"),
        })
    })
}

/// Builds a kubeconfig for EKS, so that `HTTPS_PROXY` and `NO_PROXY` apply as they do to any kubeconfig.
fn for_eks(eks: &Eks) -> Result<Kubeconfig> {
    let cluster = json!({ "server": eks.endpoint, "certificate-authority-data": eks.certificate_authority });
    serde_json::from_value(json!({
        "current-context": "eks",
        "clusters": [{ "name": "eks", "cluster": cluster }],
        "users": [{ "name": "eks", "user": {} }],
        "contexts": [{ "name": "eks", "context": { "cluster": "eks", "user": "eks" } }],
    }))
    .map_err(|error| unusable(error.to_string()))
}

fn unusable(message: String) -> Error {
    Error::kubernetes(ErrorKind::Refused, "connection", message)
}

pub fn trusts(config: &Config, base64_pem: &str) -> bool {
    let pem = BASE64_STANDARD.decode(base64_pem.trim()).unwrap_or_default();
    let roots = config.root_cert.as_deref().unwrap_or_default();
    !config.accept_invalid_certs
        && CertificateDer::pem_slice_iter(&pem).flatten().any(|theirs| roots.iter().any(|root| **root == *theirs))
}
