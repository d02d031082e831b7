//! What a live group's nodes boot. User data becomes a family's keys only if they can say all of it.

pub mod al2;
pub mod al2023;
mod bottlerocket;
pub mod eksctl;
pub mod node;
mod parts;
pub mod script;
mod shell;
#[cfg(test)]
mod tests;
mod windows;

use regex_lite::Regex;
use serde_json::{Value, json};

use self::node::Node;
use self::parts::Part;
use super::Fleet;
use super::image::Source;
use crate::config::file::{Family, spelling};
use crate::config::rules::takes;
use crate::desired::USER_DATA_LIMIT;
use crate::desired::cluster::Cluster;
use crate::image::family::BOTTLEROCKET_DATA;
use crate::import::draft::Draft;
use crate::model::live::BootKeys;
use crate::model::spec::TemplateData;
use crate::{config, desired};

pub const USER_DATA: &str = "what joins a node to the cluster, as plain text";

/// `eksctl delete nodegroup` drains every node that has one of these labels.
pub const DRAINED_BY: [&str; 2] = ["alpha.eksctl.io/nodegroup-name", "eks.amazonaws.com/nodegroup"];
/// These too tie a node to the group that the pool replaces.
const SOURCE_LABELS: [&str; 3] = [
    "eks.amazonaws.com/nodegroup-image",
    "eks.amazonaws.com/sourceLaunchTemplateId",
    "eks.amazonaws.com/sourceLaunchTemplateVersion",
];

/// The error says why the user data stays as it is. It quotes none of the text, which may hold secrets.
type Read<T> = Result<T, String>;

/// Call it once the pool has its instance types, and says whether it adopts the group.
pub fn convert(fleet: &Fleet, data: &TemplateData, pool: &mut Draft) {
    let image = Source::of(fleet, data);
    match recognise(fleet, data, &image, pool) {
        Ok(node) => {
            image.write(fleet, node.family, pool);
            write(node, pool);
        }
        Err(why) => {
            image.write(fleet, Family::Custom, pool);
            write_custom(data, &why, pool);
        }
    }
}

fn recognise(fleet: &Fleet, data: &TemplateData, image: &Source, pool: &Draft) -> Read<Node> {
    let text = data.user_data.as_deref().ok_or("the template has none that is text")?;
    let eks = fleet.facts.cluster.as_ref();
    let cluster =
        eks.map_or(Cluster { name: &fleet.cluster, ..Cluster::default() }, |it| Cluster::of_eks(&fleet.cluster, it));
    let mut node = read(&cluster, text, lifecycle(data, pool))?;
    node.family = image.family(node.family)?;
    if data.metadata_options.http_endpoint.as_deref() == Some("disabled") {
        return Err("the template turns the instance metadata off".into());
    }
    let data_disk = data.volumes.get(BOTTLEROCKET_DATA).filter(|_| node.family == Family::Bottlerocket);
    if data_disk.is_some_and(|disk| disk.snapshot_id.is_some()) {
        return Err("Bottlerocket's data disk is filled from a snapshot, which rootVolume cannot name".into());
    }
    let adopts = pool.get("adopt").is_some();
    for (key, value) in std::mem::take(&mut node.labels) {
        if !adopts && DRAINED_BY.iter().chain(&SOURCE_LABELS).any(|label| key == *label) {
            node.note(format!("new nodes lack the old group's label {key}; change any pod that selects on it"));
        } else if takes::label(&key, &value) {
            node.labels.insert(key, value);
        } else {
            node.note(format!("the label {key} is left out: a kubelet that is given it does not start"));
        }
    }
    check(&node)?;
    Ok(node)
}

/// The keys that say what `text` says, if any can.
pub fn boot_keys(cluster: &Cluster, text: &str) -> Option<BootKeys> {
    read(cluster, text, None).ok().map(|node| node.keys().into())
}

/// Any Windows is read as 2022. Only the image tells which it is.
fn read(cluster: &Cluster, text: &str, lifecycle: Option<&str>) -> Read<Node> {
    if text.contains("NODEUP_URL") {
        return Err("kops's nodeup sets the node up".into());
    }
    if text.trim_start().starts_with("<powershell>") || text.trim_start().starts_with("<persist>") {
        let mut node = Node::of(Family::Windows2022);
        return windows::read(cluster, text, &mut node).map(|()| node);
    }
    if let Some(settings) = bottlerocket::parse(text) {
        let mut node = Node::of(Family::Bottlerocket);
        return bottlerocket::read(cluster, settings, &mut node).map(|()| node);
    }
    let (mut scripts, mut cloud_configs, mut node_configs) = (Vec::new(), Vec::new(), Vec::new());
    for part in parts::split(&parts::unix_lines(text))? {
        match part {
            Part::Script(text) => scripts.push(text),
            Part::CloudConfig(text) => cloud_configs.push(text),
            Part::NodeConfig(text) => node_configs.push(text),
        }
    }
    let mut node = Node::of(if node_configs.is_empty() { Family::Al2 } else { Family::Al2023 });
    match (&cloud_configs[..], node.family) {
        ([], Family::Al2) => al2::read(cluster, &scripts, &mut node)?,
        ([], _) => al2023::read(cluster, &node_configs, &scripts, &mut node)?,
        ([only], Family::Al2) => eksctl::read(cluster, only, lifecycle, &mut node)?,
        _ => return Err("it has a cloud-config, for which a pool has no key".into()),
    }
    Ok(node)
}

