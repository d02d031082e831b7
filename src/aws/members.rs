//! A group's instances: taking them out, putting them back, protecting them, and why one could not be launched.

use std::collections::BTreeSet;

use aws_sdk_autoscaling::Client;
use aws_sdk_autoscaling::types::{Activity, ScalingActivityStatusCode};
use jiff::Timestamp;

use super::call::{Cursor, Service, found};
use super::non_empty;
use super::retry::Wait;
use crate::model::ids::{GroupName, InstanceId};
use crate::model::live::{LaunchFailure, Lifecycle};
use crate::ports::Result;

const ACTIVITIES_PER_PAGE: i32 = 50;

/// How Auto Scaling says that there is no such machine to be had just now. A message has EC2's code or its words.
const NO_CAPACITY: [&str; 20] = [
    // The zone has none left.
    "insufficient capacity",
    "insufficientinstancecapacity",
    "do not have sufficient",
    "no spot capacity",
    "unfulfillablecapacity",
    "spotmaxpricetoolow",
    "lower than the minimum required spot request fulfillment price",
    // The zone does not offer the type.
    "not supported in your requested availability zone",
    // The reservation is full, or has yet to begin.
    "reservationcapacityexceeded",
    "sufficient compatible and available capacity",
    "is not active yet",
    // The subnet is full.
    "insufficientfreeaddressesinsubnet",
    "not enough free addresses",
    // A quota is used up.
    "maxspotinstancecountexceeded",
    "max spot instance count exceeded",
    "maxfleetcountexceeded",
    "vcpulimitexceeded",
    "vcpu limit",
    "instancelimitexceeded",
    "instance(s) are already running",
];

fn tells_of_no_capacity(message: &str) -> bool {
    let message = message.to_lowercase();
    NO_CAPACITY.iter().any(|words| message.contains(words))
}

impl Service<Client> {
    pub async fn enter_standby(&self, group: &GroupName, instance: &InstanceId) -> Result<()> {
        let request =
            self.client.enter_standby().auto_scaling_group_name(group.as_str()).instance_ids(instance.as_str());
        let send = || request.clone().should_decrement_desired_capacity(false).send();
        match self.call("autoscaling:EnterStandby", &send).await {
            Err(failure) if failure.is("ValidationError") => {
                let state = self.state_of(group, instance).await?;
                failure.unless(matches!(state, Some(Lifecycle::Standby | Lifecycle::EnteringStandby)))
            }
            outcome => Ok(outcome.map(drop)?),
        }
    }

    pub async fn exit_standby(&self, group: &GroupName, instance: &InstanceId) -> Result<()> {
        let request =
            self.client.exit_standby().auto_scaling_group_name(group.as_str()).instance_ids(instance.as_str());
        // Do not retry after a lost reply: the first request may still arrive, and each adds one to desired capacity.
        let worthwhile = |wait| wait != Wait::Service;
        match self.call_waiting("autoscaling:ExitStandby", &|| request.clone().send(), worthwhile).await {
            Err(failure) if failure.uncertain || failure.is("ValidationError") => {
                let state = self.state_of(group, instance).await?;
                failure.unless(matches!(state, Some(Lifecycle::Pending | Lifecycle::InService)))
            }
            outcome => Ok(outcome.map(drop)?),
        }
    }

    pub async fn terminate(&self, group: &GroupName, instance: &InstanceId, decrement: bool) -> Result<()> {
        let request = self.client.terminate_instance_in_auto_scaling_group().instance_id(instance.as_str());
        let send = || request.clone().should_decrement_desired_capacity(decrement).send();
        // Whether a repeat decrements twice is not documented. The caller looks again, and asks again if it must.
        let worthwhile = |wait| !matches!(wait, Wait::Service | Wait::ScalingActivity);
        match self.call_waiting("autoscaling:TerminateInstanceInAutoScalingGroup", &send, worthwhile).await {
            Err(failure) if failure.uncertain || failure.is("ValidationError") => {
                failure.unless(self.state_of(group, instance).await?.is_none_or(|state| state == Lifecycle::Leaving))
            }
            outcome => Ok(outcome.map(drop)?),
        }
    }

    pub async fn protect(&self, group: &GroupName, instances: &BTreeSet<InstanceId>, protected: bool) -> Result<()> {
        let Some(ids) = non_empty(instances.iter().map(ToString::to_string)) else { return Ok(()) };
        let request =
            self.client.set_instance_protection().auto_scaling_group_name(group.as_str()).set_instance_ids(Some(ids));
        self.put("autoscaling:SetInstanceProtection", &|| request.clone().protected_from_scale_in(protected).send())
            .await
    }

