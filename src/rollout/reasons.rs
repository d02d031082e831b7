//! What a job waits for and why it skips a node, as typed reasons with their messages.

use std::fmt::{self, Display, Formatter};
use std::time::Duration;

use super::End;
use crate::model::check::When;
use crate::model::cluster::PodId;
use crate::model::error_type::ErrorType;
use crate::model::holdup::{Holdup, Holdups};
use crate::model::ids::PoolName;
use crate::model::words;
use crate::model::workload::WorkloadId;

/// Displayed after the words "waiting for".
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Wait {
    Launch {
        count: usize,
        failure: Option<String>,
    },
    LaunchUnderRaisedMax {
        raised: u32,
        own: u32,
    },
    Node(String, Lack),
    OtherHealthyTarget(String),
    Room(String, NoRoom),
    OtherPools,
    Drain(String, Vec<Blocker>),
    Workload(Shortfall),
    Detach {
        node: String,
        volumes: Vec<String>,
    },
    Deregistration {
        node: String,
        delay: Duration,
    },
    Soak(Duration),
    Check(Unpassed),
    /// A pool with the same `BeforeDrain` check goes first.
    SharedCheck(PoolName),
    /// The pool has too few nodes to give a replacement up.
    Capacity,
    NewSizes,
    Protection(usize),
    ProtectionLifted,
    /// An earlier run's write may not show yet.
    ReadsToCatchUp,
}

/// A team's own check that has not passed, with what it last said.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unpassed {
    pub name: String,
    pub when: When,
    pub node: String,
    pub answer: Option<String>,
}

/// What one node or instance has yet to do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Lack {
    Join,
    JoinOrLeave,
    Ready,
    ReadyOrDead,
    ReadyPods,
    Schedulable,
    StartupTaint(String),
    Label(String),
    Resource(String),
    DaemonSet { namespace: String, name: String },
    HealthyTarget,
    InService,
    Standby,
    RemovalByAutoscaler,
    UpdateInPlace,
    Cordon,
    Termination,
    Shutdown,
}

/// Why a pod is still on its node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Blocker {
    Annotated(PodId, String),
    NoController(PodId),
    EmptyDir(PodId),
    WouldFailJob(PodId),
    RunsToCompletion(PodId),
    DrainRule(PodId),
    /// The pods of a lower `order` are not Ready elsewhere yet.
    Order(PodId),
    Budget {
        pod: PodId,
        budget: String,
    },
    Budgets {
        pod: PodId,
        budgets: Vec<String>,
    },
    /// Evicting the pod would leave its workload with too few Ready pods, though no PodDisruptionBudget forbids it.
    CannotSpare {
        pod: PodId,
        workload: WorkloadId,
        ready: u32,
        size: u32,
    },
    Refused(PodId, String),
    PoolIsShort,
    OnlyPod(PodId),
    /// An ordered StatefulSet would not recreate the first pod until the second is Ready.
    Behind(PodId, PodId),
    NoRoom(NoRoom),
    /// The pod that takes its place is not Ready yet.
    Surged(PodId),
    Stopping(PodId),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NoRoom {
    pub pod: PodId,
    pub why: String,
    pub kind: NoRoomKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NoRoomKind {
    /// The pod can only run on its current node.
    TiedToNode,
    /// A node in another zone than the last launch might do.
    Zonal,
    Other,
}

/// A workload that is not back at the Ready count which it had.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shortfall {
    pub workload: WorkloadId,
    pub ready: u32,
    /// The surged pods, which keep serving meanwhile.
    pub surged: u32,
    pub target: u32,
    pub cause: Cause,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Cause {
    NotCreated,
    /// With the scheduler's reason, if it has tried.
    Unscheduled(PodId, Option<String>),
    NotReady {
        pod: PodId,
        node: String,
    },
}

/// Why a node that has to go is left serving.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Obstacle {
    NoRoom(String, NoRoom),
    TimedOut(Wait),
    /// How a team's own check failed.
    Check(String),
}

impl Obstacle {
    pub fn error_type(&self) -> ErrorType {
        match self {
            Self::NoRoom(..) => ErrorType::Other,
            Self::TimedOut(_) | Self::Check(_) => ErrorType::BlockedDrain,
        }
    }

    pub fn end(&self) -> End {
        End::Stopped(self.to_string(), self.error_type(), self.holdups())
    }

