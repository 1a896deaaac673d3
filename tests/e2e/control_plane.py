"""A real control plane on loopback, with the identities that its components have in production, and no kubelets."""

import http.client
import json
import secrets
import socket
import ssl
import subprocess
import threading
import time
from pathlib import Path
from typing import Any, Callable

USERS = {
    "admin": "system:masters",
    "tenant": "tenants",
    "system:kube-scheduler": "",
    "system:kube-controller-manager": "",
}
CONTROLLERS = (
    "deployment,replicaset,replicationcontroller,statefulset,daemonset,job,disruption,namespace,garbagecollector,"
    "persistentvolume-binder,clusterrole-aggregation"
)


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def eventually(condition: Callable[[], Any], what: str, seconds: float = 40) -> Any:
    deadline = time.monotonic() + seconds
    while True:
        try:
            last = condition()
            if last:
                return last
        except (OSError, http.client.HTTPException) as error:
            last = error
        if time.monotonic() > deadline:
            raise AssertionError(f"timed out waiting for {what}; last saw {last!r}")
        time.sleep(0.1)


class Client:
    """One kept-alive connection to the API server."""

    def __init__(self, plane: "ControlPlane", user: str = "admin") -> None:
        context = ssl.create_default_context(cafile=plane.ca)
        self.link = http.client.HTTPSConnection("127.0.0.1", plane.port, context=context, timeout=60)
        self.token = plane.tokens[user]
        self.warnings: list[str] = []

    def call(self, method: str, path: str, body: Any = None) -> tuple[int, Any]:
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": kind}
        try:
            self.link.request(method, path, None if body is None else json.dumps(body), headers)
            reply = self.link.getresponse()
            text = reply.read()
        except (OSError, http.client.HTTPException):
            self.link.close()
            raise
        self.warnings = reply.headers.get_all("Warning") or []
        return reply.status, json.loads(text) if text.startswith(b"{") else text.decode()

    def must(self, method: str, path: str, body: Any = None) -> Any:
        status, answer = self.call(method, path, body)
        if status >= 300:
            raise AssertionError(f"{method} {path}: {status} {answer}")
        return answer


class ControlPlane:
    def __init__(self, folder: Path, components: bool = True) -> None:
        self.folder, self.port, self.etcd_port = folder, free_port(), free_port()
        self.ca = folder / "certs" / "apiserver.crt"
        self.tokens = {user: secrets.token_hex(16) for user in USERS}
        self.processes: dict[str, subprocess.Popen] = {}
        self.components = components
        self.stopping = threading.Event()

    def __enter__(self) -> "ControlPlane":
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.stopping.set()
        for name in list(self.processes):
            self.kill(name)

    def start(self) -> None:
        subprocess.run(["openssl", "genrsa", "-out", self.folder / "sa.key", "2048"], check=True, capture_output=True)
        rows = (f"{self.tokens[user]},{user},{user},{group}".rstrip(",") for user, group in USERS.items())
        (self.folder / "tokens.csv").write_text("\n".join(rows) + "\n")
        client, peer = f"http://127.0.0.1:{self.etcd_port}", f"http://127.0.0.1:{free_port()}"
        self.spawn(
            "etcd",
            f"--data-dir={self.folder}/etcd",
            "--unsafe-no-fsync",
            f"--listen-client-urls={client}",
            f"--advertise-client-urls={client}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
        )
        self.start_api_server()
        self.kubeconfig = self.write_kubeconfig("admin", self.tokens["admin"])
        if self.components:
            self.start_components()
            threading.Thread(target=self.play_kubelets, daemon=True).start()

    def start_api_server(self) -> None:
        self.spawn(
            "kube-apiserver",
            f"--etcd-servers=http://127.0.0.1:{self.etcd_port}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            f"--secure-port={self.port}",
            f"--cert-dir={self.folder}/certs",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.96.0.0/16",
            f"--token-auth-file={self.folder}/tokens.csv",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://kubernetes.default.svc",
            f"--service-account-key-file={self.folder}/sa.key",
            f"--service-account-signing-key-file={self.folder}/sa.key",
            # No kubelet would ever lift the not-ready taint.
            "--disable-admission-plugins=TaintNodesByCondition,ServiceAccount",
        )
        eventually(lambda: Client(self).call("GET", "/readyz")[0] == 200, "the API server", 90)

    def start_components(self) -> None:
        common = ["--leader-elect=false", "--secure-port=0", "--kube-api-qps=500", "--kube-api-burst=500"]
        for name, flags in {
            "kube-scheduler": [],
            "kube-controller-manager": ["--use-service-account-credentials", f"--controllers={CONTROLLERS}"],
        }.items():
            config = self.write_kubeconfig(name, self.tokens[f"system:{name}"])
            self.spawn(name, f"--kubeconfig={config}", *common, *flags)

    def restart_api_server(self, meanwhile: Callable[[], None] = lambda: None) -> None:
        # The components are restarted too, as they would take their time to notice.
        for name in [name for name in self.processes if name != "etcd"]:
            self.kill(name)
        meanwhile()
        self.start_api_server()
        if self.components:
            self.start_components()

    def spawn(self, name: str, *flags: str) -> None:
        with open(self.folder / f"{name}.log", "ab") as log:
            self.processes[name] = subprocess.Popen([name, *flags], stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    def kill(self, name: str) -> None:
        process = self.processes.pop(name)
        process.kill()
        process.wait()

    def write_kubeconfig(self, name: str, token: str) -> Path:
        cluster = {"server": f"https://127.0.0.1:{self.port}", "certificate-authority": str(self.ca)}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "local",
            "clusters": [{"name": "local", "cluster": cluster}],
            "users": [{"name": name, "user": {"token": token}}],
            "contexts": [{"name": "local", "context": {"cluster": "local", "user": name}}],
        }
        path = self.folder / f"{name}.kubeconfig"
        path.write_text(json.dumps(config))
        return path

    def kubectl(self, *args: str, stdin: Any = None) -> subprocess.CompletedProcess:
        text = stdin if stdin is None or isinstance(stdin, str) else json.dumps(stdin)
        command = ["kubectl", f"--kubeconfig={self.kubeconfig}", f"--cache-dir={self.folder}/cache", *map(str, args)]
        return subprocess.run(command, input=text, capture_output=True, text=True, timeout=120, check=False)

    def play_kubelets(self) -> None:
        """Reports bound pods as ready, and lets terminating ones go."""
        api = None
        while not self.stopping.wait(0.15):
            try:
                api = api or Client(self)
                status, pods = api.call("GET", "/api/v1/pods?fieldSelector=spec.nodeName!%3D")
                for pod in pods["items"] if status == 200 else []:
                    meta = pod["metadata"]
                    path = f"/api/v1/namespaces/{meta['namespace']}/pods/{meta['name']}"
                    if meta.get("deletionGracePeriodSeconds"):
                        api.call("DELETE", path, {"gracePeriodSeconds": 0, "preconditions": {"uid": meta["uid"]}})
                    elif pod["status"]["phase"] == "Pending":
                        ready = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
                        api.call("PATCH", f"{path}/status", {"status": ready})
            except (OSError, http.client.HTTPException):
                api = None
