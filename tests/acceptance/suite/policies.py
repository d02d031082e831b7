"""The built binary, under roles that hold what `poolwright permissions` prints and nothing else."""

import contextlib
import json
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import boto3
from botocore.exceptions import ClientError

from .account import DENIED, Clients, Json, SuiteError, code_of
from .base import INSTANCE_TYPES, create_role
from .checks import Bench, DoesNotHoldError, checks_of, expect
from .group import Group

APPLY = ("apply", "--yes", "--skip-rollout", "--allow-delete")
# The nodes never join, so the product is given a cluster that refuses at once.
KUBECONFIG = {
    "current-context": "none",
    "contexts": [{"name": "none", "context": {"cluster": "none", "user": "none"}}],
    "clusters": [{"name": "none", "cluster": {"server": "http://127.0.0.1:1"}}],
    "users": [{"name": "none", "user": {}}],
}


class Product:
    """One cluster.yaml, whose owner is the check."""

    def __init__(self, bench: Bench, folder: Path, pools: list[Json]) -> None:
        self.bench, self.folder = bench, folder
        (folder / "kubeconfig").write_text(json.dumps(KUBECONFIG))
        self.configure(pools)
        arns = {who: self.grant(who) for who in ("plan", "apply")}
        self.planner, self.applier = self.assume(arns["plan"]), self.assume(arns["apply"])

    def configure(self, pools: list[Json]) -> None:
        account, base = self.bench.account, self.bench.base
        config = {
            "clusterName": base.cluster,
            "region": account.region,
            "accountId": account.id,
            "owner": self.bench.name,
            "subnets": [{"name": f"zone-{number}", "id": it} for number, it in enumerate(base.subnets)],
            "worker": {"nodePools": pools},
        }
        (self.folder / "cluster.yaml").write_text(json.dumps(config))

    def grant(self, who: str) -> str:
        account, programs = self.bench.account, self.bench.programs
        printed = programs.run([programs.poolwright, "permissions", f"{who}-policy"], self.folder, None)
        if printed.returncode:
            raise SuiteError(printed.stderr)
        trusted = {"AWS": f"arn:aws:iam::{account.id}:root"}
        try:
            return create_role(account, f"{self.bench.name}-as-{who}", trusted, printed.stdout)
        except ClientError as error:
            if error.operation_name == "PutRolePolicy" and code_of(error) not in DENIED:
                raise DoesNotHoldError(f"IAM does not take the {who} policy: {error}") from error
            raise

    def assume(self, role: str) -> Clients:
        account = self.bench.account
        request = {"RoleArn": role, "RoleSessionName": "acceptance"}
        keys = account.once_known(lambda: account.sts.assume_role(**request), *DENIED)["Credentials"]
        session = boto3.Session(keys["AccessKeyId"], keys["SecretAccessKey"], keys["SessionToken"], account.region)
        # Each service learns of the policy in its own time.
        account.pause(3 * account.pace.lag)
        return Clients(session, account.endpoint)

    def run(self, who: Clients, *arguments: str, exits: int = 0) -> str:
        programs, kubeconfig = self.bench.programs, str(self.folder / "kubeconfig")
        command = [programs.poolwright, *arguments]
        ran = programs.run(command, self.folder, who.session.get_credentials(), KUBECONFIG=kubeconfig)
        said = ran.stdout + ran.stderr
        if ran.returncode != exits:
            raise DoesNotHoldError(f"poolwright {' '.join(arguments)} exits with {ran.returncode}:\n{said.strip()}")
        return said

    def converge(self, pools: list[Json]) -> None:
        """Plans and applies, after which the file and the account must agree."""
        account = self.bench.account
        self.configure(pools)
        self.run(self.planner, "plan", "--exit-code", "--skip-rollout", "--allow-delete", exits=2)
        self.run(self.applier, *APPLY)
        account.pause(3 * account.pace.lag)
        self.run(self.planner, "drift")


@contextlib.contextmanager
def product(bench: Bench, pools: list[Json]) -> Iterator[Product]:
    with tempfile.TemporaryDirectory() as folder:
        yield Product(bench, Path(folder), pools)


