"""The Rust programs: the product, and the unit tests that hold the ports' contract."""

import fcntl
import functools
import hashlib
import json
import os
import subprocess
import tempfile
from pathlib import Path

from botocore.credentials import Credentials

from .account import Account, SuiteError, say

ROOT = Path(__file__).resolve().parents[3]
# All that a program gets of our environment: how to reach AWS, and never whom to call it as.
KEPT = {"PATH", "AWS_ENDPOINT_URL", "AWS_CA_BUNDLE", "SSL_CERT_FILE", "SSL_CERT_DIR"}
KEPT |= {"HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"}


def build(*arguments: str) -> Path:
    """The one executable that this cargo command makes, in the folder that `tests/run` builds in."""
    caches = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    cache = Path(os.environ.get("POOLWRIGHT_CACHE") or caches / "poolwright")
    command = ["cargo", *arguments, "--locked", "--message-format=json-render-diagnostics"]
    environment = {"CARGO_TARGET_DIR": str(cache / "target"), **os.environ}
    built = subprocess.run(command, cwd=ROOT, env=environment, stdout=subprocess.PIPE, text=True, check=False)
    messages = [json.loads(line) for line in built.stdout.splitlines() if line.startswith("{")]
    executables = [it["executable"] for it in messages if it.get("executable")]
    if built.returncode or not executables:
        raise SuiteError(f"cargo {' '.join(arguments)} failed; its error is above")
    return Path(executables[-1])


class Programs:
    def __init__(self, account: Account, poolwright: Path | None, contract_tests: Path | None) -> None:
        self.account, self.given_product, self.given_tests = account, poolwright, contract_tests
        key = hashlib.sha256(f"{os.getuid()} {account.family} {account.endpoint}".encode()).hexdigest()[:16]
        self.lock = (Path(tempfile.gettempdir()) / f"poolwright-acceptance-{key}.lock").open("a")

    @functools.cached_property
    def poolwright(self) -> Path:
        return self.given_product or build("build", "--bin", "poolwright")

    @functools.cached_property
    def contract_tests(self) -> Path:
        return self.given_tests or build("test", "--lib", "--no-run")

    def wait_for_earlier_runs(self) -> None:
        """Programs inherit the lock. One that outlives a killed run would otherwise write after our clean-up."""

        def locked() -> bool:
            try:
                fcntl.flock(self.lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return False
            return True

        if not locked():
            what = f"another run, or a program that a killed run started, to let go of {self.lock.name}"
            say(f"Waiting for {what}")
            self.account.wait_for(what, locked)

    def run(
        self, command: list[str | Path], folder: Path, credentials: Credentials | None, **variables: str
    ) -> subprocess.CompletedProcess[str]:
        """Runs with `folder` as its home, so that it finds no profile and no kubeconfig of the maintainer's."""
        environment = {name: value for name, value in os.environ.items() if name.upper() in KEPT}
        environment |= variables | {"HOME": str(folder), "AWS_EC2_METADATA_DISABLED": "true"}
        if credentials:
            keys = credentials.get_frozen_credentials()
            environment |= {"AWS_ACCESS_KEY_ID": keys.access_key, "AWS_SECRET_ACCESS_KEY": keys.secret_key}
            environment |= {"AWS_SESSION_TOKEN": keys.token} if keys.token else {}
        with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as errors:
            child = subprocess.Popen(
                command,
                cwd=folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=errors,
                pass_fds=[self.lock.fileno()],
                # So that Ctrl-C reaches only us, and the program's end is not taken for its verdict.
                process_group=0,
            )
            try:
                self.account.wait_for(f"{Path(command[0]).name} to end", lambda: child.poll() is not None)
            finally:
                child.kill()
                child.wait()
            out.seek(0)
            errors.seek(0)
            return subprocess.CompletedProcess(command, child.returncode, out.read(), errors.read())
