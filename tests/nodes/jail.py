"""One machine: an unprivileged user in namespaces of its own, in which a kubelet can do the host no harm.

Machine N is at 192.0.2.N on the sandbox's bridge, and its pods are in 198.18.N.0/24.
"""

import itertools
import json
import os
import shutil
import subprocess
from pathlib import Path

import cgroups
from plane.api import Json

HERE = Path(__file__).parent
# A machine's root, outside it. The next 65,535 ids are its other users.
USER = 200_000
GATEWAY = "192.0.2.1"
IMAGE = "localhost/busybox:1"
LIMITS = {"memory.limit_in_bytes": 1 << 30, "pids.max": 2000}
# It waits for its id maps and cgroups. Only then does it become root of its namespace, by starting another program.
ENTER = 'echo && read -r _ && exec unshare --cgroup --ipc --uts --mount --pid --fork --kill-child --mount-proc "$@"'

numbers = itertools.count(2)


def run(command: str, *more: str | Path) -> None:
    subprocess.run([*command.split(), *more], check=True)


def prepare_sandbox() -> None:
    """Gives the sandbox its bridge, and a folder that machines can read."""
    if os.getpid() != 1:
        raise RuntimeError("this changes mounts and networks, so start it with tests/nodes/run")
    sandbox = Path(os.environ["SANDBOX"])
    run("mount -t tmpfs -o mode=755 tmpfs", sandbox)
    os.umask(0o022)
    # The cache is likely to be in a home folder that is closed to other users.
    (sandbox / "tools").mkdir()
    run("mount --bind -o ro", os.environ["TOOLS"], sandbox / "tools")
    shutil.copyfile(HERE / "boot", sandbox / "boot")
    for command in ("link set lo up", "link add br0 up type bridge", f"address add {GATEWAY}/24 dev br0"):
        run(f"ip {command}")


class Jail:
    def __init__(self, home: Path, kubeconfig: Json, config: Json, flags: list[str]) -> None:
        """Boots a machine whose host name is that of its folder. `config` is merged over the kubelet's own."""
        number = next(numbers)
        self.home, self.address, pods = home, f"192.0.2.{number}", f"198.18.{number}.0/24"
        self.write_files(kubeconfig, config, pods)
        sandbox = Path(os.environ["SANDBOX"])
        boot = ["bash", sandbox / "boot", sandbox / "tools", self.address, *flags]
        with (home / "boot.log").open("w") as log:
            self.process = subprocess.Popen(
                ["unshare", "--user", "--net", "sh", "-c", ENTER, "sh", *boot],
                cwd=home,
                env={"PATH": f"{sandbox}/tools/bin:/usr/sbin:/usr/bin:/sbin:/bin"},
                user=USER,
                group=USER,
                extra_groups=[],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
            )
        pid = self.process.pid
        with self.process.stdin as go, self.process.stdout as waiting:
            waiting.readline()
            for ids in ("uid_map", "gid_map"):
                Path(f"/proc/{pid}/{ids}").write_text(f"0 {USER} 65536")
            cgroups.delegate(f"{os.environ['CGROUP']}/{number}", pid, USER, LIMITS)
            run(f"ip link add veth{number} up master br0 type veth peer name eth0 netns {pid}")
            run(f"ip route add {pods} via {self.address}")
            go.write(b"\n")

    def write_files(self, kubeconfig: Json, config: Json, pods: str) -> None:
        ipam = {"type": "host-local", "subnet": pods}
        bridge = {"type": "bridge", "bridge": "cni0", "isDefaultGateway": True, "ipam": ipam}
        kubelet = {
            "apiVersion": "kubelet.config.k8s.io/v1beta1",
            "kind": "KubeletConfiguration",
            "address": self.address,
            "featureGates": {"KubeletInUserNamespace": True},
            "cgroupDriver": "cgroupfs",
            "failSwapOn": False,
            "resolvConf": "",
            "makeIPTablesUtilChains": False,
            # The host's full disk must neither evict a pod nor remove the image, which could not be pulled again.
            "imageGCHighThresholdPercent": 100,
            "evictionHard": {"memory.available": "1Mi"},
            # Volumes in use are reported at this pace, and each attach and detach waits for that.
            "nodeStatusUpdateFrequency": "2s",
        }
        files = {
            "kubeconfig": kubeconfig,
            "kubelet.json": kubelet | config,
            "cni/pods.conflist": {"cniVersion": "0.4.0", "name": "pods", "plugins": [bridge]},
        }
        (self.home / "cni").mkdir(parents=True)
        for name, content in files.items():
            (self.home / name).write_text(json.dumps(content))
        os.chown(self.home, USER, USER)

    def kill(self) -> None:
        """As when the power goes: no pod is stopped, and no volume is unmounted."""
        self.process.kill()
        self.process.wait()

    def last_words(self) -> str:
        logs = sorted(self.home.glob("*.log"))
        return "".join(f"--- {log}\n{log.read_text(errors='replace')[-2000:]}\n" for log in logs)