def pool(bench: Bench, name: str, least: int = 0, most: int = 1, **group: object) -> Json:
    """Named so that its group, which the product calls <cluster>-<pool>, begins with the check's name."""
    return {
        "name": f"{bench.name.removeprefix(bench.base.cluster + '-')}-{name}",
        "instanceType": INSTANCE_TYPES[0],
        "autoScalingGroup": {"minSize": least, "maxSize": most, **group},
    }


def is_denied(call: Callable[[], object]) -> bool:
    try:
        call()
    except ClientError as error:
        if code_of(error) in DENIED:
            return True
        raise
    return False


def a_pool_lives_under_the_printed_policies(bench: Bench) -> None:
    """Pools are planned, created, changed and deleted under the printed policies, with no drift after any step."""
    hook = {"name": "flush", "lifecycleTransition": "autoscaling:EC2_INSTANCE_TERMINATING", "heartbeatTimeout": 60}
    statement = {"actions": ["sns:Publish"], "resources": [bench.base.topic]}
    managed = {"arn": "arn:aws:iam::aws:policy/AmazonSSMManagedInstanceCore"}
    full = pool(bench, "a", lifecycleHooks=[hook], metricsCollection={"metrics": ["GroupMinSize"]}) | {
        "instanceTags": {"team": "web"},
        "warmPool": {"minSize": 0, "maxGroupPreparedCapacity": 0},
        "iam": {"role": {"managedPolicies": [managed]}, "policy": {"statements": [statement]}},
    }
    mixed = pool(bench, "b", mixedInstances={"instanceTypes": INSTANCE_TYPES, "onDemandPercentageAboveBaseCapacity": 0})
    del mixed["instanceType"]
    changed = pool(bench, "a", most=2) | {"rootVolume": {"size": 30}}
    with product(bench, [full, mixed]) as it:
        for pools in ([full, mixed], [changed, mixed], [mixed]):
            it.converge(pools)


def the_apply_policy_moves_instances(bench: Bench) -> None:
    """The apply policy allows each call that a rollout makes on the instances of a pool."""
    pools = [pool(bench, "a", least=1, most=2)]
    with product(bench, pools) as it:
        it.converge(pools)
        group, calls = Group(bench, f"{bench.name}-a"), it.applier.autoscaling

        def allowed(call: Callable[..., object], **params: object) -> None:
            if is_denied(lambda: bench.account.once_known(lambda: call(**params), "ScalingActivityInProgress")):
                raise DoesNotHoldError(f"{call.__name__} is denied")

        [old] = group.wait_until_serving(1)
        named = {"AutoScalingGroupName": group.name, "InstanceIds": [old]}
        allowed(calls.set_instance_protection, **named, ProtectedFromScaleIn=True)
        allowed(calls.enter_standby, **named, ShouldDecrementDesiredCapacity=False)
        group.wait_until(f"{old} to be in Standby", lambda view: view.having("Standby"))
        allowed(calls.describe_scaling_activities, AutoScalingGroupName=group.name)
        allowed(calls.exit_standby, **named)
        group.wait_until_serving(2)
        allowed(calls.terminate_instance_in_auto_scaling_group, InstanceId=old, ShouldDecrementDesiredCapacity=True)


def the_policies_reach_no_further(bench: Bench) -> None:
    """The plan policy cannot apply, and the apply policy cannot change a group or a template that lacks its tags."""
    with product(bench, [pool(bench, "a")]) as it:
        said = it.run(it.planner, *APPLY, exits=1)
        expect("an apply under the plan policy is denied", "not authorized" in said, True)
        Group.serving(bench, desired=0, most=1)
        groups, ec2 = it.applier.autoscaling, it.applier.ec2
        attempts = {
            "resizing": lambda: groups.update_auto_scaling_group(AutoScalingGroupName=bench.name, MaxSize=0),
            "deleting a group": lambda: groups.delete_auto_scaling_group(AutoScalingGroupName=bench.name),
            "deleting a template": lambda: ec2.delete_launch_template(LaunchTemplateName=bench.name),
        }
        expect("allowed beyond its tags", [what for what, call in attempts.items() if not is_denied(call)], [])


CHECKS = checks_of(
    "iam",
    a_pool_lives_under_the_printed_policies,
    the_apply_policy_moves_instances,
    the_policies_reach_no_further,
)
