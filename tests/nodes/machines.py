"""Boots a machine for each instance of an account, and cuts its power when the instance is terminated."""

import json
import socket
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from account import Account
from jail import GATEWAY, Jail
from plane.api import Json, RefusedError
from plane.servers import FIXTURE, Servers
from volume import Disk


class Machines:
    def __init__(self, account: Account, servers: Servers, disk: Disk) -> None:
        self.account, self.servers, self.disk = account, servers, disk
        # Node names by instance id.
        self.running: dict[str, str] = {}
        self.jails: dict[str, Jail] = {}
        # The nodes whose instances were terminated with the disk attached.
        self.lost_with_disk: list[str] = []
        # The account serves nobody while it waits for our answer, so booting, which asks it for user data, comes after.
        self.worker = ThreadPoolExecutor(max_workers=1)
        self.jobs: list[Future[None]] = []
        with socket.create_server(("127.0.0.1", 0)) as listener:
            accepting = threading.Thread(target=self.follow, args=[listener], daemon=True)
            accepting.start()
            account.command("observe", address="{}:{}".format(*listener.getsockname()))

    def follow(self, listener: socket.socket) -> None:
        """The account sends an empty line before each write and its instances after it."""
        with listener.accept()[0] as cloud, cloud.makefile("rb") as lines:
            for line in lines:
                if line.strip():
                    self.match(json.loads(line))
                cloud.sendall(b"\n")

    def match(self, instances: list[Json]) -> None:
        for ended in self.running.keys() - {it["id"] for it in instances}:
            name = self.running.pop(ended)
            if self.disk.attached_to() == name:
                self.lost_with_disk.append(name)
            self.jobs.append(self.worker.submit(self.terminate, name))
        for instance in instances:
            if instance["id"] not in self.running:
                name = f"ip-{instance['ip'].replace('.', '-')}.{instance['zone'][:-1]}.compute.internal"
                self.running[instance["id"]] = name
                self.jobs.append(self.worker.submit(self.boot, name, instance))

    def boot(self, name: str, instance: Json) -> None:
        kubeconfig = json.loads(
            Path(self.servers.user(FIXTURE, self.servers.tokens[FIXTURE])["kubeconfig"]).read_text()
        )
        # The API server's certificate is for loopback alone.
        server = {"server": f"https://{GATEWAY}:{self.servers.port}", "tls-server-name": "127.0.0.1"}
        kubeconfig["clusters"][0]["cluster"] |= server
        settings = self.account.kubelet_settings(instance["id"])
        config = {"volumePluginDir": str(self.disk.drivers)} | settings.get("config", {})
        # What nodeadm and the cloud's node controller add. Kubelet merges repeated labels.
        flags = [
            f"--provider-id=aws:///{instance['zone']}/{instance['id']}",
            f"--node-labels=topology.kubernetes.io/zone={instance['zone']}",
            f"--node-labels=node.kubernetes.io/instance-type={instance['type']}",
        ]
        home = self.servers.folder / instance["id"] / name
        self.jails[name] = Jail(home, kubeconfig, config, [*flags, *settings.get("flags", [])])

    def terminate(self, name: str) -> None:
        self.jails.pop(name).kill()
        # As the cloud's node controller does, unless poolwright was quicker.
        try:
            self.servers.api.send("DELETE", f"/api/v1/nodes/{name}")
        except RefusedError as error:
            if error.code != 404:
                raise

    def check(self) -> None:
        """Raises if a machine could not be booted or has died, so that this is not taken for poolwright's doing."""
        for job in list(self.jobs):
            job.result(timeout=120)
        for name, jail in list(self.jails.items()):
            if jail.process.poll() is not None and name in self.jails:
                raise RuntimeError(f"{name} died:\n{jail.last_words()}")

    def close(self) -> None:
        self.worker.shutdown(cancel_futures=True)
        for jail in self.jails.values():
            jail.kill()
