//! Reads how much room the subnets and the quotas have, for a plan that launches nodes.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::join;
use tokio::time::timeout;

use super::observe::each;
use super::observed_state::ObservedState;
use crate::model::plan::Notice;
use crate::model::words;
use crate::model::work::Program;
use crate::plan::Options;
use crate::plan::headroom::{self, Launches};
use crate::ports::{CloudRead, Result};

/// A network that reaches EC2 need not reach Service Quotas, and no plan should wait long for a warning.
const READ_WITHIN: Duration = Duration::from_secs(20);

/// Warnings, and a note on what could not be read.
pub async fn check(
    cloud: &dyn CloudRead,
    observed: &ObservedState,
    options: &Options,
    program: &Program,
) -> Vec<Notice> {
    let all = &headroom::launches(observed.inputs(None, options), program);
    if all.is_empty() {
        return Vec::new();
    }
    let addresses = async {
        Ok(headroom::too_few_addresses(all, &cloud.launching().free_addresses(&headroom::subnets(all)).await?))
    };
    let (addresses, vcpus) = join!(or_note("free addresses", addresses), or_note("vCPU quotas", vcpus(cloud, all)));
    [addresses, vcpus].concat()
}

async fn vcpus(cloud: &dyn CloudRead, all: &[Launches<'_>]) -> Result<Vec<Notice>> {
    let limits = each(headroom::quotas(all), |quota| cloud.launching().quota(quota)).await?;
    let limits: BTreeMap<_, _> = limits.into_iter().filter_map(|(quota, limit)| Some((quota, limit?))).collect();
    if limits.is_empty() {
        return Ok(Vec::new());
    }
    let running = cloud.launching().running().await?;
    let types = cloud.lookups().instance_types(&running.iter().map(|it| it.instance_type.clone()).collect()).await?;
    Ok(headroom::too_few_vcpus(all, &limits, &running, &types))
}

async fn or_note(subject: &str, check: impl Future<Output = Result<Vec<Notice>>>) -> Vec<Notice> {
    let why = match timeout(READ_WITHIN, check).await {
        Ok(Ok(warnings)) => return warnings,
        Ok(Err(error)) => error.to_string(),
        Err(_) => format!("AWS did not answer within {}", words::span(READ_WITHIN.as_secs())),
    };
    vec![Notice::note(None, format!("{subject} were not checked: {why}"))]
}
