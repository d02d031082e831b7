//! What a webhook hears of a series of runs, each of which starts with no memory of its own.

use std::cell::{Cell, RefCell};
use std::future::pending;
use std::path::Path;

use async_trait::async_trait;

use super::file::{NEW, NEWER, OLD, Pool, SILENT, pool};
use super::site::{Site, wait};
use crate::config::file::Notification;
use crate::config::file::NotificationEvent::{self, Finished, RolledBack, Started, Stopped, WaitingForApproval};
use crate::model::check::Answer;
use crate::model::marks;
use crate::model::milestone::Milestone;
use crate::model::outcome::{Outcome, Report};
use crate::notify::{About, Courier, Local, Message, Notifier};
use crate::plan::{Options, Request};
use crate::ports::{ClusterRead, Groups, Select};
use crate::rollout::plan::brake::Brake;
use crate::testing::trial::Workload;

const HOOK: &str = "notifications: [{urlFromEnv: HOOK}]";
const NOTHING: [NotificationEvent; 0] = [];

#[derive(Clone, Copy, Default, PartialEq)]
enum Mood {
    #[default]
    Takes,
    Refuses,
    Hangs,
}

#[derive(Default)]
struct Inbox {
    mood: Cell<Mood>,
    hands_over: Cell<bool>,
    messages: RefCell<Vec<Message>>,
    warnings: RefCell<Vec<String>>,
}

#[async_trait(?Send)]
impl Courier for &Inbox {
    fn check(&self, _: &Notification) -> Result<(), String> {
        Ok(())
    }

    async fn post(&self, _: &Notification, message: &Message) -> Result<(), String> {
        match self.mood.get() {
            Mood::Takes => self.messages.borrow_mut().push(message.clone()),
            Mood::Refuses => return Err("HTTP 500".to_owned()),
            Mood::Hangs => pending().await,
        }
        Ok(())
    }
}

impl Inbox {
    async fn run(&self, site: &Site, file: &[Pool], options: &Options, stop: impl Future<Output = String>) -> Report {
        self.messages.take();
        let mut notifier = Notifier::new(Local::in_memory(), |it| self.warnings.borrow_mut().push(it.message));
        notifier.courier = Box::new(self);
        let mut run = site.open_with(file, options).await.unwrap();
        run.prepare(None).await.unwrap();
        let about = About::new(&run.target.0, Path::new("my env/prod.yaml"), None, options);
        let stop = async {
            let reason = stop.await;
            if self.hands_over.get() {
                notifier.hand_over();
            }
            reason
        };
        notifier.apply(&about, &mut run, site, stop).await.unwrap()
    }

    fn events(&self) -> Vec<NotificationEvent> {
        self.messages.borrow().iter().map(|message| message.event).collect()
    }

    async fn hears(&self, site: &Site, file: &[Pool]) -> Vec<NotificationEvent> {
        self.run(site, file, &site.options, pending()).await;
        self.events()
    }

    async fn hears_roll(&self, site: &Site, file: &[Pool], request: Request) -> Vec<NotificationEvent> {
        self.run(site, file, &Options { request: Some(request), ..Options::default() }, pending()).await;
        self.events()
    }

    fn last(&self) -> Message {
        self.messages.borrow().last().unwrap().clone()
    }
}

fn web(image: &'static str) -> [Pool; 1] {
    [pool("web", 3, 5).on(image)]
}

async fn start(file: &[Pool]) -> (Site, Inbox) {
    let mut site = Site::busy(file).await;
    site.more = HOOK;
    site.sim.deploy(Workload::new("api", 6).spread("kubernetes.io/hostname"));
    (site, Inbox::default())
}

async fn is_remembered(site: &Site) -> bool {
    site.sim.templates(&Select::All).await.unwrap().iter().any(|it| it.tags.contains_key(marks::NOTIFIED))
}

