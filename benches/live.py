"""Berth behind a real API server: the time that it adds to a pod's creation, and its cache of the realistic cluster."""

import argparse
import base64
import contextlib
import copy
import statistics
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benches import generate, realistic_cluster
from benches.measure import (
    HERE,
    POLICY,
    Command,
    current_memory_mib,
    make_certificate,
    peak_memory_mib,
    send_load,
    write_load_file_for_cluster,
)
from tests.e2e.testbed.control_plane import Client, ControlPlane, Json, free_port
from tests.e2e.testbed.installation import WEBHOOKS, Installation
from tests.e2e.testbed.replica import Replica
from tests.e2e.testbed.waiting import eventually

CREATIONS = 600
MAX_CHANGES = 200_000
# Each contender, and the status with which it answers a pod on port 22.
STATUS_ON_PORT_22 = {"none": 201, "berth": 403, "berth-webhooks": 403, "berth-validating": 403, "opa": 403, "cel": 422}
CONTENDERS = list(STATUS_ON_PORT_22)
POD_CREATIONS = [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}]
# What CEL can say of the benchmark's rules. It cannot solve affinity or see the cluster.
CEL_RULES = [
    "object.spec.containers.all(c, !has(c.ports) || c.ports.all(p, !has(p.hostPort) || "
    "(p.hostPort >= 1024 && p.hostPort < 30000) || p.hostPort > 32767))",
    "!has(object.spec.tolerations) || object.spec.tolerations.all(t, !has(t.key) || "
    "!t.key.matches('^node-role.kubernetes.io/(control-plane|master)$'))",
    "!has(object.spec.nodeSelector) || object.spec.nodeSelector.all(k, "
    "!k.matches('^node-role.kubernetes.io/(control-plane|master)$|beta.kubernetes.io/'))",
]


def pods_path(namespace: str) -> str:
    return f"/api/v1/namespaces/{namespace}/pods"


def only_namespace(*names: str) -> Json:
    return {"matchExpressions": [{"key": "kubernetes.io/metadata.name", "operator": "In", "values": list(names)}]}


def new_pod_like(model: Json, name: str, namespace: str) -> Json:
    metadata = {
        "name": name,
        "namespace": namespace,
        "labels": model["metadata"]["labels"],
        "annotations": model["metadata"]["annotations"],
    }
    return {"metadata": metadata, "spec": model["spec"]}


def confine_berth(api: Client, validated: Sequence[str], mutated: Sequence[str], guarded: Sequence[str]) -> None:
    """Takes the namespaces of each webhook, and of the selector guard."""
    for kind, namespaces in {"validating": validated, "mutating": mutated}.items():
        path = f"{WEBHOOKS}/{kind}webhookconfigurations/berth"
        configuration = api.must("GET", path)
        for webhook in configuration["webhooks"]:
            webhook["namespaceSelector"] = only_namespace(*namespaces)
        # Berth may be writing to it too.
        api.must("PATCH", path, {"webhooks": configuration["webhooks"]})
    resources = {"matchResources": {"namespaceSelector": only_namespace(*guarded)}}
    api.must("PATCH", f"{WEBHOOKS}/validatingadmissionpolicybindings/berth-selector-guard", {"spec": resources})


def register_opa(api: Client, work: Path, stack: contextlib.ExitStack) -> None:
    """OPA is reached as Berth is, through a Service, so both are called over HTTP/1.1."""
    port = free_port()
    certificate = work / "opa.crt"
    key = work / "opa.key"
    make_certificate(certificate, key, "opa", "DNS:opa.default.svc")
    command: Command = ["opa", "run", "--server", "--addr", f"127.0.0.1:{port}"]
    command += ["--skip-version-check", "--log-level", "error"]
    command += ["--tls-cert-file", certificate, "--tls-private-key-file", key, "policy"]
    opa = subprocess.Popen(command, cwd=HERE)
    stack.callback(opa.wait)
    stack.callback(opa.kill)

    service = {"metadata": {"name": "opa"}, "spec": {"type": "ExternalName", "externalName": "localhost"}}
    api.must("POST", "/api/v1/namespaces/default/services", service)
    webhook = {
        "name": "opa.example.com",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "rules": POD_CREATIONS,
        "clientConfig": {
            "service": {"name": "opa", "namespace": "default", "port": port},
            "caBundle": base64.b64encode(certificate.read_bytes()).decode(),
        },
        "namespaceSelector": only_namespace("opa"),
    }
    configuration = {"metadata": {"name": "opa"}, "webhooks": [webhook]}
    api.must("POST", f"{WEBHOOKS}/validatingwebhookconfigurations", configuration)


