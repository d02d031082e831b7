//! A pool's launch template, and which of its versions the group should launch.

use super::bookkeeping;
use super::pool::Pool;
use super::step::Step;
use super::version::{Target, fields, launched};
use crate::model::plan::{Action, Kind, Phase};
use crate::model::write::{TemplateWrite, Write};

pub fn step(pool: &Pool<'_>, target: &Target) -> Option<Step> {
    if target.exists {
        return None;
    }
    let name = &pool.desired.names.template;
    let data = Box::new(pool.desired.template.clone());
    let description = pool.desired.stamp.describe(&data);
    let latest = pool.live.versions.get(name).and_then(|versions| versions.values().next_back());
    let launched = launched(pool);
    let before = launched.as_deref().or(latest);
    let (action, write) = if pool.live.templates.contains_key(name) {
        (Action::Update, TemplateWrite::AddVersion { data, description })
    } else {
        let tags = pool.ownership().into_iter().chain(bookkeeping::on_template(pool)).collect();
        (Action::Create, TemplateWrite::Create { data, description, tags })
    };
    let mut step = pool.step(Phase::Templates, action, Kind::LaunchTemplate).fields(fields(pool, before));
    let configuration = pool.group.and_then(|group| group.launch_configuration.as_ref());
    step = match (configuration, before) {
        (Some(old), _) if launched.is_some() => step.detail(format!("compared with launch configuration {old}")),
        (Some(old), _) => step.warning(Some(format!(
            "launch configuration {old} could not be read, so what new nodes lose is not shown; allow \
             autoscaling:DescribeLaunchConfigurations"
        ))),
        (None, Some(old)) if old.template == *name => {
            step.detail(format!("version {} → {}", old.number, target.number))
        }
        (None, Some(old)) => step.detail(format!("compared with version {} of template {}", old.number, old.template)),
        (None, None) => step,
    };
    step.work.new_version = Some(target.number);
    Some(step.writes([Write::Template(name.clone(), write)]))
}
