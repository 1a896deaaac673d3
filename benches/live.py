"""Berth behind a real API server: the time that it adds to a pod's creation, and its cache at 1,000 nodes."""

import argparse
import base64
import contextlib
import json
import signal
import statistics
import subprocess
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Iterator

from control_plane import Client, ControlPlane, eventually, free_port
from installation import WEBHOOKS, Installation, Replica
from measure import HERE, POLICY, generate, load, memory_mib, write_load

NODES, PODS, CREATIONS, MAX_CHURN = 1000, 20_000, 600, 200_000
CONTENDERS = ("none", "berth", "opa", "cel")
# What CEL can say of the benchmark's rules. It cannot solve affinity or see the cluster.
CEL = [
    "object.spec.containers.all(c, !has(c.ports) || c.ports.all(p, !has(p.hostPort) || "
    "(p.hostPort >= 1024 && p.hostPort < 30000) || p.hostPort > 32767))",
    "!has(object.spec.tolerations) || object.spec.tolerations.all(t, !has(t.key) || "
    "!t.key.matches('^node-role.kubernetes.io/(control-plane|master)$'))",
    "!has(object.spec.nodeSelector) || object.spec.nodeSelector.all(k, "
    "!k.matches('^node-role.kubernetes.io/(control-plane|master)$|beta.kubernetes.io/'))",
]


def only(namespace: str) -> dict[str, Any]:
    return {"matchLabels": {"kubernetes.io/metadata.name": namespace}}


def as_new(pod: dict[str, Any], name: str, namespace: str) -> dict[str, Any]:
    meta = {"name": name, "namespace": namespace, "labels": pod["metadata"]["labels"]}
    return {"metadata": meta | {"annotations": pod["metadata"]["annotations"]}, "spec": pod["spec"]}


def register_rivals(plane: ControlPlane, api: Client, stack: contextlib.ExitStack) -> None:
    """OPA is reached as Berth is, through a Service, so both are called over HTTP/1.1."""
    port, cert, key = free_port(), plane.folder / "opa.crt", plane.folder / "opa.key"
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN=opa".split()
    names = ["-addext", "subjectAltName=DNS:opa.default.svc"]
    subprocess.run([*make, *names, "-keyout", key, "-out", cert], check=True, capture_output=True)
    serve = f"opa run --server --addr 127.0.0.1:{port} --skip-version-check --log-level error".split()
    opa = subprocess.Popen([*serve, "--tls-cert-file", cert, "--tls-private-key-file", key, "policy"], cwd=HERE)
    stack.callback(opa.wait)
    stack.callback(opa.kill)
    service = {"metadata": {"name": "opa"}, "spec": {"type": "ExternalName", "externalName": "localhost"}}
    api.must("POST", "/api/v1/namespaces/default/services", service)
    rules = [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}]
    target = {"name": "opa", "namespace": "default", "port": port}
    client = {"service": target, "caBundle": base64.b64encode(cert.read_bytes()).decode()}
    hook = {"name": "opa.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None", "rules": rules}
    hook |= {"clientConfig": client, "namespaceSelector": only("opa")}
    api.must("POST", f"{WEBHOOKS}/validatingwebhookconfigurations", {"metadata": {"name": "opa"}, "webhooks": [hook]})
    constraints = {"resourceRules": rules, "namespaceSelector": only("cel")}
    spec = {"matchConstraints": constraints, "validations": [{"expression": text} for text in CEL]}
    api.must("POST", f"{WEBHOOKS}/validatingadmissionpolicies", {"metadata": {"name": "cel"}, "spec": spec})
    binding = {"metadata": {"name": "cel"}, "spec": {"policyName": "cel", "validationActions": ["Deny"]}}
    api.must("POST", f"{WEBHOOKS}/validatingadmissionpolicybindings", binding)


def creation_times(plane: ControlPlane, installation: Installation, pod: dict[str, Any]) -> None:
    """Each contender guards a namespace of its own, and they take turns pod by pod."""
    api = Client(plane)
    for name in CONTENDERS:
        api.must("POST", "/api/v1/namespaces", {"metadata": {"name": name}})
    installation.start(policy=POLICY.read_text())
    for kind in ("validating", "mutating"):
        path = f"{WEBHOOKS}/{kind}webhookconfigurations/berth"
        configuration = api.must("GET", path)
        configuration["webhooks"][0]["namespaceSelector"] = only("berth")
        api.must("PUT", path, configuration)
    with contextlib.ExitStack() as stack:
        register_rivals(plane, api, stack)
        ssh = {"metadata": {"name": "ssh"}, "spec": {"containers": [{"name": "c", "image": "i"}]}}
        ssh["spec"]["containers"][0]["ports"] = [{"containerPort": 22, "hostPort": 22}]

        def statuses() -> list[int]:
            return [api.call("POST", f"/api/v1/namespaces/{name}/pods?dryRun=All", ssh)[0] for name in CONTENDERS]

        eventually(lambda: statuses() == [201, 403, 403, 422], "every contender to deny port 22")
        times: dict[str, list[float]] = {name: [] for name in CONTENDERS}
        for number in range(CREATIONS):
            for name in CONTENDERS[number % 4 :] + CONTENDERS[: number % 4]:
                body, started = as_new(pod, f"p{number}", name), time.perf_counter()
                api.must("POST", f"/api/v1/namespaces/{name}/pods", body)
                times[name].append((time.perf_counter() - started) * 1e3)
    for name, samples in times.items():
        added = statistics.median(samples) - statistics.median(times["none"])
        print(f"pod creation, {name}: median {statistics.median(samples):.2f} ms ({added:+.2f})", flush=True)
        api.must("DELETE", f"/api/v1/namespaces/{name}/pods")
    installation.stop()
    for kind in ("validating", "mutating"):
        api.must("DELETE", f"{WEBHOOKS}/{kind}webhookconfigurations")


