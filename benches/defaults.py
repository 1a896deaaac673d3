"""What the default install adds to a pod's creation, against an earlier release, behind one real API server."""

import argparse
import base64
import contextlib
import copy
import statistics
import tempfile
from pathlib import Path

from benches import generate
from benches.live import confine_berth, only_namespace, pods_path, time_creations_ms
from benches.measure import make_certificate
from tests.e2e.testbed.control_plane import Client, ControlPlane, Json, free_port
from tests.e2e.testbed.installation import WEBHOOKS, Installation
from tests.e2e.testbed.replica import Replica
from tests.e2e.testbed.waiting import eventually

WORKERS = 100
CONTROL_PLANE = "node-role.kubernetes.io/control-plane"
CONTENDERS = ("none", "old", "new")
# Each sort of pod, and what today's Berth must be seen to put into it.
SORTS = {"plain": "", "selector": "pool", "steered": "DoesNotExist", "pinned": "matchFields"}


def namespaces_of(contender: str) -> list[str]:
    return [f"{contender}-{sort}" for sort in SORTS]


def add_nodes(api: Client) -> None:
    size = {"cpu": "16", "memory": "64Gi", "pods": "110"}
    status = {"allocatable": size, "capacity": size}
    for number in range(WORKERS):
        metadata = {"name": f"worker-{number}", "labels": {"pool": "general"}}
        api.must("POST", "/api/v1/nodes", {"metadata": metadata, "status": status})
    for number in range(3):
        metadata = {"name": f"master-{number}", "labels": {CONTROL_PLANE: ""}}
        spec = {"taints": [{"key": CONTROL_PLANE, "effect": "NoSchedule"}]}
        api.must("POST", "/api/v1/nodes", {"metadata": metadata, "spec": spec, "status": status})


def add_data(api: Client, namespace: str, user: Json) -> None:
    """A claim on a hostPath volume, and a pod that uses it."""
    modes = {"accessModes": ["ReadWriteOnce"]}
    volume = {"capacity": {"storage": "1Gi"}, "hostPath": {"path": "/srv"}, **modes}
    volume_spec = {**volume, "claimRef": {"namespace": namespace, "name": "data"}}
    api.must("POST", "/api/v1/persistentvolumes", {"metadata": {"name": namespace}, "spec": volume_spec})
    claim_spec = {"volumeName": namespace, "resources": {"requests": {"storage": "1Gi"}}, **modes}
    metadata = {"name": "data", "annotations": {"pv.kubernetes.io/bind-completed": "yes"}}
    claims = f"/api/v1/namespaces/{namespace}/persistentvolumeclaims"
    api.must("POST", claims, {"metadata": metadata, "spec": claim_spec})
    api.must("POST", pods_path(namespace), {"metadata": {"name": "user"}, "spec": {**user, "nodeName": "worker-0"}})


def prepare(api: Client, contender: str, sort: str) -> Json:
    """Makes the namespace, and gives the pod to create in it."""
    name = f"{contender}-{sort}"
    annotations = {"scheduler.alpha.kubernetes.io/node-selector": "pool=general"} if sort == "selector" else {}
    api.must("POST", "/api/v1/namespaces", {"metadata": {"name": name, "annotations": annotations}})
    model = generate.pod("app", name, {})
    if sort == "steered":
        model["spec"]["tolerations"] = [{"key": CONTROL_PLANE, "operator": "Exists"}]
    if sort == "pinned":
        model["spec"].setdefault("volumes", []).append({"name": "d", "persistentVolumeClaim": {"claimName": "data"}})
        add_data(api, name, model["spec"])
    return model


def start_old(api: Client, installation: Installation, binary: str) -> None:
    """It is reached through a Service too, for the same kinds of request."""
    work, port = installation.plane.folder, free_port()
    certificate, key = work / "old.crt", work / "old.key"
    make_certificate(certificate, key, "old", "DNS:old.default.svc")
    flags = [f"--listen=127.0.0.1:{port}", "--live", f"--kubeconfig={installation.kubeconfig}"]
    old = Replica([binary, "serve", *flags, f"--tls-cert={certificate}", f"--tls-key={key}"], port, work / "old.log")
    installation.replicas.append(old)
    old.wait_ready()

    service = {"metadata": {"name": "old"}, "spec": {"type": "ExternalName", "externalName": "localhost"}}
    api.must("POST", "/api/v1/namespaces/default/services", service)
    for kind, path in {"validating": "/validate", "mutating": "/mutate"}.items():
        webhook = copy.deepcopy(installation.configuration(kind)["webhooks"][0])
        webhook["namespaceSelector"] = only_namespace(*namespaces_of("old"))
        webhook["clientConfig"] = {
            "service": {"name": "old", "namespace": "default", "port": port, "path": path},
            "caBundle": base64.b64encode(certificate.read_bytes()).decode(),
        }
        api.must(
            "POST", f"{WEBHOOKS}/{kind}webhookconfigurations", {"metadata": {"name": "old"}, "webhooks": [webhook]}
        )


def wait_until_in_force(api: Client, installation: Installation, models: dict[str, Json]) -> None:
    def has(namespace: str, text: str) -> bool:
        pod = {"metadata": {"name": "p"}, "spec": models[namespace]["spec"]}
        return text in str(api.must("POST", f"{pods_path(namespace)}?dryRun=All", pod)["spec"])

    def guard() -> str:
        return str(installation.configuration("mutating")["metadata"]["annotations"].get("berth/selector-guard"))

    eventually(lambda: all(has(f"new-{sort}", text) for sort, text in SORTS.items()), "today's patches")
    eventually(lambda: has("old-selector", "pool") and not has("none-selector", "pool"), "the old webhooks")
    eventually(lambda: guard() == "on", "the selector guard")


def main() -> None:
    parser = argparse.ArgumentParser(prog="benches/run defaults", description=__doc__)
    parser.add_argument("old_binary")
    args = parser.parse_args()
    with contextlib.ExitStack() as stack:
        work = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        plane = stack.enter_context(ControlPlane(work, components=False))
        api = Client(plane)
        add_nodes(api)
        models = {f"{who}-{sort}": prepare(api, who, sort) for sort in SORTS for who in CONTENDERS}
        installation = Installation(plane)
        stack.callback(installation.stop)
        installation.start()
        new_ones = namespaces_of("new")
        confine_berth(api, validated=new_ones, mutated=new_ones, guarded=new_ones)
        start_old(api, installation, args.old_binary)
        wait_until_in_force(api, installation, models)
        times = time_creations_ms(api, models)

    for sort in SORTS:
        none, old, new = (statistics.median(times[f"{who}-{sort}"]) for who in CONTENDERS)
        print(f"{sort}: no webhook {none:.2f} ms, old {old:.2f} ms, new {new:.2f} ms ({new / old:.2f} times the old)")


if __name__ == "__main__":
    main()