/// `spot` or `on-demand`, unless the group launches both.
fn lifecycle(data: &TemplateData, pool: &Draft) -> Option<&'static str> {
    let mixed = |key: &str| pool.get(&format!("autoScalingGroup.mixedInstances.{key}")).and_then(Value::as_u64);
    match (mixed("onDemandBaseCapacity").unwrap_or(0), mixed("onDemandPercentageAboveBaseCapacity")) {
        (_, None) if data.spot => Some("spot"),
        (0, Some(0)) => Some("spot"),
        (_, None | Some(100)) => Some("on-demand"),
        _ => None,
    }
}

/// Puts the keys through `validate`, in a file that has nothing else to refuse.
fn check(node: &Node) -> Read<()> {
    let (mut pool, mut file) = (Draft::default(), Draft::default());
    node.keys().into_iter().for_each(|(path, value)| pool.set(path, value));
    pool.set("name", "pool");
    pool.set("amiId", "ami-0123456789abcdef0");
    file.set("clusterName", "cluster");
    file.set("region", "us-west-2");
    file.set("subnets", json!([{"name": "subnet", "id": "subnet-0123456789abcdef0"}]));
    file.add_pool(pool);
    let text = crate::import::yaml::write(&file.into_parts().0).map_err(|fault| fault.message)?;
    let mut loaded = config::load("cluster.yaml", text.as_bytes());
    loaded.check(desired::check);
    let Some(fault) = loaded.diagnostics.iter().find(|it| it.is_error()) else { return Ok(()) };
    let message = fault.message.trim_start_matches("pool pool: ");
    let message = Regex::new("(?s)`.*`").map(|quoted| quoted.replace(message, "a value").into_owned());
    Err(format!("as keys of {} it would be refused: {}", spelling(node.family), message.unwrap_or_default()))
}

fn write(node: Node, pool: &mut Draft) {
    node.keys().into_iter().for_each(|(path, value)| pool.set(path, value));
    if !node.commands.is_empty() || !node.settings.is_empty() {
        pool.note("what is copied from the user data may hold secrets; read it before you commit this file");
    }
    if node.family == Family::Al2 {
        pool.note("AL2 has no image after Kubernetes 1.32; to go further, change image.family to AL2023");
    }
    if !node.family.is_windows() && (node.has_flag("--max-pods") || node.config.contains_key("maxPods")) {
        pool.note(
            "the limit on pods stays as it is if you change the type, and new nodes reserve memory for that many pods \
             if the image reserves less",
        );
    }
    node.notes.into_iter().for_each(|note| pool.note(note));
}

/// As a flag or as a Bottlerocket setting, and not as the start of a longer key.
fn has_label(text: &str, key: &str) -> bool {
    text.split(key).skip(1).any(|rest| rest.trim_start_matches(['"', '\'', '\\', ' ']).starts_with('='))
}

fn write_custom(data: &TemplateData, why: &str, pool: &mut Draft) {
    pool.set("image.family", Family::Custom);
    match &data.user_data {
        None if data.other.contains_key("userData") => pool.ask("userData", USER_DATA),
        None => pool.set("userData", ""),
        Some(text) if text.len() > USER_DATA_LIMIT => {
            let size = text.len();
            pool.ask(
                "userData",
                &format!("{USER_DATA}; the group's is {size} bytes unzipped, and EC2 takes {USER_DATA_LIMIT}"),
            );
        }
        Some(text) => {
            pool.set("userData", text);
            pool.note("userData is copied verbatim and may hold secrets; read it before you commit this file");
            if pool.get("adopt").is_none()
                && let Some(label) = DRAINED_BY.iter().find(|label| has_label(text, label))
            {
                pool.ask(
                    "userData",
                    &format!("take the label {label} out: deleting the old group drains every node with it"),
                );
            }
        }
    }
    pool.note(format!(
        "the family is Custom, which `pin` and kubernetesVersion do not move, and the user data is kept whole: {why}"
    ));
}