def populate(plane: ControlPlane, items: list[dict[str, Any]]) -> None:
    local = threading.local()

    def create(item: dict[str, Any]) -> None:
        local.api = getattr(local, "api", None) or Client(plane)
        meta = item["metadata"]
        scope = f"/namespaces/{meta['namespace']}" if "namespace" in meta else ""
        if meta["name"] not in ("default", "kube-system"):
            local.api.must("POST", f"/api/v1{scope}/{item['kind'].lower()}s", item)

    with ThreadPoolExecutor(4) as pool:
        for kind in ("Namespace", "Node", "Pod"):
            list(pool.map(create, (item for item in items if item["kind"] == kind)))


@contextlib.contextmanager
def churn(plane: ControlPlane, pod: dict[str, Any]) -> Iterator[list[int]]:
    """Creates and deletes bound pods, each with labels, a size and a port that the cache has not seen before."""
    done, changes = threading.Event(), [0]

    def run() -> None:
        api, path = Client(plane), "/api/v1/namespaces/default/pods"
        while not done.wait(0.01) and changes[0] < MAX_CHURN:
            number, body = changes[0], json.loads(json.dumps(as_new(pod, f"churn-{time.time_ns()}", "default")))
            body["metadata"]["labels"] = {"app": f"churn-{number}"}
            body["spec"]["containers"][0]["resources"] = {"requests": {"memory": str(1000 + number)}}
            body["spec"]["containers"][0]["ports"] = [{"containerPort": 1, "hostPort": 40_000 + number % 20_000}]
            name = api.must("POST", path, body)["metadata"]["name"]
            api.must("DELETE", f"{path}/{name}", {"gracePeriodSeconds": 0})
            changes[0] += 2

    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(run)
        try:
            yield changes
        finally:
            done.set()
        running.result()


def relist(plane: ControlPlane, berth: Replica, victim: dict[str, Any]) -> None:
    """A watch that missed a change from before the API server's restart has expired."""
    berth.process.send_signal(signal.SIGSTOP)
    plane.restart_api_server()
    path = f"/api/v1/namespaces/{victim['metadata']['namespace']}/pods/{victim['metadata']['name']}"
    Client(plane).must("DELETE", path, {"gracePeriodSeconds": 0})
    plane.restart_api_server()
    berth.process.send_signal(signal.SIGCONT)
    eventually(lambda: berth.metric('berth_cache_lists_total{kind="Pod"}') == 2, "the relist", 180)
    print(f"peak memory through a relist: {memory_mib(berth.process.pid, 'VmHWM'):.0f} MiB", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--soak-seconds", type=int, default=0, help="then keep up load and churn, and print memory")
    soak_seconds = parser.parse_args().soak_seconds
    with contextlib.ExitStack() as stack:
        work = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        plane = stack.enter_context(ControlPlane(work, components=False))
        installation = Installation(plane)
        stack.callback(installation.stop)
        generate("cluster", work, "--nodes", NODES, "--pods", PODS)
        items, script_input = json.loads((work / "cluster.json").read_text())["items"], write_load(work)
        unbound = {key: value for key, value in items[-1]["spec"].items() if key != "nodeName"}
        creation_times(plane, installation, items[-1] | {"spec": unbound})

        populate(plane, items)
        started = time.monotonic()
        berth = installation.spawn().wait_ready()
        pid, pods = berth.process.pid, berth.metric('berth_cache_objects{kind="Pod"}')
        print(
            f"ready with {pods:.0f} pods after {time.monotonic() - started:.1f} s, in {memory_mib(pid, 'VmHWM'):.0f} MiB"
        )
        print(f"p99 at rest: {load(berth.port, script_input, 1, 5)['p99']:.0f} us")
        with churn(plane, items[-1]) as changes:
            p99 = load(berth.port, script_input, 1, 10)["p99"]
        print(f"p99 at {changes[0] / 10:.0f} pod changes a second: {p99:.0f} us", flush=True)
        relist(plane, berth, items[-2])

        with churn(plane, items[-1]) as changes:
            for minute in range(1, soak_seconds // 60 + 1):
                answers = load(berth.port, script_input, 4, 60)["good"]
                print(
                    f"minute {minute}: {answers} reviews, {changes[0]} changes so far, {memory_mib(pid, 'VmRSS'):.1f} MiB",
                    flush=True,
                )


if __name__ == "__main__":
    main()
