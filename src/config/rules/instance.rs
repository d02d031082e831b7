//! A node's processor, addresses and way of purchase.

use super::Section;
use crate::config::file::{Family, MarketType, Pool, PoolState, Switch};

const MARKET: &str = "instanceMarketOptions.marketType";

pub fn check(pool: &Pool, section: &mut Section) {
    check_processor(pool, section);
    check_market(pool, section);
    if pool.metadata_options.http_endpoint == Some(Switch::Disabled) && pool.image.family != Family::Custom {
        let message = "a node of this family cannot join without the instance metadata";
        let hint = "remove it; httpPutResponseHopLimit: 1 keeps the metadata from pods";
        section.depending_on(&["family"]).error("metadataOptions.httpEndpoint", message, hint);
    }
    let interface = &pool.network_interface;
    if interface.ipv6_address_count.is_some_and(|count| count > 0) && interface.ipv6_prefix_count.is_some() {
        let message = "EC2 gives a new interface either IPv6 addresses or IPv6 prefixes";
        section.error("networkInterface.ipv6PrefixCount", message, "remove it or ipv6AddressCount");
    }
}

fn check_processor(pool: &Pool, section: &mut Section) {
    let cpu = &pool.cpu_options;
    if cpu.core_count.is_some() != cpu.threads_per_core.is_some() {
        let message = "EC2 takes coreCount and threadsPerCore only together";
        let hint = "give both; `aws ec2 describe-instance-types` has each type's defaults";
        section.depending_on(&["coreCount", "threadsPerCore"]).error("cpuOptions", message, hint);
    }
    let hibernates = pool.warm().is_some_and(|warm| warm.pool_state == PoolState::Hibernated);
    if pool.enclave_options.enabled && hibernates {
        let message = "an instance with enclaves cannot hibernate";
        section.error("enclaveOptions.enabled", message, "set warmPool.poolState to Stopped");
    }
}

fn check_market(pool: &Pool, section: &mut Section) {
    let Some(market) = &pool.instance_market_options else { return };
    if pool.mixed().is_some() {
        let hint = "remove one; onDemandPercentageAboveBaseCapacity: 0 makes a mixed pool all spot";
        section.error(MARKET, "a market type cannot be used with mixedInstances", hint);
    }
    if market.market_type != MarketType::CapacityBlock {
        return;
    }
    let target = pool.capacity_reservation.as_ref().and_then(|it| it.capacity_reservation_target.as_ref());
    if target.is_none_or(|it| it.capacity_reservation_id.is_none()) {
        section.depending_on(&["capacityReservationId", "capacityReservationTarget", "capacityReservation"]).error(
            MARKET,
            "a Capacity Block has to be named",
            "give its id as capacityReservation.capacityReservationTarget.capacityReservationId",
        );
    }
    if pool.spot_price.is_some() {
        section.error("spotPrice", "a Capacity Block has no spot instances", "remove spotPrice");
    }
    if pool.warm().is_some() {
        section.error("warmPool", "AWS keeps no warm pool in a Capacity Block", "remove warmPool");
    }
}
