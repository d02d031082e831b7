"""etcd, the API server, the controller manager and the scheduler."""

import base64
import contextlib
import json
import secrets
import socket
import subprocess
from pathlib import Path

from . import certificates
from .api import Api, Json, RefusedError, wait_for

# The user of the servers, the kubelets and a test's own requests, none of which are audited.
FIXTURE = "fixture"
AUDIT_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived"],
    "rules": [{"level": "None", "users": [FIXTURE, "system:apiserver"]}, {"level": "Request"}],
}


class Servers:
    def __init__(self, folder: Path, bind_address: str = "127.0.0.1") -> None:
        """The API server may bind to more than loopback only in a network namespace that the caller made."""
        self.folder, self.bind_address = folder, bind_address
        self.running: list[subprocess.Popen[bytes]] = []
        self.port, self.etcd_port, self.peer_port = free_ports(3)
        self.tokens = {user: secrets.token_hex() for user in (FIXTURE, "admin")}
        certificates.write(folder)
        self.api = Api(self.port, folder / "ca.crt", self.tokens[FIXTURE])

    def start(self) -> None:
        etcd, peer = (f"http://127.0.0.1:{port}" for port in (self.etcd_port, self.peer_port))
        urls = [f"--{flag}-client-urls={etcd}" for flag in ("listen", "advertise")]
        urls += [f"--{flag}-peer-urls={peer}" for flag in ("listen", "initial-advertise")]
        self.run("etcd", "--data-dir=etcd", f"--initial-cluster=default={peer}", "--unsafe-no-fsync", *urls)
        self.start_api_server(etcd)
        wait_for("the API server", self.is_ready)
        kubeconfig = self.user(FIXTURE, self.tokens[FIXTURE])["kubeconfig"]
        common = [f"--kubeconfig={kubeconfig}", "--secure-port=0", "--leader-elect=false", "--kube-api-qps=200"]
        # With so long a grace period a node stays as it was last reported, and needs no heartbeat.
        # A new node keeps its not-ready taint for up to one monitor period, which every replacement waits out.
        monitor = ["--node-monitor-grace-period=24h", "--node-monitor-period=1s"]
        self.run("kube-controller-manager", *common, *monitor, "--flex-volume-plugin-dir=flex")
        self.run("kube-scheduler", *common)
        wait_for("the controllers", lambda: self.is_ready("/api/v1/namespaces/default/serviceaccounts/default"))
        self.api.await_namespace("kube-system")

    def start_api_server(self, etcd: str) -> None:
        users = (f"{token},{user},{user},system:masters\n" for user, token in self.tokens.items())
        (self.folder / "tokens.csv").write_text("".join(users))
        (self.folder / "audit.json").write_text(json.dumps(AUDIT_POLICY))
        self.run(
            "kube-apiserver",
            f"--etcd-servers={etcd}",
            f"--secure-port={self.port}",
            f"--bind-address={self.bind_address}",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.96.0.0/24",
            # etcd 3.4 cannot serve it.
            "--feature-gates=WatchList=false",
            "--tls-cert-file=server.crt",
            "--tls-private-key-file=server.key",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://127.0.0.1",
            "--service-account-key-file=server.key",
            "--service-account-signing-key-file=server.key",
            "--audit-policy-file=audit.json",
            "--audit-log-path=audit.log",
            "--audit-log-mode=blocking",
        )

    def run(self, program: str, *flags: str) -> None:
        with (self.folder / f"{program}.log").open("w") as log:
            process = subprocess.Popen(
                [program, *flags], cwd=self.folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        self.running.append(process)

    def is_ready(self, path: str = "/readyz") -> bool:
        for process in self.running:
            if process.poll() is not None:
                program = process.args[0]
                raise RuntimeError(f"{program} exited:\n{(self.folder / f'{program}.log').read_text()[-3000:]}")
        try:
            return bool(self.api.get(path))
        except (OSError, RefusedError):
            return False

    def user(self, name: str, token: str, port: int | None = None) -> Json:
        """Writes a kubeconfig, and gives its path with what it holds."""
        server = f"https://127.0.0.1:{port or self.port}"
        authority = base64.b64encode((self.folder / "ca.crt").read_bytes()).decode()
        kubeconfig = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "test",
            "clusters": [{"name": "test", "cluster": {"server": server, "certificate-authority-data": authority}}],
            "users": [{"name": name, "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": name}}],
        }
        path = self.folder / f"{name}.kubeconfig"
        path.write_text(json.dumps(kubeconfig))
        return {"kubeconfig": str(path), "server": server, "certificate_authority": authority, "token": token}

    def close(self) -> None:
        # Nothing is kept, and the API server takes a minute to stop gently.
        while self.running:
            process = self.running.pop()
            process.kill()
            process.wait()


def free_ports(count: int) -> list[int]:
    with contextlib.ExitStack() as held:
        return [held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]
