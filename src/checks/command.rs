//! A command as a check.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe::Receiver;
use tokio::process::Command;
use tokio::time::timeout;

use super::environment::Inherited;
use super::{Obstacle, Question, Setting, program, with_words};
use crate::model::check::{Answer, Check};
use crate::model::ids::PoolName;
use crate::model::words;

/// How much of the end of the output is kept.
const KEPT: usize = 16 << 10;
/// For the rest of the output, in case a process has left the group and holds the pipe open.
const LAST_WORDS_WITHIN: Duration = Duration::from_millis(200);

pub async fn run(
    setting: &Setting<'_>,
    check: &Check,
    words: &[String],
    pool: &PoolName,
    question: &Question<'_>,
) -> Result<Answer, Obstacle> {
    let program = program::find(setting, check, words, pool)?;
    let inherited = Inherited::of(setting, check).await?;
    let mut command = Command::new(&program.path);
    command.args(words.iter().skip(1)).current_dir(&program.folder).env_clear();
    command.envs(&inherited.variables).env("PWD", &program.folder);
    command.envs(question.facts.iter().map(|(name, value)| (format!("POOLWRIGHT_{}", name.to_uppercase()), value)));

    let mut output = Tail::default();
    let ended = finish(command, check.timeout, &mut output).await;
    let said = inherited.secrets.end_of(&output.text());
    Ok(match ended.map(|status| status.map(|it| (it.code(), it.signal()))) {
        Ok(Some((Some(0), _))) => Answer::Passed,
        // A shell's codes for a program that it could not start.
        Ok(Some((Some(code @ (126 | 127)), _))) => Answer::Unknown(with_words(format!("exit code {code}"), &said)),
        Ok(Some((Some(code), _))) => Answer::Failed(with_words(format!("exit code {code}"), &said)),
        Ok(Some((None, signal))) => {
            Answer::Unknown(with_words(format!("ended by signal {}", signal.unwrap_or_default()), &said))
        }
        Ok(None) => {
            Answer::Unknown(with_words(format!("still running after {}", words::span(check.timeout.as_secs())), &said))
        }
        Err(cause) => Answer::Unknown(format!("could not be run: {cause}")),
    })
}

/// `None` if it was still running after `patience`. Nothing that it started is left running.
async fn finish(mut command: Command, patience: Duration, output: &mut Tail) -> io::Result<Option<ExitStatus>> {
    let (reader, writer) = io::pipe()?;
    command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer).process_group(0).kill_on_drop(true);
    let mut pipe = Receiver::from_owned_fd(reader.into())?;
    let mut child = command.spawn()?;
    // It holds the pipe's writing ends.
    drop(command);
    let group = Group(child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)));
    let ended = async {
        tokio::select! {
            status = child.wait() => status,
            () = output.read(&mut pipe) => child.wait().await,
        }
    };
    let ended = timeout(patience, ended).await;
    drop(group);
    let _ = timeout(LAST_WORDS_WITHIN, output.read(&mut pipe)).await;
    ended.ok().transpose()
}

/// A process group, which is killed on drop.
struct Group(Option<Pid>);

impl Drop for Group {
    fn drop(&mut self) {
        // It fails when nothing is left of the group.
        let _ = self.0.map(|group| kill_process_group(group, Signal::KILL));
    }
}

#[derive(Default)]
struct Tail {
    bytes: Vec<u8>,
    is_cut: bool,
}

impl Tail {
    async fn read(&mut self, pipe: &mut Receiver) {
        let mut chunk = vec![0; KEPT];
        while let Ok(length @ 1..) = pipe.read(&mut chunk).await {
            self.bytes.extend_from_slice(&chunk[..length]);
            let excess = self.bytes.len().saturating_sub(KEPT);
            self.is_cut |= excess > 0;
            self.bytes.drain(..excess);
        }
    }

    /// Without the word that was cut, which may be the end of a secret.
    fn text(&self) -> String {
        let text = String::from_utf8_lossy(&self.bytes);
        let whole = if self.is_cut { text.split_once(char::is_whitespace).map_or("", |it| it.1) } else { &text };
        whole.to_owned()
    }
}
