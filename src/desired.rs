//! Builds the desired state from a config and its look-ups.

mod assumed;
pub mod cluster;
pub mod cni;
pub mod context;
pub mod discovery;
mod fingerprint;
mod group;
mod iam;
mod limits;
pub mod lookups;
pub mod names;
pub mod network;
pub mod rename;
mod security_groups;
mod shape;
mod tags;
mod template;
#[cfg(test)]
mod tests;
mod user_data;
pub mod zones;

pub use self::assumed::assumed_facts;
use self::cluster::Cluster;
use self::context::Context;
pub use self::limits::USER_DATA_LIMIT;
pub use self::names::{names, role_prefix, scope};
pub use self::user_data::merge;
use crate::autoscaler::{self, node_template};
use crate::config::Config;
use crate::config::file::Pool;
use crate::config::rules::{Report, Section};
use crate::diagnostic::Diagnostic;
use crate::image::{choice, family, hardware, lock, own, requirements, versions};
use crate::model::cluster_autoscaler::DesiredAutoscaler;
use crate::model::desired::{DesiredPool, PoolNames, WrittenKeys};
use crate::model::facts::Facts;
use crate::model::fingerprint::Stamp;
use crate::model::ignore::Ignored;
use crate::model::live::Live;
pub use crate::rollout::policy::{order, policy};

/// The outcome of [`build`].
#[derive(Debug)]
pub struct Built {
    /// One for each pool or zone of a pool, in the file's order. They must not be applied if any diagnostic is an error.
    pub pools: Vec<DesiredPool>,
    /// `None` when the cluster-autoscaler add-on is off.
    pub addon: Option<DesiredAutoscaler>,
    pub diagnostics: Vec<Diagnostic>,
}

/// What should exist. `live` is only asked which image each pool was last given, and what its nodes run.
pub fn build(config: &Config, facts: &Facts, live: &Live) -> Built {
    let file = &config.file;
    let context = Context {
        file,
        lock: &config.lock,
        scope: scope(config),
        facts,
        live,
        cluster: Cluster::new(file, facts),
        subnets: lookups::Subnets::new(file, facts),
    };
    let mut report = Report::new(config);
    network::check_network(&context, &mut report.top());
    lock::warn(config, facts, &mut report.top());
    let mut taken = names::Taken::default();
    let pools = report.each_pool(|pool, section| {
        let mut members = zones::members(file, pool, facts);
        zones::check(pool, members.len(), section);
        zones::share_replaces(&mut members, &context.scope, live);
        let build = |(pool, names): zones::Member| {
            let names = names::as_made(file, &pool, live, names);
            taken.check(file, &names, section);
            let desired = build_pool(&context, &pool, names, section);
            limits::check(&desired, section);
            desired
        };
        members.into_iter().map(build).collect::<Vec<_>>()
    });
    let pools = pools.into_iter().flatten().collect();
    let addon = autoscaler::desired::build(&context, &mut report.top());
    // With the wrong account or a missing cluster every look-up fails, so report only that cause.
    let diagnostics = cluster::wrong_place(config, facts).map_or_else(|| report.finish(), |cause| vec![cause]);
    Built { pools, addon, diagnostics }
}

/// The errors that need no look-up, but only show once pools are rendered: clashing names, AWS's size limits,
/// and images that are not published.
pub fn check(config: &Config) -> Vec<Diagnostic> {
    let mut pools = build(config, &assumed_facts(config), &Live::default()).pools.into_iter().peekable();
    let mut report = Report::new(config);
    let mut taken = names::Taken::default();
    report.each_pool(|pool, section| {
        taken.check(&config.file, &names::of_pool(&config.file, pool), section);
        hardware::check_arch(pool, &Facts::default(), section);
        family::check(pool, &Facts::default(), section);
        versions::check_written(&config.file, pool, section);
    });
    report.each_pool(|pool, section| {
        while let Some(desired) = pools.next_if(|desired| desired.names.pool.in_file() == pool.name) {
            limits::check(&desired, section);
        }
    });
    report.finish()
}

/// The warnings of [`build`] that need no look-up. They are apart from [`check`] so that a plan shows them once.
pub fn warnings(config: &Config) -> Vec<Diagnostic> {
    let mut report = Report::new(config);
    report.each_pool(group::warn);
    lock::warn(config, &Facts::default(), &mut report.top());
    report.finish()
}

fn build_pool(context: &Context, pool: &Pool, names: PoolNames, section: &mut Section) -> DesiredPool {
    hardware::check(pool, context.facts, section);
    family::check(pool, context.facts, section);
    family::check_network(pool, &context.cluster, section);
    versions::check_written(context.file, pool, section);
    node_template::check(pool, context.facts, section);
    group::warn(pool, section);
    group::check_zones(context, pool, section);
    security_groups::check(context, pool, &names, section);
    let image = choice::choose(context, pool, &names::for_image(context.file, context.live, &names), section);
    versions::check(context, pool, image.id.as_ref(), image.choice.origin, section);
    own::check_version(context, pool, &names, &image, section);
    let template = template::build(context, pool, &names, &image);
    DesiredPool {
        role: names.role.as_ref().map(|name| iam::role(context, pool, name, section)),
        access_entry: iam::access_entry(context, pool, &names, section),
        stamp: Stamp {
            fingerprint: fingerprint::of(context, pool, &names, &template, &image),
            image_source: image.source,
            boot_keys: fingerprint::boot_keys(pool),
        },
        image: image.choice,
        template,
        group: group::spec(context, pool),
        group_options: group::options(pool),
        tags: tags::build(context, pool, &names),
        hooks: group::hooks(pool),
        warm_pool: group::warm_pool(pool),
        policy: crate::rollout::policy::of_pool(pool),
        shape: shape::of(pool, context.facts),
        matching_types: requirements::matching(pool, context.facts).cloned(),
        ruled_out: requirements::ruled_out(pool, &names.group, context.facts, context.live),
        ignored: Ignored(pool.ignore.clone()),
        written: WrittenKeys {
            instance_type: pool.instance_type.is_some()
                || pool.requirements().is_some()
                || pool.mixed().is_some_and(|it| !it.instance_types.is_empty()),
            min_size: pool.count.or(pool.auto_scaling_group.min_size).is_some(),
            max_size: pool.count.or(pool.auto_scaling_group.max_size).is_some(),
        },
        names,
    }
}
