//! Each node's state, worked out afresh in every step.

use super::marks::Stage;
use super::state::NodeState;
use super::turn::{Member, Turn};
use crate::model::live::Lifecycle;

impl Turn<'_> {
    pub fn state(&self, member: &Member<'_>) -> NodeState {
        let (id, memory) = (member.id(), &self.memory);
        if let Some(drain) = memory.drains.get(id) {
            return if drain.emptied_at.is_some() { NodeState::Settling } else { NodeState::Draining };
        }
        if self.is_set_aside(member) {
            return NodeState::Staying;
        }
        let goes = member.wanted && !memory.skipped.contains_key(id);
        let goes_now = goes && memory.ending.is_none();
        let ours = memory.claimed.contains(id) || member.stage().is_some();
        // A shrink has no surge, and takes a node that a rollout left in Standby like any other.
        let surges = self.replacement().is_some();
        if surges && !memory.not_returned.contains(id) {
            if member.stage() == Some(Stage::Returning) && !memory.returned.contains(id) {
                return NodeState::Returning;
            }
            if member.in_standby() && ours {
                return if goes_now { NodeState::Standby } else { NodeState::Returning };
            }
            // An `EnterStandby` whose reply was lost may have succeeded, so complete the surge before undoing it.
            let unsure = memory.written.maybe_in_standby.contains(id);
            if member.state == Lifecycle::InService && memory.claimed.contains(id) && (goes_now || unsure) {
                return NodeState::Marked;
            }
        }
        match (member.wanted, goes && !memory.not_returned.contains(id)) {
            (false, _) => NodeState::Staying,
            (true, true) => NodeState::Outdated,
            (true, false) => NodeState::Skipped,
        }
    }
}
