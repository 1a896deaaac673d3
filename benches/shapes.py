"""Seeded clusters of many shapes, each of any size, in which to look for cost that grows faster than the cluster.

A shape is one choice for each of a few traits. It is written like `workloads=one,budgets=own`, where a trait that is
left out has its first choice. A cluster has three pods of workloads for each node, in three zones.
"""

import copy
import itertools
import json
import random
from collections.abc import Iterator

from benches.generate import ZONE, Json
from benches.realistic_cluster import HOSTNAME, stored

TRAITS: dict[str, tuple[str, ...]] = {
    "workloads": ("small", "one", "few", "mixed"),
    "kind": ("Deployment", "StatefulSet", "Job", "operator", "CronJob"),
    "namespaces": ("one", "many"),
    "budgets": ("none", "own", "percent", "shared"),
    "apart": (
        *("none", "own", "shared", "everywhere", "shared-everywhere", "tenants"),
        *("near-shared", "near-agent", "zones", "hosts", "shared-zones"),
    ),
    "room": ("plenty", "full", "low-agents", "placeholders", "pending"),
    "volumes": ("none", "zonal", "local", "free-local", "free-zonal", "host-path", "shared", "selected", "lvm"),
    "pools": ("none", "one", "many", "at-limit", "teams", "team-agents", "groups"),
    "extras": ("none", "host-port", "quotas", "autoscalers", "own-sizes", "gpus"),
}
ZONES = "abc"
PODS_PER_NODE = 3
NODES_PER_POOL = 10
NODES_PER_NAMESPACE = 5
NODE_POOL = "karpenter.sh/nodepool"
NODE_GROUP = "eks.amazonaws.com/nodegroup"
SHARED = {"tier": "backend"}
GPU_DRIVER = "gpu.example.com"
STORAGE = "storage.k8s.io/v1"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PRIORITIES = {"ordinary": 1000, "placeholder": -5}

Shape = dict[str, str]


def parse(text: str) -> Shape:
    shape = {trait: choices[0] for trait, choices in TRAITS.items()}
    for pair in filter(None, text.split(",")):
        trait, _, choice = pair.partition("=")
        if choice not in TRAITS.get(trait, ()):
            raise ValueError(f"`{pair}` is not one of {TRAITS}")
        shape[trait] = choice
    return shape


def describe(shape: Shape) -> str:
    return ",".join(f"{trait}={choice}" for trait, choice in shape.items() if choice != TRAITS[trait][0])


def seeded(seed: int) -> Shape:
    """About half of its traits are plain, so that no costly one hides behind the cost of all the others."""
    rng = random.Random(seed)
    return {trait: rng.choice(choices) if rng.random() < 0.6 else choices[0] for trait, choices in TRAITS.items()}


def containers(millicores: int) -> list[Json]:
    return [{"name": "app", "image": "app", "resources": {"requests": {"cpu": f"{millicores}m"}}}]


def node_affinity(key: str, value: str) -> Json:
    term = {"matchExpressions": [{"key": key, "operator": "In", "values": [value]}]}
    return {"required": {"nodeSelectorTerms": [term]}}


def separation(choice: str, own: Json) -> Json:
    """The fields of a pod spec that keep it from other pods, or near them."""

    def term(labels: Json, key: str = HOSTNAME, **more: object) -> Json:
        return {REQUIRED: [{"labelSelector": {"matchLabels": labels}, "topologyKey": key, **more}]}

    def spread(labels: Json, key: str) -> Json:
        rule = {"maxSkew": 2, "topologyKey": key, "labelSelector": {"matchLabels": labels}}
        return {"topologySpreadConstraints": [{**rule, "whenUnsatisfiable": "DoNotSchedule"}]}

    of_team = {"matchLabels": {"owner": "team"}}
    return {
        "none": {},
        "own": {"affinity": {"podAntiAffinity": term(own)}},
        "shared": {"affinity": {"podAntiAffinity": term(SHARED)}},
        "everywhere": {"affinity": {"podAntiAffinity": term(own, namespaceSelector={})}},
        "shared-everywhere": {"affinity": {"podAntiAffinity": term(SHARED, namespaceSelector=of_team)}},
        "tenants": {"affinity": {"podAntiAffinity": term(SHARED, namespaceSelector={}, mismatchLabelKeys=["team"])}},
        "near-shared": {"affinity": {"podAffinity": term(SHARED, ZONE)}},
        "near-agent": {"affinity": {"podAffinity": term({"app": "agent"}, namespaces=["kube-system"])}},
        "zones": spread(own, ZONE),
        "hosts": spread(own, HOSTNAME),
        "shared-zones": spread(SHARED, ZONE),
    }[choice]


