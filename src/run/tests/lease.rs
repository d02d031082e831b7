//! The Lease, when requests and replies go missing.

use std::time::Duration;

use tokio::time::{Instant, timeout};

use super::file;
use crate::desired;
use crate::run::lease::{Held, acquire};
use crate::sim::{Settings, Sim};

async fn take<'a>(sim: &'a Sim, holder: &str) -> Result<Held<'a>, String> {
    let scope = desired::scope(&file::load("Sequential", &[]));
    acquire(sim, sim.clock(), &scope, holder).await.map_err(|error| error.to_string())?
}

#[tokio::test(start_paused = true)]
async fn it_is_taken_and_kept_through_a_stalled_request_and_a_lost_reply() {
    let sim = Sim::sample(Settings::default());
    sim.stall_writes(1);
    sim.lose_replies(1);
    let mut held = take(&sim, "first").await.unwrap();
    sim.stall_writes(1);
    sim.lose_replies(1);
    let (lost, rival) = tokio::join!(timeout(Duration::from_mins(2), held.keep()), take(&sim, "second"));
    assert_eq!((lost.ok(), rival.err()), (None, Some("first".to_owned())));
}

#[tokio::test(start_paused = true)]
async fn a_holder_that_gets_no_answer_stops_before_anybody_may_take_over() {
    let sim = Sim::sample(Settings::default());
    let (mut held, began) = (take(&sim, "first").await.unwrap(), Instant::now());
    sim.stall_writes(usize::MAX);
    let why = held.keep().await;
    assert!(why.contains("did not answer within 7 s") && began.elapsed() <= Duration::from_secs(20), "{why}");
    assert!(take(&sim, "second").await.err().unwrap().contains("update leases failed"));
}
