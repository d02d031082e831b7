//! Random histories, each of which has to keep every promise and end with nothing left to do.
//!
//! `POOLWRIGHT_SEEDS=5000` runs more of them, and `POOLWRIGHT_SEED=17` that one alone, with its log.

use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};

use super::file::{BALANCED, BROKEN, NEW, NEWER, OLD, Pool, SILENT, WARM, pool};
use super::site::{Site, group, reasons, wait};
use crate::model::ids::InstanceId;
use crate::model::marks::{ABORT, FAILED, PAUSED};
use crate::model::milestone::Milestone;
use crate::model::outcome::Outcome;
use crate::model::plan::Phase;
use crate::model::spec::{GroupTag, GroupTags};
use crate::model::write::GroupWrite;
use crate::sim::Settings;
use crate::sim::trial::{NONE, Workload};

const DEFAULT_SEEDS: u64 = 500;

/// No commit changes it, and it has room for every pod.
const BYSTANDER: &str = "base";

const LONGEST_LAG: u64 = 8;

#[test]
fn random_histories_keep_every_promise() {
    let number = |name| std::env::var(name).ok().map(|text: String| text.parse::<u64>().expect(name));
    let seeds = match number("POOLWRIGHT_SEED") {
        Some(seed) => seed..seed + 1,
        None => 0..number("POOLWRIGHT_SEEDS").unwrap_or(DEFAULT_SEEDS),
    };
    let alone = seeds.end - seeds.start == 1;
    let failed: Vec<u64> = seeds.filter(|seed| !holds(*seed, alone)).collect();
    assert!(failed.is_empty(), "these seeds fail; run one with POOLWRIGHT_SEED: {failed:?}");
}

/// Each once failed, too far out for the default run to reach.
#[test]
fn rare_histories_keep_every_promise() {
    for (seeds, what) in [
        (&[2923, 3304, 28693][..], "a failed launch of the version before is no verdict on this one"),
        (&[3542, 4266, 8631, 39442], "a rollout is marked though reads still show the last one's mark"),
        (&[4013, 11181], "a deletion killed after its last termination leaves no Node object"),
        (&[4029], "a drain waits for reads to show a raised minimum"),
        (&[54903], "a rollout is not over until reads show the group on its target"),
        (&[20160], "a node that was drained as dead and came back does not hold a surge up"),
        (&[90433], "a node whose surge lost its reply does not count as serving"),
    ] {
        assert!(seeds.iter().all(|seed| holds(*seed, false)), "{what}");
    }
}

fn holds(seed: u64, with_log: bool) -> bool {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    let mut rng = Rng::with_seed(seed);
    let history = catch_unwind(AssertUnwindSafe(|| runtime.block_on(History::begin(seed, &mut rng)))).ok();
    let unfolds = |history: &History| catch_unwind(AssertUnwindSafe(|| runtime.block_on(history.unfold(rng)))).is_ok();
    let held = history.as_ref().is_some_and(unfolds);
    if let Some(history) = history.filter(|_| with_log) {
        eprintln!("{}", history.site.log());
    }
    if !held {
        eprintln!("that was seed {seed}");
    }
    held
}

struct History {
    site: Site,
    /// The file at the start, with [`BYSTANDER`] first.
    first: Vec<Pool>,
    /// How many nodes each of those pools may be short of.
    unavailable: Vec<usize>,
    autoscaled: bool,
    /// When somebody else took a node away or asked for one more.
    upsets: RefCell<Vec<Timestamp>>,
    /// They come back when the run is over.
    unready: RefCell<Vec<InstanceId>>,
}

fn one_of<T: Copy>(rng: &mut Rng, items: &[T]) -> T {
    items[rng.usize(..items.len())]
}

/// A pool, and how many nodes its policy lets it be short of.
fn random_pool(rng: &mut Rng, name: &'static str) -> (Pool, usize) {
    let min = rng.u32(1..=4);
    let paces = [
        ("maxSurge: 25%", 0),
        ("maxSurge: 1", 0),
        ("maxSurge: 100%", 0),
        ("maxSurge: 2, maxUnavailable: 1", 1),
        ("maxSurge: 0, maxUnavailable: 1", 1),
        ("maxSurge: 0, maxUnavailable: 2", 2),
    ];
    let (pace, unavailable) = one_of(rng, &paces);
    let pool = pool(name, min, min + one_of(rng, &[0, 0, 1, 4]))
        .rollout(pace)
        .rollout("readyTimeout: 5m")
        .rollout(one_of(rng, &["oldNodes: Avoid", "oldNodes: Cordon", "oldNodes: Keep"]))
        .rollout(one_of(rng, &["onDrainTimeout: Fail", "onDrainTimeout: Skip"]));
    let pool = match rng.u8(..6) {
        0 => pool.with(WARM),
        1 if min > 1 => pool.with(BALANCED),
        _ => pool,
    };
    (pool, unavailable)
}

