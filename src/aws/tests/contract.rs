//! The ports' contract: against moto, or in the account that `tests/acceptance` hands over.
//!
//! That suite runs every test of this module, one to a process.

use std::os::unix::process::parent_id;

use super::moto::Moto;
use super::on_moto;
use crate::aws::{Aws, Settings};
use crate::ports::CloudRead;
use crate::testing::contract::{Seed, cloud_contract};

/// Holds `[the suite's process id, the seed]`, as JSON.
pub const HANDOVER: &str = "POOLWRIGHT_ACCEPTANCE_HANDOVER";

async fn start() -> (Aws, Seed, Option<Moto>) {
    let Ok(handover) = std::env::var(HANDOVER) else {
        let (aws, seed, moto) = on_moto::start();
        return (aws, seed, Some(moto));
    };
    let (suite, seed): (u32, Seed) = serde_json::from_str(&handover).expect(HANDOVER);
    // So that a variable left in a shell cannot send `cargo test` to an account, where nothing would clean up.
    assert_eq!(suite, parent_id(), "only tests/acceptance/run may set {HANDOVER}; unset it");
    let aws = Aws::connect(&Settings { region: seed.region.clone(), ..Settings::default() }).await.unwrap();
    assert_eq!(aws.lookups().account().await.unwrap().id, seed.account, "the credentials are another account's");
    (aws, seed, None)
}

cloud_contract!(start().await);
