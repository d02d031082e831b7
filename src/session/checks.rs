//! What a file's checks need of its session.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use tempfile::TempDir;

use super::source::Source;
use crate::aws::Aws;
use crate::checks::{Asker, Setting};
use crate::config::Config;
use crate::config::file::pool_path;
use crate::model::check::Check;
use crate::model::ids::PoolName;
use crate::ports::{AwsIdentity, KubeAccess};

/// The files of the commit, for a source with no working tree. They are written when a command first needs them.
pub type Exported = OnceLock<Result<TempDir, String>>;

pub fn asker<'a>(source: &'a Source, exported: &'a Exported, aws: &'a Aws, kube: Option<&'a KubeAccess>) -> Asker<'a> {
    let config = &source.config;
    let export = source.checkout.as_ref().zip(source.commit.as_ref()).and_then(|(it, commit)| it.export(&commit.id));
    let folders = move |check: &Check, pool: &PoolName| {
        let mut file = written_in(config, check, pool);
        if let Some(export) = &export {
            file = exported.get_or_init(|| export.write()).as_ref()?.path().join(file);
        }
        folder_of(&file)
    };
    let checks = Vec::from_iter(config.checks().filter_map(|(_, check)| check.to_model()));
    let webhooks = config.file.notifications.iter().map(|it| it.url_from_env.as_str());
    Asker::new(Setting {
        cluster: &config.file.cluster_name,
        region: &config.file.region,
        environment: std::env::vars_os().collect(),
        secret_names: checks.iter().flat_map(Check::variables).chain(webhooks).map(str::to_owned).collect(),
        folders: Box::new(folders),
        kube,
        aws: config.file.uses_aws().then_some(aws as &dyn AwsIdentity),
        alarms: aws,
    })
}

/// The file that has the check, which may be one that the session's file extends.
fn written_in(config: &Config, check: &Check, pool: &PoolName) -> PathBuf {
    let place = config.file.worker.node_pools.iter().position(|it| it.name == pool.in_file());
    let is_own = |path: &String| match place {
        Some(place) => path.starts_with(&pool_path(place)),
        None => !path.starts_with("worker.nodePools"),
    };
    let alike = config.checks().filter(|(_, it)| it.to_model().as_ref() == Some(check)).map(|(path, _)| path);
    let path = alike.min_by_key(|path| !is_own(path)).unwrap_or_default();
    config.locate(&format!("{path}.command")).file.into()
}

/// The folder in which the commands of `file` run.
pub fn folder_of(file: &Path) -> Result<PathBuf, String> {
    // A mounted ConfigMap's files are in a folder such as `..2026_01_31`, which goes at the next update. The links
    // beside that folder stay.
    let is_passing = |part: &std::path::Component| part.as_os_str().to_string_lossy().starts_with("..2");
    let lasting = |path: &Path| PathBuf::from_iter(path.components().filter(|part| !is_passing(part)));
    let found = lasting(file).canonicalize().map_err(|cause| format!("could not find {}: {cause}", file.display()))?;
    Ok(lasting(found.parent().unwrap_or(&found)))
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;

    use super::*;
    use crate::session::source::Files;

    #[test]
    fn a_command_runs_beside_the_file_that_it_is_written_in() {
        let folder = TempDir::new().unwrap();
        let top = folder.path().canonicalize().unwrap();
        git2::Repository::init(&top).unwrap();
        let rollout = "rollout: {checks: [{name: a, when: [BeforeDrain], command: [./a]}]}";
        let own = format!(
            "extends: ../base.yaml\nclusterName: prod\nregion: us-west-2\nsubnets: [{{name: a, id: subnet-1}}]\n\
             worker: {{nodePools: [{{name: inherits}}, {{name: own, {rollout}}}]}}"
        );
        let path = top.join("prod/cluster.yaml");
        fs::create_dir(top.join("prod")).unwrap();
        fs::write(top.join("base.yaml"), format!("worker: {{defaults: {{{rollout}}}}}")).unwrap();
        fs::write(&path, own).unwrap();
        let config = Files::read(&path).ok().unwrap().load(path.to_str().unwrap()).config.unwrap();
        let check = config.checks().next().unwrap().1.to_model().unwrap();
        for (pool, expected) in [("inherits", &top), ("own@us-west-2a", &top.join("prod")), ("deleted", &top)] {
            assert_eq!(&folder_of(&written_in(&config, &check, &pool.into())).unwrap(), expected, "{pool}");
        }
    }

    #[test]
    fn the_folder_of_a_config_map_lasts_through_an_update() {
        let folder = TempDir::new().unwrap();
        let top = folder.path().canonicalize().unwrap();
        fs::create_dir(top.join("..2026_02")).unwrap();
        fs::write(top.join("..2026_02/cluster.yaml"), "").unwrap();
        symlink("..2026_02/cluster.yaml", top.join("cluster.yaml")).unwrap();
        assert_eq!(folder_of(&top.join("..2026_01/cluster.yaml")).unwrap(), top);
    }
}
