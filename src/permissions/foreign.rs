//! Writes to groups that bear none of our tags: those that the file adopts, replaces or rolls.

use super::Statement;
use super::apply::{CHANGE_GROUPS, literal};
use super::subject::Subject;
use crate::desired;
use crate::model::discovery::Search;

const ROLL: [&str; 3] =
    ["autoscaling:EnterStandby", "autoscaling:ExitStandby", "autoscaling:TerminateInstanceInAutoScalingGroup"];

pub fn statements(subject: &Subject) -> Vec<Statement> {
    let names = desired::names(subject.config);
    let adopted = names.iter().filter(|names| names.adopt).map(|names| names.group.as_str());
    let handed = adopted.chain(names.iter().filter_map(|names| names.replaces.as_deref()));
    let changes = CHANGE_GROUPS.into_iter().filter(|action| *action != "autoscaling:DeleteAutoScalingGroup");
    let mut statements =
        vec![Statement::allow("HandedGroups", changes).on(handed.map(|name| subject.group(&literal(name))))];
    for rule in desired::discovery::rules(&subject.config.file).iter().filter(|rule| rule.policy.is_some()) {
        // A policy may hold statements without a Sid, and any number of them.
        let roll = Statement::allow("", ROLL);
        statements.extend(match &rule.search {
            Search::Name(name) => Some(roll.on([subject.group(&literal(name))])),
            Search::Tags(tags) => Some(tags.iter().fold(roll.on([subject.group("*")]), |roll, (key, value)| {
                let key = format!("aws:ResourceTag/{key}");
                match value {
                    Some(value) => roll.when("StringEquals", &key, [literal(value)]),
                    None => roll.when("Null", &key, ["false"]),
                }
            })),
            Search::Prefix { .. } => None,
        });
    }
    statements
}
