//! Reads what a group launches before it is adopted, so that the plan can say what new nodes will see differently.

use serde_json::json;

use super::observe::each;
use crate::config::file::{Family, File, Pool};
use crate::desired::cluster::Cluster;
use crate::import;
use crate::model::facts::Facts;
use crate::model::live::{BootKeys, Live};
use crate::plan::Options;
use crate::ports::{CloudRead, Result, if_allowed};

/// Makes no call unless one of the file's groups is on a launch configuration.
pub async fn observe(
    cloud: &dyn CloudRead,
    file: &File,
    facts: &Facts,
    options: &Options,
    live: &mut Live,
) -> Result<()> {
    let chosen = file.worker.node_pools.iter().filter(|pool| options.includes(&pool.name.as_str().into()));
    let chosen: Vec<_> =
        chosen.filter_map(|pool| Some((pool, live.groups.get(&file.group_name(pool).into())?))).collect();
    let names = chosen.iter().filter_map(|(_, group)| group.launch_configuration.clone());
    let read = each(names, |name: String| async move {
        // If it is denied, the plan says that it has nothing to compare with.
        if_allowed(cloud.auto_scaling().launch_configuration(&name).await)
    });
    live.launch_configurations.extend(read.await?.into_iter().filter_map(|(name, data)| Some((name, data?))));

    let cluster = Cluster::new(file, facts);
    let mut compared = Vec::new();
    for (pool, group) in chosen {
        let version = group.launch.as_ref().and_then(|launch| live.version(launch)).filter(|it| it.stamp.is_none());
        let data =
            version.map(|it| &it.data).or_else(|| live.launch_configurations.get(group.launch_configuration.as_ref()?));
        let before = data.and_then(|data| import::boot_keys(&cluster, data.user_data.as_deref()?));
        compared.extend(before.and_then(|before| Some((group.name.clone(), [before, in_file(&cluster, pool)?]))));
    }
    live.boot_keys.extend(compared);
    Ok(())
}

fn in_file(cluster: &Cluster, pool: &Pool) -> Option<BootKeys> {
    if pool.image.family == Family::Custom {
        return import::boot_keys(cluster, pool.user_data.as_deref()?);
    }
    Some(BootKeys::from([
        ("nodeLabels", json!(pool.labels())),
        ("taints", json!(pool.taints)),
        ("kubelet.flags", json!(pool.kubelet.flags)),
        ("kubelet.config", json!(pool.kubelet.config)),
        ("bottlerocket.settings", json!(pool.bottlerocket.settings)),
        ("preBootstrapCommands", json!(pool.pre_bootstrap_commands)),
    ]))
}