def register_cel(api: Client) -> None:
    spec = {
        "matchConstraints": {"resourceRules": POD_CREATIONS, "namespaceSelector": only_namespace("cel")},
        "validations": [{"expression": rule} for rule in CEL_RULES],
    }
    api.must("POST", f"{WEBHOOKS}/validatingadmissionpolicies", {"metadata": {"name": "cel"}, "spec": spec})
    binding = {"metadata": {"name": "cel"}, "spec": {"policyName": "cel", "validationActions": ["Deny"]}}
    api.must("POST", f"{WEBHOOKS}/validatingadmissionpolicybindings", binding)


def wait_for_contenders(api: Client) -> None:
    container = {"name": "c", "image": "i", "ports": [{"containerPort": 22, "hostPort": 22}]}
    ssh = {"metadata": {"name": "ssh"}, "spec": {"containers": [container]}}

    def statuses() -> dict[str, int]:
        return {name: api.status("POST", f"{pods_path(name)}?dryRun=All", ssh) for name in CONTENDERS}

    eventually(lambda: statuses() == STATUS_ON_PORT_22, "every contender to deny port 22")


def time_creations_ms(api: Client, models: dict[str, Json]) -> dict[str, list[float]]:
    """Takes a pod for each namespace. They take turns pod by pod, and another one goes first each time."""
    names = list(models)
    times: dict[str, list[float]] = {name: [] for name in names}
    for number in range(CREATIONS):
        first = number % len(names)
        for name in names[first:] + names[:first]:
            pod = new_pod_like(models[name], f"p{number}", name)
            started = time.perf_counter()
            api.must("POST", pods_path(name), pod)
            times[name].append((time.perf_counter() - started) * 1e3)
    return times


def measure_creations(plane: ControlPlane, installation: Installation, model: Json) -> None:
    """Each contender guards a namespace of its own. No webhook is left afterwards."""
    api = Client(plane)
    for name in CONTENDERS:
        api.must("POST", "/api/v1/namespaces", {"metadata": {"name": name}})
    with contextlib.ExitStack() as stack:
        installation.start(policy=POLICY.read_text())
        mutated = ["berth", "berth-webhooks"]
        confine_berth(api, validated=[*mutated, "berth-validating"], mutated=mutated, guarded=["berth"])
        register_opa(api, plane.folder, stack)
        register_cel(api)
        wait_for_contenders(api)
        times = time_creations_ms(api, dict.fromkeys(CONTENDERS, model))

    unguarded = statistics.median(times["none"])
    for name in CONTENDERS:
        median = statistics.median(times[name])
        print(f"pod creation, {name}: median {median:.2f} ms ({median - unguarded:+.2f})", flush=True)
        api.must("DELETE", pods_path(name))
    installation.stop()
    for kind in ("validating", "mutating"):
        api.must("DELETE", f"{WEBHOOKS}/{kind}webhookconfigurations")


def path_of_kind(item: Json) -> str:
    kind, version, metadata = item["kind"].lower(), item["apiVersion"], item["metadata"]
    root = "/api/v1" if version == "v1" else f"/apis/{version}"
    scope = f"/namespaces/{metadata['namespace']}" if "namespace" in metadata else ""
    return f"{root}{scope}/{kind}{'es' if kind.endswith('s') else 's'}"


def populate(plane: ControlPlane, items: Sequence[Json]) -> None:
    per_thread = threading.local()

    def connect() -> None:
        per_thread.api = Client(plane)

    def create(item: Json) -> None:
        # The API server has made these namespaces itself.
        if item["metadata"]["name"] not in ("default", "kube-system"):
            per_thread.api.must("POST", path_of_kind(item), item)

    with ThreadPoolExecutor(4, initializer=connect) as pool:
        # Reading the results waits for them, and raises what went wrong.
        list(pool.map(create, [item for item in items if item["kind"] == "Namespace"]))
        list(pool.map(create, [item for item in items if item["kind"] != "Namespace"]))


