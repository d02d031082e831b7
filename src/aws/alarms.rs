//! CloudWatch alarms, which checks read.

use async_trait::async_trait;
use aws_sdk_cloudwatch::operation::describe_alarms::DescribeAlarmsOutput;
use aws_sdk_cloudwatch::types::AlarmType;

use super::Aws;
use super::call::required;
use crate::model::check::Alarm;
use crate::ports::{Alarms, Result};

const ACTION: &str = "cloudwatch:DescribeAlarms";

#[async_trait]
impl Alarms for Aws {
    async fn alarm(&self, name: &str) -> Result<Option<Alarm>> {
        // Composite alarms are left out unless they are asked for.
        let request = self.cloudwatch.client.describe_alarms().alarm_names(name);
        let request = request.alarm_types(AlarmType::MetricAlarm).alarm_types(AlarmType::CompositeAlarm);
        let split = |page: DescribeAlarmsOutput| {
            let metric = page.metric_alarms.into_iter().flatten();
            let composite = page.composite_alarms.into_iter().flatten();
            let all = (metric.map(|it| (it.alarm_name, it.state_value, it.state_reason)))
                .chain(composite.map(|it| (it.alarm_name, it.state_value, it.state_reason)));
            (Some(all.collect()), page.next_token)
        };
        let found = self.cloudwatch.list(ACTION, |token| request.clone().set_next_token(token).send(), split).await?;
        let Some((_, state, reason)) = found.into_iter().find(|(found, ..)| found.as_deref() == Some(name)) else {
            return Ok(None);
        };
        let state = required(ACTION, "StateValue", state)?.as_str().to_owned();
        Ok(Some(Alarm { state, reason: reason.unwrap_or_default() }))
    }
}
