//! A pool's launch template, and which of its versions the group should launch.

use super::step::{Pool, Step};
use crate::diff;
use crate::model::fingerprint::Input;
use crate::model::live::{Launch, Version, VersionRef};
use crate::model::plan::{Action, Field, Kind, Phase};
use crate::model::spec::TemplateData;
use crate::model::write::{TemplateWrite, Write};

/// The version that holds what the file describes.
pub struct Target {
    pub launch: Launch,
    pub number: u64,
    pub exists: bool,
}

/// The group's own version comes first, so that a change reverted before its rollout writes nothing.
pub fn target(pool: &Pool<'_>) -> Target {
    let name = &pool.desired.names.template;
    let fits = |version: &&Version| {
        version.template == *name
            && version.data == pool.desired.template
            && version.stamp.as_ref() == Some(&pool.desired.stamp)
    };
    let known = pool.live.versions.get(name).into_iter().flat_map(|versions| versions.values().rev());
    let existing = pool.launched_version().into_iter().chain(known).find(fits).map(|version| version.number);
    let next = pool.live.templates.get(name).map_or(0, |template| template.latest_version).saturating_add(1);
    let number = existing.unwrap_or(next);
    Target {
        launch: Launch { template: name.clone(), version: VersionRef::Number(number) },
        number,
        exists: existing.is_some(),
    }
}

pub fn step(pool: &Pool<'_>, target: &Target) -> Option<Step> {
    if target.exists {
        return None;
    }
    let name = &pool.desired.names.template;
    let data = Box::new(pool.desired.template.clone());
    let description = pool.desired.stamp.describe(&data);
    let latest = pool.live.versions.get(name).and_then(|versions| versions.values().next_back());
    let before = pool.launched_version().or(latest);
    let (action, write) = if pool.live.templates.contains_key(name) {
        (Action::Update, TemplateWrite::AddVersion { data, description })
    } else {
        (Action::Create, TemplateWrite::Create { data, description, tags: pool.ownership() })
    };
    let mut step = pool.step(Phase::Templates, action, Kind::LaunchTemplate).fields(fields(pool, before));
    if let Some(before) = before.filter(|before| before.template == *name) {
        step = step.detail(format!("version {} → {}", before.number, target.number));
    }
    step.work.new_version = Some(target.number);
    Some(step.writes([Write::Template(name.clone(), write)]))
}

/// How the desired version differs from `before`, with the fields that replace nodes marked.
pub fn fields(pool: &Pool<'_>, before: Option<&Version>) -> Vec<Field> {
    let after = &pool.desired.template;
    let settings = |data: &TemplateData| TemplateData { user_data: None, ..data.clone() };
    let mut fields = diff::fields("", &before.map(|version| settings(&version.data)), &settings(after));
    let user_data = before.and_then(|version| version.data.user_data.as_deref());
    fields.extend(diff::document("userData", user_data, after.user_data.as_deref()));

    let stamp = before.and_then(|version| version.stamp.as_ref());
    let changed = stamp.map(|stamp| pool.desired.differences(stamp)).unwrap_or_default();
    for field in &mut fields {
        field.replaces_nodes = inputs_behind(&field.path).iter().any(|input| changed.contains(input));
    }
    fields
}

fn inputs_behind(path: &str) -> &'static [Input] {
    match path.split('.').next().unwrap_or_default() {
        "imageId" => &[Input::Image],
        "instanceType" => &[Input::InstanceType],
        "instanceProfile" => &[Input::Role],
        "securityGroupIds" => &[Input::SecurityGroups],
        "volumes" => &[Input::Volumes],
        "userData" => &[Input::Labels, Input::Taints, Input::Boot],
        "tagSpecifications" | "hibernation" | "other" => &[],
        _ => &[Input::Machine],
    }
}
