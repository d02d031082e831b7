//! The template version that holds what the file describes, and how another differs from it.

use std::borrow::Cow;

use super::pool::Pool;
use super::{boot_keys, user_data};
use crate::diff;
use crate::model::desired::DesiredPool;
use crate::model::fingerprint::Input;
use crate::model::live::{Launch, Version, VersionRef};
use crate::model::plan::Field;
use crate::model::spec::TemplateData;

/// The version that holds what the file describes.
pub struct Target {
    pub launch: Launch,
    pub number: u64,
    pub exists: bool,
}

/// Finds the version that matches the file. The group's current version is preferred, so that reverting a change before
/// its rollout writes nothing.
pub fn target(pool: &Pool<'_>) -> Target {
    let name = &pool.desired.names.template;
    let fits = |version: &&Version| {
        version.template == *name
            && version.data == pool.desired.template
            && version.stamp.as_ref().is_some_and(|stamp| stamp.agrees_with(&pool.desired.stamp))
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

/// What the group launches now. A launch configuration reads as a version 0 of its name.
pub fn launched<'a>(pool: &Pool<'a>) -> Option<Cow<'a, Version>> {
    pool.launched_version().map(Cow::Borrowed).or_else(|| {
        let name = pool.group?.launch_configuration.as_ref()?;
        let data = pool.live.launch_configurations.get(name)?.clone();
        Some(Cow::Owned(Version { template: name.clone(), number: 0, data, stamp: None }))
    })
}

/// How the desired version differs from `before`, as this run may show it.
pub fn fields(pool: &Pool<'_>, before: Option<&Version>) -> Vec<Field> {
    let shown = |mut field: Field| {
        if let Some(before) = before.filter(|_| field.path == Field::USER_DATA) {
            field.keys = match before.stamp {
                None if !field.before.is_null() => {
                    boot_keys::differences(pool.live.boot_keys.get(&pool.desired.names.group))
                }
                _ => user_data::changed_keys(pool.desired, before),
            };
        }
        if pool.inputs.options.show_user_data { field } else { field.concealed() }
    };
    differences(pool.desired, before).into_iter().map(shown).collect()
}

/// How the desired version differs from `before`, with user data unconcealed. Fields that replace nodes are marked.
pub fn differences(desired: &DesiredPool, before: Option<&Version>) -> Vec<Field> {
    let mut fields = data_fields(before.map(|version| &version.data), &desired.template);
    let stamp = before.and_then(|version| version.stamp.as_ref());
    let changed = stamp.map(|stamp| desired.differences(stamp)).unwrap_or_default();
    for field in &mut fields {
        field.replaces_nodes = inputs_behind(field).iter().any(|input| changed.contains(input));
    }
    fields
}

pub fn data_fields(before: Option<&TemplateData>, after: &TemplateData) -> Vec<Field> {
    let settings = |data: &TemplateData| TemplateData { user_data: None, ..data.clone() };
    let mut fields = diff::fields("", &before.map(settings), &settings(after));
    let user_data = before.and_then(|data| data.user_data.as_deref());
    fields.extend(diff::document(Field::USER_DATA, user_data, after.user_data.as_deref()));
    fields
}

fn inputs_behind(field: &Field) -> &'static [Input] {
    match field.path.split('.').next().unwrap_or_default() {
        "imageId" => &[Input::Image],
        "instanceType" => &[Input::InstanceType],
        "instanceProfile" => &[Input::Role],
        "securityGroupIds" => &[Input::SecurityGroups],
        "volumes" => &[Input::Volumes],
        "userData" => &[Input::Labels, Input::Taints, Input::Boot],
        "metadataOptions" if field.path != "metadataOptions.instanceMetadataTags" => &[Input::Machine],
        // The fingerprint records only whether these fields are set, not their values.
        "spotPrice" | "efaInterfaces" if field.before.is_null() || field.after.is_null() => &[Input::Machine],
        name if TemplateData::default().machine_settings().get(name).is_some() => &[Input::Machine],
        _ => &[],
    }
}
