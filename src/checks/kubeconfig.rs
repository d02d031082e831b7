//! Points a command's `kubectl` at the cluster that the run is working on.

use std::env::join_paths;
use std::ffi::OsString;
use std::io::Write;
use std::path::absolute;

use serde_json::json;
use tempfile::NamedTempFile;

use super::secrets::Secrets;
use crate::ports::KubeAccess;

pub struct Kubeconfig {
    /// The value of `KUBECONFIG`.
    pub list: OsString,
    /// Only its owner can read it, and it is deleted on drop.
    _file: NamedTempFile,
}

/// The first file of a list decides the current context, so the user's own files are neither copied nor changed.
pub async fn write(access: &KubeAccess, secrets: &mut Secrets) -> Result<Kubeconfig, String> {
    let (mut content, others) = match access {
        KubeAccess::Context { files, name } => (json!({"current-context": name}), files.as_slice()),
        KubeAccess::Token { server, certificate_authority, tokens } => {
            let (token, _) = tokens.token().await.map_err(|error| error.to_string())?;
            secrets.add(&token, "[redacted]");
            let cluster = json!({"server": server, "certificate-authority-data": certificate_authority});
            let content = json!({
                "current-context": "poolwright",
                "contexts": [{"name": "poolwright", "context": {"cluster": "poolwright", "user": "poolwright"}}],
                "clusters": [{"name": "poolwright", "cluster": cluster}],
                "users": [{"name": "poolwright", "user": {"token": token}}],
            });
            (content, [].as_slice())
        }
    };
    (content["apiVersion"], content["kind"]) = (json!("v1"), json!("Config"));
    let written = || {
        let mut file = NamedTempFile::with_prefix("poolwright-kubeconfig-")?;
        file.write_all(content.to_string().as_bytes())?;
        let paths = [file.path()].into_iter().chain(others.iter().map(AsRef::as_ref));
        let list = join_paths(paths.map(absolute).collect::<Result<Vec<_>, _>>()?).map_err(std::io::Error::other)?;
        std::io::Result::Ok(Kubeconfig { list, _file: file })
    };
    written().map_err(|cause| cause.to_string())
}
