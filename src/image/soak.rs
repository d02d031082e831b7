//! Whether a cluster has really run an image for a given time.

use std::time::Duration;

use jiff::Timestamp;

use crate::config::lock::Entry;
use crate::model::duration;
use crate::model::image::{Unsoaked, UnsoakedReason as Reason};
use crate::model::live::{Group, Instance, Launch, Lifecycle, Live};
use crate::model::marks::{self, Scope};
use crate::model::soak::Record;
use crate::model::words;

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

/// A time from which a pool is known to have run its image, and how that is known.
type Proof = (Timestamp, &'static str);

/// What a group with nodes in service, all on the image, shows of its past.
struct Past {
    youngest: Timestamp,
    /// Since when it has had nodes, all on the image.
    recorded: Option<Proof>,
    rolled: Option<Timestamp>,
}

impl Observed<'_> {
    /// Why the pools of `sources` have not run their images for `time`. A group without nodes proves nothing, and
    /// stands in the way only if no other has any.
    pub fn unsoaked(&self, sources: &[&Entry], time: Duration) -> Option<Unsoaked> {
        let (mut pasts, cluster) = (Vec::new(), &self.scope.cluster);
        let refusal = |reason, pool: &str, why: String, left: Duration| {
            let at_least = if reason == Reason::TooShort { "" } else { "at least " };
            let seconds_left = left.as_secs().saturating_add(u64::from(left.subsec_nanos() > 0));
            let left = (seconds_left > 0).then(|| format!("; {at_least}{} left", words::span(seconds_left)));
            let message = format!("pool {pool} of cluster {cluster} {why}{}", left.unwrap_or_default());
            Some(Unsoaked { reason, message, seconds_left })
        };
        for entry in sources {
            for group in groups(self.scope, self.live, &entry.pool) {
                if let Some((reason, why)) = self.unsettled(group, entry) {
                    return refusal(reason, &entry.pool, why, time);
                }
                pasts.extend(self.past(group, entry));
            }
        }
        let pools = words::some_of(sources.iter().map(|it| &it.pool));
        let Some(((since, how), Entry { name, .. })) = since(&pasts).zip(sources.first()) else {
            return refusal(Reason::NoNodes, &pools, "has no node in service".to_owned(), time);
        };
        let run = duration::between(since, self.now);
        let [so_far, of] = [run, time].map(|it| words::span(it.as_secs()));
        let left = time.checked_sub(run).filter(|left| !left.is_zero())?;
        refusal(Reason::TooShort, &pools, format!("has run {name} for {so_far} of {of}, going by {how}"), left)
    }

    /// Why the group is not at rest with every node on the image.
    fn unsettled(&self, group: &Group, entry: &Entry) -> Option<(Reason, String)> {
        let live = self.live;
        let image_of = |launch: &Launch| live.version(launch)?.data.image_id.as_ref();
        let runs_it = |it: &&Instance| {
            let actual = live.machines.get(&it.id).map(|machine| &machine.image_id);
            actual.or_else(|| image_of(it.launch.as_ref()?)) == Some(&entry.id)
        };
        let (all, on_it, name) = (group.running().count(), group.running().filter(runs_it).count(), &entry.name);
        let is_launched = live.launch_of(group).and_then(image_of) == Some(&entry.id);
        let pause = group.tag(marks::PAUSED);
        if pause == Some(marks::ABORT) || (group.tag(marks::FAILED).is_some() && !is_launched) {
            Some((Reason::RolledBack, format!("was rolled back, and {on_it} of {all} nodes run {name}")))
        } else if pause.is_some() {
            Some((Reason::Paused, format!("is paused, and {on_it} of {all} nodes run {name}")))
        } else if group.tag(marks::ROLLOUT).is_some() || (is_launched && on_it < all) {
            // While a canary waits for approval, its group launches the old image.
            Some((Reason::Rolling, format!("has not finished its rollout: {on_it} of {all} nodes run {name}")))
        } else if !is_launched {
            Some((Reason::NotApplied, format!("has {name} in its lock file, but does not launch it")))
        } else {
            None
        }
    }

    fn past(&self, group: &Group, entry: &Entry) -> Option<Past> {
        let Self { live, now, .. } = *self;
        group.running().find(|it| it.state == Lifecycle::InService)?;
        let launches = || group.running().map(|it| live.machines.get(&it.id).map_or(now, |machine| machine.launched));
        let (oldest, youngest) = (launches().min()?, launches().max()?);
        let template = group.launch.as_ref().and_then(|launch| live.templates.get(&launch.template));
        let record = template.and_then(|it| Record::of(&it.tags, &entry.id));
        let recorded = record.map(|Record { time, .. }| match group.spec.min_size {
            0 if oldest > time => (oldest, "its oldest node, as a minSize of 0 lets it be empty"),
            _ => (time, "its record"),
        });
        Some(Past { youngest, recorded, rolled: record.filter(|it| it.rolled).map(|it| it.time) })
    }
}