    pub fn holdups(&self) -> Holdups {
        match self {
            Self::NoRoom(..) => [NO_ROOM].into(),
            Self::TimedOut(wait) => wait.holdups(),
            // The job's memory has its name.
            Self::Check(_) => Holdups::new(),
        }
    }
}

const NO_ROOM: Holdup = Holdup::Obstacle("no room");

impl Wait {
    pub fn holdups(&self) -> Holdups {
        match self {
            Self::Drain(_, blockers) => blockers.iter().filter_map(Blocker::holdup).collect(),
            Self::Room(..) => [NO_ROOM].into(),
            _ => Holdups::new(),
        }
    }
}

impl Blocker {
    /// `None` for a pod that is on its way, or waits only for others.
    fn holdup(&self) -> Option<Holdup> {
        Some(match self {
            Self::Budget { budget, .. } => Holdup::Budget(budget.clone()),
            Self::Budgets { .. } => Holdup::Obstacle("several budgets"),
            Self::Annotated(..) => Holdup::Obstacle("annotation"),
            Self::NoController(_) => Holdup::Obstacle("no controller"),
            Self::EmptyDir(_) => Holdup::Obstacle("emptyDir"),
            Self::WouldFailJob(_) | Self::RunsToCompletion(_) | Self::DrainRule(_) => Holdup::Obstacle("has to finish"),
            Self::CannotSpare { .. } | Self::Behind(..) => Holdup::Obstacle("too few Ready"),
            Self::Refused(..) => Holdup::Obstacle("eviction refused"),
            Self::NoRoom(_) => NO_ROOM,
            Self::Order(_) | Self::OnlyPod(_) | Self::PoolIsShort | Self::Surged(_) | Self::Stopping(_) => return None,
        })
    }
}

impl Display for Wait {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Launch { count, failure } => {
                write!(f, "the group to launch {}", words::count(count, "instance"))?;
                failure.iter().try_for_each(|why| write!(f, " (the last launch failed: {why})"))
            }
            Self::LaunchUnderRaisedMax { raised, own } => {
                write!(f, "a launch under a maxSize of {raised}, which goes back to {own} afterwards")
            }
            Self::Node(node, lack) => write!(f, "{node} {lack}"),
            Self::OtherHealthyTarget(node) => write!(
                f,
                "a healthy target besides {node} (Standby would take the only one out of the load balancer; raise \
                 minSize to 2)"
            ),
            Self::Room(node, why) => write!(f, "room for the pods of {node}: {why}"),
            Self::Drain(node, blockers) => write!(f, "{node} to drain: {}", words::some_of(blockers)),
            Self::Workload(shortfall) => shortfall.fmt(f),
            Self::Detach { node, volumes } => write!(f, "{node} to detach {}", words::some_of(volumes)),
            Self::Deregistration { node, delay } => {
                write!(f, "load balancers to stop sending to {node} ({})", words::span(delay.as_secs()))
            }
            Self::Soak(soak) => write!(f, "the canary to stay well for {}", words::span(soak.as_secs())),
            Self::Check(Unpassed { name, when, node, answer }) => {
                write!(f, "check {name} ({when:?}) to pass for {node}")?;
                answer.iter().try_for_each(|answer| write!(f, ": {answer}"))
            }
            Self::SharedCheck(pool) => write!(f, "a drain in pool {pool}, which has the same BeforeDrain check"),
            Self::Capacity => f.write_str("the pool to have enough Ready nodes to give a replacement up"),
            Self::OtherPools => f.write_str("the other pools to finish"),
            Self::NewSizes => f.write_str("the group to take its new sizes"),
            Self::Protection(count) => write!(f, "{} to be protected from scale-in", words::count(count, "instance")),
            Self::ProtectionLifted => f.write_str("our scale-in protection to be lifted"),
            Self::ReadsToCatchUp => f.write_str("the group to show the last writes to it"),
        }
    }
}

