//! Why a pod fits nowhere, in words.

use std::collections::BTreeSet;

use super::volumes::Volumes;

/// The first thing that keeps a pod off a node.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum Obstacle<'a> {
    Volume(&'a str),
    Selector,
    Taint,
    Affinity,
    AntiAffinity,
    /// By this topology key.
    Spread(&'a str),
    Room,
    HostPort(i32),
    /// By this CSI driver.
    Attachment(&'a str),
    /// The search ended before this node.
    NotSearched,
}

/// Each node fails on one of `obstacles`, so the sentence says that none meets them all.
pub fn in_words(obstacles: &BTreeSet<Obstacle<'_>>, volumes: &Volumes<'_>) -> String {
    let (mut places, mut wants, mut among) = (Vec::new(), Vec::new(), "");
    for obstacle in obstacles {
        match obstacle {
            Obstacle::Volume(name) => places.push(volumes.whereabouts(name)),
            Obstacle::Selector => wants.push("matches its node selector and affinity".to_owned()),
            Obstacle::Taint => wants.push("has only taints that it tolerates".to_owned()),
            Obstacle::Affinity => wants.push("meets its pod affinity".to_owned()),
            Obstacle::AntiAffinity => wants.push("is left open by pod anti-affinity".to_owned()),
            Obstacle::Spread(key) => wants.push(format!("keeps its spread by {key}")),
            Obstacle::Room => wants.push("has room".to_owned()),
            Obstacle::HostPort(port) => wants.push(format!("has host port {port} free")),
            Obstacle::Attachment(driver) => wants.push(format!("can attach its volumes of {driver}")),
            Obstacle::NotSearched => among = " of those looked into (see rollout.requireRoom)",
        }
    }
    let lack = match wants.split_last() {
        None => format!("there is no other node for it{among}"),
        Some((only, [])) => format!("no other node{among} {only}"),
        Some((last, others)) => format!("no other node{among} {} and {last}", others.join(", ")),
    };
    if places.is_empty() { lack } else { format!("{}, where {lack}", places.join(" and ")) }
}
