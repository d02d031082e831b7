//! The type that each kind of stop is counted under.

use super::file::{NEW, OLD, SILENT, pool};
use super::site::Site;
use crate::model::error_type::ErrorType;
use crate::model::outcome::Report;
use crate::plan::Options;
use crate::ports::{Error, ErrorKind};
use crate::run::observed_state;
use crate::run::sequence::problems;
use crate::testing::trial::Workload;

fn types(report: &Report) -> Vec<ErrorType> {
    let mut types = Vec::from_iter(problems(report).iter().map(|problem| problem.error_type.unwrap()));
    types.dedup();
    types
}

#[test]
fn a_failed_call_counts_under_its_kind_whichever_api_it_was_to() {
    for (kind, expected) in [
        (ErrorKind::Credentials, ErrorType::Denied),
        (ErrorKind::Denied, ErrorType::Denied),
        (ErrorKind::Throttled, ErrorType::Throttled),
        (ErrorKind::Unavailable, ErrorType::Unavailable),
        (ErrorKind::Refused, ErrorType::Other),
    ] {
        for error in [Error::new(kind, "ec2:X", "no"), Error::kubernetes(kind, "get pods", "no")] {
            assert_eq!(observed_state::Error::Read(error).diagnostics()[0].error_type, Some(expected));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_stopped_rollout_counts_under_its_cause() {
    let file = |image| [pool("web", 2, 4).on(image), pool("other", 1, 2).on(image)];
    let site = Site::busy(&file(OLD)).await;
    assert_eq!(types(&site.apply_with(&file(OLD)[..1], Options::default()).await), [ErrorType::Other]);
    for _ in 0..2 {
        assert_eq!(types(&site.apply(&file(SILENT)).await), [ErrorType::FailedCanary]);
    }

    let site = Site::busy(&file(OLD)[..1]).await;
    site.sim.no_capacity("m6i.large");
    assert_eq!(types(&site.apply(&file(NEW)[..1]).await), [ErrorType::NoCapacity]);

    let site = Site::busy(&file(OLD)[..1]).await;
    site.pin("web", 0, Workload::new("db", 1).max_unavailable(0));
    assert_eq!(types(&site.apply(&file(NEW)[..1]).await), [ErrorType::BlockedDrain]);
}
