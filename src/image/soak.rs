//! Whether a cluster has really run an image for a given time.

use std::time::Duration;

use jiff::Timestamp;

use crate::config::lock::Entry;
use crate::model::image::{Unsoaked, UnsoakedReason as Reason};
use crate::model::live::{Group, Instance, Launch, Lifecycle, Live};
use crate::model::marks::{self, Scope};
use crate::model::{soak, words};

/// A cluster's groups, with their templates and machines.
pub struct Observed<'a> {
    pub scope: &'a Scope,
    pub live: &'a Live,
    pub now: Timestamp,
}

/// The groups of the pool called `name` in the file: one, or one for each zone.
pub fn groups<'a>(scope: &'a Scope, live: &'a Live, name: &'a str) -> impl Iterator<Item = &'a Group> {
    live.groups.values().filter(move |it| scope.pool_of(&it.plain_tags()).is_some_and(|it| it.in_file() == name))
}

impl Observed<'_> {
    /// Why the pools of `sources` have not run their images for `time`. A group without nodes proves nothing, and
    /// stands in the way only if no other has any.
    pub fn unsoaked(&self, sources: &[&Entry], time: Duration) -> Option<Unsoaked> {
        let (mut latest, cluster) = (None, &self.scope.cluster);
        let refusal = |reason, pool: &str, why: String, left: Duration| {
            let at_least = if reason == Reason::TooShort { "" } else { "at least " };
            let seconds_left = left.as_secs().saturating_add(u64::from(left.subsec_nanos() > 0));
            let left = (seconds_left > 0).then(|| format!("; {at_least}{} left", words::span(seconds_left)));
            let message = format!("pool {pool} of cluster {cluster} {why}{}", left.unwrap_or_default());
            Some(Unsoaked { reason, message, seconds_left })
        };
        for entry in sources {
            for group in groups(self.scope, self.live, &entry.pool) {
                match self.since(group, entry) {
                    Ok(since) => latest = latest.max(since.map(|(since, how)| (since, how, &entry.pool, &entry.name))),
                    Err((reason, why)) => return refusal(reason, &entry.pool, why, time),
                }
            }
        }
        let Some((since, how, pool, image)) = latest else {
            let pools = words::some_of(sources.iter().map(|it| &it.pool));
            return refusal(Reason::NoNodes, &pools, "has no node in service".to_owned(), time);
        };
        let run = Duration::try_from(self.now.duration_since(since)).unwrap_or_default();
        let [so_far, of] = [run, time].map(|it| words::span(it.as_secs()));
        let left = time.checked_sub(run).filter(|left| !left.is_zero())?;
        refusal(Reason::TooShort, pool, format!("has run {image} for {so_far} of {of}, {how}"), left)
    }

    /// Since when all of the group's nodes are known to have run the image, and how that is known.
    fn since(&self, group: &Group, entry: &Entry) -> Result<Option<(Timestamp, &'static str)>, (Reason, String)> {
        let Self { live, now, .. } = *self;
        let image_of = |launch: &Launch| live.version(launch)?.data.image_id.as_ref();
        let runs_it = |it: &&Instance| {
            let actual = live.machines.get(&it.id).map(|machine| &machine.image_id);
            actual.or_else(|| image_of(it.launch.as_ref()?)) == Some(&entry.id)
        };
        let (all, on_it, name) = (group.running().count(), group.running().filter(runs_it).count(), &entry.name);
        let is_launched = live.launch_of(group).and_then(image_of) == Some(&entry.id);
        let pause = group.tag(marks::PAUSED);
        if pause == Some(marks::ABORT) || (group.tag(marks::FAILED).is_some() && !is_launched) {
            return Err((Reason::RolledBack, format!("was rolled back, and {on_it} of {all} nodes run {name}")));
        } else if pause.is_some() {
            return Err((Reason::Paused, format!("is paused, and {on_it} of {all} nodes run {name}")));
        } else if !is_launched {
            return Err((Reason::NotApplied, format!("has {name} in its lock file, but does not launch it")));
        } else if on_it < all || group.tag(marks::ROLLOUT).is_some() {
            let why = format!("has not finished its rollout: {on_it} of {all} nodes run {name}");
            return Err((Reason::Rolling, why));
        }
        if !group.running().any(|it| it.state == Lifecycle::InService) {
            return Ok(None);
        }
        // An older node may have been a canary for most of its life, so only the youngest vouches for the whole group.
        let launched = group.running().map(|it| live.machines.get(&it.id).map_or(now, |machine| machine.launched));
        let by_nodes = launched.max().map(|time| (time, "going by its youngest node"));
        let template = group.launch.as_ref().and_then(|launch| live.templates.get(&launch.template));
        let recorded = template.and_then(|it| soak::since(&it.tags, &entry.id));
        Ok(by_nodes.into_iter().chain(recorded.map(|time| (time, "going by its record"))).min())
    }
}

#[cfg(test)]
mod tests {
    use jiff::SignedDuration;

    use super::*;
    use crate::config::lock::Lock;
    use crate::model::live::{Machine, Template, Version};
    use crate::model::spec::{GroupTag, TemplateData};

