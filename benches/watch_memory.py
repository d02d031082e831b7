#!/usr/bin/env python3
"""Prints the resident memory of `watch` as it runs: watch_memory.py BINARY [CYCLES]. Linux only.

Each cycle connects to moto and to a real API server and plans. Every 50 cycles a commit changes the pool's maximum.
"""

import json
import re
import subprocess
import sys
import time
import urllib.request
from contextlib import ExitStack
from pathlib import Path

from harness import Account, environment, fixture, scratch

CONFIG = """clusterName: dev
region: us-west-2
subnets: [{name: a, id: subnet-0000000a}]
worker:
  nodePools:
    - {name: web, instanceType: t3.large, autoScalingGroup: {minSize: 0, maxSize: %d}}
"""


def commit(folder: Path, maximum: int) -> None:
    (folder / "cluster.yaml").write_text(CONFIG % maximum)
    git = ["git", "-C", str(folder), "-c", "user.name=bench", "-c", "user.email=bench@example.com"]
    for arguments in (
        ["-c", "init.defaultBranch=main", "init", "-q"],
        ["add", "cluster.yaml"],
        ["commit", "-qm", "Resize"],
    ):
        subprocess.run(git + arguments, check=True)


def total(address: str, metric: str) -> int:
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://{address}/metrics") as reply:
        return sum(map(int, re.findall(rf"^poolwright_{metric}\S* (\d+)$", reply.read().decode(), re.MULTILINE)))


def measure(pid: int, address: str, repository: Path, cycles: int) -> None:
    print("cycles  resident kB  open files  errors")
    for goal in range(50, cycles + 1, 50):
        while total(address, "runs_total") < goal:
            time.sleep(0.2)
        resident = re.findall(r"VmRSS:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[0]
        files = len(list(Path(f"/proc/{pid}/fd").iterdir()))
        print(f"{goal:6}  {resident:>11}  {files:10}  {total(address, 'errors_total'):6}", flush=True)
        commit(repository, goal)


def main(binary: str, cycles: str = "1000") -> None:
    with ExitStack() as stack:
        home = scratch(stack)
        commit(home, 1)
        variables = environment(home, Account(stack, fixture(stack, "moto"), CONFIG % 1).endpoint)
        variables["KUBECONFIG"] = json.loads(fixture(stack, "kubernetes"))["ok"]["kubeconfig"]
        log = home / "log"
        command = [binary, "watch", "--repo", home.as_uri(), "--interval", "20ms", "--listen", "127.0.0.1:0"]
        watch = stack.enter_context(subprocess.Popen(command, env=variables, stderr=stack.enter_context(log.open("w"))))
        stack.callback(watch.terminate)
        while not (listening := re.search(r"listening on (\S+)\n", log.read_text())):
            if watch.poll() is not None:
                sys.exit(log.read_text())
            time.sleep(0.1)
        measure(watch.pid, listening[1], home, int(cycles))


if __name__ == "__main__":
    main(*sys.argv[1:])
