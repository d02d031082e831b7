"""A group to try things on."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from botocore.exceptions import ClientError

from .account import DENIED, Json, SuiteError, code_of, listed
from .base import INSTANCE_TYPES
from .checks import Bench


def refusal(call: Callable[[], object]) -> ClientError | None:
    """How AWS refuses the call, if it does. A lack of permission is no answer."""
    try:
        call()
    except ClientError as error:
        if code_of(error) in DENIED:
            raise
        return error
    return None


def create_template(bench: Bench, **data: Any) -> None:
    data |= {"ImageId": bench.base.image, "InstanceType": INSTANCE_TYPES[0]}
    bench.account.ec2.create_launch_template(LaunchTemplateName=bench.name, LaunchTemplateData=data)


def request_group(bench: Bench, desired: int, most: int) -> None:
    """In one zone, so that no rebalancing is taken for an answer."""
    bench.account.autoscaling.create_auto_scaling_group(
        AutoScalingGroupName=bench.name,
        LaunchTemplate={"LaunchTemplateName": bench.name, "Version": "1"},
        VPCZoneIdentifier=bench.base.subnets[0],
        MinSize=0,
        MaxSize=most,
        DesiredCapacity=desired,
    )


@dataclass(frozen=True)
class View:
    desired: int
    # By instance, without those that are terminating.
    states: dict[str, str]

    def having(self, state: str) -> list[str]:
        return sorted(instance for instance, its in self.states.items() if its == state)


class Group:
    def __init__(self, bench: Bench, name: str) -> None:
        self.account, self.name = bench.account, name

    @classmethod
    def serving(cls, bench: Bench, desired: int, most: int) -> tuple["Group", list[str]]:
        """A new group, and its instances once they are in service."""
        create_template(bench)
        bench.account.once_known(lambda: request_group(bench, desired, most), "launch template")
        group = cls(bench, bench.name)
        return group, group.wait_until_serving(desired)

    def call(self, operation: str, **params: Any) -> Json:
        """Waits out an activity that is in the way, as the product does."""
        send = getattr(self.account.autoscaling, operation)
        named = {} if "InstanceId" in params else {"AutoScalingGroupName": self.name}
        return self.account.once_known(lambda: send(**named, **params), "ScalingActivityInProgress")

    def described(self) -> Json:
        def find() -> list[Json]:
            reply = self.account.autoscaling.describe_auto_scaling_groups(AutoScalingGroupNames=[self.name])
            return reply["AutoScalingGroups"]

        return self.account.wait_for(f"the group {self.name} to be listed", find)[0]

    def view(self) -> View:
        group = self.described()
        states = {it["InstanceId"]: it["LifecycleState"] for it in group["Instances"]}
        staying = {instance: state for instance, state in states.items() if not state.startswith("Terminat")}
        return View(group["DesiredCapacity"], staying)

    def activities(self) -> list[Json]:
        reads = "describe_scaling_activities"
        return listed(self.account.autoscaling, reads, "Activities", AutoScalingGroupName=self.name)

    def wait_until(self, what: str, holds: Callable[[View], object]) -> View:
        """A launch that fails ends the wait, since a quota or a shortage settles nothing."""

        def look() -> View | None:
            if holds(view := self.view()):
                return view
            if failed := [it for it in self.activities()[:1] if it["StatusCode"] == "Failed"]:
                raise SuiteError(f"while waiting for {what}: {failed[0].get('StatusMessage')}")
            return None

        return self.account.wait_for(what, look)

    def wait_until_serving(self, count: int) -> list[str]:
        view = self.wait_until(f"{count} in service", lambda it: len(it.having("InService")) >= count)
        return view.having("InService")

    def at_rest(self) -> View:
        """The group once it has had the time to do whatever it is going to do."""
        self.account.pause(self.account.pace.quiet)
        return self.wait_until("the group to rest", lambda it: set(it.states.values()) <= {"InService", "Standby"})

    def resize(self, **sizes: int) -> None:
        self.call("update_auto_scaling_group", **sizes)
        self.account.wait_for("the new sizes to show", lambda: sizes.items() <= self.described().items())

    def protect(self, instances: list[str]) -> None:
        self.call("set_instance_protection", InstanceIds=instances, ProtectedFromScaleIn=True)
        self.account.pause(self.account.pace.lag)

    def enter_standby(self, instance: str) -> None:
        self.call("enter_standby", InstanceIds=[instance], ShouldDecrementDesiredCapacity=False)
        self.wait_until(f"{instance} to be in Standby", lambda it: it.states.get(instance) == "Standby")

    def terminate(self, instance: str, *, decrement: bool) -> None:
        operation = "terminate_instance_in_auto_scaling_group"
        self.call(operation, InstanceId=instance, ShouldDecrementDesiredCapacity=decrement)
