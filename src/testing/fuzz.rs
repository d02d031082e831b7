//! Seeded fuzzing of everything that we parse. `PROPTEST_CASES` makes it long, and `PROPTEST_RNG_SEED` different.

mod addresses;
mod files;
pub mod generate;
mod plans;
mod provider_ids;
mod values;

use proptest::test_runner::{Config, RngSeed};

/// The same `cases` inputs in every run.
pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
