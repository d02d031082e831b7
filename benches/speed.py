#!/usr/bin/env python3
"""Times poolwright, and OpenTofu on the same pools, against moto with 50 ms added to each call.

speed.py BINARY [offline] [peer] [scale] [crowded] [throttled]; without a name, all of them.
"""

import json
import shutil
import statistics
import subprocess
import sys
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from harness import TOP, Account, Run, environment, fixture, run, scratch
from latency import Latency

REPEATS = 3
UNRELATED = 3000
HEAD = (TOP / "examples/self-managed.yaml").read_text().partition("subnets:")[0].replace("onsite", "bench")
POOLS = """subnets: [{name: a, id: subnet-0000000a}, {name: b, id: subnet-0000000b}]
worker:
  nodePools:
"""
POOL = """    - name: p%(n)d
      instanceType: %(type)s
      amiId: ami-0123456789abcdef0
      securityGroupIds: [sg-0c105732]
      rootVolume: {size: 80, type: gp3}
      autoScalingGroup: {minSize: 0, maxSize: 10}
      warmPool: {minSize: 0, maxGroupPreparedCapacity: 0, poolState: Stopped}
      iam:
        policy:
          statements:
            - {effect: Allow, actions: [s3:GetObject], resources: ["arn:aws:s3:::p%(n)d/*"]}
"""


def config(pools: int, instance_type: str = "m6i.large") -> str:
    return HEAD + POOLS + "".join(POOL % {"n": n, "type": instance_type} for n in range(pools))


def report(what: str, runs: list[Run], calls: int = 0) -> None:
    times = sorted(run.seconds for run in runs)
    spread = f"{times[0]:.3f} to {times[-1]:.3f}" if len(runs) > 1 else "one run"
    memory = max(run.megabytes for run in runs)
    print(f"{what:64} {statistics.median(times):8.3f} s {memory:6.0f} MB {calls:6} calls  ({spread})", flush=True)


class Site:
    """An account of its own behind the proxy, and a folder to run a tool in."""

    def __init__(self, stack: ExitStack, name: str, pools: int) -> None:
        self.name = f"{name}, {pools} pools"
        self.folder = scratch(stack)
        self.account = Account(stack, fixture(stack, "moto"), config(1))
        self.proxy = Latency(self.account.endpoint)
        self.variables = environment(self.folder, self.proxy.endpoint)
        self.apply_command: list[str] = []
        # It must exit with 0 only when there is nothing to change.
        self.plan_command: list[str] = []

    def measure(self, what: str, command: list[str], repeats: int = 1, replaying: bool = False) -> None:
        runs = []
        for _ in range(repeats):
            self.proxy.reset(replaying)
            runs.append(run(command, self.folder, self.variables))
            if replaying and self.proxy.forwarded:
                sys.exit(f"{self.name}: {self.proxy.forwarded} calls had no recorded answer")
        report(f"{self.name}: {what}", runs, self.proxy.calls)

    def apply(self, what: str = "first apply") -> None:
        self.measure(what, self.apply_command)

    def plan(self, what: str = "plan", repeats: int = REPEATS) -> None:
        self.measure(f"{what}, moto", self.plan_command, repeats)
        self.measure(f"{what}, replayed", self.plan_command, REPEATS, replaying=True)


def poolwright(stack: ExitStack, binary: str, pools: int) -> Site:
    site = Site(stack, "poolwright", pools)
    (site.folder / "cluster.yaml").write_text(config(pools))
    site.apply_command = [binary, "apply", "--yes", "--skip-rollout"]
    site.plan_command = [binary, "plan", "--exit-code"]
    return site


