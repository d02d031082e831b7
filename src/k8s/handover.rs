//! How a check's command can reach the cluster that a connection was made to.

use super::config::{self, Settings, Surroundings};
use crate::ports::KubeAccess;

/// `None` in a pod, where `kubectl` finds the service account by itself.
pub fn access(settings: &Settings, around: &Surroundings, signs_tokens: bool) -> Option<KubeAccess> {
    if let Some(eks) = settings.eks.as_ref().filter(|_| signs_tokens) {
        return Some(KubeAccess::Token {
            server: eks.endpoint.clone(),
            certificate_authority: eks.certificate_authority.clone(),
            tokens: eks.token.clone(),
        });
    }
    // Named even if it is the current one, which somebody may change during the run.
    let current = config::kubeconfig(settings, around).ok()??.current_context;
    let files = match &settings.kubeconfig {
        Some(path) => vec![path.clone()],
        None if around.listed.is_empty() => vec![around.home.as_ref()?.join(".kube/config")],
        None => around.listed.clone(),
    };
    Some(KubeAccess::Context { files, name: settings.context.clone().or(settings.file_context.clone()).or(current)? })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_context_is_the_one_that_the_connection_chose() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(file.path(), "current-context: current").unwrap();
        let around = Surroundings { listed: vec![file.path().to_owned()], ..Surroundings::default() };
        let chosen = |flag: Option<&str>, key: Option<&str>| {
            let (context, file_context) = (flag.map(str::to_owned), key.map(str::to_owned));
            match access(&Settings { context, file_context, ..Settings::default() }, &around, false) {
                Some(KubeAccess::Context { files, name }) if files == around.listed => name,
                _ => panic!("no context of the listed files"),
            }
        };
        assert_eq!(chosen(None, None), "current");
        assert_eq!(chosen(None, Some("key")), "key");
        assert_eq!(chosen(Some("flag"), Some("key")), "flag");
        assert!(access(&Settings::default(), &Surroundings::default(), false).is_none());
    }
}
