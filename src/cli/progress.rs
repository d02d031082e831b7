//! Progress on stderr: a live line for each step on a terminal, plain lines anywhere else.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};

use super::ui::Ui;
use crate::model::ids::PoolName;
use crate::ports::{Event, Progress};
use crate::render::escape::line;
use crate::render::text::{self, BOLD};

const REDRAW: Duration = Duration::from_millis(120);

pub struct Lines {
    ui: Ui,
    screen: MultiProgress,
    /// A pool has one step under way at a time.
    running: Mutex<HashMap<PoolName, ProgressBar>>,
}

impl Lines {
    pub fn new(ui: Ui) -> Self {
        Self { ui, screen: MultiProgress::new(), running: Mutex::default() }
    }

    fn print(&self, line: &str) {
        self.screen.suspend(|| self.ui.status(line));
    }

    /// Shows `message` on the pool's live line, or takes that line away.
    fn show(&self, pool: &PoolName, message: Option<String>) {
        let Ok(mut running) = self.running.lock() else { return };
        match message {
            Some(message) => running.entry(pool.clone()).or_insert_with(|| self.spinner()).set_message(message),
            None => running.remove(pool).iter().for_each(ProgressBar::finish_and_clear),
        }
    }

    fn spinner(&self) -> ProgressBar {
        let style = ProgressStyle::with_template("  {spinner} {elapsed:>6} {wide_msg}");
        let bar = self
            .screen
            .add(ProgressBar::new_spinner().with_style(style.unwrap_or_else(|_| ProgressStyle::default_spinner())));
        bar.enable_steady_tick(REDRAW);
        bar
    }
}

impl Progress for Lines {
    fn event(&self, event: Event<'_>) {
        match event {
            Event::Phase(phase) => self.print(&format!("{BOLD}{} {}{BOLD:#}", phase.number(), phase.name())),
            Event::Started(change) if self.ui.animated => self.show(&change.pool, Some(text::step(change))),
            Event::Started(_) => {}
            Event::Node(pool, node, milestone) => {
                let news = line(&format!("{pool}: {node} {}", milestone.words()));
                self.print(&format!("           {news}"));
                // What the live line says that we wait for may have just happened.
                self.show(pool, self.ui.animated.then_some(news));
            }
            Event::Waiting(pool, what) if self.ui.animated => {
                self.show(pool, Some(line(&format!("{pool}: waiting for {what}"))))
            }
            Event::Waiting(pool, what) => self.print(&line(&format!("           {pool}: waiting for {what}"))),
            Event::Warning(pool, what) => self.print(&line(&format!("           {pool}: warning: {what}"))),
            Event::Awaited(change, status) => {
                self.show(&change.pool, None);
                self.print(&text::first_node(change, status));
            }
            Event::Finished(change, status) => {
                self.show(&change.pool, None);
                self.print(&text::result(change, status));
            }
        }
    }
}
