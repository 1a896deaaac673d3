"""A random small cluster, and its Kubernetes objects."""

import dataclasses
import random

from tests.e2e import objects
from tests.e2e.objects import HOSTNAME

ZONE = "topology.kubernetes.io/zone"
SSD = {"disk": "ssd"}
DEDICATED = {"key": "dedicated", "effect": "NoSchedule"}
HIGH_PRIORITY = "urgent"


@dataclasses.dataclass(frozen=True)
class Node:
    name: str
    zone: str
    cpu: int
    has_ssd: bool
    is_dedicated: bool

    def domain(self, key):
        return self.zone if key == ZONE else self.name


@dataclasses.dataclass
class Workload:
    name: str
    kind: str
    replicas: int
    cpu: int
    needs_ssd: bool
    # "dedicated", "everything" or None.
    tolerates: str | None
    is_urgent: bool
    host_port: int | None = None
    # Each of these three is a topology key.
    apart_by: str | None = None
    spread_by: str | None = None
    near_by: str | None = None
    near: str | None = None
    honors_taints: bool = False
    is_ordered: bool = False
    # For each replica, the key and the value that its volume is tied to.
    disks: tuple = ()
    # Its template gains the selector once its pods run.
    needs_ssd_later: bool = False
    max_unavailable: int | None = None


@dataclasses.dataclass
class Scenario:
    nodes: list
    workloads: list
    # The namespace gains the selector once the pods run.
    imposes_ssd_later: bool
    loses_a_zone: bool


def generate(seed):
    dice = random.Random(seed)
    zones = "abc"[: dice.choice([2, 3, 3])]
    nodes = []
    for number in range(dice.randint(len(zones), 5)):
        zone = zones[number % len(zones)]
        # A name is never used twice, so the node controller has no memory of it.
        name = f"{zone}{number}-{seed}"
        nodes.append(Node(name, zone, dice.choice([2, 4, 4]), dice.random() < 0.6, dice.random() < 0.12))
    workloads = []
    for number in range(dice.randint(2, 4)):
        workloads.append(random_workload(dice, number, nodes))
    return Scenario(nodes, workloads, imposes_ssd_later=dice.random() < 0.15, loses_a_zone=dice.random() < 0.4)


def random_workload(dice, number, nodes):
    workload = Workload(
        name=f"w{number}",
        kind=dice.choice(["Deployment", "StatefulSet"]),
        replicas=dice.randint(1, 4),
        cpu=dice.choice([0, 0, 1, 1, 2]),
        needs_ssd=dice.random() < 0.2,
        tolerates=dice.choices([None, "dedicated", "everything"], [14, 5, 1])[0],
        is_urgent=dice.random() < 0.25,
        max_unavailable=dice.choice([None, None, None, None, 0, 1, 1, 1, 2]),
    )
    key = dice.choice([HOSTNAME, ZONE])
    match dice.choice(["nothing", "nothing", "port", "apart", "spread", "spread", "near"]):
        case "port":
            workload.host_port = dice.choice([8080, 8081])
        case "apart":
            workload.apart_by = key
        case "spread":
            workload.spread_by = key
            workload.honors_taints = dice.random() < 0.4
        case "near" if number > 0:
            workload.near_by = key
            workload.near = f"w{dice.randrange(number)}"
    if workload.kind == "StatefulSet":
        workload.is_ordered = dice.random() < 0.6
        workload.needs_ssd_later = dice.random() < 0.15
        if dice.random() < 0.5:
            keys = [dice.choice([ZONE, ZONE, HOSTNAME]) for _ in range(workload.replicas)]
            workload.disks = tuple((key, dice.choice(nodes).domain(key)) for key in keys)
    return workload


def node_object(node):
    labels = {ZONE: node.zone, **(SSD if node.has_ssd else {})}
    written = objects.node(node.name, labels, [DEDICATED] if node.is_dedicated else [])
    size = {**written["status"]["allocatable"], "cpu": str(node.cpu)}
    written["status"] = {"allocatable": size, "capacity": size, "conditions": [{"type": "Ready", "status": "True"}]}
    return written


def pod_fields(workload):
    def required(key, app):
        term = {"topologyKey": key, "labelSelector": {"matchLabels": {"app": app}}}
        return {"requiredDuringSchedulingIgnoredDuringExecution": [term]}

    fields = objects.pod_spec(workload.host_port)
    fields["containers"][0]["resources"] = {"requests": {"cpu": str(workload.cpu)}}
    if workload.needs_ssd:
        fields["nodeSelector"] = SSD
    if workload.tolerates:
        fields["tolerations"] = [DEDICATED] if workload.tolerates == "dedicated" else objects.TOLERATE_ALL
    if workload.is_urgent:
        fields["priorityClassName"] = HIGH_PRIORITY
    if workload.apart_by:
        fields["affinity"] = {"podAntiAffinity": required(workload.apart_by, workload.name)}
    if workload.near_by:
        fields["affinity"] = {"podAffinity": required(workload.near_by, workload.near)}
    if workload.spread_by:
        spread = {
            "maxSkew": 1,
            "topologyKey": workload.spread_by,
            "whenUnsatisfiable": "DoNotSchedule",
            "labelSelector": {"matchLabels": {"app": workload.name}},
            "nodeTaintsPolicy": "Honor" if workload.honors_taints else "Ignore",
        }
        fields["topologySpreadConstraints"] = [spread]
    return fields


ACCESS = {"accessModes": ["ReadWriteOnce"], "storageClassName": ""}
CLAIM = {**ACCESS, "resources": {"requests": {"storage": "1Gi"}}}


def workload_object(workload):
    spec = {"replicas": workload.replicas}
    if workload.kind == "StatefulSet":
        spec["podManagementPolicy"] = "OrderedReady" if workload.is_ordered else "Parallel"
        spec["updateStrategy"] = {"type": "OnDelete"}
    if workload.disks:
        spec["volumeClaimTemplates"] = [{"metadata": {"name": "data"}, "spec": CLAIM}]
    return objects.workload(workload.kind, workload.name, spec, **pod_fields(workload))


def disk_objects(workload, namespace):
    """Each replica's volume and claim. A share needs no attaching, so only its affinity counts."""
    for ordinal, (key, value) in enumerate(workload.disks):
        claim = f"data-{workload.name}-{ordinal}"
        name = f"{namespace}-{claim}"
        term = {"matchExpressions": [{"key": key, "operator": "In", "values": [value]}]}
        spec = {
            **ACCESS,
            "capacity": {"storage": "1Gi"},
            "nfs": {"server": "example.com", "path": "/"},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
        }
        volume = {"metadata": {"name": name}, "spec": spec}
        yield volume, {"metadata": {"name": claim}, "spec": {**CLAIM, "volumeName": name}}
