"""A folder that stands for an instance, with a metadata service of its own on loopback."""

import os
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

DEADLINE = 120
STATE = "/latest/meta-data/autoscaling/target-lifecycle-state"


class Metadata(ThreadingHTTPServer):
    """IMDSv2 only. A token is good for one read, so a script that keeps one gets nowhere."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        # None is a 404.
        self.state: str | None = None
        self.gives_tokens = True
        self.reads = 0
        self.token_requests = 0

    def token(self) -> str:
        return f"token-{self.reads}=="


class Handler(BaseHTTPRequestHandler):
    server: Metadata

    def do_PUT(self) -> None:
        self.server.token_requests += 1
        valid = self.path == "/latest/api/token" and self.headers["X-aws-ec2-metadata-token-ttl-seconds"]
        self.reply(*((200, self.server.token()) if valid and self.server.gives_tokens else (503, "InService")))

    def do_GET(self) -> None:
        if self.headers["X-aws-ec2-metadata-token"] != self.server.token():
            self.reply(401, "InService")
            return
        state = self.server.state if self.path == STATE else None
        self.server.reads += 1
        self.reply(*((200, state) if state else (404, "InService")))

    def reply(self, code: int, body: str) -> None:
        """Errors carry the awaited word, so that a script which ignores the status is caught."""
        self.send_response(code)
        self.send_header("Content-Type", "text/plain")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_: object) -> None:
        pass


class Machine(ExitStack):
    def __init__(self, interpreter: list[str], script: str) -> None:
        super().__init__()
        self.root = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self.metadata = self.enter_context(Metadata())
        threading.Thread(target=self.metadata.serve_forever, args=[0.05], daemon=True).start()
        self.callback(self.metadata.shutdown)
        self.process: subprocess.Popen[bytes] | None = None
        self.callback(self.stop)

        for real, stand_in in {
            "169.254.169.254": f"127.0.0.1:{self.metadata.server_port}",
            "/var/lib/cloud/": f"{self.root}/cloud/",
            "/etc/eks/": f"{self.root}/",
            "sleep 2": "sleep 0.02",
            "Start-Sleep -Seconds 2": "Start-Sleep -Milliseconds 20",
        }.items():
            script = script.replace(real, stand_in)
        # Nothing runs unless all that it can ask is the stand-in.
        assert not any(address in script for address in ("169.254.", "fd00:ec2", "instance-data"))
        # What changes the system runs only in the jail of cloud-init/.
        assert "/etc/systemd" not in script
        assert script.count("http://") == script.count("http://127.0.0.1:") == 1
        self.command = [*interpreter, self.install("user-data.ps1", script)]

    def install(self, name: str, text: str) -> Path:
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
        path.chmod(0o700)
        return path

    def read(self, name: str) -> str:
        path = self.root / name
        return path.read_text(encoding="utf-8") if path.exists() else ""

    def log(self) -> list[str]:
        return self.read("log").splitlines()

    def boot(self, **variables: str) -> None:
        folders = dict.fromkeys(["HOME", "ProgramData", "ProgramFiles"], str(self.root))
        quiet = {"POWERSHELL_TELEMETRY_OPTOUT": "1", "POWERSHELL_UPDATECHECK": "Off"}
        environment = {"PATH": os.environ["PATH"], "LOG": str(self.root / "log"), **folders, **quiet}
        with (self.root / "console").open("a") as console:
            self.process = subprocess.Popen(
                self.command,
                env=environment | variables,
                stdin=subprocess.DEVNULL,
                stdout=console,
                stderr=console,
                start_new_session=True,
            )

    def stop(self) -> None:
        if self.process and self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()

    def waits_in(self, state: str | None) -> None:
        """Returns once the script has read this state, and come back for more."""
        self.metadata.state = state
        self.keeps_on(lambda: self.metadata.reads)

    def keeps_on(self, counter: Callable[[], int]) -> None:
        assert self.process
        target, deadline = counter() + 3, time.monotonic() + DEADLINE
        while counter() < target:
            assert self.process.poll() is None, f"the script ended:\n{self.read('console')}"
            assert time.monotonic() < deadline, f"the script asks no more:\n{self.read('console')}"
            time.sleep(0.01)

    def ends_in(self, state: str) -> int:
        assert self.process
        self.metadata.state = state
        return self.process.wait(DEADLINE)
