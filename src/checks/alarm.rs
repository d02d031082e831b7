//! A CloudWatch alarm as a check.

use super::secrets::Secrets;
use super::{Obstacle, Setting, with_words};
use crate::model::check::{Alarm, Answer, one_line};
use crate::ports::ErrorKind;

pub async fn ask(setting: &Setting<'_>, name: &str) -> Result<Answer, Obstacle> {
    let shown = |text: &str| Secrets::of(setting).start_of(text);
    let alarm = format!("alarm {}", one_line(name, 255));
    match setting.alarms.alarm(name).await {
        Ok(Some(Alarm { state, reason })) => {
            let said = with_words(format!("{alarm} is in the state {}", shown(&state)), &shown(&reason));
            Ok(match state.as_str() {
                "OK" => Answer::Passed,
                "ALARM" => Answer::Failed(said),
                _ => Answer::Unknown(said),
            })
        }
        Ok(None) => Err(Obstacle {
            what: format!("there is no {alarm} in {}", setting.region),
            hint: "name a metric or composite alarm of the file's account; a composite one shows only to \
                   cloudwatch:DescribeAlarms on `*`",
        }),
        Err(error) if error.kind == ErrorKind::Denied => Err(Obstacle {
            what: shown(&error.to_string()),
            hint: "give the role what `poolwright permissions apply-policy` prints for this file",
        }),
        Err(error) => Ok(Answer::Unknown(shown(&error.to_string()))),
    }
}
