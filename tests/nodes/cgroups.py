"""Control groups of version 1. All are below this process's own, so that its limits hold for them too."""

import contextlib
import os
import time
from pathlib import Path


def own() -> list[Path]:
    """One in each hierarchy."""
    entries = (line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines())
    mounts = ((Path("/sys/fs/cgroup", name.removeprefix("name=") or "unified"), path) for _, name, path in entries)
    return [mount / path.lstrip("/") for mount, path in mounts if mount.exists()]


def create(name: str) -> list[Path]:
    groups = [parent / name for parent in own()]
    for group in groups:
        group.mkdir()
        # A new cpuset is empty, and takes no process.
        for setting in ("cpuset.cpus", "cpuset.mems"):
            if (group / setting).exists():
                (group / setting).write_text((group.parent / setting).read_text())
    return groups


def delegate(name: str, pid: int, user: int, limits: dict[str, int]) -> None:
    """Moves a process to a new group, below which the user may make more. The limits stay out of the user's reach."""
    for group in create(name):
        for setting, value in limits.items():
            if (group / setting).exists():
                (group / setting).write_text(str(value))
        for path in (group, group / "cgroup.procs", group / "tasks"):
            if path.exists():
                os.chown(path, user, user)
        (group / "cgroup.procs").write_text(str(pid))


def remove(name: str) -> None:
    """With all below it. A group is busy until its killed processes have gone."""
    deadline = time.monotonic() + 60
    while left := [parent / name for parent in own() if (parent / name).exists()]:
        if time.monotonic() > deadline:
            raise TimeoutError(f"could not remove {left}")
        for group in left:
            for folder, _, _ in os.walk(group, topdown=False):
                with contextlib.suppress(OSError):
                    Path(folder).rmdir()
        time.sleep(0.1)