/// The next commit. Its first pool stays as it is.
fn commit(rng: &mut Rng, file: &[Pool], images: &[&'static str]) -> Vec<Pool> {
    let mut next = vec![file[0].clone()];
    for pool in &file[1..] {
        let smaller = rng.u32(pool.min.min(2)..=pool.max);
        next.extend(match rng.u8(..10) {
            0 => None,
            1 => Some(pool.sized(pool.min.min(smaller), smaller)),
            2 => Some(pool.sized(pool.min.min(smaller), smaller).on(one_of(rng, images))),
            3 => Some(pool.clone()),
            _ => Some(pool.on(one_of(rng, images))),
        });
    }
    next
}

impl History {
    async fn begin(seed: u64, rng: &mut Rng) -> Self {
        let seconds = |rng: &mut Rng, range| Duration::from_secs(rng.u64(range));
        let settings = Settings {
            boot: seconds(rng, 45..120),
            drain: seconds(rng, 1..20),
            deregistration: seconds(rng, 5..90),
            standby_launches_at_max: rng.bool(),
            seed,
        };
        let autoscaled = rng.bool();
        let mut pools = vec![(pool(BYSTANDER, 2, 2), 0)];
        pools.extend(["web", "batch"].into_iter().take(one_of(rng, &[1, 1, 2])).map(|name| random_pool(rng, name)));
        let (mut first, unavailable): (Vec<_>, Vec<_>) = pools.into_iter().unzip();
        if autoscaled {
            first = first.into_iter().map(|pool| if pool.max > pool.min { pool.autoscaled() } else { pool }).collect();
        }
        let mut site = Site::with(settings, &first).await;
        site.order = one_of(rng, &["Sequential", "Parallel"]);
        site.note(&format!("{settings:?}, {}, {first:?}", site.order));
        site.sim.deploy(Workload::daemon_set("logs"));
        site.sim.deploy(Workload::new("api", rng.u32(2..8)).max_unavailable(rng.u32(1..3)));
        site.sim.deploy(Workload::new("db", rng.u32(..4)).kind("StatefulSet").max_unavailable(1));
        site.sim.deploy(Workload::new("dns", rng.u32(..3)).critical());
        if autoscaled {
            site.sim.deploy(Workload::new("cluster-autoscaler", 1));
            site.sim.start_autoscaler();
        }
        Self { site, first, unavailable, autoscaled, upsets: RefCell::default(), unready: RefCell::default() }
    }

    async fn unfold(&self, mut rng: Rng) {
        let site = &self.site;
        site.sim.lag_groups(Duration::from_secs(one_of(&mut rng, &[0, 3, LONGEST_LAG])));
        site.sim.fail_calls(one_of(&mut rng, &[0.0, 0.0, 0.005, 0.03]));
        let mut file = commit(&mut rng, &self.first, &[NEW, NEW, NEW, SILENT, BROKEN]);
        for _ in 0..rng.u8(1..=3) {
            self.troubled_run(&file, &mut rng).await;
            wait(one_of(&mut rng, &[0, 0, 40, 700])).await;
            file = match rng.u8(..6) {
                0 => self.first.clone(),
                1 => commit(&mut rng, &self.first, &[NEW, NEWER]),
                2 | 3 => commit(&mut rng, &file, &[OLD, OLD, NEW, NEWER, SILENT]),
                _ => file,
            };
        }
        let mend = |pool: &Pool| match pool.image {
            SILENT | BROKEN => pool.on(one_of(&mut rng, &[OLD, NEWER])),
            _ => pool.clone(),
        };
        self.last_run(&file.iter().map(mend).collect::<Vec<_>>()).await;
    }

    async fn troubled_run(&self, file: &[Pool], rng: &mut Rng) {
        let (began, writes) = (self.begin_run(file), one_of(rng, &[8, 20, 40, 200]));
        tokio::select! {
            biased;
            outcome = self.site.apply_until_killed(file, rng.usize(2..writes)) => {
                self.site.note(if outcome.is_some() { "ended" } else { "killed" });
            }
            () = self.upset(rng.fork()) => {}
        }
        self.check_run(file, began);
        self.edit_tags(|tags| tags.retain(|key, tag| key != PAUSED || tag.value == ABORT));
        self.unready.take().iter().for_each(|instance| self.site.sim.recover(instance));
    }

    fn edit_tags(&self, edit: impl Fn(&mut GroupTags)) {
        for name in self.first[1..].iter().map(|pool| group(pool.name)).filter(|name| self.site.sim.has_group(name)) {
            self.site.sim.edit_group(&name, |group| edit(&mut group.tags));
        }
    }

    /// With nothing in its way, one run finishes whatever the others left.
    async fn last_run(&self, file: &[Pool]) {
        let site = &self.site;
        site.sim.fail_calls(0.0);
        // A version may have been aborted, or have lost its canary to bad luck.
        self.edit_tags(|tags| tags.retain(|key, _| key != PAUSED && key != FAILED));
        wait(LONGEST_LAG).await;
        let began = self.begin_run(file);
        let report = site.apply(file).await;
        assert!(report.outcome <= Outcome::Applied, "{}", reasons(&report));
        self.check_run(file, began);
        wait(LONGEST_LAG).await;
        assert_eq!([site.sim.violations(), site.sim.leftover_marks()].concat(), NONE);
        let left: Vec<_> = site.plan(file).await.changes.iter().map(|it| (it.subject(), it.detail.clone())).collect();
        assert_eq!(left, []);
        for pool in &self.first {
            let Some(kept) = file.iter().find(|it| it.name == pool.name) else {
                assert!(!site.sim.has_group(&group(pool.name)), "{} is still there", pool.name);
                continue;
            };
            let (images, desired) = (site.images(pool.name), site.sim.group(&group(pool.name)).desired_capacity);
            assert_eq!(images, vec![kept.image; desired as usize]);
            let expected = kept.min..=pool.min.min(kept.max);
            assert!(self.autoscaled || expected.contains(&desired), "desired capacity moved to {desired}");
        }
    }

    /// Gives how many drains there have been, and how many writes each pool's group has had.
    fn begin_run(&self, file: &[Pool]) -> (usize, Vec<usize>) {
        let pools: Vec<_> = file.iter().map(|it| (it.name, it.min, it.max, it.image)).collect();
        self.site.note(&format!("applying {pools:?}"));
        (
            self.site.moments(Milestone::Draining).len(),
            file.iter().map(|pool| self.site.group_writes(pool.name).len()).collect(),
        )
    }

    fn check_run(&self, file: &[Pool], (drains_before, writes_before): (usize, Vec<usize>)) {
        let site = &self.site;
        assert_eq!(site.sim.violations(), NONE);
        for (pool, before) in file.iter().zip(writes_before) {
            for (_, write) in site.group_writes(pool.name).into_iter().skip(before) {
                assert_ne!(pool.name, BYSTANDER, "{write:?}");
                match write {
                    GroupWrite::EnterStandby(id) => assert_ne!(site.sim.image_of(&id), pool.image, "{id} was current"),
                    GroupWrite::Terminate { decrement, .. } => assert!(!decrement, "desired capacity was lowered"),
                    _ => {}
                }
            }
        }
        let drains = site.moments(Milestone::Draining).into_iter();
        for drain in drains.skip(drains_before).filter(|it| it.node_is_ready && it.phase == Some(Phase::Rollout)) {
            let unseen = |at: &Timestamp| drain.at.duration_since(*at).abs() <= SignedDuration::from_secs(10);
            let unavailable = self.unavailable[self.first.iter().position(|pool| pool.name == drain.pool).unwrap()];
            let pool = file.iter().find(|pool| pool.name == drain.pool).unwrap();
            let enough = drain.serving + unavailable >= drain.desired.min(pool.max as usize);
            assert!(enough || self.upsets.borrow().iter().any(unseen), "too few nodes served: {drain:?}");
        }
    }

    /// What others do to the pools while a run goes on. It never ends.
    async fn upset(&self, mut rng: Rng) {
        let sim = &self.site.sim;
        for _ in 0..rng.u8(..4) {
            wait(rng.u64(1..200)).await;
            let name = self.first[rng.usize(1..self.first.len())].name;
            if !sim.has_group(&group(name)) {
                continue;
            }
            let Some(instance) = rng.choice(self.site.instances(name)) else { continue };
            let node = sim.node_on(&instance).map(|node| node.name.clone());
            match (rng.u8(..7), &node) {
                (3, Some(node)) => {
                    self.site.note(&format!("{node} is not Ready for a while"));
                    sim.set_ready(node, false);
                    self.unready.borrow_mut().push(instance);
                }
                (4, _) => {
                    let hold = one_of(&mut rng, &["true", ABORT]);
                    self.site.note(&format!("{name} is held: {hold}"));
                    sim.edit_group(&group(name), |it| drop(it.tags.insert(PAUSED.into(), GroupTag::group_only(hold))));
                }
                (0, Some(node)) => {
                    self.site.note(&format!("{node} is uncordoned"));
                    sim.uncordon(node);
                }
                (1 | 2, _) if self.autoscaled => {
                    let added = sim.autoscaler_adds(&group(name), rng.u32(1..3));
                    self.site.note(&format!("the autoscaler adds to {name}: {added}"));
                }
                _ => {
                    self.site.note(&format!("{instance} ({node:?}) is lost"));
                    sim.lose_instance(&instance);
                }
            }
            self.upsets.borrow_mut().push(self.site.now());
        }
        std::future::pending().await
    }
}
