"""What a surge and its undoing rest on: `src/rollout/surge.rs`, `returning.rs` and `max_size.rs`."""

import time

from .account import SuiteError, code_of, listed
from .checks import Bench, DoesNotHoldError, checks_of, expect
from .group import Group, View, refusal
from .sweep import GROUP_TAG

# `LAUNCH_BEGINS_WITHIN` in `src/rollout/max_size.rs`.
LAUNCH_BEGINS_WITHIN = 60


def launches(bench: Bench, group: Group, old: str) -> bool:
    """Whether the group lists another instance in time."""
    if bench.account.within(bench.account.pace.quiet, lambda: group.view().states.keys() - {old}):
        return True
    if failed := [it for it in group.activities() if it["StatusCode"] == "Failed"]:
        raise SuiteError(f"a launch failed: {failed[0].get('StatusMessage')}")
    return False


def surged(bench: Bench) -> tuple[Group, str, str]:
    """A group of one, its instance in Standby, and the replacement in service."""
    group, [old] = Group.serving(bench, desired=1, most=2)
    group.enter_standby(old)
    [new] = group.wait_until_serving(1)
    return group, old, new


def standby_at_the_maximum(bench: Bench) -> str:
    """Does Standby bring a replacement to a group that is at its maximum?"""
    group, [old] = Group.serving(bench, desired=1, most=1)
    group.enter_standby(old)
    if launches(bench, group, old):
        return "a replacement launches at the maximum"
    group.resize(MaxSize=2)
    expect("a replacement once the maximum is raised", launches(bench, group, old), True)
    return "a replacement launches only once the maximum is raised"


def standby_brings_a_replacement_in_a_minute(bench: Bench) -> None:
    """Below the maximum a replacement is listed within a minute, and the old instance keeps its group's tag."""
    group, [old] = Group.serving(bench, desired=1, most=2)
    group.enter_standby(old)
    began = time.monotonic()
    expect("a replacement", launches(bench, group, old), True)
    if (took := time.monotonic() - began) > LAUNCH_BEGINS_WITHIN + bench.account.pace.poll:
        raise DoesNotHoldError(f"the replacement was listed after {took:.0f} s")
    tags = listed(bench.account.ec2, "describe_instances", "Reservations[].Instances[].Tags[]", InstanceIds=[old])
    expect(GROUP_TAG, [tag["Value"] for tag in tags if tag["Key"] == GROUP_TAG], [group.name])


def returning_from_standby(bench: Bench) -> None:
    """A return is refused at the maximum. Below it, it adds one to desired capacity, once, and launches nothing.
    Terminating the replacement with a decrement then leaves the group as it began."""
    group, old, new = surged(bench)

    def refused() -> str | None:
        error = refusal(lambda: group.call("exit_standby", InstanceIds=[old]))
        return error and code_of(error)

    group.resize(MaxSize=1)
    expect("a return at the maximum", refused(), "ValidationError")
    group.resize(MaxSize=3)
    expect("a return below the maximum", refused(), None)
    expect("a second return", refused(), "ValidationError")
    expect("after the return", group.at_rest(), View(2, {old: "InService", new: "InService"}))
    group.terminate(new, decrement=True)
    expect("after the decrement", group.at_rest(), View(1, {old: "InService"}))


def a_decrement_in_standby(bench: Bench) -> str:
    """Does terminating a Standby instance with a decrement, as cluster-autoscaler might, cost a second instance?"""
    group, old, new = surged(bench)
    if error := refusal(lambda: group.terminate(old, decrement=True)):
        return f"it is refused with {code_of(error)}"
    view = group.at_rest()
    return f"desired capacity goes from 1 to {view.desired}, and the other {'stays' if new in view.states else 'goes'}"


def a_maximum_ignores_standby(bench: Bench) -> None:
    """A maximum that is lowered to desired capacity removes nothing, though Standby makes the group larger."""
    group, old, new = surged(bench)
    group.resize(MaxSize=1)
    expect("under the lower maximum", group.at_rest(), View(1, {old: "Standby", new: "InService"}))


CHECKS = checks_of(
    "aws",
    standby_at_the_maximum,
    standby_brings_a_replacement_in_a_minute,
    returning_from_standby,
    a_decrement_in_standby,
    a_maximum_ignores_standby,
)
