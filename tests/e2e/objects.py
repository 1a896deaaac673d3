"""Builders of the smallest objects that the API server takes. Keyword arguments become fields of the pod's spec."""

import json

CONTROL_PLANE = "node-role.kubernetes.io/control-plane"
HOSTNAME = "kubernetes.io/hostname"
NODE_SELECTOR = "scheduler.alpha.kubernetes.io/node-selector"
OPENSHIFT_NODE_SELECTOR = "openshift.io/node-selector"
DEFAULT_TOLERATIONS = "scheduler.alpha.kubernetes.io/defaultTolerations"
MIRROR = "kubernetes.io/config.mirror"
TOLERATE_ALL = [{"operator": "Exists"}]


def policy(**spec):
    return json.dumps({"apiVersion": "berth/v1", "kind": "Policy", "metadata": {"name": "test"}, "spec": spec})


def pod_spec(host_port=None, **fields):
    container = {"name": "app", "image": "example.com/app:1"}
    if host_port:
        container["ports"] = [{"containerPort": 8080, "hostPort": host_port}]
    return {"containers": [container], **fields}


def pod(name, metadata=None, **fields):
    metadata = {"name": name, **(metadata or {})}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": pod_spec(**fields)}


def workload(kind, name, spec=None, **fields):
    """Its pods have the label `app=NAME`."""
    labels = {"app": name}
    if kind == "ReplicationController":
        api_version = "v1"
        selector = labels
    else:
        api_version = "apps/v1"
        selector = {"matchLabels": labels}
    template = {"metadata": {"labels": labels}, "spec": pod_spec(**fields)}
    spec = {"selector": selector, "template": template, **(spec or {})}
    if kind == "StatefulSet":
        # The oldest Kubernetes that Berth supports requires it.
        spec["serviceName"] = name
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec}


def namespace(name, annotations=None):
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "annotations": annotations or {}}}


def node(name, labels=None, taints=(), memory="16Gi"):
    size = {"cpu": "4", "memory": memory, "pods": "110"}
    annotations = {"volumes.kubernetes.io/controller-managed-attach-detach": "true"}
    return {
        "metadata": {"name": name, "labels": {HOSTNAME: name, **(labels or {})}, "annotations": annotations},
        "spec": {"taints": list(taints)},
        "status": {"allocatable": size, "capacity": size},
    }


def requesting(**amounts):
    """The fields of a pod with one container."""
    return {"containers": [{"name": "app", "image": "example.com/app:1", "resources": {"requests": amounts}}]}


def budget(app, **limit):
    spec = {"selector": {"matchLabels": {"app": app}}, **limit}
    return {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": app}, "spec": spec}


def limit_range(**entry):
    spec = {"limits": [{"type": "Container", **entry}]}
    return {"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "defaults"}, "spec": spec}


def folder(name, mode="ReadWriteOnce", **fields):
    """A hostPath volume."""
    spec = {"accessModes": [mode], "capacity": {"storage": "1Gi"}, "hostPath": {"path": f"/srv/{name}"}, **fields}
    return {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}, "spec": spec}


def claim_on(volume_name, mode="ReadWriteOnce"):
    """It has the name of its volume."""
    size = {"requests": {"storage": "1Gi"}}
    spec = {"accessModes": [mode], "storageClassName": "", "volumeName": volume_name, "resources": size}
    return {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": volume_name}, "spec": spec}


def mounting(claim_name):
    return [{"name": "data", "persistentVolumeClaim": {"claimName": claim_name}}]


def binding(pod_name, node_name):
    return {"apiVersion": "v1", "kind": "Binding", "metadata": {"name": pod_name}, "target": {"name": node_name}}


def missing_owner(kind, name):
    """A reference to a controller that does not exist."""
    return {"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": "1", "controller": True}


def revision(stateful_set, name, **fields):
    """A ControllerRevision, from which the controller of a stored StatefulSet would make pods with these fields."""
    template = {"$patch": "replace", **workload("StatefulSet", name_of(stateful_set), **fields)["spec"]["template"]}
    owner = {**missing_owner("StatefulSet", name_of(stateful_set)), "uid": stateful_set["metadata"]["uid"]}
    metadata = {"name": name, "labels": template["metadata"]["labels"], "ownerReferences": [owner]}
    return {"metadata": metadata, "revision": 0, "data": {"spec": {"template": template}}}


def preferred_affinity(key):
    preference = {"weight": 100, "preference": {"matchExpressions": [{"key": key, "operator": "Exists"}]}}
    return {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [preference]}}


def required_affinity(key, operator, values):
    term = {"matchExpressions": [{"key": key, "operator": operator, "values": values}]}
    return {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}}


def name_of(item):
    return item["metadata"]["name"]


def names_of(items):
    return {name_of(item) for item in items}
