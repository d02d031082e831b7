//! Standard output for `status --watch`: a picture that is redrawn, or lines that are added.

use std::io::{self, IsTerminal, Write};
use std::os::fd::AsFd;

use tokio::io::Interest;
use tokio::net::unix::pipe::Sender;

use crate::cli::args::Output;
use crate::model::status::ClusterStatus;
use crate::render::live::{self, Row};

/// A cluster's last status, and why there is no newer one.
pub struct Picture {
    pub status: ClusterStatus,
    pub trouble: Option<String>,
}

#[derive(serde::Serialize)]
struct JsonLine<'a> {
    time: &'a str,
    #[serde(flatten)]
    status: &'a ClusterStatus,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<&'a str>,
}

pub enum Screen {
    /// What is drawn, and the rows and columns that it was drawn for.
    Terminal(Vec<String>, (u16, u16)),
    /// What was last said of each cluster.
    Lines(Vec<Vec<Row>>),
    Json(Vec<(ClusterStatus, Option<String>)>),
}

impl Screen {
    pub fn new(output: Output) -> Self {
        let redraws = io::stdout().is_terminal() && std::env::var_os("TERM").is_none_or(|term| term != "dumb");
        match output {
            Output::Json => Self::Json(Vec::new()),
            _ if redraws => Self::Terminal(Vec::new(), (0, 0)),
            _ => Self::Lines(Vec::new()),
        }
    }

    /// Writes nothing if nothing has changed.
    pub fn show(&mut self, pictures: &[Picture]) -> io::Result<()> {
        let time = jiff::Timestamp::now().strftime("%Y-%m-%dT%H:%M:%SZ").to_string();
        let rows = pictures.iter().map(|it| live::rows(&it.status, it.trouble.as_deref()));
        let mut text = String::new();
        match self {
            Self::Terminal(drawn, size) => text = redraw(drawn, size, &rows.flatten().collect::<Vec<_>>()),
            Self::Lines(said) => {
                said.resize(pictures.len(), Vec::new());
                for ((before, now), picture) in said.iter_mut().zip(rows).zip(pictures) {
                    let cluster = crate::render::escape::line(&picture.status.cluster);
                    let lead = if pictures.len() > 1 { format!("{time} [{cluster}]") } else { time.clone() };
                    text.extend(live::news(before, &now).iter().map(|line| format!("{lead} {line}\n")));
                    *before = now;
                }
            }
            Self::Json(said) => {
                let now = Vec::from_iter(pictures.iter().map(|it| (it.status.clone(), it.trouble.clone())));
                for (_, (status, trouble)) in now.iter().enumerate().filter(|(place, it)| said.get(*place) != Some(it))
                {
                    text +=
                        &(serde_json::to_string(&JsonLine { time: &time, status, error: trouble.as_deref() })? + "\n");
                }
                *said = now;
            }
        }
        let mut stdout = io::stdout().lock();
        stdout.write_all(text.as_bytes())?;
        stdout.flush()
    }
}

/// No line wraps and the last row stays free, so the cursor can always go back to the first line.
fn redraw(drawn: &mut Vec<String>, size: &mut (u16, u16), rows: &[Row]) -> String {
    let now @ (height, width) = console::Term::stdout().size();
    let cut = |line: &String| console::truncate_str(line, usize::from(width).max(2) - 1, "…").into_owned();
    let lines = Vec::from_iter(live::screen(rows, usize::from(height).max(2) - 1).iter().map(cut));
    let back = match drawn.len() {
        _ if lines == *drawn && now == *size => return String::new(),
        0 => String::new(),
        // A terminal that is resized may wrap the old lines anew.
        _ if now != *size => "\x1b[H".to_owned(),
        count => format!("\r\x1b[{count}A"),
    };
    let body: String = lines.iter().map(|line| format!("{line}\x1b[K\n")).collect();
    (*drawn, *size) = (lines, now);
    format!("{back}{body}\x1b[J")
}

/// Ends when standard output is a pipe whose reader has gone, though there may be nothing to write for hours.
pub async fn reader_gone() {
    // The checked constructor would make writes non-blocking, for every process that shares the pipe.
    if let Ok(stdout) = io::stdout().as_fd().try_clone_to_owned().and_then(Sender::from_owned_fd_unchecked)
        && stdout.ready(Interest::ERROR).await.is_ok()
    {
        return;
    }
    std::future::pending().await
}
