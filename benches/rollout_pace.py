#!/usr/bin/env python3
"""Compares rehearsed rollouts with the fastest that their surge and canary allow: rollout_pace.py BINARY. Linux only.

It exits with 1 if one takes more than 5% longer than that bound, beats it, or lets the pool fall short of nodes.
"""

import json
import math
import sys
from contextlib import ExitStack
from pathlib import Path

from harness import environment, run, scratch

# A pod takes DRAIN to start, and as long to stop.
BOOT, DRAIN, SOAK = 90, 30, 60
ALLOWED = 1.05
SIZES = (10, 100, 1000)
# maxSurge, and whether cluster-autoscaler has the pool.
PACES: tuple[tuple[int | str, bool], ...] = (("25%", False), ("25%", True), ("10%", False), ("100%", False), (5, False))


def bound(nodes: int, surge: int) -> int:
    """A node holds one of `surge` places for a boot, a pod's start and an eviction. The canary goes alone and soaks."""
    node = BOOT + 2 * DRAIN
    return node + SOAK + node * math.ceil((nodes - 1) / surge)


def config(nodes: int, surge: int | str, autoscaled: bool, instance_type: str) -> str:
    pool = {"name": "web", "instanceType": instance_type, "autoScalingGroup": {"minSize": nodes, "maxSize": nodes * 2}}
    pool |= {"autoscaling": {"clusterAutoscaler": {"enabled": autoscaled}}, "rollout": {"maxSurge": surge}}
    subnets = [{"name": zone, "id": f"subnet-0000000{zone}"} for zone in "abc"]
    cluster = {"clusterName": "prod", "region": "us-west-2", "subnets": subnets}
    return json.dumps(cluster | {"addons": {"clusterAutoscaler": {"enabled": True}}, "worker": {"nodePools": [pool]}})


def holds(binary: str, folder: Path, nodes: int, surge: int | str, autoscaled: bool) -> bool:
    for name, instance_type in (("before.yaml", "m6i.large"), ("cluster.yaml", "m7i.large")):
        (folder / name).write_text(config(nodes, surge, autoscaled, instance_type))
    timings = ["--boot", f"{BOOT}s", "--drain", f"{DRAIN}s"]
    done = run([binary, "rehearse", "--against", "before.yaml", "-o", "json", *timings], folder, environment(folder))
    simulation = json.loads(done.output)["simulation"]
    (pool,) = simulation["pools"]
    replaced = sum(event["milestone"] == "terminated" for node in pool["nodes"] for event in node["events"])
    best = bound(nodes, surge if isinstance(surge, int) else math.ceil(nodes * int(surge.rstrip("%")) / 100))
    seconds = simulation["seconds"]
    held = best <= seconds <= best * ALLOWED and replaced == nodes == pool["lowestReady"]
    figures = f"{seconds:9}  {best:7}  {seconds / best - 1:6.1%}  {done.seconds:6.2f}  {done.megabytes:7.0f}"
    print(
        f"{nodes:5}  {surge:>5}  {'yes' if autoscaled else 'no':>10}  {figures}{'' if held else '  missed'}", flush=True
    )
    return held


def main(binary: str) -> None:
    with ExitStack() as stack:
        folder, binary = scratch(stack), str(Path(binary).resolve())
        print("nodes  surge  autoscaled  virtual s  bound s    over  wall s  peak MB")
        results = [holds(binary, folder, nodes, *pace) for pace in PACES for nodes in SIZES]
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main(*sys.argv[1:])