class Churn:
    """Creates and deletes bound pods, each with labels, a size and a port that the cache has not seen before."""

    def __init__(self, plane: ControlPlane, model: Json) -> None:
        self.api = Client(plane)
        self.model = model
        self.changes = 0
        self.stopping = threading.Event()

    def next_pod(self) -> Json:
        pod = copy.deepcopy(new_pod_like(self.model, f"churn-{time.time_ns()}", "default"))
        pod["metadata"]["labels"] = {"app": f"churn-{self.changes}"}
        container = pod["spec"]["containers"][0]
        container["resources"] = {"requests": {"memory": str(1000 + self.changes)}}
        container["ports"] = [{"containerPort": 1, "hostPort": 40_000 + self.changes % 20_000}]
        return pod

    def run(self) -> None:
        path = pods_path("default")
        while not self.stopping.wait(0.01) and self.changes < MAX_CHANGES:
            created = self.api.must("POST", path, self.next_pod())
            self.api.must("DELETE", f"{path}/{created['metadata']['name']}", {"gracePeriodSeconds": 0})
            self.changes += 2


@contextlib.contextmanager
def churning(plane: ControlPlane, model: Json) -> Iterator[Churn]:
    churn = Churn(plane, model)
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(churn.run)
        try:
            yield churn
        finally:
            churn.stopping.set()
        running.result()


def measure_start(installation: Installation) -> Replica:
    # The load goes straight to the plain path.
    installation.shipped_args.remove("--manage-webhooks")
    started = time.monotonic()
    berth = installation.spawn()
    berth.wait_ready()
    pods = berth.metric('berth_cache_objects{kind="Pod"}')
    seconds = time.monotonic() - started
    print(f"ready with {pods:.0f} pods after {seconds:.1f} s, in {peak_memory_mib(berth.process.pid):.0f} MiB")
    return berth


def measure_latency(plane: ControlPlane, berth: Replica, load_file: Path, model: Json) -> None:
    at_rest = send_load(berth.port, load_file, connections=1, seconds=5)
    print(f"p99 at rest: {at_rest.p99_us:.0f} us")
    seconds = 10
    with churning(plane, model) as churn:
        under_churn = send_load(berth.port, load_file, connections=1, seconds=seconds)
    print(f"p99 at {churn.changes / seconds:.0f} pod changes a second: {under_churn.p99_us:.0f} us", flush=True)


def measure_relist(plane: ControlPlane, berth: Replica, pod_to_delete: Json) -> None:
    """A watch that missed a change from before the API server's restart has expired."""
    metadata = pod_to_delete["metadata"]
    path = f"{pods_path(metadata['namespace'])}/{metadata['name']}"
    with berth.frozen():
        plane.restart_api_server()
        Client(plane).must("DELETE", path, {"gracePeriodSeconds": 0})
        plane.restart_api_server()
    eventually(lambda: berth.metric('berth_cache_lists_total{kind="Pod"}') == 2, "the relist", seconds=180)
    print(f"peak memory through a relist: {peak_memory_mib(berth.process.pid):.0f} MiB", flush=True)


def soak(plane: ControlPlane, berth: Replica, load_file: Path, model: Json, minutes: int) -> None:
    with churning(plane, model) as churn:
        for minute in range(1, minutes + 1):
            reviews = send_load(berth.port, load_file, connections=4, seconds=60).answers
            memory = current_memory_mib(berth.process.pid)
            print(f"minute {minute}: {reviews} reviews, {churn.changes} changes so far, {memory:.1f} MiB", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="benches/run live", description=__doc__)
    parser.add_argument("--soak-seconds", type=int, default=0, help="then keep up load and churn, and print memory")
    parser.add_argument("--nodes", type=int, default=500, help="default %(default)s; 0 only times creations")
    args = parser.parse_args()
    with contextlib.ExitStack() as stack:
        work = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        plane = stack.enter_context(ControlPlane(work, components=False))
        installation = Installation(plane)
        stack.callback(installation.stop)

        model_pod = generate.pod("app", "default", {})
        measure_creations(plane, installation, model_pod)
        if args.nodes == 0:
            return
        items = list(realistic_cluster.objects(args.nodes))
        load_file = write_load_file_for_cluster(work)
        # The list ends with a pod.
        pod_to_delete = items[-1]
        model_pod["spec"]["nodeName"] = pod_to_delete["spec"]["nodeName"]
        populate(plane, items)
        berth = measure_start(installation)
        measure_latency(plane, berth, load_file, model_pod)
        measure_relist(plane, berth, pod_to_delete)
        soak(plane, berth, load_file, model_pod, minutes=args.soak_seconds // 60)


if __name__ == "__main__":
    main()
