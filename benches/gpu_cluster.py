"""Nodes of eight GPUs with their claims, which are added to the realistic cluster."""

import itertools
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from benches import generate, realistic_cluster
from benches.generate import OS, POOL, ZONE, ZONES, Json, random_hex, random_uid, rng
from benches.realistic_cluster import pod_of, stored, template_of, workload, write_list

DRIVER = "gpu.nvidia.com"
GPU_TAINT = "nvidia.com/gpu"
GPUS_PER_NODE = 8
# Three quarters on average.
TAKEN_PER_NODE = (4, 6, 8)
REPLICAS = 6
NAMESPACES = [f"ml-{number:02}" for number in range(20)]
# Reviews are sent here.
TENANT = NAMESPACES[0]
ATTRIBUTES = f"device.attributes['{DRIVER}']"
UUID = f"{ATTRIBUTES}.uuid"


class Model(NamedTuple):
    name: str
    product: str
    architecture: str
    capability: str
    memory: str
    # All pods of a model take as many, so that how many fit does not depend on the order in which they are placed.
    gpus_per_pod: int


MODELS = [
    Model("h100", "NVIDIA H100 80GB HBM3", "Hopper", "9.0.0", "81559Mi", 2),
    Model("a100", "NVIDIA A100-SXM4-40GB", "Ampere", "8.0.0", "40Gi", 1),
    Model("l4", "NVIDIA L4", "Ada Lovelace", "8.9.0", "23034Mi", 1),
]


class Host(NamedTuple):
    """A node with GPUs, of which the first ones are taken."""

    name: str
    zone: str
    model: Model
    taken: int

    def pods(self) -> int:
        return self.taken // self.model.gpus_per_pod

    def room(self) -> int:
        return (GPUS_PER_NODE - self.taken) // self.model.gpus_per_pod


def gpu(index: int, model: Model) -> Json:
    attributes = {
        "addressingMode": {"string": "None"},
        "architecture": {"string": model.architecture},
        "brand": {"string": "Nvidia"},
        "cudaComputeCapability": {"version": model.capability},
        "cudaDriverVersion": {"version": "13.0.0"},
        "driverVersion": {"version": "580.65.6"},
        "index": {"int": index},
        "minor": {"int": index},
        "productName": {"string": model.product},
        "resource.kubernetes.io/pciBusID": {"string": f"0000:{0x10 * (index + 1):02x}:00.0"},
        "resource.kubernetes.io/pcieRoot": {"string": f"pci0000:{0x40 * (index // 2):02x}"},
        "type": {"string": "gpu"},
        "uuid": {"string": f"GPU-{random_uid()}"},
    }
    return {"name": f"gpu-{index}", "attributes": attributes, "capacity": {"memory": {"value": model.memory}}}


def selectors(*expressions: str) -> list[Json]:
    return [{"cel": {"expression": expression}} for expression in expressions]


def ask(*expressions: str, count: int = 1) -> Json:
    wanted = {"deviceClassName": DRIVER, "allocationMode": "ExactCount", "count": count}
    return wanted | ({"selectors": selectors(*expressions)} if expressions else {})


def exactly(*asks: Json) -> Json:
    return {"requests": [{"name": f"gpu-{number}", "exactly": own} for number, own in enumerate(asks)]}


def first_available(requests: Sequence[Sequence[Json]]) -> Json:
    named = [[{"name": f"way-{number}", **own} for number, own in enumerate(asks)] for asks in requests]
    return {"requests": [{"name": f"gpu-{number}", "firstAvailable": asks} for number, asks in enumerate(named)]}


def of_product(product: str, count: int = 1) -> Json:
    memory = f"device.capacity['{DRIVER}'].memory.compareTo(quantity('20Gi')) >= 0"
    return exactly(ask(f"{ATTRIBUTES}.productName == '{product}' && {memory}", count=count))


def claim_template(name: str, devices: Json, namespace: str = TENANT) -> Json:
    return stored("ResourceClaimTemplate", name, namespace, spec={"spec": {"devices": devices}})


def gpu_template(app: str, templates: Sequence[str]) -> Json:
    entries = [{"name": f"c{number}", "resourceClaimTemplateName": name} for number, name in enumerate(templates)]
    placement = {"nodeSelector": {OS: "linux"}, "tolerations": generate.tolerate(GPU_TAINT)}
    template = template_of({"app": app}, resourceClaims=entries, **placement)
    template["spec"]["containers"][0]["resources"]["claims"] = [{"name": "c0"}]
    return template


