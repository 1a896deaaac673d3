"""What a small cluster's manifests say, and the manifests themselves. Every amount of cpu is in millicores."""

import dataclasses

from tests.e2e import objects
from tests.e2e.objects import HOSTNAME, NODE_SELECTOR

# Workloads select by one label and the namespace by another, as the API server refuses a pod if the two conflict.
DISK = "disk"
TEAM = "team"
DEDICATED = "dedicated"


@dataclasses.dataclass
class Node:
    name: str
    cpu: int
    labels: dict
    # The effect of its `dedicated` taint.
    taint: str | None = None


@dataclasses.dataclass
class Workload:
    name: str
    kind: str
    # A DaemonSet has none.
    replicas: int | None = None
    cpu: int | None = None
    # The image's tag. Every edit of the template raises it, so a pod shows which template it was made from.
    version: int = 1
    disk: str | None = None
    tolerates: bool = False
    host_port: int | None = None
    # The workload whose nodes it avoids, which may be itself.
    avoids: str | None = None
    priority_class: str | None = None
    runtime_class: str | None = None
    # "Recreate", "OnDelete", or None for a rolling update.
    strategy: str | None = None
    # A Deployment's `maxSurge` and `maxUnavailable`.
    pace: tuple | None = None
    is_parallel: bool = False

    @property
    def image(self):
        return f"example.com/app:{self.version}"


@dataclasses.dataclass
class Cluster:
    namespace: str
    nodes: list
    workloads: list
    # Each name's value.
    priority_classes: dict
    # Each name's overhead.
    runtime_classes: dict
    # The namespace's node selector.
    team: str | None = None
    quota: dict | None = None
    limits: dict | None = None

    def workload(self, name):
        return next((workload for workload in self.workloads if workload.name == name), None)

    def nodes_for(self, daemon_set):
        """The names of the nodes for which its controller makes a pod."""
        selected = [node for node in self.nodes if daemon_set.disk in (None, node.labels.get(DISK))]
        return {node.name for node in selected if daemon_set.tolerates or not node.taint}

    def size_of(self, workload):
        return len(self.nodes_for(workload)) if workload.kind == "DaemonSet" else workload.replicas


def manifests(cluster):
    return [*admission_objects(cluster), *node_objects(cluster), *workload_objects(cluster)]


def admission_objects(cluster):
    """The objects that the API server reads when it admits a pod."""
    annotations = {NODE_SELECTOR: f"{TEAM}={cluster.team}"} if cluster.team else {}
    written = [objects.namespace(cluster.namespace, annotations)]
    for name, value in cluster.priority_classes.items():
        written.append(manifest("scheduling.k8s.io/v1", "PriorityClass", name, value=value))
    for name, cpu in cluster.runtime_classes.items():
        overhead = {"overhead": {"podFixed": {"cpu": f"{cpu}m"}}} if cpu else {}
        written.append(manifest("node.k8s.io/v1", "RuntimeClass", name, handler="runsc", **overhead))
    if cluster.limits:
        entry = {field: {"cpu": f"{cpu}m"} for field, cpu in cluster.limits.items()}
        written.append(in_namespace(cluster, objects.limit_range(**entry)))
    if cluster.quota:
        quota = manifest("v1", "ResourceQuota", "quota", spec={"hard": quota_amounts(cluster.quota)})
        written.append(in_namespace(cluster, quota))
    return written


def node_objects(cluster):
    written = []
    for node in cluster.nodes:
        taints = [{"key": DEDICATED, "effect": node.taint}] if node.taint else []
        fields = objects.node(node.name, node.labels, taints)
        size = {**fields["status"]["allocatable"], "cpu": f"{node.cpu}m"}
        fields["status"] = {"allocatable": size, "capacity": size, "conditions": [{"type": "Ready", "status": "True"}]}
        written.append({"apiVersion": "v1", "kind": "Node", **fields})
    return written


def workload_objects(cluster):
    return [in_namespace(cluster, workload_object(workload)) for workload in cluster.workloads]


def workload_object(workload):
    spec = {}
    if workload.replicas is not None:
        spec["replicas"] = workload.replicas
    if workload.strategy == "Recreate":
        spec["strategy"] = {"type": "Recreate"}
    elif workload.strategy == "OnDelete":
        spec["updateStrategy"] = {"type": "OnDelete"}
    elif workload.pace:
        surge, unavailable = workload.pace
        spec["strategy"] = {"rollingUpdate": {"maxSurge": surge, "maxUnavailable": unavailable}}
    if workload.is_parallel:
        spec["podManagementPolicy"] = "Parallel"
    return objects.workload(workload.kind, workload.name, spec, **pod_fields(workload))


def pod_fields(workload):
    fields = objects.pod_spec(workload.host_port)
    [container] = fields["containers"]
    container["image"] = workload.image
    if workload.cpu:
        container["resources"] = {"requests": {"cpu": f"{workload.cpu}m"}}
    if workload.disk:
        fields["nodeSelector"] = {DISK: workload.disk}
    if workload.tolerates:
        fields["tolerations"] = [{"key": DEDICATED, "operator": "Exists"}]
    if workload.avoids:
        term = {"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": {"app": workload.avoids}}}
        fields["affinity"] = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    if workload.priority_class:
        fields["priorityClassName"] = workload.priority_class
    if workload.runtime_class:
        fields["runtimeClassName"] = workload.runtime_class
    return fields


def quota_amounts(amounts):
    return {resource: str(amount) if resource == "pods" else f"{amount}m" for resource, amount in amounts.items()}


def manifest(api_version, kind, name, **fields):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, **fields}


def in_namespace(cluster, written):
    return {**written, "metadata": {**written["metadata"], "namespace": cluster.namespace}}
