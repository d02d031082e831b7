//! A pool's launch template, and which of its versions the group should launch.

use super::bookkeeping;
use super::pool::Pool;
use super::step::Step;
use super::version::{Target, fields};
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
    let before = pool.launched_version().or(latest);
    let (action, write) = if pool.live.templates.contains_key(name) {
        (Action::Update, TemplateWrite::AddVersion { data, description })
    } else {
        let tags = pool.ownership().into_iter().chain(bookkeeping::on_template(pool)).collect();
        (Action::Create, TemplateWrite::Create { data, description, tags })
    };
    let mut step = pool.step(Phase::Templates, action, Kind::LaunchTemplate).fields(fields(pool, before));
    if let Some(before) = before.filter(|before| before.template == *name) {
        step = step.detail(format!("version {} → {}", before.number, target.number));
    }
    step.work.new_version = Some(target.number);
    Some(step.writes([Write::Template(name.clone(), write)]))
}
