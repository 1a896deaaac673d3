"""What the tests share: one control plane, and builders for small objects."""

import atexit
import contextlib
import functools
import itertools
import json
import subprocess
import tempfile
import unittest
from pathlib import Path

from control_plane import Client, ControlPlane, eventually
from installation import BERTH, Installation

CONTROL_PLANE = "node-role.kubernetes.io/control-plane"
SELECTOR = "scheduler.alpha.kubernetes.io/node-selector"
numbers = itertools.count(1)


@functools.cache
def world():
    stack = contextlib.ExitStack()
    atexit.register(stack.close)
    plane = stack.enter_context(ControlPlane(Path(stack.enter_context(tempfile.TemporaryDirectory()))))
    installation = Installation(plane)
    stack.callback(installation.stop)
    return plane, installation


def policy(**spec):
    return json.dumps({"apiVersion": "berth/v1", "kind": "Policy", "metadata": {"name": "test"}, "spec": spec})


def pod_spec(port=None, **fields):
    ports = {"ports": [{"containerPort": 8080, "hostPort": port}]} if port else {}
    return {"containers": [{"name": "app", "image": "example.com/app:1", **ports}], **fields}


def pod(name, meta=None, **fields):
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, **(meta or {})}, "spec": pod_spec(**fields)}


def workload(kind, name, spec=None, **fields):
    labels = {"app": name}
    is_core = kind == "ReplicationController"
    template = {"metadata": {"labels": labels}, "spec": pod_spec(**fields)}
    spec = {"selector": labels if is_core else {"matchLabels": labels}, "template": template, **(spec or {})}
    return {"apiVersion": "v1" if is_core else "apps/v1", "kind": kind, "metadata": {"name": name}, "spec": spec}


def namespace(name, annotations=None):
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "annotations": annotations or {}}}


def budget(name, app, **limit):
    spec = {"selector": {"matchLabels": {"app": app}}, **limit}
    return {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": name}, "spec": spec}


def required(*expressions):
    terms = [{"matchExpressions": [{"key": k, "operator": op, "values": v} for k, op, v in expressions]}]
    return {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}}


class Case(unittest.TestCase):
    """Each test gets a namespace, and leaves no nodes or workloads behind."""

    policy = None
    flags = ()
    maxDiff = None

    @classmethod
    def setUpClass(cls):
        cls.plane, cls.installation = world()
        cls.restart()

    @classmethod
    def restart(cls):
        cls.berth = cls.installation.start(*cls.flags, policy=cls.policy)

    def setUp(self):
        self.api, self.ns = Client(self.plane), f"test-{next(numbers)}"
        self.api.must("POST", "/api/v1/namespaces", namespace(self.ns))
        self.pods_path = f"/api/v1/namespaces/{self.ns}/pods"
        self.addCleanup(self.clean)

    def clean(self):
        self.api = Client(self.plane)
        for kind in ("deployments", "replicasets", "daemonsets", "statefulsets"):
            self.api.must("DELETE", f"/apis/apps/v1/namespaces/{self.ns}/{kind}")
        self.api.must(
            "DELETE", f"/api/v1/namespaces/{self.ns}/replicationcontrollers", {"propagationPolicy": "Background"}
        )
        eventually(lambda: not self.api.must("DELETE", self.pods_path, {"gracePeriodSeconds": 0})["items"], "no pods")
        self.api.must("DELETE", "/api/v1/nodes")

    def kubectl(self, *args, stdin=None):
        return self.plane.kubectl("-n", self.ns, *args, stdin=stdin)

    def apply(self, *objects):
        return self.kubectl("apply", "-f", "-", stdin={"apiVersion": "v1", "kind": "List", "items": list(objects)})

    def passes(self, result):
        self.assertEqual(result.returncode, 0, result.stderr)
        return result

    def denied(self, result, rule):
        self.assertEqual(result.returncode, 1, result.stdout)
        self.assertIn("denied the request", result.stderr)
        self.assertIn(f"[{rule}]", result.stderr.partition("denied the request")[2])

    def cli(self, *args):
        command = [BERTH, *map(str, args)]
        live = [] if "--cluster" in args else ["--live", f"--kubeconfig={self.plane.kubeconfig}"]
        return subprocess.run(command + live, capture_output=True, text=True, timeout=60, check=False)

    def nodes(self, *names, labels=None, taints=()):
        for name in names:
            size = {"cpu": "4", "memory": "16Gi", "pods": "110"}
            meta = {"name": name, "labels": {"kubernetes.io/hostname": name, **(labels or {})}}
            body = {
                "metadata": meta,
                "spec": {"taints": list(taints)},
                "status": {"allocatable": size, "capacity": size},
            }
            self.api.must("POST", "/api/v1/nodes", body)
        self.wait_for_cache()

    def control_plane_node(self):
        self.nodes("master", labels={CONTROL_PLANE: ""}, taints=[{"key": CONTROL_PLANE, "effect": "NoSchedule"}])

    def wait_for_cache(self):
        def is_equal(kind):
            return self.berth.metric(f'berth_cache_objects{{kind="{kind}"}}') == len(
                self.api.must("GET", f"/api/v1/{kind.lower()}s")["items"]
            )

        kinds = ("Node", "Pod", "Namespace", "PersistentVolume", "PersistentVolumeClaim")
        eventually(lambda: all(map(is_equal, kinds)), "the cache to equal the cluster")

    def pods(self, app=None):
        pods = self.api.must("GET", self.pods_path + (f"?labelSelector=app%3D{app}" if app else ""))["items"]
        return [item for item in pods if "deletionTimestamp" not in item["metadata"]]

    def running(self, app, count):
        def ready():
            pods = self.pods(app)
            return len(pods) == count and all(item["status"]["phase"] == "Running" for item in pods) and pods

        return eventually(ready, f"{count} running pods of {app}")

    def unschedulable(self, app=None):
        """The first sentence of the scheduler's message for a pending pod."""

        def messages():
            conditions = (c for item in self.pods(app) for c in item["status"].get("conditions", []))
            return [c["message"] for c in conditions if c.get("reason") == "Unschedulable"]

        return eventually(messages, "an unschedulable pod")[0].split(". ")[0].rstrip(".") + "."
