//! Random pools, and the commits that change them.

use std::time::Duration;

use fastrand::Rng;

use super::{one_in, one_of};
use crate::run::tests::file::{BALANCED, BROKEN, NEW, NEWER, OLD, Pool, SILENT, WARM, pool};
use crate::testing::trial::Flaw;

/// No commit changes it. It has a node in each zone, and room for every pod.
pub const BYSTANDER: &str = "base";

/// The pool that a commit may put in the place of `web`.
const SUCCESSOR: &str = "next";

/// Every pool that a commit can touch.
pub const NAMES: [&str; 3] = ["web", "batch", SUCCESSOR];

/// Its nodes join, and have the history's flaw.
pub const FLAWED: &str = "ami-0000000000000000f";

pub const FLAWS: [Flaw; 4] =
    [Flaw::OnlyDaemonsStart, Flaw::NothingStarts, Flaw::GoesNotReady, Flaw::PodsTurnUnready(Duration::from_secs(12))];

/// Six minutes from the start of a history.
const WINDOW: &str = "windows: [{start: '12:00', end: '12:06'}]";
pub const WINDOW_CLOSES: &str = "2026-01-05T12:06:00Z";

/// What a history's pools have in common, since the observer has to be told of it.
#[derive(Clone, Copy, Debug)]
pub struct Rules {
    pub autoscaled: bool,
    pub pod_moves: &'static str,
    /// In seconds.
    pub deregistration_delay: Option<u64>,
    /// The pods of the workload `custom` go down with their nodes.
    pub skips_custom: bool,
}

/// A pool, and what the checks need to know of its policy.
#[derive(Clone, Debug)]
pub struct Choice {
    /// Without the two keys that would keep the last run from finishing.
    pub pool: Pool,
    pub windowed: bool,
    pub on_request: bool,
    /// How many nodes it may be short of.
    pub unavailable: usize,
    /// The cloud has no more machines for it than it starts with.
    pub capped: bool,
    pub cordons_all: bool,
    successor: Option<Pool>,
}

impl Rules {
    pub fn random(rng: &mut Rng) -> Self {
        Self {
            autoscaled: rng.bool(),
            pod_moves: one_of(rng, &["Auto", "Auto", "Auto", "Surge", "Evict"]),
            deregistration_delay: one_of(rng, &[None, None, Some(0), Some(20)]),
            skips_custom: one_in(rng, 10),
        }
    }

    fn keys(self, rng: &mut Rng) -> Vec<String> {
        let order = rng.bool().then(|| format!("{{selector: 'app=api', order: {}}}", one_of(rng, &[-1, 1])));
        let skip = self.skips_custom.then(|| "{namespace: default, selector: 'app=custom', action: Skip}".to_owned());
        let rules: Vec<_> = order.into_iter().chain(skip).collect();
        let mut keys = vec![format!("podMoves: {}, drainRules: [{}]", self.pod_moves, rules.join(", "))];
        keys.extend(self.deregistration_delay.map(|seconds| format!("deregistrationDelay: {seconds}s")));
        keys
    }
}

impl Choice {
    pub fn bystander() -> Self {
        let pool = pool(BYSTANDER, 2, 2);
        Self {
            pool,
            windowed: false,
            on_request: false,
            unavailable: 0,
            capped: false,
            cordons_all: false,
            successor: None,
        }
    }

    pub fn random(rng: &mut Rng, name: &'static str, rules: Rules) -> Self {
        let min = rng.u32(1..=4);
        let max = min + one_of(rng, &[0, 0, 1, 4]);
        let paces = [
            ("maxSurge: 25%", 0),
            ("maxSurge: 1", 0),
            ("maxSurge: 100%", 0),
            ("maxSurge: 2, maxUnavailable: 1", 1),
            ("maxSurge: 0, maxUnavailable: 1", 1),
            ("maxSurge: 0, maxUnavailable: 2", 2),
        ];
        let (pace, unavailable) = one_of(rng, &paces);
        let (autoscaled, capped) = (rules.autoscaled && max > min, one_in(rng, 8));
        let (drains_first, falls_back) = (autoscaled && one_in(rng, 3), capped && rng.bool());
        let old_nodes = one_of(rng, &["Avoid", "Avoid", "Cordon", "Keep"]);
        let mut keys = rules.keys(rng);
        keys.push(format!(
            "{pace}, readyTimeout: 3m, drainTimeout: 5m, soak: {}, oldNodes: {old_nodes}, onDrainTimeout: {}",
            one_of(rng, &["0s", "20s", "20s", "1m"]),
            one_of(rng, &["Fail", "Skip"]),
        ));
        keys.extend(drains_first.then(|| "strategy: Autoscaler".to_owned()));
        keys.extend(falls_back.then(|| format!("fallbackPools: [{BYSTANDER}]")));
        let extra = match rng.u8(..6) {
            0 => Some(WARM),
            1 if min > 1 => Some(BALANCED),
            _ => None,
        };
        let build = |name| {
            let pool = extra.into_iter().fold(pool(name, min, max).rollout(&keys.join(", ")), Pool::with);
            if autoscaled { pool.autoscaled() } else { pool }
        };
        Self {
            pool: build(name),
            windowed: one_in(rng, 8),
            on_request: !drains_first && one_in(rng, 12),
            // With no replacements to be had, it goes on for as long as its fallback has room.
            unavailable: if falls_back { max as usize } else { unavailable.max(usize::from(drains_first)) },
            capped,
            cordons_all: old_nodes == "Cordon",
            successor: (name == "web").then(|| build(SUCCESSOR).with("replaces: web")),
        }
    }

    pub fn written(&self) -> Pool {
        let keys = [self.windowed.then_some(WINDOW), self.on_request.then_some("strategy: None")];
        keys.into_iter().flatten().fold(self.pool.clone(), Pool::rollout)
    }

    /// As a commit that can be applied to the end has it.
    pub fn mended(&self, rng: &mut Rng) -> Self {
        let image = if is_bad(self.pool.image) { one_of(rng, &[OLD, NEW, NEWER]) } else { self.pool.image };
        Self { pool: self.pool.on(image), windowed: false, on_request: false, ..self.clone() }
    }
}

pub fn is_bad(image: &str) -> bool {
    [SILENT, BROKEN, FLAWED].contains(&image)
}

/// The next commit. Its first pool stays as it is.
pub fn commit(rng: &mut Rng, file: &[Choice], images: &[&'static str]) -> Vec<Choice> {
    let mut next = vec![file[0].clone()];
    for choice in &file[1..] {
        let (pool, image) = (&choice.pool, one_of(rng, images));
        let smaller = rng.u32(pool.min.min(2)..=pool.max);
        let (pool, successor) = match (rng.u8(..12), choice.successor.clone()) {
            (0, _) => continue,
            (1, successor) => (pool.sized(pool.min.min(smaller), smaller), successor),
            (2, successor) => (pool.sized(pool.min.min(smaller), smaller).on(image), successor),
            (3, successor) => (pool.clone(), successor),
            (4, Some(successor)) => (successor.on(image), None),
            (_, successor) => (pool.on(image), successor),
        };
        next.push(Choice { pool, successor, ..choice.clone() });
    }
    next
}
