"""Removes what runs have made. It goes by names alone, so it needs nothing from the run that made them."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from botocore.exceptions import BotoCoreError, ClientError

from .account import DENIED, Account, code_of, listed, say

Ours = Callable[[str], bool]
GROUP_TAG = "aws:autoscaling:groupName"


@dataclass(frozen=True)
class Thing:
    name: str
    # None while AWS is already removing it.
    remove: Callable[[], object] | None


def groups(account: Account, ours: Ours) -> Iterator[Thing]:
    for group in listed(account.autoscaling, "describe_auto_scaling_groups", "AutoScalingGroups"):
        if ours(name := group["AutoScalingGroupName"]):
            remove = partial(account.autoscaling.delete_auto_scaling_group, AutoScalingGroupName=name, ForceDelete=True)
            yield Thing(f"group {name}", None if group.get("Status") else remove)


def instances(account: Account, ours: Ours) -> Iterator[Thing]:
    """Those that have outlived their group. Only AWS can write the tag."""
    filters = [{"Name": f"tag:{GROUP_TAG}", "Values": [f"{account.family}*"]}]
    for it in listed(account.ec2, "describe_instances", "Reservations[].Instances[]", Filters=filters):
        state = it["State"]["Name"]
        if state != "terminated" and any(tag["Key"] == GROUP_TAG and ours(tag["Value"]) for tag in it["Tags"]):
            remove = partial(account.ec2.terminate_instances, InstanceIds=[it["InstanceId"]])
            yield Thing(f"instance {it['InstanceId']}", None if state == "shutting-down" else remove)


def clusters(account: Account, ours: Ours) -> Iterator[Thing]:
    """Access entries and associations go with their cluster."""

    def remove(name: str) -> None:
        if account.eks.describe_cluster(name=name)["cluster"]["status"] != "DELETING":
            account.eks.delete_cluster(name=name)

    for name in filter(ours, listed(account.eks, "list_clusters", "clusters")):
        yield Thing(f"cluster {name}", partial(remove, name))


def templates(account: Account, ours: Ours) -> Iterator[Thing]:
    for name in filter(ours, listed(account.ec2, "describe_launch_templates", "LaunchTemplates[].LaunchTemplateName")):
        yield Thing(f"launch template {name}", partial(account.ec2.delete_launch_template, LaunchTemplateName=name))


def profiles(account: Account, ours: Ours) -> Iterator[Thing]:
    def remove(name: str, held: list[str]) -> None:
        for role in held:
            account.iam.remove_role_from_instance_profile(InstanceProfileName=name, RoleName=role)
        account.iam.delete_instance_profile(InstanceProfileName=name)

    for profile in listed(account.iam, "list_instance_profiles", "InstanceProfiles"):
        if ours(name := profile["InstanceProfileName"]):
            yield Thing(f"instance profile {name}", partial(remove, name, [it["RoleName"] for it in profile["Roles"]]))


def roles(account: Account, ours: Ours) -> Iterator[Thing]:
    iam = account.iam

    def remove(name: str) -> None:
        for arn in listed(iam, "list_attached_role_policies", "AttachedPolicies[].PolicyArn", RoleName=name):
            iam.detach_role_policy(RoleName=name, PolicyArn=arn)
        for policy in listed(iam, "list_role_policies", "PolicyNames", RoleName=name):
            iam.delete_role_policy(RoleName=name, PolicyName=policy)
        iam.delete_role(RoleName=name)

    for name in filter(ours, listed(iam, "list_roles", "Roles[].RoleName")):
        yield Thing(f"role {name}", partial(remove, name))


def topics(account: Account, ours: Ours) -> Iterator[Thing]:
    for arn in listed(account.sns, "list_topics", "Topics[].TopicArn"):
        if ours(name := arn.rsplit(":", 1)[1]):
            yield Thing(f"topic {name}", partial(account.sns.delete_topic, TopicArn=arn))


def security_groups(account: Account, ours: Ours) -> Iterator[Thing]:
    """Ours, and the cluster's if EKS has left it behind."""
    for it in listed(account.ec2, "describe_security_groups", "SecurityGroups"):
        if ours(it["GroupName"].removeprefix("eks-cluster-sg-")):
            remove = partial(account.ec2.delete_security_group, GroupId=it["GroupId"])
            yield Thing(f"security group {it['GroupId']}", remove)


def by_name_tag(kind: str, account: Account, ours: Ours) -> Iterator[Thing]:
    key = f"{kind.title()}Id"
    for it in listed(account.ec2, f"describe_{kind}s", f"{kind.title()}s"):
        if any(tag["Key"] == "Name" and ours(tag["Value"]) for tag in it.get("Tags", [])):
            yield Thing(f"{kind} {it[key]}", partial(getattr(account.ec2, f"delete_{kind}"), **{key: it[key]}))


Finder = Callable[[Account, Ours], Iterator[Thing]]
Stages = list[list[Finder]]

# A stage waits for the one before it. What costs money comes first, and EKS needs its role until it has gone.
EVERYTHING: Stages = [
    [groups, clusters],
    [instances],
    [templates, profiles, topics, security_groups, partial(by_name_tag, "subnet")],
    [roles, partial(by_name_tag, "vpc")],
]
# Enough after each check to bound the instances that run at once.
RUNNING: Stages = [[groups], [instances]]


def sweep(account: Account, ours: Ours, stages: Stages, *, aloud: bool = True) -> dict[str, str]:
    """Returns what is left, each with the reason. It goes on past anything that it cannot list or remove."""
    account.verify()
    left: dict[str, str] = {}
    for finders in stages:
        left |= clear(account, ours, finders, aloud)
    return left


def clear(account: Account, ours: Ours, finders: list[Finder], aloud: bool) -> dict[str, str]:
    end = time.monotonic() + account.pace.deadline
    given_up: dict[str, str] = {}
    reasons: dict[str, str] = {}
    was_empty = False
    while True:
        things: list[Thing] = []
        for finder in finders:
            try:
                things += [it for it in finder(account, ours) if it.name not in given_up]
            except (BotoCoreError, ClientError) as error:
                given_up[f"whatever {getattr(error, 'operation_name', 'a failed call')} lists"] = str(error)
        # One empty list proves little, since a thing that is moments old may not be in it.
        if not things and (was_empty or not account.pace.lag):
            return given_up
        was_empty = not things
        for thing in things:
            if aloud and thing.name not in reasons:
                say(f"Removing {thing.name}")
            reasons[thing.name] = "AWS is still removing it"
            try:
                if thing.remove:
                    thing.remove()
            except (BotoCoreError, ClientError) as error:
                is_final = isinstance(error, ClientError) and code_of(error) in DENIED
                (given_up if is_final else reasons)[thing.name] = str(error)
        if time.monotonic() >= end:
            return {it.name: f"after {account.pace.deadline} s: {reasons[it.name]}" for it in things} | given_up
        # Not `pause`: an interrupted run cleans up too.
        time.sleep(account.pace.poll if things else account.pace.lag)