class Cluster:
    """The objects of one shape at one size."""

    def __init__(self, shape: Shape, nodes: int) -> None:
        self.shape = shape
        self.nodes = nodes
        self.namespaces = nodes // NODES_PER_NAMESPACE if self.has("namespaces", "many") else 1
        self.pools = 1 if self.has("pools", "one") else nodes // NODES_PER_POOL
        # What a repository would hold: the workloads, without those of the system.
        self.manifests: list[Json] = []

    def has(self, trait: str, *choices: str) -> bool:
        return self.shape[trait] in choices

    def objects(self) -> Iterator[Json]:
        for name in ["kube-system", *(f"team-{number}" for number in range(self.namespaces))]:
            yield from self.namespace(name)
        for name, value in PRIORITIES.items():
            yield {**stored("PriorityClass", name, value=value), "apiVersion": "scheduling.k8s.io/v1"}
        if self.has("volumes", "lvm"):
            yield {**stored("CSIDriver", "disk.example.com", spec={"storageCapacity": True}), "apiVersion": STORAGE}
        provisioner = "disk.example.com" if self.has("volumes", "zonal", "lvm") else "kubernetes.io/no-provisioner"
        yield stored("StorageClass", "disk", provisioner=provisioner, volumeBindingMode="WaitForFirstConsumer")
        if self.has("extras", "gpus"):
            yield stored("DeviceClass", "gpu", spec={})
        for number in range(self.nodes):
            yield from self.node(number)
        if self.has("pools", "groups"):
            yield self.autoscaler_status()
        elif not self.has("pools", "none"):
            yield from map(self.pool, range(self.pools))
        yield from self.system_workloads()
        first = 0
        for number, replicas in enumerate(self.sizes()):
            # Neighbouring pods are on neighbouring nodes, which are in different zones and mostly in one pool.
            yield from self.application(number, [pod % self.nodes for pod in range(first, first + replicas)])
            first += replicas

    def sizes(self) -> list[int]:
        pods = PODS_PER_NODE * self.nodes
        return {
            "small": [3] * (pods // 3),
            "one": [pods],
            "few": [pods // 6] * 6,
            "mixed": [pods // 2] + [3] * (pods // 6),
        }[self.shape["workloads"]]

    def pool_of(self, node: int) -> str:
        return f"pool-{node * self.pools // self.nodes}"

    def namespace(self, name: str) -> Iterator[Json]:
        namespace = stored("Namespace", name)
        namespace["metadata"]["labels"] = {"kubernetes.io/metadata.name": name, "owner": name.split("-")[0]}
        yield namespace
        if name == "kube-system":
            return
        if self.has("budgets", "shared"):
            yield self.budget("shared", name, SHARED)
        if self.has("extras", "quotas"):
            yield stored("ResourceQuota", "cpu", name, spec={"hard": {"requests.cpu": str(8 * self.nodes)}})
        if self.has("volumes", "shared"):
            wanted = {**self.wanted_disk(), "accessModes": ["ReadWriteMany"]}
            yield from self.bound_disk("shared", name, wanted, {"nfs": {"server": "nfs", "path": "/"}})
        if self.has("extras", "gpus"):
            yield stored("ResourceClaimTemplate", "gpu", name, spec={"spec": self.wanted_gpu()})

    def node(self, number: int) -> Iterator[Json]:
        name, zone = f"node-{number}", ZONES[number % 3]
        node = stored("Node", name, spec={}, status={"allocatable": {"cpu": "8", "memory": "32Gi", "pods": "110"}})
        labels = node["metadata"]["labels"] = {HOSTNAME: name, ZONE: zone, "kubernetes.io/os": "linux"}
        if not self.has("pools", "none"):
            labels[NODE_GROUP if self.has("pools", "groups") else NODE_POOL] = self.pool_of(number)
        if self.has("pools", "teams", "team-agents"):
            node["spec"]["taints"] = [{"key": self.pool_of(number), "effect": "NoSchedule"}]
        yield node
        if self.has("volumes", "free-local", "free-zonal"):
            for disk in range(PODS_PER_NODE + 1):
                source = self.source_of_disk(number, is_local=self.has("volumes", "free-local"))
                yield self.volume(f"free-{number}-{disk}", source, "Available")
        if self.has("volumes", "lvm"):
            room: Json = {"capacity": f"{100 + number}Gi", "nodeTopology": {"matchLabels": {HOSTNAME: name}}}
            capacity = stored("CSIStorageCapacity", name, "kube-system", storageClassName="disk", **room)
            yield {**capacity, "apiVersion": STORAGE}
        if self.has("extras", "gpus"):
            devices = [{"name": f"gpu-{place}"} for place in range(PODS_PER_NODE + 1)]
            pool = {"name": name, "generation": 1, "resourceSliceCount": 1}
            spec = {"driver": GPU_DRIVER, "nodeName": name, "pool": pool, "devices": devices}
            yield stored("ResourceSlice", name, spec=spec)

    def pool(self, number: int) -> Json:
        name, cores = f"pool-{number}", 8 * self.nodes // self.pools
        requirements = [
            {"key": ZONE, "operator": "In", "values": list(ZONES)},
            {"key": "karpenter.k8s.aws/instance-cpu", "operator": "In", "values": ["8"]},
        ]
        template: Json = {"nodeClassRef": {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"}}
        template["requirements"] = requirements
        if self.has("pools", "teams", "team-agents"):
            template["taints"] = [{"key": name, "effect": "NoSchedule"}]
        limit = cores if self.has("pools", "at-limit") else cores * 5 // 4
        spec = {"template": {"spec": template}, "limits": {"cpu": str(limit)}}
        pool = stored("NodePool", name, spec=spec, status={"resources": {"cpu": str(cores)}})
        return {**pool, "apiVersion": "karpenter.sh/v1"}

    def autoscaler_status(self) -> Json:
        """Every fourth group may grow."""

        def group(number: int) -> Json:
            most = NODES_PER_POOL * (2 if number % 4 == 3 else 1)
            health = {"maxSize": most, "nodeCounts": {"registered": {"total": NODES_PER_POOL}}}
            return {"name": f"eks-pool-{number}-0ac5f1d2-3b4e-5f60-7182-93a4b5c6d7e8", "health": health}

        status = json.dumps({"nodeGroups": [group(number) for number in range(self.pools)]})
        return stored("ConfigMap", "cluster-autoscaler-status", "kube-system", data={"status": status})

    def system_workloads(self) -> Iterator[Json]:
        everywhere = {"tolerations": [{"operator": "Exists"}]}
        agent: Json = {"containers": containers(50), **everywhere}
        if not self.has("room", "low-agents"):
            agent["priorityClassName"] = "ordinary"
        yield from self.system_workload("DaemonSet", "agent", agent, range(self.nodes))
        if self.has("room", "placeholders"):
            spec = {"containers": containers(2500), "priorityClassName": "placeholder", **everywhere}
            yield from self.system_workload("ReplicaSet", "placeholder", spec, range(self.nodes))
        if self.has("pools", "team-agents"):
            for pool, nodes in itertools.groupby(range(self.nodes), self.pool_of):
                own: Json = {**agent, "nodeSelector": {NODE_POOL: pool}}
                yield from self.system_workload("DaemonSet", f"agent-{pool}", own, list(nodes))

    def system_workload(self, kind: str, name: str, spec: Json, nodes: range | list[int]) -> Iterator[Json]:
        template = {"metadata": {"labels": {"app": name}}, "spec": spec}
        own: Json = {"selector": {"matchLabels": {"app": name}}, "template": template}
        workload = stored(
            kind, name, "kube-system", spec=own if kind == "DaemonSet" else own | {"replicas": len(nodes)}
        )
        yield workload
        for node in nodes:
            yield self.pod(workload, template, f"{name}-{node}", node)

    def template(self, name: str, number: int, first_node: int) -> Json:
        millicores = {"plenty": 500, "placeholders": 1700}.get(self.shape["room"], 2400)
        if self.has("extras", "own-sizes"):
            millicores -= number % 200
        own = {"app": name}
        spec: Json = {"containers": containers(millicores), "priorityClassName": "ordinary"}
        spec |= separation(self.shape["apart"], own)
        if self.has("pools", "teams", "team-agents") and self.has("workloads", "small"):
            spec["nodeSelector"] = {NODE_POOL: self.pool_of(first_node)}
            spec["tolerations"] = [{"key": self.pool_of(first_node), "operator": "Exists"}]
        elif self.has("pools", "teams", "team-agents"):
            spec["tolerations"] = [{"operator": "Exists", "effect": "NoSchedule"}]
        if self.has("extras", "host-port"):
            port = 8000 + number % 6
            spec["containers"][0]["ports"] = [{"containerPort": port, "hostPort": port}]
        if self.has("extras", "gpus"):
            spec["resourceClaims"] = [{"name": "gpu", "resourceClaimTemplateName": "gpu"}]
        if self.has("volumes", "shared"):
            spec["volumes"] = [{"name": "data", "persistentVolumeClaim": {"claimName": "shared"}}]
        elif not self.has("volumes", "none") and not self.has("kind", "StatefulSet"):
            disk = self.wanted_disk(name, less_mib=number if self.has("extras", "own-sizes") else 0)
            spec["volumes"] = [{"name": "data", "ephemeral": {"volumeClaimTemplate": {"spec": disk}}}]
        labels = own | SHARED | {"team": f"team-{first_node // NODES_PER_POOL}"}
        return {"metadata": {"labels": labels}, "spec": spec}

    def application(self, number: int, nodes: list[int]) -> Iterator[Json]:
        name, namespace, kind = f"app-{number}", f"team-{number % self.namespaces}", self.shape["kind"]
        template = self.template(name, number, nodes[0])
        owners = self.owners(name, namespace, template, len(nodes))
        if kind != "operator":
            self.manifests.append(copy.deepcopy(owners[0]))
            yield from owners
        if self.has("volumes", "selected"):
            for ordinal, node in enumerate([*nodes, nodes[-1] + 1]):
                source = self.source_of_disk(node % self.nodes, is_local=True)
                volume = self.volume(f"free-{name}-{ordinal}", source, "Available")
                volume["metadata"]["labels"] = {"app": name}
                yield volume
        if self.has("budgets", "own", "percent"):
            yield self.budget(name, namespace, {"app": name})
        if self.has("extras", "autoscalers") and kind in ("Deployment", "StatefulSet"):
            target = {"apiVersion": "apps/v1", "kind": kind, "name": name}
            spec = {"scaleTargetRef": target, "minReplicas": len(nodes), "maxReplicas": 2 * len(nodes)}
            yield {**stored("HorizontalPodAutoscaler", name, namespace, spec=spec), "apiVersion": "autoscaling/v2"}
        # Every other CronJob is between its runs.
        for ordinal, node in enumerate([] if kind == "CronJob" and number % 2 else nodes):
            is_pending = self.has("room", "pending") and (number + ordinal) % 6 == 5
            pod = self.pod(owners[-1], template, f"{name}-{ordinal}", None if is_pending else node)
            if kind in ("StatefulSet", "operator"):
                pod["metadata"]["labels"]["statefulset.kubernetes.io/pod-name"] = pod["metadata"]["name"]
            yield from self.belongings(pod, node, number * len(nodes) + ordinal)
            yield pod

    def owners(self, name: str, namespace: str, template: Json, replicas: int) -> list[Json]:
        """From the top down."""
        kind = self.shape["kind"]
        spec: Json = {"selector": {"matchLabels": {"app": name}}, "template": template, "replicas": replicas}
        of_job = {"template": template, "parallelism": replicas, "backoffLimit": 10 * replicas}
        if kind == "Deployment":
            deployment = stored(kind, name, namespace, spec=spec)
            return [deployment, stored("ReplicaSet", f"{name}-1", namespace, deployment, spec=spec)]
        if kind == "StatefulSet":
            if not self.has("volumes", "none", "shared"):
                spec["volumeClaimTemplates"] = [{"metadata": {"name": "data"}, "spec": self.wanted_disk(name)}]
            return [stored(kind, name, namespace, spec=spec)]
        if kind == "Job":
            return [stored(kind, name, namespace, spec=of_job)]
        if kind == "CronJob":
            spec = {"schedule": "@daily", "jobTemplate": {"spec": of_job}}
            cron_job = {**stored(kind, name, namespace, spec=spec), "apiVersion": "batch/v1"}
            return [cron_job, stored("Job", f"{name}-1", namespace, cron_job, spec=of_job)]
        return [{**stored("Database", name, namespace), "apiVersion": "example.com/v1"}]

    def pod(self, owner: Json, template: Json, name: str, node: int | None) -> Json:
        pod = stored("Pod", name, owner["metadata"]["namespace"], owner, spec=dict(template["spec"]))
        pod["metadata"]["labels"] = dict(template["metadata"]["labels"])
        pod["spec"]["priority"] = PRIORITIES.get(template["spec"].get("priorityClassName"), 0)
        pod["status"] = {"phase": "Pending"}
        if node is not None:
            pod["spec"]["nodeName"] = f"node-{node}"
            pod["status"] = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
        return pod

    def belongings(self, pod: Json, node: int, serial: int) -> Iterator[Json]:
        """Its disk and its GPU."""
        name, namespace = pod["metadata"]["name"], pod["metadata"]["namespace"]
        if self.has("kind", "StatefulSet") and not self.has("volumes", "none", "shared"):
            pod["spec"]["volumes"] = [{"name": "data", "persistentVolumeClaim": {"claimName": f"data-{name}"}}]
            source = self.source_of_disk(node, is_local=self.has("volumes", "local", "free-local", "selected", "lvm"))
            if self.has("volumes", "host-path"):
                source = {"hostPath": {"path": f"/data/{name}"}}
            yield from self.bound_disk(f"data-{name}", namespace, self.wanted_disk(), source)
        if self.has("extras", "gpus") and "nodeName" in pod["spec"]:
            device = f"gpu-{serial // self.nodes % PODS_PER_NODE}"
            result = {"request": "gpu", "driver": GPU_DRIVER, "pool": f"node-{node}", "device": device}
            allocation = {"devices": {"results": [result]}}
            status = {"allocation": allocation, "reservedFor": [{"resource": "pods", "name": name}]}
            claim = stored("ResourceClaim", f"{name}-gpu", namespace, pod, spec=self.wanted_gpu(), status=status)
            claim["metadata"]["annotations"] = {"resource.kubernetes.io/pod-claim-name": "gpu"}
            yield claim

    def budget(self, name: str, namespace: str, labels: Json) -> Json:
        spec = {"maxUnavailable": "10%" if self.has("budgets", "percent") else 1, "selector": {"matchLabels": labels}}
        return stored("PodDisruptionBudget", name, namespace, spec=spec)

    def wanted_gpu(self) -> Json:
        return {"devices": {"requests": [{"name": "gpu", "exactly": {"deviceClassName": "gpu"}}]}}

    def wanted_disk(self, app: str = "", less_mib: int = 0) -> Json:
        size = {"requests": {"storage": f"{10_240 - less_mib % 10_000}Mi"}}
        selector = {"selector": {"matchLabels": {"app": app}}} if app and self.has("volumes", "selected") else {}
        return {"storageClassName": "disk", "accessModes": ["ReadWriteOnce"], "resources": size, **selector}

    def source_of_disk(self, node: int, is_local: bool) -> Json:
        if is_local:
            return {"local": {"path": "/disk"}, "nodeAffinity": node_affinity(HOSTNAME, f"node-{node}")}
        return {"csi": {"driver": "disk.example.com"}, "nodeAffinity": node_affinity(ZONE, ZONES[node % 3])}

    def volume(self, name: str, fields: Json, phase: str) -> Json:
        spec = {"storageClassName": "disk", "accessModes": ["ReadWriteOnce"], "capacity": {"storage": "10Gi"}, **fields}
        if "csi" in spec:
            spec["csi"] = {**spec["csi"], "volumeHandle": name}
        return stored("PersistentVolume", name, spec=spec, status={"phase": phase})

    def bound_disk(self, claim: str, namespace: str, wanted: Json, source: Json) -> Iterator[Json]:
        name = f"{namespace}-{claim}"
        fields = {**source, "accessModes": wanted["accessModes"], "claimRef": {"namespace": namespace, "name": claim}}
        yield self.volume(name, fields, "Bound")
        spec = {**wanted, "volumeName": name}
        yield stored("PersistentVolumeClaim", claim, namespace, spec=spec, status={"phase": "Bound"})
