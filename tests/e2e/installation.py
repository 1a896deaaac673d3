"""Berth as deploy/base installs it: under its own ServiceAccount, behind its Service, with its own certificates."""

import http.client
import json
import os
import ssl
import subprocess
from pathlib import Path
from typing import Any, Optional

from control_plane import Client, ControlPlane, eventually, free_port

ROOT = Path(__file__).resolve().parents[2]
BERTH = os.environ["BERTH"]
WEBHOOKS = "/apis/admissionregistration.k8s.io/v1"


def json_stream(text: str) -> list[Any]:
    values, rest = [], text.strip()
    while rest:
        value, end = json.JSONDecoder().raw_decode(rest)
        values += value["items"] if value.get("kind") == "List" else [value]
        rest = rest[end:].strip()
    return values


def objects_of(plane: ControlPlane, manifests: str) -> list[Any]:
    """The objects as kubectl reads them."""
    read = plane.kubectl("patch", "--local", "--type=merge", "-p", "{}", "-o", "json", "-f", "-", stdin=manifests)
    if read.returncode:
        raise AssertionError(read.stderr)
    return json_stream(read.stdout)


def kustomized(plane: ControlPlane, folder: str) -> list[Any]:
    return objects_of(plane, plane.kubectl("kustomize", ROOT / "deploy" / folder).stdout)


class Replica:
    """One `berth serve` process."""

    def __init__(self, command: list[str], port: int, log: Path) -> None:
        self.port, self.log = port, log
        with open(log, "wb") as out:
            self.process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=out, stderr=out)

    def connect(self) -> http.client.HTTPSConnection:
        # As a kubelet's probe does.
        context = ssl.create_default_context()
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        return http.client.HTTPSConnection("127.0.0.1", self.port, context=context, timeout=10)

    def get(self, path: str) -> tuple[int, str]:
        link = self.connect()
        try:
            link.request("GET", path)
            reply = link.getresponse()
            return reply.status, reply.read().decode()
        finally:
            link.close()

    def wait_ready(self) -> "Replica":
        try:
            eventually(lambda: self.get("/readyz")[0] == 200, "Berth to be ready", 120)
        except AssertionError as error:
            raise AssertionError(f"{error}\n{self.log.read_text()[-3000:]}") from None
        return self

    def metric(self, series: str) -> float:
        lines = (line.rpartition(" ") for line in self.get("/metrics")[1].splitlines())
        return sum(float(value) for name, _, value in lines if name.startswith(series))

    def log_lines(self) -> list[Any]:
        return [json.loads(line) for line in self.log.read_text().splitlines()]

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()


class Installation:
    def __init__(self, plane: ControlPlane) -> None:
        self.plane, self.port, self.replicas = plane, free_port(), []
        self.policy_folder = plane.folder / "policy"
        self.policy_folder.mkdir()
        (self.policy_folder / "policy.yaml").symlink_to("..data/policy.yaml")
        self.revision = 0
        self.apply("base")
        token = plane.kubectl("create", "token", "berth", "-n", "berth-system", "--duration=2h").stdout.strip()
        self.kubeconfig = plane.write_kubeconfig("berth", token)

    def apply(self, folder: str) -> None:
        """There is no pod network, so the Service points at loopback. Nothing else differs from what is shipped."""
        objects = kustomized(self.plane, folder)
        for item in objects:
            if item["kind"] == "Service":
                item["spec"] = {"type": "ExternalName", "externalName": "localhost"}
            if item["kind"] == "Deployment":
                self.args = item["spec"]["template"]["spec"]["containers"][0]["args"]
            if item["kind"] == "ConfigMap":
                self.shipped_policy = item["data"]["policy.yaml"]
            for webhook in item.get("webhooks", []):
                webhook["clientConfig"]["service"]["port"] = self.port
        applied = self.plane.kubectl("apply", "-f", "-", stdin={"apiVersion": "v1", "kind": "List", "items": objects})
        if applied.returncode or applied.stderr:
            raise AssertionError(applied.stderr)

    def switch_off(self) -> None:
        """The emergency command of the manual."""
        kinds = "validatingwebhookconfiguration,mutatingwebhookconfiguration"
        self.plane.kubectl("delete", kinds, "berth").check_returncode()
        eventually(lambda: self.probe() == 201, "the webhooks to be gone")

    def write_policy(self, policy: Optional[str]) -> None:
        """Swaps a symlink, as the kubelet does for a mounted ConfigMap."""
        self.revision += 1
        version = self.policy_folder / f"..{self.revision}"
        version.mkdir()
        (version / "policy.yaml").write_text(policy or self.shipped_policy)
        (self.policy_folder / "..new").symlink_to(version.name)
        os.replace(self.policy_folder / "..new", self.policy_folder / "..data")

    def spawn(self, *flags: str, port: Optional[int] = None) -> Replica:
        port = port or free_port()
        local = {"--listen": f"127.0.0.1:{port}", "--policy": self.policy_folder}
        args = [f"{flag}={local[flag]}" if (flag := arg.split("=")[0]) in local else arg for arg in self.args]
        command = [BERTH, *args, f"--kubeconfig={self.kubeconfig}", *flags]
        self.replicas.append(Replica(command, port, self.plane.folder / f"berth-{port}.log"))
        return self.replicas[-1]

    def start(self, *flags: str, policy: Optional[str] = None, folder: str = "overlays/fail-closed") -> Replica:
        """Tests fail closed by default, so that a call that goes wrong cannot pass for an allow."""
        self.stop()
        self.apply(folder)
        self.write_policy(policy)
        replica = self.spawn(*flags, port=self.port).wait_ready()
        eventually(lambda: self.probe() == 403, "the API server to call Berth")
        return replica

    def stop(self) -> None:
        while self.replicas:
            self.replicas.pop().kill()

    def probe(self) -> int:
        meta = {"name": "probe", "annotations": {"openshift.io/node-selector": "not a selector"}}
        api = Client(self.plane)
        status = api.call("POST", "/api/v1/namespaces?dryRun=All", {"metadata": meta})[0]
        api.link.close()
        return status