    async fn state_of(&self, group: &GroupName, instance: &InstanceId) -> Result<Option<Lifecycle>> {
        let instances = self.group(group).await?.into_iter().flat_map(|group| group.instances);
        Ok(instances.filter(|it| it.id == *instance).map(|it| it.state).next())
    }

    pub async fn launch_failure(&self, group: &GroupName, since: Timestamp) -> Result<Option<LaunchFailure>> {
        const ACTION: &str = "autoscaling:DescribeScalingActivities";
        let request = self.client.describe_scaling_activities().auto_scaling_group_name(group.as_str());
        let mut activities = Vec::new();
        let mut cursor = Cursor::default();
        loop {
            let send = || request.clone().max_records(ACTIVITIES_PER_PAGE).set_next_token(cursor.token()).send();
            let Some(page) = found(self.call(ACTION, &send).await, super::autoscaling::absent)? else {
                return Ok(None);
            };
            let enough = page.activities().iter().any(|activity| ends_the_search(activity, since));
            activities.extend(page.activities.into_iter().flatten());
            if enough || !cursor.advance(ACTION, page.next_token)? {
                return Ok(last_failure(&activities, since));
            }
        }
    }
}

fn started(activity: &Activity) -> i64 {
    activity.start_time().map_or(0, |time| time.secs())
}

fn is_launch(activity: &Activity) -> bool {
    activity.description().is_some_and(|text| text.starts_with("Launching a new EC2 instance"))
}

/// Whether no later activity in the list matters. AWS lists running activities first, then finished ones newest first.
fn ends_the_search(activity: &Activity, since: Timestamp) -> bool {
    use ScalingActivityStatusCode::{Cancelled, Failed, Successful};
    let finished = matches!(activity.status_code(), Some(Successful | Failed | Cancelled));
    finished && (is_launch(activity) || started(activity) < since.as_second())
}

fn last_failure(activities: &[Activity], since: Timestamp) -> Option<LaunchFailure> {
    let launches = activities.iter().filter(|activity| is_launch(activity));
    // Of those that began at once, the first in the list is the newest.
    let last = launches.rev().max_by_key(|activity| activity.start_time());
    let last = last.filter(|last| started(last) >= since.as_second())?;
    matches!(last.status_code()?, ScalingActivityStatusCode::Failed | ScalingActivityStatusCode::Cancelled).then(|| {
        let message = last.status_message().or(last.description()).unwrap_or_default().to_owned();
        LaunchFailure { no_capacity: tells_of_no_capacity(&message), message }
    })
}

#[cfg(test)]
mod tests {
    use aws_smithy_types::DateTime;

    use super::*;

    fn launch(at: i64, status: &str, message: &str) -> Activity {
        let activity = Activity::builder().description("Launching a new EC2 instance.  Status Reason: ...");
        activity.start_time(DateTime::from_secs(at)).status_code(status.into()).status_message(message).build()
    }

    #[test]
    fn only_the_latest_launch_counts_and_only_if_it_is_recent() {
        let since = Timestamp::from_second(10).unwrap();
        assert_eq!(last_failure(&[launch(30, "Successful", ""), launch(20, "Failed", "no")], since), None);
        assert_eq!(last_failure(&[launch(5, "Failed", "no")], since), None);
        let failure = last_failure(&[launch(20, "Successful", ""), launch(30, "Cancelled", "KMS key")], since);
        assert_eq!(failure, Some(LaunchFailure { message: "KMS key".into(), no_capacity: false }));
    }

    #[test]
    fn a_shortage_is_told_from_a_broken_version() {
        let is_shortage = |it| last_failure(&[launch(1, "Failed", it)], Timestamp::UNIX_EPOCH).unwrap().no_capacity;
        for message in [
            "We currently do not have sufficient m7i.large capacity in the Availability Zone you requested",
            "The requested reservation does not have sufficient compatible and available capacity for this request.",
            "There are not enough free addresses in subnet 'subnet-1' to satisfy the requested number of instances.",
            "Your requested instance type (p5.48xlarge) is not supported in your requested Availability Zone (us-east-1e).",
            "Could not launch Spot Instances. MaxSpotInstanceCountExceeded - Max spot instance count exceeded.",
        ] {
            assert!(is_shortage(message), "{message}");
        }
        for message in
            ["The key pair 'admin' does not exist.", "The requested configuration is currently not supported."]
        {
            assert!(!is_shortage(message), "{message}");
        }
    }
}
