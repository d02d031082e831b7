"""An instance: a folder for its disk, and for each boot an unprivileged user in namespaces with no network."""

import json
import os
import shutil
import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

HERE = Path(__file__).parent
DEADLINE = 120
# The instance's root, outside it.
USER = 200_000
# The namespaces end with this process, even when that is killed.
SANDBOX = "setpriv --pdeathsig KILL unshare --net --mount --pid --fork --kill-child --mount-proc"
# The cache is likely to be in a home folder that is closed to other users, so root mounts it first.
JAIL = f"""mount --bind -o ro "$1" opt/guest &&
exec setpriv --reuid {USER} --regid {USER} --clear-groups --pdeathsig keep \
  unshare --map-root-user --net --mount --ipc --uts bash enter "$2"
"""
STAGES = ("init --local", "init", "modules --mode config", "modules --mode final")
CLOUD_INIT = "; ".join(f"/usr/bin/python3 -m cloudinit.cmd.main {stage}" for stage in STAGES)

KUBELET_CONFIG = {"al2": "/etc/kubernetes/kubelet/kubelet-config.json", "al2023": "/etc/kubernetes/kubelet/config.json"}
PROGRAMS = {
    "opt/bin/curl": 'echo "proxy=${https_proxy-}" >>/var/log/asked; cat /var/state',
    "opt/bin/yum": "echo packages >>/var/log/events",
    "opt/bin/dnf": "echo packages >>/var/log/events",
    # As systemd, it heeds only the drop-ins that it has loaded.
    "opt/bin/systemctl": """case $* in
        daemon-reload) cat /etc/systemd/system/kubelet.service.d/*.conf >/run/kubelet.service ;;
        'start kubelet') sed -n 's/^ExecStartPre=-//p' /run/kubelet.service | sh; echo kubelet >>/var/log/events ;;
        esac""",
    "etc/eks/bootstrap.sh": """echo "bootstrap $https_proxy" >>/var/log/events
        cp /var/image.json /etc/kubernetes/kubelet/kubelet-config.json
        systemctl daemon-reload
        systemctl start kubelet""",
}
# On AL2023, nodeadm writes kubelet's file before cloud-init, and starts kubelet after it.
BOOT = {
    "al2": CLOUD_INIT,
    "al2023": f"cp /var/image.json {KUBELET_CONFIG['al2023']}; {CLOUD_INIT}; systemctl start kubelet",
}


def user_data(pool: str) -> str:
    return (Path(os.environ["USER_DATA"]) / pool).read_text(encoding="utf-8")


def kubelet_config(memory: str) -> dict[str, object]:
    return {"maxPods": 29, "kubeReserved": {"cpu": "70m", "ephemeral-storage": "1Gi", "memory": memory}}


class Instance(ExitStack):
    def __init__(self, family: str, text: str) -> None:
        super().__init__()
        self.family = family
        self.disk = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="poolwright-instance.")))
        self.process: subprocess.Popen[bytes] | None = None
        self.callback(self.stop)
        for folder in ("opt/guest", "etc/kubernetes/kubelet", "var/log", "var/tmp"):
            (self.disk / folder).mkdir(parents=True)
        files = {
            "enter": (HERE / "enter").read_text(),
            "etc/cloud/cloud.cfg": (HERE / "cloud.cfg").read_text(),
            "etc/passwd": "root:x:0:0::/root:/bin/bash\n",
            "etc/group": "root:x:0:\nadm:x:0:\n",
            "var/lib/cloud/seed/nocloud/meta-data": "instance-id: i-0123456789abcdef0\n",
            "var/lib/cloud/seed/nocloud/user-data": text,
            "var/image.json": json.dumps(kubelet_config("574Mi")),
            "meminfo": "MemTotal: 8000000 kB\n",
        }
        for name, content in (files | {name: f"#!/bin/bash\n{body}\n" for name, body in PROGRAMS.items()}).items():
            self.write(name, content)
        for path in [self.disk, *self.disk.rglob("*")]:
            shutil.chown(path, USER, USER)

    def write(self, name: str, text: str) -> None:
        path = self.disk / name.lstrip("/")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
        path.chmod(0o755)

    def read(self, name: str) -> str:
        path = self.disk / name.lstrip("/")
        return path.read_text(encoding="utf-8") if path.exists() else ""

    def events(self) -> list[str]:
        return self.read("var/log/events").splitlines()

    def start(self, command: str) -> subprocess.Popen[bytes]:
        with (self.disk / "console").open("a") as console:
            self.process = subprocess.Popen(
                [*SANDBOX.split(), "sh", "-c", JAIL, "sh", os.environ["GUEST"], command],
                cwd=self.disk,
                env={"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "AWS_EC2_METADATA_DISABLED": "true"},
                stdin=subprocess.DEVNULL,
                stdout=console,
                stderr=console,
            )
        return self.process

    def run(self, command: str) -> None:
        assert self.start(command).wait(DEADLINE) == 0, self.read("console")

    def stop(self) -> None:
        if self.process:
            self.process.kill()
            self.process.wait()

    def warm_up(self) -> None:
        """Boots, and is stopped while it waits at the gate."""
        self.write("var/state", "Warmed:Stopped")
        process, deadline = self.start(BOOT[self.family]), time.monotonic() + DEADLINE
        while "the target lifecycle state is Warmed:Stopped" not in self.read("console"):
            assert process.poll() is None, f"it did not wait:\n{self.read('console')}"
            assert time.monotonic() < deadline, f"it did not reach the gate:\n{self.read('console')}"
            time.sleep(0.05)
        self.stop()

    def boot_in_service(self) -> None:
        self.write("var/state", "InService")
        self.run(BOOT[self.family])
