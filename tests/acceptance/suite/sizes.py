"""What shrinking a group and rebuilding its warm pool rest on: `src/rollout/reduce.rs`, `src/aws/group_writes.rs`."""

from .account import Json, code_of
from .checks import Bench, checks_of, expect
from .group import Group, View, refusal


def above_desired(bench: Bench) -> tuple[Group, list[str]]:
    """Two protected instances, where a lower maximum has left a desired capacity of one."""
    group, both = Group.serving(bench, desired=2, most=2)
    group.protect(both)
    group.resize(MaxSize=1)
    expect("under the lower maximum", group.at_rest(), View(1, dict.fromkeys(both, "InService")))
    return group, both


def terminate_above_desired(bench: Bench) -> None:
    """Terminating, with no decrement, an instance of a group that has more than it desires launches nothing."""
    group, [gone, kept] = above_desired(bench)
    group.terminate(gone, decrement=False)
    expect("after the terminate", group.at_rest(), View(1, {kept: "InService"}))


def a_minimum_goes_by_desired(bench: Bench) -> None:
    """A higher minimum lifts desired capacity, even where the group has that many instances already."""
    group, both = above_desired(bench)
    group.resize(MinSize=2, MaxSize=2)
    expect("under the higher minimum", group.at_rest(), View(2, dict.fromkeys(both, "InService")))


def a_repeated_decrement(bench: Bench) -> str:
    """Does a terminate with a decrement that is sent twice lower desired capacity twice?"""
    group, [gone, _] = Group.serving(bench, desired=2, most=2)
    group.terminate(gone, decrement=True)
    error = refusal(lambda: group.terminate(gone, decrement=True))
    repeat = f"refused with {code_of(error)}" if error else "accepted"
    return f"the repeat is {repeat}, and desired capacity goes from 2 to {group.at_rest().desired}"


def warm_pool(group: Group) -> Json:
    return group.call("describe_warm_pool").get("WarmPoolConfiguration") or {}


def warm_pool_fields_left_out(bench: Bench) -> str:
    """Does PutWarmPool keep a field that it is not sent?"""
    group, _ = Group.serving(bench, desired=0, most=0)
    for sent in ({"PoolState": "Running"}, {"MaxGroupPreparedCapacity": 0}):
        group.call("put_warm_pool", **sent)
        bench.account.pause(bench.account.pace.lag)
    return "it is kept" if warm_pool(group)["PoolState"] == "Running" else "it goes back to its default"


def warm_pool_put_while_deleting(bench: Bench) -> str:
    """Is PutWarmPool refused while the last warm pool is being deleted?"""
    group, _ = Group.serving(bench, desired=0, most=1)
    group.call("put_warm_pool", PoolState="Running")

    def warmed(_: View) -> bool:
        return any(it["LifecycleState"] == "Warmed:Running" for it in group.call("describe_warm_pool")["Instances"])

    group.wait_until("a warm instance", warmed)
    group.call("delete_warm_pool", ForceDelete=True)
    if not warm_pool(group):
        return "the pool was gone at once, so there was no such moment"
    error = refusal(lambda: bench.account.autoscaling.put_warm_pool(AutoScalingGroupName=group.name))
    return f"it is refused with {code_of(error)}" if error else "it is accepted"


CHECKS = checks_of(
    "aws",
    terminate_above_desired,
    a_minimum_goes_by_desired,
    a_repeated_decrement,
    warm_pool_fields_left_out,
    warm_pool_put_while_deleting,
)
