"""Berth as deploy/base installs it: under its own ServiceAccount, behind its Service, with its own certificates."""

import contextlib
import json
from pathlib import Path

from tests.e2e.testbed.control_plane import Client, ControlPlane, Json, free_port
from tests.e2e.testbed.replica import Replica, binary_under_test
from tests.e2e.testbed.waiting import eventually

ROOT = Path(__file__).resolve().parents[3]
WEBHOOKS = "/apis/admissionregistration.k8s.io/v1"
# An empty local patch makes kubectl print the objects as it read them.
READ_AS_JSON = ("patch", "--local", "--type=merge", "-p", "{}", "-o", "json")


def objects_in_json_stream(text: str) -> list[Json]:
    """kubectl prints one JSON value after another, and any of them may be a List."""
    objects = []
    rest = text.strip()
    while rest:
        value, end = json.JSONDecoder().raw_decode(rest)
        if value.get("kind") == "List":
            objects.extend(value["items"])
        else:
            objects.append(value)
        rest = rest[end:].strip()
    return objects


def objects_of(plane: ControlPlane, manifests: str) -> list[Json]:
    """The objects as kubectl reads them."""
    read = plane.kubectl(*READ_AS_JSON, "-f", "-", stdin=manifests)
    if read.returncode:
        raise AssertionError(read.stderr)
    return objects_in_json_stream(read.stdout)


def kustomized(plane: ControlPlane, folder: str) -> list[Json]:
    built = plane.kubectl("kustomize", ROOT / "deploy" / folder)
    return objects_of(plane, built.stdout)


class Installation:
    def __init__(self, plane: ControlPlane) -> None:
        self.plane = plane
        # The API server calls the replica on this port.
        self.port = free_port()
        self.replicas: list[Replica] = []
        # `apply` takes these two from the manifests.
        self.shipped_args: list[str] = []
        self.shipped_policy = ""

        self.policy_revision = 0
        self.policy_folder = plane.folder / "policy"
        self.policy_folder.mkdir()
        (self.policy_folder / "policy.yaml").symlink_to("..data/policy.yaml")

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
                self.shipped_args = item["spec"]["template"]["spec"]["containers"][0]["args"]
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

    def write_policy(self, policy: str | None) -> None:
        """Swaps a symlink, as the kubelet does for a mounted ConfigMap."""
        self.policy_revision += 1
        revision = self.policy_folder / f"..{self.policy_revision}"
        revision.mkdir()
        (revision / "policy.yaml").write_text(policy or self.shipped_policy)
        link = self.policy_folder / "..new"
        link.symlink_to(revision.name)
        link.replace(self.policy_folder / "..data")

    def spawn(self, *flags: str, port: int | None = None) -> Replica:
        """Adds a replica with the Deployment's arguments, and does not wait for it."""
        port = port or free_port()
        local_values = {"--listen": f"127.0.0.1:{port}", "--policy": self.policy_folder}
        command = [binary_under_test()]
        for argument in self.shipped_args:
            flag, _, _ = argument.partition("=")
            if flag in local_values:
                command.append(f"{flag}={local_values[flag]}")
            else:
                command.append(argument)
        command += [f"--kubeconfig={self.kubeconfig}", *flags]
        replica = Replica(command, port, self.plane.folder / f"berth-{port}.log")
        self.replicas.append(replica)
        return replica

    def start(self, *flags: str, policy: str | None = None, folder: str = "overlays/fail-closed") -> Replica:
        """Puts the shipped objects back and replaces all replicas with one.

        Unless told otherwise it fails closed, so that a call that goes wrong cannot pass for an allow.
        """
        self.stop()
        self.apply(folder)
        self.write_policy(policy)
        replica = self.spawn(*flags, port=self.port)
        replica.wait_ready()
        eventually(lambda: self.probe() == 403, "the API server to call Berth")
        return replica

    def stop(self) -> None:
        while self.replicas:
            self.replicas.pop().kill()

    def configuration(self, kind: str) -> Json:
        with contextlib.closing(Client(self.plane)) as api:
            found: Json = api.must("GET", f"{WEBHOOKS}/{kind}webhookconfigurations/berth")
        return found

    def path(self, kind: str = "validating") -> str:
        """At which the API server calls Berth."""
        return str(self.configuration(kind)["webhooks"][0]["clientConfig"]["service"].get("path", ""))

    def probe(self) -> int:
        """The status of a dry run that only Berth objects to: 403 if it was asked, and 201 if not."""
        metadata = {"name": "probe", "annotations": {"openshift.io/node-selector": "not a selector"}}
        with contextlib.closing(Client(self.plane)) as api:
            return api.status("POST", "/api/v1/namespaces?dryRun=All", {"metadata": metadata})