impl Display for Lack {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Join => f.write_str("to join the cluster"),
            Self::JoinOrLeave => f.write_str("to join or to leave"),
            Self::Ready => f.write_str("to be Ready"),
            Self::ReadyOrDead => f.write_str("to be Ready again, or to count as dead after readyTimeout"),
            Self::ReadyPods => f.write_str("to start its pods"),
            Self::Schedulable => f.write_str("to be uncordoned"),
            Self::StartupTaint(key) => write!(f, "to lose the taint {key}"),
            Self::Label(key) => write!(f, "to get the label {key}"),
            Self::Resource(name) => write!(f, "to offer {name}"),
            Self::DaemonSet { namespace, name } => write!(f, "to run a Ready pod of DaemonSet {namespace}/{name}"),
            Self::HealthyTarget => f.write_str("to be healthy in the group's load balancers"),
            Self::InService => f.write_str("to be in service"),
            Self::Standby => f.write_str("to reach Standby"),
            Self::RemovalByAutoscaler => f.write_str("to be removed by cluster-autoscaler"),
            Self::UpdateInPlace => f.write_str("to be uncordoned: Bottlerocket's update operator may be updating it"),
            Self::Cordon => f.write_str("to be cordoned"),
            Self::Termination => f.write_str("to be terminated"),
            Self::Shutdown => f.write_str("to finish terminating"),
        }
    }
}

impl Display for Blocker {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Annotated(pod, annotation) => write!(f, "pod {pod} is annotated {annotation}"),
            Self::NoController(pod) => write!(f, "pod {pod} has no controller to make it again (see rollout.barePods)"),
            Self::EmptyDir(pod) => write!(f, "pod {pod} would lose its emptyDir (see rollout.emptyDirPods)"),
            Self::WouldFailJob(pod) => write!(f, "pod {pod} has to finish, since an eviction would fail its Job"),
            Self::RunsToCompletion(pod) => {
                write!(f, "pod {pod} has to finish, since it may not be run again (see rollout.drainRules)")
            }
            Self::DrainRule(pod) => write!(f, "pod {pod} has to end by itself (see rollout.drainRules)"),
            Self::Order(pod) => write!(f, "pod {pod} waits for the pods before it (see rollout.drainRules)"),
            Self::Budget { pod, budget } => write!(f, "budget {budget} allows no disruption of pod {pod}"),
            Self::Budgets { pod, budgets } => {
                write!(f, "pod {pod} is under more than one budget: {}", words::some_of(budgets))
            }
            Self::CannotSpare { pod, workload, ready, size } => {
                write!(f, "{workload} has {ready} of {size} pods Ready, and cannot spare pod {pod}")
            }
            Self::Refused(pod, answer) => write!(f, "pod {pod} cannot be evicted: {answer}"),
            Self::OnlyPod(pod) => {
                write!(f, "pod {pod} is its workload's only one, and goes once the others have moved")
            }
            Self::Behind(pod, other) => write!(f, "pod {pod} would not be made again before pod {other} is Ready"),
            Self::PoolIsShort => f.write_str("the pool has lost a node, and cannot spare this one"),
            Self::NoRoom(why) => why.fmt(f),
            Self::Surged(pod) => write!(f, "pod {pod} serves until the pod that takes its place is Ready"),
            Self::Stopping(pod) => write!(f, "pod {pod} is stopping"),
        }
    }
}

impl Display for NoRoom {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "pod {} would fit on no other node: {}", self.pod, self.why)
    }
}

impl Display for Shortfall {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Self { workload, ready, surged, target, cause } = self;
        match surged {
            0 => write!(f, "{workload}, with {ready} of {target} pods Ready: ")?,
            _ => write!(f, "{workload}, on {} meanwhile: ", words::count(surged, "old pod"))?,
        }
        match cause {
            Cause::NotCreated => f.write_str("a pod has yet to be created"),
            Cause::Unscheduled(pod, why) => {
                write!(f, "pod {pod} has yet to be scheduled")?;
                why.iter().try_for_each(|why| write!(f, " ({why})"))
            }
            Cause::NotReady { pod, node } => write!(f, "pod {pod} is not Ready on {node}"),
        }
    }
}

impl Display for Obstacle {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoRoom(node, why) => write!(f, "{node} was not drained: {why}"),
            Self::TimedOut(wait @ Wait::Workload(Shortfall { cause: Cause::NotCreated, .. })) => {
                write!(
                    f,
                    "gave up waiting for {wait} (its controller's events may name a quota or an admission policy)"
                )
            }
            Self::TimedOut(wait) => write!(f, "gave up waiting for {wait}"),
            Self::Check(why) => f.write_str(why),
        }
    }
}
