//! `release`: removes poolwright's ownership tags from a pool, which keeps running.

use std::collections::BTreeSet;

use super::inputs::Inputs;
use super::step::Step;
use crate::diagnostic::Diagnostic;
use crate::diff;
use crate::model::ids::PoolName;
use crate::model::marks;
use crate::model::plan::{Action, Kind, Phase};
use crate::model::spec::Tags;
use crate::model::write::{GroupWrite, IamWrite, TemplateWrite, Write};

/// The group is released last: while poolwright owns the group, no other run deletes what its nodes use.
pub fn steps(inputs: Inputs<'_>) -> Result<Vec<Step>, Vec<Diagnostic>> {
    let Inputs { scope, live, options, .. } = inputs;
    let mut steps = Vec::new();
    let mut untag = |kind, name: &str, tags: &Tags, write: &dyn Fn(BTreeSet<String>) -> Write| {
        // Of a renamed pool's resources, only the access entry is read under the name that it still bears.
        let renamed =
            |pool| live.renames.iter().find(|(_, it)| it.from.contains(&pool)).map_or(pool, |it| it.0.clone());
        let Some(pool) = scope.pool_of(tags).map(renamed).filter(|pool| options.includes(pool)) else { return };
        let ours: Tags = tags.clone().into_iter().filter(|(key, _)| key.starts_with(marks::PREFIX)).collect();
        let step = Step::new(Phase::Cleanup, &pool, Action::Update, kind, name).detail("released");
        steps.push(step.fields(diff::fields("tags", &ours, &())).writes([write(ours.into_keys().collect())]));
    };
    for (principal, entry) in
        live.access_entries.iter().filter_map(|(principal, entry)| Some((principal, entry.as_ref()?)))
    {
        let write =
            |keys| Write::UntagAccessEntry { cluster: scope.cluster.clone(), principal: principal.clone(), keys };
        untag(Kind::AccessEntry, principal, &entry.tags, &write);
    }
    for (name, role) in &live.roles {
        untag(Kind::Role, name, &role.tags, &|keys| Write::Iam(name.clone(), IamWrite::UntagRole(keys)));
    }
    for (name, tags) in live.profiles.iter().filter_map(|(name, profile)| Some((name, profile.tags.as_ref()?))) {
        untag(Kind::InstanceProfile, name, tags, &|keys| Write::Iam(name.clone(), IamWrite::UntagProfile(keys)));
    }
    for (name, template) in &live.templates {
        untag(Kind::LaunchTemplate, name, &template.tags, &|keys| {
            Write::Template(name.clone(), TemplateWrite::Untag(keys))
        });
    }
    let mut refusals = Vec::new();
    for (name, group) in &live.groups {
        untag(Kind::AutoScalingGroup, name.as_str(), &group.plain_tags(), &|keys| {
            Write::Group(name.clone(), GroupWrite::DeleteTags(keys))
        });
        let busy = [marks::ROLLOUT, marks::PROTECTED].iter().any(|mark| group.tag(mark).is_some());
        refusals
            .extend(scope.pool_of(&group.plain_tags()).filter(|pool| busy && options.includes(pool)).map(unfinished));
    }
    if refusals.is_empty() { Ok(steps) } else { Err(refusals) }
}

fn unfinished(pool: PoolName) -> Diagnostic {
    Diagnostic::error(format!("pool {pool} is in the middle of a rollout or a shrink, and its nodes bear our marks"))
        .hint("finish it with `poolwright apply`, or end it with `poolwright roll --abort`")
}
