//! The part of the starter file that describes the cluster: looked up where there are credentials, or else examples.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::json;
use tokio::time::timeout;

use crate::aws::{Aws, ClusterSubnet, Settings, Survey};

/// `init` works without AWS too, so it does not wait as long as other commands do.
const CREDENTIALS_TIMEOUT: Duration = Duration::from_secs(3);
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(10);

pub const EXAMPLE: &str = r#"# accountId: "123456789012"   # refuse credentials for any other account

# Replace these ids with subnets of the cluster's VPC.
subnets:
  - name: private-a
    id: subnet-0123456789abcdef0
  - name: private-b
    id: subnet-0123456789abcdef1"#;

/// The file's text for the cluster `name`, or why it could not be looked up.
pub async fn look_up(name: &str, settings: &Settings) -> Result<String, String> {
    // A profile that is asked for by name may prompt for a second factor.
    let patience = if settings.profile.is_some() { Duration::MAX } else { CREDENTIALS_TIMEOUT };
    let connected = timeout(patience, Aws::connect(settings)).await;
    let aws = connected.map_err(|_| format!("no AWS credentials came in {}s", patience.as_secs()))?;
    let aws = aws.map_err(|error| error.to_string())?;
    let survey = timeout(LOOKUP_TIMEOUT, aws.survey(name)).await;
    let survey = survey.map_err(|_| format!("AWS gave no answer in {}s", LOOKUP_TIMEOUT.as_secs()))?;
    match survey.map_err(|error| error.to_string())? {
        None => Err(format!("the account has no such EKS cluster in {}", settings.region)),
        Some(survey) if survey.subnets.is_empty() => Err("EC2 shows none of its subnets".to_owned()),
        Some(survey) => Ok(describe(survey)),
    }
}

/// Each value is a JSON string, which is a YAML one too.
fn describe(Survey { account, version, mut subnets }: Survey) -> String {
    let mut lines = vec![format!("accountId: {}   # refuse credentials for any other account", json!(account))];
    lines.extend(
        version.map(|it| format!("kubernetesVersion: {}   # of the nodes; raise it after the cluster's", json!(it))),
    );
    lines.push("\n# The cluster's subnets. A pool launches in all of them, unless it names some.\nsubnets:".to_owned());
    subnets.sort_by_key(|subnet| (subnet.public, subnet.clone()));
    let has_private = subnets.iter().any(|subnet| !subnet.public);
    let mut taken: BTreeMap<String, usize> = BTreeMap::new();
    let mut is_explained = false;
    for ClusterSubnet { zone, id, public } in subnets {
        let name = format!("{}-{zone}", if public { "public" } else { "private" });
        let count = *taken.entry(name.clone()).and_modify(|count| *count += 1).or_insert(1);
        let name = if count > 1 { format!("{name}-{count}") } else { name };
        let is_left_out = public && has_private;
        if is_left_out && !std::mem::replace(&mut is_explained, true) {
            lines.push("  # These would give nodes a public address.".to_owned());
        }
        let hash = if is_left_out { "# " } else { "" };
        lines.push(format!("  {hash}- name: {}\n  {hash}  id: {}", json!(name), json!(id)));
    }
    lines.join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config;

    fn subnets(found: &[(&str, &str, bool)]) -> Vec<(String, String)> {
        let subnet =
            |&(zone, id, public): &(&str, &str, bool)| ClusterSubnet { zone: zone.into(), id: id.into(), public };
        let survey =
            Survey { account: "012345678901".into(), version: None, subnets: found.iter().map(subnet).collect() };
        let text = format!("clusterName: prod\nregion: us-west-2\nworker: {{nodePools: []}}\n{}", describe(survey));
        let loaded = config::load("cluster.yaml", text.as_bytes());
        assert!(!loaded.has_errors(), "{text}");
        loaded.config.unwrap().file.subnets.into_iter().map(|it| (it.name, it.id.unwrap())).collect()
    }

    #[test]
    fn public_subnets_are_used_only_where_there_are_no_others() {
        let found = subnets(&[("a", "subnet-3", true), ("a", "subnet-2", false), ("a", "subnet-1", false)]);
        assert_eq!(found, [("private-a".into(), "subnet-1".into()), ("private-a-2".into(), "subnet-2".into())]);
        assert_eq!(subnets(&[("a", "subnet-3", true)]), [("public-a".into(), "subnet-3".into())]);
    }
}
