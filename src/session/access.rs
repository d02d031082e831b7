//! The flags that say how to reach the cloud and the cluster.

use std::path::PathBuf;

use clap::{Args, ValueHint};

/// How to reach the cloud and the cluster.
#[derive(Clone, Debug, Default, Args)]
pub struct AccessArgs {
    /// The AWS profile [default: the standard AWS_* variables and files]
    #[arg(long, value_name = "NAME")]
    pub profile: Option<String>,
    /// The kubeconfig [default: KUBECONFIG, ~/.kube/config, the pod's service account, or else EKS itself]
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context [default: the file's kubeContext, or else the current one]
    #[arg(long, value_name = "NAME")]
    pub context: Option<String>,
}