#[tokio::test(start_paused = true)]
async fn a_blocked_drain_is_told_once_for_each_cause_and_again_after_it_was_mended() {
    let (site, inbox) = start(&web(OLD)).await;
    assert_eq!(inbox.hears(&site, &web(OLD)).await, NOTHING);
    site.sim.add_budget("first", "api", 6);
    assert_eq!(inbox.hears(&site, &web(NEW)).await, [Started, Stopped]);
    let stopped = inbox.last();
    assert!(stopped.reason.contains("budget default/first"), "{stopped:?}");
    assert_eq!(stopped.next_command, "poolwright apply --allow-delete -f 'my env/prod.yaml' --pool web");
    for _ in 0..3 {
        assert_eq!(inbox.hears(&site, &web(NEW)).await, NOTHING);
    }
    site.sim.remove_budget("first");
    site.sim.add_budget("second", "api", 6);
    assert_eq!(inbox.hears(&site, &web(NEW)).await, [Stopped]);

    site.sim.remove_budget("second");
    assert_eq!(inbox.hears(&site, &web(NEW)).await, [Finished]);
    assert_eq!(inbox.hears(&site, &web(NEW)).await, NOTHING);
    assert!(!is_remembered(&site).await);

    site.sim.add_budget("first", "api", 6);
    let all = Request { all: true, ..Request::default() };
    assert_eq!(inbox.hears_roll(&site, &web(NEW), all).await, [Started, Stopped]);
    assert_eq!(inbox.warnings.take(), [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn trouble_that_returns_within_one_rollout_is_told_again() {
    let (site, inbox) = start(&web(OLD)).await;
    site.sim.add_budget("keep", "api", 6);
    assert_eq!(inbox.hears(&site, &web(NEW)).await, [Started, Stopped]);
    site.sim.remove_budget("keep");
    let block_again = async {
        site.until(Milestone::Draining).await;
        site.until(Milestone::Terminated).await;
        site.sim.add_budget("keep", "api", 6);
    };
    assert_eq!(site.during(inbox.hears(&site, &web(NEW)), block_again).await, [Stopped], "{}", site.log());
    assert_eq!(inbox.hears(&site, &web(NEW)).await, NOTHING);
}

#[tokio::test(start_paused = true)]
async fn a_rollback_is_told_once_for_each_try_and_the_pools_that_it_holds_are_not() {
    let file = |image| [pool("web", 2, 4).on(image), pool("other", 1, 2).on(image)];
    let (site, inbox) = start(&file(OLD)).await;
    assert_eq!(inbox.hears(&site, &file(SILENT)).await, [Started, RolledBack]);
    assert_eq!(inbox.last().next_command, "poolwright roll --retry -f 'my env/prod.yaml' --pool web");
    assert_eq!(inbox.hears(&site, &file(SILENT)).await, NOTHING);
    let retry = Request { retry: true, ..Request::default() };
    assert_eq!(inbox.hears_roll(&site, &file(SILENT), retry).await, [Started, RolledBack]);
    assert_eq!(inbox.hears(&site, &file(SILENT)).await, NOTHING);
    assert_eq!(inbox.hears(&site, &file(NEW)).await, [Started, Finished]);
    assert_eq!(inbox.last().summary, "Finished: pools other, web of cluster prod");
}

#[tokio::test(start_paused = true)]
async fn a_wait_for_approval_is_told_once_and_then_its_end() {
    let file = |image| web(image).map(|it| it.rollout("approveAfterCanary: true"));
    let (mut site, inbox) = (Site::busy(&file(OLD)).await, Inbox::default());
    site.more = HOOK;
    assert_eq!(inbox.hears(&site, &file(NEW)).await, [Started, WaitingForApproval]);
    assert_eq!(inbox.last().next_command, "poolwright roll --approve -f 'my env/prod.yaml' --pool web");
    assert_eq!(inbox.hears(&site, &file(NEW)).await, NOTHING);
    let approve = Options { request: Some(Request::default()), approve_all: true, ..Options::default() };
    inbox.run(&site, &file(NEW), &approve, pending()).await;
    assert_eq!(inbox.events(), [Finished], "{}", site.log());

    assert_eq!(inbox.hears(&site, &file(NEWER)).await, [Started, WaitingForApproval]);
    site.brake(&file(NEWER), Brake::Abort, None).await.unwrap();
    let abort = Request { abort: true, ..Request::default() };
    assert_eq!(inbox.hears_roll(&site, &file(NEWER), abort).await, [RolledBack]);
    assert_eq!(inbox.hears(&site, &file(NEWER)).await, NOTHING);
}

#[tokio::test(start_paused = true)]
async fn nothing_is_told_until_the_window_opens() {
    let file = |image| web(image).map(|it| it.rollout("windows: [{start: '14:00', end: '20:00'}]"));
    let (site, inbox) = start(&file(OLD)).await;
    for _ in 0..2 {
        assert_eq!(inbox.hears(&site, &file(NEW)).await, NOTHING);
        wait(3600).await;
    }
    assert_eq!(inbox.hears(&site, &file(NEW)).await, [Started, Finished]);
}

#[tokio::test(start_paused = true)]
async fn what_was_not_delivered_is_sent_by_the_next_run() {
    for mood in [Mood::Refuses, Mood::Hangs] {
        let (site, inbox) = start(&web(OLD)).await;
        for (image, outcome, late) in [(SILENT, Outcome::Stopped, RolledBack), (NEW, Outcome::Applied, Finished)] {
            inbox.mood.set(mood);
            for _ in 0..2 {
                let report = inbox.run(&site, &web(image), &site.options, pending()).await;
                assert!(report.outcome == outcome || report.outcome == Outcome::Unchanged, "{report:?}");
                assert!(inbox.warnings.take().iter().any(|it| it.contains(&format!("{late:?} notification was not"))));
            }
            inbox.mood.set(Mood::Takes);
            assert_eq!(inbox.hears(&site, &web(image)).await, [late]);
            assert_eq!(inbox.hears(&site, &web(image)).await, NOTHING);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_silent_webhook_delays_no_node_and_a_stop_by_seconds_at_most() {
    let mut timelines = Vec::new();
    for mood in [Mood::Takes, Mood::Hangs] {
        let (site, inbox) = start(&web(OLD)).await;
        inbox.mood.set(mood);
        let (began, stopped) = (site.now(), Cell::new(site.now()));
        let signal = async {
            site.until(Milestone::Draining).await;
            stopped.set(site.now());
            "interrupted by SIGTERM".to_owned()
        };
        assert_eq!(inbox.run(&site, &web(NEW), &site.options, signal).await.outcome, Outcome::Stopped);
        assert!(site.now().duration_since(stopped.get()).as_secs() < 5);
        assert_eq!(inbox.events(), if mood == Mood::Takes { vec![Started, Stopped] } else { vec![] });
        timelines.push(site.moments(Milestone::Surged)[0].at.duration_since(began));
    }
    assert_eq!(timelines[0], timelines[1]);
}

#[tokio::test(start_paused = true)]
async fn a_run_that_is_killed_is_not_announced_again() {
    let (site, inbox) = start(&web(OLD)).await;
    let file = web(NEW);
    tokio::select! {
        heard = inbox.hears(&site, &file) => panic!("{heard:?}"),
        () = site.until(Milestone::Draining) => assert_eq!(inbox.events(), [Started]),
    }
    assert_eq!(inbox.hears(&site, &file).await, [Finished]);
    site.assert_settled(&file).await;
}

#[tokio::test(start_paused = true)]
async fn a_file_with_no_template_remembers_on_the_lease() {
    let (mut site, inbox) = (Site::new(&[pool("gone", 0, 1)]).await, Inbox::default());
    site.apply(&[]).await;
    site.more = "notifications: [{urlFromEnv: HOOK, events: [Stopped, Finished]}]\n\
        discover: [{name: prod-legacy, rollout: {}}]";
    let legacy = site.sim.add_group("prod-legacy", 2, 4);
    site.sim.edit_group(&legacy, |group| _ = group.spec.suspended_processes.insert("AZRebalance".into()));
    site.sim.deploy(Workload::new("api", 4).spread("kubernetes.io/hostname"));
    site.sim.add_budget("keep", "api", 4);
    site.sim.repoint(&legacy, NEW);
    assert_eq!(inbox.hears(&site, &[]).await, [Stopped]);
    assert_eq!(inbox.hears(&site, &[]).await, NOTHING);
    site.sim.remove_budget("keep");
    assert_eq!(inbox.hears(&site, &[]).await, [Finished]);
    assert_eq!(site.sim.lease("poolwright").await.unwrap().notified, "");
}

#[tokio::test(start_paused = true)]
async fn a_closed_check_is_told_once_whatever_it_says_and_another_check_is_news() {
    let checks = "checks: [{name: a, when: [BeforeDrain], command: [ask], timeout: 1m}]";
    let file = |image, name| web(image).map(|it| it.rollout(&checks.replace("a,", name)));
    let (site, inbox) = start(&file(OLD, "lag,")).await;
    for (said, heard) in [("3 partitions are behind", &[Started, Stopped][..]), ("budget a/b is gone", &[])] {
        site.script.answer(move |_| Answer::Failed(said.to_owned()));
        assert_eq!(inbox.hears(&site, &file(NEW, "lag,")).await, heard);
    }
    assert_eq!(inbox.hears(&site, &file(NEW, "quorum,")).await, [Started, Stopped]);
    site.script.pass();
    assert_eq!(inbox.hears(&site, &file(NEW, "quorum,")).await, [Finished]);
}

#[tokio::test(start_paused = true)]
async fn what_a_check_says_decides_neither_the_next_command_nor_a_repeat() {
    let checks = "checks: [{name: lag, when: [BeforeDrain], command: [ask], timeout: 1m}]";
    let file = |image| web(image).map(|it| it.rollout(checks));
    let (site, inbox) = start(&file(OLD)).await;
    site.script.answer(|_| Answer::Failed("try `poolwright roll --retry`".to_owned()));
    assert_eq!(inbox.hears(&site, &file(NEW)).await, [Started, Stopped]);
    assert!(inbox.last().next_command.starts_with("poolwright apply "), "{:?}", inbox.last());
    site.script.answer(|_| Answer::Failed("behind".to_owned()));
    assert_eq!(inbox.hears(&site, &file(NEW)).await, NOTHING);
}

#[tokio::test(start_paused = true)]
async fn each_obstacle_to_a_drain_is_told_once() {
    let held = || Workload::new("held", 1);
    for workload in [held().bare(), held().do_not_evict(), held().local_volume()] {
        let (site, inbox) = start(&web(OLD)).await;
        site.pin("web", 0, workload);
        assert_eq!(inbox.hears(&site, &web(NEW)).await, [Started, Stopped], "{}", site.log());
        assert_eq!(inbox.hears(&site, &web(NEW)).await, NOTHING, "{}", site.log());
    }
}

#[tokio::test(start_paused = true)]
async fn a_drain_that_cost_pods_is_told_once_and_asks_for_a_retry_until_the_file_changes() {
    let (site, inbox) = start(&web(OLD)).await;
    wait(60).await;
    site.sim.refuse_new_pods(true);
    assert_eq!(inbox.hears(&site, &web(NEW)).await, [Started, Stopped], "{}", site.log());
    assert!(inbox.last().next_command.starts_with("poolwright roll --retry "), "{:?}", inbox.last());
    assert_eq!(inbox.hears(&site, &web(NEW)).await, NOTHING, "{}", site.log());
    assert_eq!(inbox.hears(&site, &web(OLD)).await.last(), Some(&Stopped), "{}", site.log());
    assert!(inbox.last().next_command.starts_with("poolwright apply "), "{:?}", inbox.last());
}

#[tokio::test(start_paused = true)]
async fn a_refused_deletion_is_told_once_with_the_flag_that_allows_it() {
    let (mut site, inbox) = start(&[pool("web", 3, 5).on(OLD), pool("gone", 0, 1)]).await;
    site.options.allow_delete = false;
    assert_eq!(inbox.hears(&site, &web(OLD)).await, [Stopped]);
    assert_eq!(inbox.last().next_command, "poolwright apply --allow-delete -f 'my env/prod.yaml' --pool gone");
    assert_eq!(inbox.hears(&site, &web(OLD)).await, NOTHING);
}

#[tokio::test(start_paused = true)]
async fn a_run_that_gives_way_to_another_has_not_stopped() {
    let (site, inbox) = start(&web(OLD)).await;
    inbox.hands_over.set(true);
    let successor = async {
        site.until(Milestone::Draining).await;
        "revision 2 takes over".to_owned()
    };
    assert_eq!(inbox.run(&site, &web(NEW), &site.options, successor).await.outcome, Outcome::Stopped);
    assert_eq!(inbox.events(), [Started]);
    assert_eq!(inbox.hears(&site, &web(NEW)).await, [Finished]);
}
