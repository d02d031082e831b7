//! One pool of the file beside its live resources, which is what the planner of each resource works from.

use std::time::Duration;

use super::inputs::Inputs;
use super::options::Scale;
use super::section::{Digests, Section};
use super::step::Step;
use crate::model::desired::DesiredPool;
use crate::model::ids::PoolName;
use crate::model::live::{Group, Live, Role, Version};
use crate::model::marks;
use crate::model::plan::{Action, Kind, Origin, Phase};
use crate::model::sizes::{Override, Sizes};
use crate::model::spec::Tags;
use crate::model::write::{GroupWrite, Write};

/// One pool of the file, beside its live resources.
pub struct Pool<'a> {
    pub inputs: Inputs<'a>,
    pub live: &'a Live,
    pub desired: &'a DesiredPool,
    pub group: Option<&'a Group>,
    /// The file's, unless `scale` overrides them.
    pub sizes: Sizes,
    pub digests: Digests,
}

impl<'a> Pool<'a> {
    pub fn new(inputs: Inputs<'a>, desired: &'a DesiredPool) -> Self {
        let group = inputs.live.groups.get(&desired.names.group);
        let pool =
            Self { inputs, live: inputs.live, desired, group, sizes: Sizes::default(), digests: Digests::default() };
        Self { sizes: wanted_sizes(&pool), ..pool }
    }

    /// The value of the tag `key` on the pool's launch template.
    pub fn recorded(&self, key: &str) -> Option<&'a str> {
        self.live.templates.get(&self.desired.names.template)?.tags.get(key).map(String::as_str)
    }

    pub fn name(&self) -> &'a PoolName {
        &self.desired.names.pool
    }

    pub fn ownership(&self) -> Tags {
        self.inputs.scope.tags(self.name())
    }

    pub fn role(&self) -> Option<&'a Role> {
        self.live.roles.get(self.desired.names.role.as_ref()?)
    }

    /// The template version that the group launches now.
    pub fn launched_version(&self) -> Option<&'a Version> {
        self.live.version(self.live.launch_of(self.group?)?)
    }

    pub fn group_write(&self, write: GroupWrite) -> Write {
        Write::Group(self.desired.names.group.clone(), write)
    }

    /// A step on one of this pool's resources, with nothing in it yet.
    pub fn step(&self, phase: Phase, action: Action, kind: Kind) -> Step {
        let names = &self.desired.names;
        let (name, section) = match kind {
            Kind::Role | Kind::InstanceProfile | Kind::AccessEntry | Kind::PodIdentityAssociation => {
                (names.role.clone().unwrap_or_default(), Section::Identity)
            }
            Kind::LaunchTemplate => (names.template.clone(), Section::Template),
            Kind::Nodes => (names.group.to_string(), Section::Template),
            Kind::AutoScalingGroup | Kind::InstanceGroup | Kind::NodeObject | Kind::KubernetesObject => {
                (names.group.to_string(), Section::Group)
            }
            Kind::WarmPool => (names.group.to_string(), Section::WarmPool),
        };
        // Nodes are outdated by a change in git, and stay so after the template has caught up with it.
        let origin = if kind == Kind::Nodes { Origin::Unapplied } else { origin(self, section) };
        Step::new(phase, self.name(), action, kind, name).origin(origin)
    }
}

pub fn digest_of<'a>(pool: &'a Pool<'_>, section: Section) -> &'a str {
    pool.digests.0[section as usize].get_or_init(|| section.digest(pool.desired))
}

/// Whether a difference in `section` comes from an edit by hand or from an unapplied commit.
pub fn origin(pool: &Pool<'_>, section: Section) -> Origin {
    let edited = match pool.live.templates.get(&pool.desired.names.template) {
        Some(_) => recorded_digest(pool, section) == Some(digest_of(pool, section)),
        // poolwright never deletes the template of a group that it still owns, so someone did that by hand.
        None => pool.group.is_some_and(|group| group.tag(marks::POOL).is_some()),
    };
    if edited { Origin::Edited } else { Origin::Unapplied }
}

pub fn recorded_digest<'a>(pool: &Pool<'a>, section: Section) -> Option<&'a str> {
    pool.recorded(marks::SPEC)?.split('.').nth(section as usize)
}

/// The sizes that a pool is to have: the file's, or those of an override.
pub fn wanted_sizes(pool: &Pool<'_>) -> Sizes {
    let file = Sizes::of(&pool.desired.group);
    let set = match pool.inputs.options.scale {
        Some(Scale::Set { min, max, lasts }) => pool.group.map(|group| new_override(pool, group, min, max, lasts)),
        Some(Scale::Clear) => None,
        None => override_in_force(pool),
    };
    set.map_or(file, |it| it.sizes)
}

pub fn override_in_force(pool: &Pool<'_>) -> Option<Override> {
    Override::in_force(pool.group?, Sizes::of(&pool.desired.group), pool.inputs.now)
}

/// The file's sizes at the last apply. After `scale` there can be two candidates, both recorded in the override.
pub fn sizes_last_in_file(pool: &Pool<'_>, group: &Group) -> Vec<Sizes> {
    let applied = pool.recorded(marks::SIZES).and_then(Sizes::parse).unwrap_or(Sizes::of(&group.spec));
    Override::read(group).filter(|it| it.sizes == applied).map_or(vec![applied], |it| it.file)
}

pub fn new_override(pool: &Pool<'_>, group: &Group, min: Option<u32>, max: Option<u32>, lasts: Duration) -> Override {
    let live = Sizes::of(&group.spec);
    let min = min.unwrap_or(live.min.min(max.unwrap_or(u32::MAX)));
    let mut file = sizes_last_in_file(pool, group);
    let own = Sizes::of(&pool.desired.group);
    file.truncate(1);
    file.extend((!file.contains(&own)).then_some(own));
    let until = pool.inputs.now.as_second().saturating_add_unsigned(lasts.as_secs());
    let until = jiff::Timestamp::from_second(until).unwrap_or(jiff::Timestamp::MAX);
    Override { sizes: Sizes { min, max: max.unwrap_or(live.max.max(min)) }, until, file }
}
