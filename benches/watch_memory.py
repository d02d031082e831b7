#!/usr/bin/env python3
"""Prints the resident memory of `watch` as it runs: watch_memory.py BINARY [CYCLES]. Linux only.

Each cycle connects to moto and to a real API server and plans. Every 50 cycles a commit changes the pool's maximum.
"""

import json
import re
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import ExitStack
from pathlib import Path

TOP = Path(__file__).resolve().parent.parent
CONFIG = """clusterName: dev
region: us-west-2
subnets: [{name: a, id: subnet-0000000a}]
worker:
  nodePools:
    - {name: web, instanceType: t3.large, autoScalingGroup: {minSize: 0, maxSize: %d}}
"""


def fixture(stack: ExitStack, name: str) -> str:
    """Starts a fixture, which ends when its input closes, and gives its first line."""
    script = TOP / "tests" / name / "serve"
    server = stack.enter_context(subprocess.Popen([script], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True))
    return server.stdout.readline() if server.stdout else ""


def account(stack: ExitStack) -> str:
    host, port = fixture(stack, "moto").strip().split(":")
    control = stack.enter_context(stack.enter_context(socket.create_connection((host, int(port)))).makefile("rw"))
    print(json.dumps({"command": "seed", "config": CONFIG % 1}), file=control, flush=True)
    return json.loads(control.readline())["ok"]["endpoint"]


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
        home = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        commit(home, 1)
        environment = {
            "HOME": str(home),
            "KUBECONFIG": json.loads(fixture(stack, "kubernetes"))["ok"]["kubeconfig"],
            "AWS_ENDPOINT_URL": account(stack),
            "AWS_ACCESS_KEY_ID": "testing",
            "AWS_SECRET_ACCESS_KEY": "dummy-secret-key",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        log = home / "log"
        command = [binary, "watch", "--repo", home.as_uri(), "--interval", "20ms", "--listen", "127.0.0.1:0"]
        watch = stack.enter_context(
            subprocess.Popen(command, env=environment, stderr=stack.enter_context(log.open("w")))
        )
        stack.callback(watch.terminate)
        while not (listening := re.search(r"listening on (\S+)\n", log.read_text())):
            if watch.poll() is not None:
                sys.exit(log.read_text())
            time.sleep(0.1)
        measure(watch.pid, listening[1], home, int(cycles))


if __name__ == "__main__":
    main(*sys.argv[1:])