def allocated_claim(pod: Json, host: Host, place: int) -> Json:
    """Also records the claim in its pod, as the controller does."""
    name, count = pod["metadata"]["name"], host.model.gpus_per_pod
    claim_name = f"{name}-c0-{random_hex(5)}"
    pod["status"]["resourceClaimStatuses"] = [{"name": "c0", "resourceClaimName": claim_name}]
    results = [
        {"request": "gpu-0", "driver": DRIVER, "pool": host.name, "device": f"gpu-{index}"}
        for index in range(place * count, (place + 1) * count)
    ]
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [host.name]}]}
    status = {
        "allocation": {"devices": {"results": results}, "nodeSelector": {"nodeSelectorTerms": [term]}},
        "reservedFor": [{"resource": "pods", "name": name, "uid": pod["metadata"]["uid"]}],
    }
    spec = {"devices": of_product(host.model.product, count)}
    claim = stored("ResourceClaim", claim_name, pod["metadata"]["namespace"], pod, spec=spec, status=status)
    claim["metadata"]["annotations"] = {"resource.kubernetes.io/pod-claim-name": "c0"}
    return claim


def daemon_sets_in(cluster: Path) -> list[Json]:
    with open(cluster) as lines:
        start = '{"apiVersion":"apps/v1","kind":"DaemonSet"'
        return [json.loads(line.rstrip(",\n")) for line in lines if line.startswith(start)]


class Gpus:
    """Writes what is added to the realistic cluster, and keeps what the answers are checked against."""

    def __init__(self, path: Path, cluster: Path, first_index: int, node_count: int) -> None:
        self.hosts: list[Host] = []
        self.last_uuid = ""
        # The realistic cluster's seed would repeat its UIDs.
        rng.seed(2)
        indices = range(first_index, first_index + node_count)
        write_list(path, itertools.chain(self.nodes(indices, daemon_sets_in(cluster)), self.tenants()))

    def nodes(self, indices: range, agents: list[Json]) -> Iterator[Json]:
        # Nodes are dealt to the zones in turn, so this gives each zone every model at every load.
        kinds = [(model, taken) for taken in TAKEN_PER_NODE for model in MODELS for _ in ZONES]
        for index, (model, taken) in zip(indices, itertools.cycle(kinds)):
            node = realistic_cluster.node(index)
            name, labels = node["metadata"]["name"], node["metadata"]["labels"]
            labels[POOL] = model.name
            node["spec"]["taints"] = [{"key": GPU_TAINT, "effect": "NoSchedule"}]
            yield node
            yield realistic_cluster.csi_node(name)
            yield from (pod_of(agent, f"{agent['metadata']['name']}-{index:05}", name, {}) for agent in agents)
            devices = [gpu(number, model) for number in range(GPUS_PER_NODE)]
            pool = {"name": name, "generation": 1, "resourceSliceCount": 1}
            spec = {"driver": DRIVER, "nodeName": name, "pool": pool, "devices": devices}
            yield stored("ResourceSlice", f"{name}-{DRIVER}-{random_hex(5)}", owner=node, spec=spec)
            self.hosts.append(Host(name, labels[ZONE], model, taken))
            self.last_uuid = devices[-1]["attributes"]["uuid"]["string"]

    def tenants(self) -> Iterator[Json]:
        for kind in ("gpu", "mig"):
            expression = f"device.driver == '{DRIVER}' && {ATTRIBUTES}.type == '{kind}'"
            yield stored("DeviceClass", f"{kind}.nvidia.com", spec={"selectors": selectors(expression)})
        # By `kube-system` Berth knows that both files are of one cluster.
        yield from (generate.namespace(name, {}) for name in ["kube-system", *NAMESPACES])
        for model in MODELS:
            devices = of_product(model.product, model.gpus_per_pod)
            yield from (claim_template(model.name, devices, namespace) for namespace in NAMESPACES)
            yield from self.deployments(model)
        # An audit must find this one, and no other.
        yield claim_template("unmatched", of_product("NVIDIA B200"))
        yield workload("Deployment", "unmatched", TENANT, gpu_template("unmatched", ["unmatched"]), replicas=1)

    def deployments(self, model: Model) -> Iterator[Json]:
        places = [(host, place) for host in self.hosts if host.model == model for place in range(host.pods())]
        rng.shuffle(places)
        for number, start in enumerate(range(0, len(places), REPLICAS)):
            own = places[start : start + REPLICAS]
            name, namespace = f"{model.name}-{number}", NAMESPACES[number % len(NAMESPACES)]
            template = gpu_template(name, [model.name])
            yield (deployment := workload("Deployment", name, namespace, template, replicas=len(own)))
            revision = random_hex(10)
            revised = {**template, "metadata": {"labels": {"app": name, "pod-template-hash": revision}}}
            owner = workload("ReplicaSet", f"{name}-{revision}", namespace, revised, deployment, replicas=len(own))
            yield owner
            for ordinal, (host, place) in enumerate(own):
                pod = pod_of(owner, f"{name}-{revision}-{random_hex(4)}{ordinal}", host.name, {})
                claim = allocated_claim(pod, host, place)
                yield from (pod, claim)
