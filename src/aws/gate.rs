//! How many calls one service gets at once: fewer when it throttles, more again while it does not.

use std::sync::{Mutex, MutexGuard, PoisonError};

use tokio::sync::{Semaphore, SemaphorePermit};

pub struct Gate {
    slots: Semaphore,
    widest: usize,
    state: Mutex<State>,
}

struct State {
    width: usize,
    /// Calls that went through since the width last changed.
    streak: usize,
}

/// The right to have one call in flight.
pub struct Slot<'a> {
    gate: &'a Gate,
    permit: Option<SemaphorePermit<'a>>,
}

impl Gate {
    pub fn new(width: usize) -> Self {
        Self { slots: Semaphore::new(width), widest: width, state: Mutex::new(State { width, streak: 0 }) }
    }

    pub async fn enter(&self) -> Slot<'_> {
        // Acquiring fails only on a closed semaphore, and this one is never closed.
        Slot { gate: self, permit: self.slots.acquire().await.ok() }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Slot<'_> {
    /// Gives the slot back. A gate's width of these in a row opens one more.
    pub fn passed(self) {
        let mut state = self.gate.state();
        if state.width < self.gate.widest {
            state.streak += 1;
            if state.streak >= state.width {
                *state = State { width: state.width + 1, streak: 0 };
                self.gate.slots.add_permits(1);
            }
        }
    }

    /// Closes the slot, unless it is the last.
    pub fn throttled(self) {
        let mut state = self.gate.state();
        state.streak = 0;
        if let Some(permit) = self.permit.filter(|_| state.width > 1) {
            state.width -= 1;
            permit.forget();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn throttling_narrows_a_gate_to_one_and_success_restores_it() {
        let gate = Gate::new(4);
        for expected in [3, 2, 1, 1] {
            gate.enter().await.throttled();
            assert_eq!(gate.slots.available_permits(), expected);
        }
        for expected in [2, 2, 3, 3, 3, 4, 4, 4, 4, 4, 4] {
            gate.enter().await.passed();
            assert_eq!(gate.slots.available_permits(), expected);
        }
    }
}
