//! Random histories, each of which has to keep every promise and end with nothing left to do. They are judged by the
//! simulator's observer, the log of writes and the final state, and never by what the engine says of itself.
//!
//! `POOLWRIGHT_SEEDS=5000` runs more of them, from `POOLWRIGHT_FIRST_SEED` on, and `POOLWRIGHT_SEED=17` that one alone,
//! with its log.

mod guards;
mod history;
mod pools;
mod stops;
mod upsets;
mod workloads;

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;
use std::time::Duration;

use fastrand::Rng;

use self::history::History;

const DEFAULT_SEEDS: u64 = 500;
const DEFAULT_GUARDED_SEEDS: u64 = 50;

/// In virtual time.
const LONGEST: Duration = Duration::from_hours(8);

/// How many seeds are named for each cause of failure.
const EXAMPLES: usize = 12;

#[test]
fn random_histories_keep_every_promise() {
    play_all(DEFAULT_SEEDS, false);
}

/// The same histories, under random checks, approvals and turns of zones.
#[test]
fn guarded_histories_keep_every_promise() {
    play_all(DEFAULT_GUARDED_SEEDS, true);
}

/// An emptied node is kept for a canary with no pod, and the next drain times out under `onDrainTimeout: Skip`.
#[test]
fn a_return_behind_a_kept_node_ends() {
    assert_eq!(play(2490, true, false), Ok(()));
}

/// A killed shrink has left the group so far over its desired capacity that one zone in Standby brings no canary.
#[test]
fn a_canary_may_need_the_nodes_of_two_zones() {
    assert_eq!(play(981, true, false), Ok(()));
}

/// A rollback in place removes two nodes, and the first one's replacement is InService before it joins.
#[test]
fn a_rollback_in_place_keeps_within_max_unavailable() {
    assert_eq!(play(1008, true, false), Ok(()));
}

/// A pool that was being deleted comes back with an image that another pool has yet to prove.
#[test]
fn an_empty_pool_that_fills_with_old_nodes_replaces_them() {
    assert_eq!(play(9159, false, false), Ok(()));
}

#[test]
fn an_abort_that_reaches_a_finished_pool_stops_the_next() {
    assert_eq!([10051, 42935].map(|seed| play(seed, false, false)), [Ok(()), Ok(())]);
}

/// Five steps in a row each wait a minute for reads to show the one before.
#[test]
fn a_resize_outlasts_slow_reads() {
    assert_eq!(play(12725, false, false), Ok(()));
}

/// A killed rollback has emptied one of two new nodes.
#[test]
fn a_return_gives_up_the_node_that_is_already_empty() {
    assert_eq!(play(15177, false, false), Ok(()));
}

#[test]
fn protection_that_no_read_shows_yet_is_lifted() {
    assert_eq!(play(25357, false, false), Ok(()));
}

/// Reads still show the tag that a killed run has removed.
#[test]
fn protection_is_never_set_without_its_tag() {
    assert_eq!(play(72681, false, false), Ok(()));
}

#[test]
fn a_failure_that_the_plan_could_not_see_stops_the_job() {
    assert_eq!(play(29979, false, false), Ok(()));
}

/// RBAC hides the replicas, and another pool has just evicted the StatefulSet's pod from a dead node.
#[test]
fn a_stopping_pod_of_a_stateful_set_counts_as_missing() {
    assert_eq!(play(33196, false, false), Ok(()));
}

/// The group still lists the lost instance as InService.
#[test]
fn a_lost_node_that_was_skipped_leaves_the_pool_short() {
    assert_eq!(play(33261, false, false), Ok(()));
}

/// `scale` raises the maximum just before a shrink lowers it, and reads show only the first.
#[test]
fn an_override_in_mid_shrink_exposes_no_instance() {
    assert_eq!(play(37566, false, false), Ok(()));
}

/// Two nodes return, and one of them is not Ready.
#[test]
fn a_return_gives_up_no_old_node_that_the_pool_needs() {
    assert_eq!(play(42313, false, false), Ok(()));
}

fn play_all(default_seeds: u64, guarded: bool) {
    let number = |name| std::env::var(name).ok().map(|text: String| text.parse::<u64>().expect(name));
    let (first, count) = match number("POOLWRIGHT_SEED") {
        Some(seed) => (seed, 1),
        None => (number("POOLWRIGHT_FIRST_SEED").unwrap_or(0), number("POOLWRIGHT_SEEDS").unwrap_or(default_seeds)),
    };
    let (seeds, failures) = (Mutex::new(first..first + count), Mutex::new(BTreeMap::new()));
    let next = || seeds.lock().unwrap().next();
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(|| {
                while let Some(seed) = next() {
                    if let Err(causes) = play(seed, guarded, count == 1) {
                        failures.lock().unwrap().insert(seed, causes);
                    }
                }
            });
        }
    });
    let failures = failures.into_inner().unwrap();
    let mut by_cause: BTreeMap<&str, Vec<u64>> = BTreeMap::new();
    for (seed, causes) in &failures {
        causes.iter().for_each(|cause| by_cause.entry(cause).or_default().push(*seed));
    }
    let line = |(cause, seeds): (&&str, &Vec<u64>)| {
        format!("{cause}: {}, such as {:?}", seeds.len(), &seeds[..seeds.len().min(EXAMPLES)])
    };
    let lines = by_cause.iter().map(line).collect::<Vec<_>>().join("\n");
    assert!(failures.is_empty(), "{} of {count} seeds fail; run one with POOLWRIGHT_SEED\n{lines}", failures.len());
}

/// An error has the promises that were broken, or else the first line of the check that failed.
fn play(seed: u64, guarded: bool, with_log: bool) -> Result<(), Vec<String>> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    let (mut rng, mut history) = (Rng::with_seed(seed), None);
    let outcome = catch_unwind(AssertUnwindSafe(|| {
        runtime.block_on(async {
            let history = history.insert(History::begin(seed, guarded, &mut rng).await);
            tokio::time::timeout(LONGEST, history.unfold(rng)).await.expect("a run never ended");
        });
    }));
    let _clock = runtime.enter();
    if let Some(history) = history.as_ref().filter(|_| with_log) {
        eprintln!("{}", history.log());
    }
    outcome.map_err(|panic| {
        eprintln!("that was seed {seed}");
        let broken = history.iter().flat_map(|history| history.site.sim.broken());
        let causes: Vec<String> = broken.map(|promise| format!("{promise:?}")).collect();
        let words = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        let check = words.and_then(|words| words.lines().next()).unwrap_or_default();
        if causes.is_empty() { vec![check.to_owned()] } else { causes }
    })
}

fn one_of<T: Copy>(rng: &mut Rng, items: &[T]) -> T {
    items[rng.usize(..items.len())]
}

fn one_in(rng: &mut Rng, odds: u8) -> bool {
    rng.u8(..odds) == 0
}
