"""Replies that `src/aws` reads by their shape or by their words."""

import base64
import time
import uuid
from collections.abc import Callable, Iterator
from typing import Any

from .account import Json, code_of
from .base import INSTANCE_TYPES
from .checks import Bench, DoesNotHoldError, checks_of, expect
from .group import Group, create_template, refusal, request_group

# `READ_LAG` in `src/rollout/turn.rs`.
READ_LAG = 60


def leaves(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(inner, f"{path}/{key}")
    else:
        yield path, value


def templates_read_back_unchanged(bench: Bench) -> None:
    """A launch template reads back as it was sent. EC2 fills in nothing but the state of the metadata options."""
    ec2, base = bench.account.ec2, bench.base
    bare = {"ImageId": base.image, "InstanceType": INSTANCE_TYPES[0]}
    disk = {"VolumeSize": 20, "VolumeType": "gp3", "Encrypted": True, "DeleteOnTermination": True}
    usual = bare | {
        "IamInstanceProfile": {"Name": bench.name},
        "SecurityGroupIds": [base.security_group],
        "BlockDeviceMappings": [{"DeviceName": "/dev/xvda", "Ebs": disk}],
        "MetadataOptions": {"HttpTokens": "required", "HttpPutResponseHopLimit": 2, "InstanceMetadataTags": "disabled"},
        "TagSpecifications": [{"ResourceType": "volume", "Tags": [{"Key": "empty", "Value": ""}]}],
        "UserData": base64.b64encode("#!/bin/sh\r\necho 'é'\n".encode()).decode(),
    }
    spot = bare | {"InstanceMarketOptions": {"MarketType": "spot", "SpotOptions": {"MaxPrice": "0.05"}}}
    interface = bare | {"NetworkInterfaces": [{"DeviceIndex": 0, "Groups": [base.security_group]}]}

    def differences(name: str, data: Json) -> list[str]:
        ec2.create_launch_template(LaunchTemplateName=name, LaunchTemplateData=data)
        reply = bench.account.once_known(
            lambda: ec2.describe_launch_template_versions(LaunchTemplateName=name), "NotFound"
        )
        sent, read = dict(leaves(data)), dict(leaves(reply["LaunchTemplateVersions"][0]["LaunchTemplateData"]))
        paths = sorted((sent.keys() | read.keys()) - {"/MetadataOptions/State"})
        return [f"{it}: sent {sent.get(it)!r}, read {read.get(it)!r}" for it in paths if sent.get(it) != read.get(it)]

    samples = enumerate([bare, usual, spot, interface])
    if found := {line for number, data in samples for line in differences(f"{bench.name}-{number}", data)}:
        raise DoesNotHoldError("\n".join(sorted(found)))


def a_client_token_makes_one_version(bench: Bench) -> None:
    """A version that is sent twice with one client token is made once."""
    create_template(bench)
    request = {"LaunchTemplateName": bench.name, "LaunchTemplateData": {"KeyName": "a"}}

    def add(token: str) -> int:
        send = bench.account.ec2.create_launch_template_version
        reply = bench.account.once_known(lambda: send(**request, ClientToken=token), "NotFound")
        return reply["LaunchTemplateVersion"]["VersionNumber"]

    first, second = str(uuid.uuid4()), str(uuid.uuid4())
    expect("the versions for tokens a, a and b", [add(first), add(first), add(second)], [2, 2, 3])


def absent_names(bench: Bench) -> None:
    """An unknown group gives an empty list. So does a filter for an unknown template, whose name is an error."""
    account, ec2 = bench.account, bench.account.ec2
    groups = account.autoscaling.describe_auto_scaling_groups(AutoScalingGroupNames=[bench.name])
    expect("groups", groups["AutoScalingGroups"], [])
    filtered = ec2.describe_launch_templates(Filters=[{"Name": "launch-template-name", "Values": [bench.name]}])
    expect("templates", filtered["LaunchTemplates"], [])
    error = refusal(lambda: ec2.describe_launch_template_versions(LaunchTemplateName=bench.name))
    expect("versions", error and code_of(error), "InvalidLaunchTemplateName.NotFoundException")


def words_of_errors_that_pass(bench: Bench) -> None:
    """A template, profile or role that AWS does not know yet is refused in the words that the product waits on."""
    account, wrong = bench.account, []

    def refused(call: Callable[[], object], code: str, words: str) -> None:
        error = refusal(call)
        if not (error and code_of(error) == code and words in error.response["Error"]["Message"].lower()):
            wrong.append(f"expected {code} with {words!r}, and saw: {error or 'success'}")

    refused(lambda: request_group(bench, 0, 0), "ValidationError", "specified launch template")
    create_template(bench, IamInstanceProfile={"Name": bench.name})
    account.pause(account.pace.lag)
    refused(lambda: request_group(bench, 0, 0), "ValidationError", "invalid iam instance profile")
    role = f"arn:aws:iam::{account.id}:role/{bench.name}"
    entry = {"clusterName": bench.base.cluster, "principalArn": role, "type": "EC2_LINUX"}
    refused(lambda: account.eks.create_access_entry(**entry), "InvalidParameterException", "invalid principal")
    pod = {"clusterName": bench.base.cluster, "namespace": "default", "serviceAccount": "none", "roleArn": role}
    refused(lambda: account.eks.create_pod_identity_association(**pod), "InvalidParameterException", "role")
    if wrong:
        raise DoesNotHoldError("\n".join(wrong))


def a_launch_is_told_by_its_words(bench: Bench) -> None:
    """A launch is an activity that begins "Launching a new EC2 instance", and its instance reports a version number
    though the group follows $Latest."""
    group, _ = Group.serving(bench, desired=0, most=1)
    latest = {"LaunchTemplateName": bench.name, "Version": "$Latest"}
    group.call("update_auto_scaling_group", LaunchTemplate=latest, DesiredCapacity=1)
    group.wait_until_serving(1)
    expect("the instance's version", group.described()["Instances"][0].get("LaunchTemplate", {}).get("Version"), "1")
    descriptions = [it["Description"] for it in bench.account.wait_for("an activity", group.activities)]
    if not any(it.startswith("Launching a new EC2 instance") for it in descriptions):
        raise DoesNotHoldError(f"the activities are {descriptions}")


def reads_catch_up_in_a_minute(bench: Bench) -> None:
    """No read shows a group's old maximum more than a minute after it was changed."""
    group, _ = Group.serving(bench, desired=0, most=1)
    group.call("update_auto_scaling_group", MaxSize=2)
    began, stale = time.monotonic(), [0.0]

    def note() -> None:
        asked = time.monotonic() - began
        if group.described()["MaxSize"] != 2:
            stale.append(asked)

    bench.account.within(bench.account.pace.quiet, note)
    if max(stale) > READ_LAG:
        raise DoesNotHoldError(f"a read was stale after {max(stale):.0f} s")
    expect("the maximum", group.described()["MaxSize"], 2)


CHECKS = checks_of(
    "aws",
    templates_read_back_unchanged,
    a_client_token_makes_one_version,
    absent_names,
    words_of_errors_that_pass,
    a_launch_is_told_by_its_words,
    reads_catch_up_in_a_minute,
)