/// One group's record will do, so that a zone which comes and goes holds nothing up. An older node may have been a
/// canary for most of its life, so only the youngest vouches for all, and none for the time before a rollout ended.
fn since(pasts: &[Past]) -> Option<Proof> {
    let by_nodes = (pasts.iter().map(|it| it.youngest).max()?, "its youngest node");
    let earliest = pasts.iter().filter_map(|it| it.recorded).fold(by_nodes, Ord::min);
    Some(pasts.iter().filter_map(|it| Some((it.rolled?, "the end of its rollout"))).fold(earliest, Ord::max))
}

#[cfg(test)]
mod tests {
    use jiff::SignedDuration;

    use super::*;
    use crate::config::lock::Lock;
    use crate::model::live::{Machine, Template, Version};
    use crate::model::soak;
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
        group.spec.min_size = 1;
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
        (soak::KEY, Record { image, time: ago(hours), rolled: false }.to_string())
    }

    fn rolled(hours: i64) -> (&'static str, String) {
        (soak::KEY, Record { image: "ami-2", time: ago(hours), rolled: true }.to_string())
    }

    #[test]
    fn a_canary_that_waited_for_approval_has_not_soaked_meanwhile() {
        let waits = [(marks::ROLLOUT, "kept".to_owned())];
        assert_eq!(of(OLD, &[(NEW, 30), (OLD, 99)], &waits), Some((Reason::Rolling, 24)));
        assert_eq!(of(NEW, &[(NEW, 30)], &[rolled(1)]), Some((Reason::TooShort, 23)));
        assert_eq!(of(NEW, &[(NEW, 1)], &[rolled(24)]), None);
    }

    #[test]
    fn a_group_that_may_have_been_empty_needs_a_node_that_is_old_enough() {
        for (nodes, hours, expected) in [
            (&[(NEW, 2), (NEW, 1)], 99, Some((Reason::TooShort, 22))),
            (&[(NEW, 30), (NEW, 1)], 99, None),
            (&[(NEW, 30), (NEW, 1)], 10, Some((Reason::TooShort, 14))),
        ] {
            let mut live = Live::default();
            add(&mut live, "web", NEW, nodes, &[rolled(hours)]);
            live.groups.values_mut().for_each(|group| group.spec.min_size = 0);
            assert_eq!(verdict(&live), expected);
        }
    }

    #[test]
    fn a_zone_holds_the_pool_up_by_its_rollout_and_not_by_coming_back() {
        let mut live = Live::default();
        add(&mut live, "web@a", NEW, &[(NEW, 3)], &[rolled(30)]);
        add(&mut live, "web@b", NEW, &[(NEW, 1)], &[]);
        add(&mut live, "web@c", NEW, &[(NEW, 2)], &[record("ami-2", 1)]);
        assert_eq!(verdict(&live), None);
        add(&mut live, "web@d", NEW, &[(NEW, 29)], &[rolled(20)]);
        assert_eq!(verdict(&live), Some((Reason::TooShort, 4)));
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
    fn without_a_record_every_zone_that_has_nodes_must_have_soaked() {
        let mut live = Live::default();
        add(&mut live, "web@a", NEW, &[(NEW, 30)], &[]);
        add(&mut live, "web@b", NEW, &[], &[]);
        add(&mut live, "webs", OLD, &[(OLD, 1)], &[]);
        assert_eq!(verdict(&live), None);
        add(&mut live, "web@c", NEW, &[(NEW, 20)], &[]);
        assert_eq!(verdict(&live), Some((Reason::TooShort, 4)));
    }
}
