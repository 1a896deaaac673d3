"""The cluster that KUBECONFIG names, through kubectl and Helm."""

import json
import os
import subprocess
from pathlib import Path
from typing import Any

from tests.e2e.testbed.control_plane import Json
from tests.e2e.testbed.installation import ROOT
from tests.e2e.testbed.waiting import eventually

NAMESPACE = "berth-system"
CHART = ROOT / "deploy/chart"
CONTROL_PLANE = "node-role.kubernetes.io/control-plane"
REPLICAS = ("--namespace", NAMESPACE, "--selector=app.kubernetes.io/name=berth")
# These come and go by themselves.
TRANSIENT_RESOURCES = (
    "events",
    "events.events.k8s.io",
    "leases.coordination.k8s.io",
    "certificatesigningrequests.certificates.k8s.io",
    "componentstatuses",
)

Finished = subprocess.CompletedProcess[str]


def run(*command: str | Path, stdin: Json | None = None, folder: Path | None = None) -> Finished:
    text = json.dumps(stdin) if stdin else ""
    return subprocess.run(command, input=text, cwd=folder, capture_output=True, text=True, timeout=300, check=False)


def must(*command: str | Path, stdin: Json | None = None) -> str:
    """Gives the standard output."""
    finished = run(*command, stdin=stdin)
    if finished.returncode:
        raise AssertionError(f"{command} gave {finished.returncode}:\n{finished.stdout}{finished.stderr}")
    return finished.stdout


def get(*arguments: str) -> Any:
    return json.loads(must("kubectl", "get", *arguments, "--output=json"))


def create(namespace: str, item: Json, *flags: str) -> Finished:
    return run("kubectl", "create", "--namespace", namespace, "--filename=-", *flags, stdin=item)


def is_ready(item: Json) -> bool:
    """Of a pod or a node."""
    conditions = item["status"].get("conditions", [])
    is_leaving = "deletionTimestamp" in item["metadata"]
    return not is_leaving and any(found["type"] == "Ready" and found["status"] == "True" for found in conditions)


def node_names(selector: str = "") -> list[str]:
    return [node["metadata"]["name"] for node in get("nodes", f"--selector={selector}")["items"]]


def workers() -> list[str]:
    return node_names(f"!{CONTROL_PLANE}")


def replicas() -> list[Json]:
    pods: list[Json] = get("pods", *REPLICAS)["items"]
    return pods


def ready_replicas() -> list[Json]:
    return [pod for pod in replicas() if is_ready(pod)]


def wait_for_two_replicas() -> list[Json]:
    """Until both are ready, and no earlier one is left."""
    must("kubectl", "rollout", "status", "deployment/berth", "--namespace", NAMESPACE, "--timeout=150s")
    eventually(lambda: [is_ready(pod) for pod in replicas()] == [True, True], "two ready replicas", seconds=150)
    return replicas()


def metric(replica: Json, series: str) -> float:
    """`series` is given with its labels."""
    port = replica["spec"]["containers"][0]["ports"][0]["containerPort"]
    path = f"/api/v1/namespaces/{NAMESPACE}/pods/https:{replica['metadata']['name']}:{port}/proxy/metrics"
    for line in must("kubectl", "get", "--raw", path).splitlines():
        if line.startswith(f"{series} "):
            return float(line.removeprefix(series))
    return 0


def image_value() -> str:
    return f"--set=image.repository={os.environ['IMAGE']}"


def install(*flags: str, chart: str | Path = CHART) -> None:
    """Under the restricted profile."""
    must("kubectl", "create", "namespace", NAMESPACE)
    enforce_profile("restricted")
    must("helm", "install", "berth", chart, "--namespace", NAMESPACE, image_value(), *flags)
    wait_for_two_replicas()


def upgrade(*flags: str) -> None:
    must("helm", "upgrade", "berth", CHART, "--namespace", NAMESPACE, "--reset-then-reuse-values", *flags)


def enforce_profile(profile: str) -> None:
    must("kubectl", "label", "--overwrite", "namespace", NAMESPACE, f"pod-security.kubernetes.io/enforce={profile}")


def remove_berth() -> None:
    """Whatever a test has left of it, however it was installed."""
    webhooks = "validatingwebhookconfiguration,mutatingwebhookconfiguration"
    selector = "--selector=app.kubernetes.io/name in (berth, berth-monitor, berth-test)"
    guard = "validatingadmissionpolicybinding,validatingadmissionpolicy"
    for kinds in (webhooks, guard, "clusterrolebinding,clusterrole,rolebinding,role"):
        must("kubectl", "delete", kinds, "--all-namespaces", selector)
    must("kubectl", "delete", "namespace", NAMESPACE, "--ignore-not-found")


def inventory() -> set[str]:
    """Every object in the cluster."""
    resources = must("kubectl", "api-resources", "--verbs=list", "--output=name").split()
    lasting = ",".join(resource for resource in resources if resource not in TRANSIENT_RESOURCES)
    objects = get(lasting, "--all-namespaces")["items"]
    return {f"{item['kind']} {item['metadata'].get('namespace', '')}/{item['metadata']['name']}" for item in objects}
