"""What the benchmarks share: the tests' fixtures, a hermetic environment, and a measured run. Linux only."""

import json
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

TOP = Path(__file__).resolve().parent.parent


def fixture(stack: ExitStack, name: str) -> str:
    """Starts a fixture, which ends when its input closes, and gives its first line."""
    script = TOP / "tests" / name / "serve"
    server = stack.enter_context(subprocess.Popen([script], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True))
    return server.stdout.readline().strip() if server.stdout else ""


def scratch(stack: ExitStack) -> Path:
    return Path(stack.enter_context(tempfile.TemporaryDirectory()))


class Account:
    """A fresh account of the moto fixture at `address`, holding whatever `config` refers to."""

    def __init__(self, stack: ExitStack, address: str, config: str) -> None:
        host, port = address.split(":")
        connection = stack.enter_context(socket.create_connection((host, int(port))))
        self.control = stack.enter_context(connection.makefile("rw"))
        self.endpoint: str = self.ask("seed", config=config)["endpoint"]

    def ask(self, command: str, **settings: Any) -> Any:
        print(json.dumps({"command": command, **settings}), file=self.control, flush=True)
        answer = json.loads(self.control.readline())
        if "error" in answer:
            sys.exit(f"the fixture refused {command}: {answer['error']}")
        return answer["ok"]

    def call(self, service: str, operation: str, **params: Any) -> Any:
        return self.ask("call", service=service, operation=operation, params=params)


def environment(home: Path, endpoint: str = "http://127.0.0.1:1") -> dict[str, str]:
    """The whole environment of a program under test: dummy keys, and no way to a real account."""
    return {
        "HOME": str(home),
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ACCESS_KEY_ID": "testing",
        "AWS_SECRET_ACCESS_KEY": "dummy-secret-key",
        "AWS_EC2_METADATA_DISABLED": "true",
    }


@dataclass
class Run:
    seconds: float
    # The peak resident memory of its largest process.
    megabytes: float
    output: str


def run(command: list[str], folder: Path, variables: dict[str, str], expect: int = 0) -> Run:
    """Runs `command`, and ends the benchmark unless it exits with `expect`."""
    with tempfile.NamedTemporaryFile("r") as usage:
        # Through GNU time, because a child's peak starts from its parent's, and Python's is large.
        timed = ["/usr/bin/time", "--quiet", "--format=%M", f"--output={usage.name}", *command]
        start = time.perf_counter()
        done = subprocess.run(
            timed, cwd=folder, env=variables, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=3600
        )
        seconds = time.perf_counter() - start
        if done.returncode != expect:
            sys.exit(f"{' '.join(command)} exited with {done.returncode}:\n{done.stdout[-3000:]}{done.stderr[-3000:]}")
        return Run(seconds, int(usage.read()) * 1024 / 1e6, done.stdout)
