"""Usage: sandbox.py LOCK [ARGUMENTS OF UNITTEST]

Runs the tests in network, pid and mount namespaces of their own. There is no route out of them, and however the tests
end, the kernel ends their processes and mounts. What outlives namespaces is removed here: cgroups and one empty folder.
"""

import contextlib
import fcntl
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import cgroups

PREFIX = "poolwright-nodes-"
# The namespaces end with this process, even when that is killed.
UNSHARE = "setpriv --pdeathsig KILL unshare --net --mount --pid --fork --kill-child --mount-proc"


def remove_leftovers() -> None:
    """Those of a run that got SIGKILL."""
    for name in {it.name for own in cgroups.own() for it in own.glob(f"{PREFIX}*")}:
        if not Path("/proc", name.removeprefix(PREFIX)).exists():
            cgroups.remove(name)
            for folder in Path(tempfile.gettempdir()).glob(f"{name}.*"):
                with contextlib.suppress(OSError):
                    folder.rmdir()


def main() -> int:
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, lambda *_: sys.exit(1))
    lock, *arguments = sys.argv[1:]
    cgroup = f"{PREFIX}{os.getpid()}"
    with Path(lock).open("w") as turn:
        # The lock of `tests/kubernetes`: no other control plane runs meanwhile.
        fcntl.flock(turn, fcntl.LOCK_EX)
        remove_leftovers()
        with tempfile.TemporaryDirectory(prefix=f"{cgroup}.") as folder:
            try:
                cgroups.create(cgroup)
                command = [*UNSHARE.split(), sys.executable, "-m", "unittest", "--verbose", *arguments]
                environment = os.environ | {"SANDBOX": folder, "CGROUP": cgroup}
                # Always 1, since 3 would say that the tests were left out.
                return 1 if subprocess.run(command, env=environment, stdin=subprocess.DEVNULL).returncode else 0
            finally:
                cgroups.remove(cgroup)


if __name__ == "__main__":
    sys.exit(main())