    const OLD: u64 = 1;
    const NEW: u64 = 2;
    const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);

    fn scope() -> Scope {
        Scope { cluster: "staging".into(), region: "us-west-2".into(), owner: "default".into() }
    }

    fn ago(hours: i64) -> Timestamp {
        NOW - SignedDuration::from_hours(hours)
    }

    /// Adds a group that launches the version `launches`. Each node has a version, and an age in hours.
    fn add(live: &mut Live, pool: &str, launches: u64, nodes: &[(u64, i64)], tags: &[(&str, String)]) {
        let version = |number| {
            let data = TemplateData { image_id: Some(format!("ami-{number}")), ..TemplateData::default() };
            Version { template: pool.into(), number, data, stamp: None }
        };
        let tags = scope().tags(&pool.into()).into_iter().chain(tags.iter().map(|(k, v)| ((*k).into(), v.clone())));
        let template = Template { name: pool.into(), tags: tags.collect(), ..Template::default() };
        let mut group = Group { name: pool.into(), launch: Some(version(launches).launch()), ..Group::default() };
        group.tags.extend(template.tags.iter().map(|(key, value)| (key.clone(), GroupTag::group_only(value))));
        for (index, &(number, age)) in nodes.iter().enumerate() {
            let instance = Instance {
                id: format!("{pool}-{index}").as_str().into(),
                zone: String::new(),
                instance_type: String::new(),
                state: Lifecycle::InService,
                launch: Some(version(number).launch()),
                launch_configuration: None,
                protected: false,
            };
            let (launched, image_id) = (ago(age), format!("ami-{number}"));
            let machine = Machine { launched, image_id, private_ip: None, profile: None, group: None, gone: false };
            live.machines.insert(instance.id.clone(), machine);
            group.instances.push(instance);
        }
        live.versions.insert(pool.into(), [OLD, NEW].map(|number| (number, version(number))).into());
        live.templates.insert(pool.into(), template);
        live.groups.insert(pool.into(), group);
    }

    /// The reason, and the hours that are left of a day.
    fn verdict(live: &Live) -> Option<(Reason, u64)> {
        let text = "{formatVersion: 1, images: [{pool: web, name: new, id: ami-2, \
            settings: {region: r, family: f, arch: a, variant: v}}]}";
        let (lock, scope) = (Lock::read("lock", text.as_bytes()).unwrap(), scope());
        let observed = Observed { scope: &scope, live, now: NOW };
        let refusal = observed.unsoaked(&[&lock.get("web").unwrap().0], Duration::from_hours(24))?;
        Some((refusal.reason, refusal.seconds_left / 3600))
    }

    fn of(launches: u64, nodes: &[(u64, i64)], tags: &[(&str, String)]) -> Option<(Reason, u64)> {
        let mut live = Live::default();
        add(&mut live, "web", launches, nodes, tags);
        verdict(&live)
    }

    fn record(image: &str, hours: i64) -> (&'static str, String) {
        (soak::KEY, soak::value(image, ago(hours)))
    }

    #[test]
    fn the_time_counts_from_when_every_node_had_the_image() {
        assert_eq!(of(NEW, &[(NEW, 30), (NEW, 24)], &[]), None);
        assert_eq!(of(NEW, &[(NEW, 90), (NEW, 4)], &[]), Some((Reason::TooShort, 20)));
        assert_eq!(of(NEW, &[(NEW, 2), (NEW, 1)], &[record("ami-2", 25)]), None);
        assert_eq!(of(NEW, &[(NEW, 2), (NEW, 1)], &[record("ami-2", 10)]), Some((Reason::TooShort, 14)));
        assert_eq!(of(NEW, &[(NEW, 30)], &[record("ami-2", 1)]), None);
        for useless in [record("ami-1", 99), record("ami-22", 99), record("ami-2", -9), (soak::KEY, "ami-2".into())] {
            assert_eq!(of(NEW, &[(NEW, 1)], &[useless]), Some((Reason::TooShort, 23)));
        }
    }

    #[test]
    fn no_record_outweighs_what_the_group_shows() {
        let with = |key, value: &str| [record("ami-2", 99), (key, value.to_owned())];
        for (launches, nodes, tags, reason) in [
            (OLD, &[(OLD, 99)][..], with("other", ""), Reason::NotApplied),
            (NEW, &[(NEW, 99), (OLD, 99)], with("other", ""), Reason::Rolling),
            (NEW, &[(NEW, 99)], with(marks::ROLLOUT, "started"), Reason::Rolling),
            (OLD, &[(NEW, 99)], with(marks::FAILED, "key"), Reason::RolledBack),
            (NEW, &[(NEW, 99)], with(marks::PAUSED, marks::ABORT), Reason::RolledBack),
            (NEW, &[(NEW, 99)], with(marks::PAUSED, "true"), Reason::Paused),
            (NEW, &[], with("other", ""), Reason::NoNodes),
        ] {
            assert_eq!(of(launches, nodes, &tags), Some((reason, 24)));
        }
        assert_eq!(of(NEW, &[(NEW, 99)], &with(marks::FAILED, "of another change")), None);
        assert_eq!(verdict(&Live::default()), Some((Reason::NoNodes, 24)));
    }

    #[test]
    fn every_zone_that_has_nodes_must_have_soaked() {
        let mut live = Live::default();
        add(&mut live, "web@a", NEW, &[(NEW, 30)], &[]);
        add(&mut live, "web@b", NEW, &[], &[]);
        add(&mut live, "webs", OLD, &[(OLD, 1)], &[]);
        assert_eq!(verdict(&live), None);
        add(&mut live, "web@c", NEW, &[(NEW, 20)], &[]);
        assert_eq!(verdict(&live), Some((Reason::TooShort, 4)));
    }
}
