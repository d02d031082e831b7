//! CloudWatch, which speaks CBOR.

use serde_json::json;

use super::on_moto::start;
use super::script::{Reply, scripted};
use crate::ports::{Alarms, ErrorKind};

#[tokio::test]
async fn metric_and_composite_alarms_are_read_by_their_whole_name() {
    let (aws, _, moto) = start();
    let metric = json!({"AlarmName": "5xx", "EvaluationPeriods": 1, "ComparisonOperator": "GreaterThanThreshold"});
    moto.call("cloudwatch", "PutMetricAlarm", metric);
    moto.call("cloudwatch", "PutCompositeAlarm", json!({"AlarmName": "any thing", "AlarmRule": "ALARM(5xx)"}));
    let state = async |name| aws.alarm(name).await.unwrap().map(|it| it.state);
    assert_eq!(state("5xx").await.unwrap(), "INSUFFICIENT_DATA");
    for (name, wanted) in [("5xx", "OK"), ("any thing", "ALARM"), ("any thing", "OK")] {
        moto.call("cloudwatch", "SetAlarmState", json!({"AlarmName": name, "StateValue": wanted, "StateReason": "r"}));
        assert_eq!(state(name).await.unwrap(), wanted);
    }
    assert_eq!(state("5").await, None);

    moto.fail("DescribeAlarms", 2, "Throttling", "Rate exceeded");
    assert_eq!(state("5xx").await.unwrap(), "OK");
    moto.deny("DescribeAlarms");
    assert_eq!(aws.alarm("5xx").await.unwrap_err().kind, ErrorKind::Denied);
}

#[tokio::test(start_paused = true)]
async fn a_reply_that_is_not_from_cloudwatch_is_not_a_missing_alarm() {
    for body in ["", "<html>Sign in</html>", "{}"] {
        let (aws, _) = scripted([Reply::Http(200, body.to_owned())]);
        assert_eq!(aws.alarm("5xx").await.unwrap_err().kind, ErrorKind::Unavailable, "{body}");
    }
}