def opentofu(stack: ExitStack, pools: int) -> Site:
    packages = "opentofu=1.11.5 terraform-provider-aws=6.46.0"
    # The provider is no program on PATH, so asking for it as one always gets the pinned pair.
    install = [TOP / "tests/install", "opentofu-1.11.5", "the comparison", "tofu terraform-provider-aws", packages]
    programs = Path(subprocess.run(install, stdout=subprocess.PIPE, text=True, check=True).stdout.strip())
    site = Site(stack, "OpenTofu", pools)
    shutil.copy(Path(__file__).with_name("pools.tf"), site.folder)
    mirror = json.dumps(str(programs.parent / "plugins"))
    (site.folder / ".tofurc").write_text(
        f"provider_installation {{\n filesystem_mirror {{\n path = {mirror}\n }}\n}}\n"
    )
    site.variables |= {"CHECKPOINT_DISABLE": "1", "TF_VAR_pools": str(pools)}
    tofu = str(programs / "tofu")
    run([tofu, "init"], site.folder, site.variables)
    site.apply_command = [tofu, "apply", "-auto-approve", "-no-color"]
    site.plan_command = [tofu, "plan", "-detailed-exitcode", "-no-color"]
    return site


def offline(stack: ExitStack, binary: str) -> None:
    folder = scratch(stack)
    for pools in (100, 1000):
        (folder / "cluster.yaml").write_text(config(pools))
        (folder / "before.yaml").write_text(config(pools, "m5.large"))
        for what, arguments in {
            "validate": ["validate"],
            "offline plan, no change": ["plan", "--against", "cluster.yaml"],
            "offline plan, every pool changed": ["plan", "--against", "before.yaml"],
        }.items():
            runs = [run([binary, *arguments], folder, environment(folder)) for _ in range(11)]
            report(f"poolwright, {pools} pools: {what}", runs)


def peer(stack: ExitStack, binary: str) -> None:
    """One pool shows what starting up costs. `drift` also lists inline policies, as OpenTofu's plan does."""
    for pools in (1, 10, 100):
        ours, theirs = poolwright(stack, binary, pools), opentofu(stack, pools)
        for site in (ours, theirs):
            site.apply()
            site.plan()
    run([binary, "drift"], ours.folder, ours.variables)
    ours.measure("drift, replayed", [binary, "drift"], REPEATS, replaying=True)
    theirs.measure("plan -parallelism=32, replayed", [*theirs.plan_command, "-parallelism=32"], REPEATS, replaying=True)


def scale(stack: ExitStack, binary: str) -> None:
    site = poolwright(stack, binary, 1000)
    site.apply()
    site.plan(repeats=1)


def crowded(stack: ExitStack, binary: str) -> None:
    """Ours come last in every list, which is the worst place for a search that pages."""
    site = poolwright(stack, binary, 100)
    call = site.account.call
    trust = json.dumps({"Statement": [{"Effect": "Allow", "Action": "sts:AssumeRole", "Principal": {"AWS": "*"}}]})
    for name in (f"another-{n}" for n in range(UNRELATED)):
        call("iam", "CreateRole", RoleName=name, AssumeRolePolicyDocument=trust)
        call("iam", "CreateInstanceProfile", InstanceProfileName=name)
        data = {"ImageId": "ami-0123456789abcdef0", "InstanceType": "m6i.large"}
        call("ec2", "CreateLaunchTemplate", LaunchTemplateName=name, LaunchTemplateData=data)
        group = {"MinSize": 0, "MaxSize": 1, "VPCZoneIdentifier": "subnet-0000000a"}
        launch = {"LaunchTemplateName": name}
        call("autoscaling", "CreateAutoScalingGroup", AutoScalingGroupName=name, LaunchTemplate=launch, **group)
    run(site.apply_command, site.folder, site.variables)
    site.plan(f"plan among {UNRELATED} others", repeats=1)


def throttled(stack: ExitStack, binary: str) -> None:
    site = poolwright(stack, binary, 100)
    site.account.ask("fault", kind="throttle", share=1 / 3)
    site.apply("first apply, a third throttled")
    site.measure("plan, a third throttled", site.plan_command)


def main(binary: str, *chosen: str) -> None:
    benchmarks: list[Callable[[ExitStack, str], None]] = [offline, peer, scale, crowded, throttled]
    by_name = {benchmark.__name__: benchmark for benchmark in benchmarks}
    if set(chosen) - set(by_name):
        sys.exit(__doc__)
    for name in chosen or by_name:
        with ExitStack() as stack:
            by_name[name](stack, str(Path(binary).resolve()))


if __name__ == "__main__":
    main(*sys.argv[1:]) if sys.argv[1:] else sys.exit(__doc__)
