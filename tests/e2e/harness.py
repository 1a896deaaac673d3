"""What the tests share: one cluster, and a base class that leaves it as it was found.

A test never undoes anything in its last lines, which a failure would skip. `Case` removes the namespaces, nodes and
volumes that a test made. Any other change goes through a context manager, or registers its undoing with `addCleanup`.
"""

import atexit
import contextlib
import functools
import itertools
import json
import os
import re
import subprocess
import tempfile
import unittest
from pathlib import Path

from tests.e2e.objects import CONTROL_PLANE, name_of, names_of, namespace, node
from tests.e2e.testbed.control_plane import Client, ControlPlane
from tests.e2e.testbed.installation import Installation
from tests.e2e.testbed.replica import binary_under_test
from tests.e2e.testbed.waiting import eventually

NAMESPACES = "/api/v1/namespaces"
# Owners come before what they own, which they would otherwise replace.
NAMESPACED_COLLECTIONS = (
    "/apis/apps/v1/namespaces/{}/deployments",
    "/apis/apps/v1/namespaces/{}/replicasets",
    "/apis/apps/v1/namespaces/{}/daemonsets",
    "/apis/apps/v1/namespaces/{}/statefulsets",
    "/apis/apps/v1/namespaces/{}/controllerrevisions",
    "/apis/batch/v1/namespaces/{}/cronjobs",
    "/apis/batch/v1/namespaces/{}/jobs",
    "/apis/autoscaling/v2/namespaces/{}/horizontalpodautoscalers",
    "/apis/policy/v1/namespaces/{}/poddisruptionbudgets",
    "/api/v1/namespaces/{}/replicationcontrollers",
    "/api/v1/namespaces/{}/pods",
    "/api/v1/namespaces/{}/persistentvolumeclaims",
    "/api/v1/namespaces/{}/limitranges",
    "/api/v1/namespaces/{}/resourcequotas",
)
CACHED_KINDS = ("Node", "Pod", "Namespace", "PersistentVolume", "PersistentVolumeClaim", "LimitRange", "ResourceQuota")

test_numbers = itertools.count(1)
until_exit = contextlib.ExitStack()
atexit.register(until_exit.close)


class SharedPlane(ControlPlane):
    """Berth's default policy assumes this plugin, which GKE and EKS have."""

    api_flags = ("--enable-admission-plugins=ExtendedResourceToleration",)
    controllers = f"{ControlPlane.controllers},cronjob"


@functools.cache
def shared_plane():
    folder = until_exit.enter_context(tempfile.TemporaryDirectory())
    return until_exit.enter_context(SharedPlane(Path(folder)))


@functools.cache
def shared_installation():
    installation = Installation(shared_plane())
    until_exit.callback(installation.stop)
    return installation


def run_berth(*args, stdin=None):
    command = [binary_under_test(), *args]
    # So that no phrase is split over two lines.
    wide = {**os.environ, "COLUMNS": "5000"}
    return subprocess.run(command, input=stdin, env=wide, capture_output=True, text=True, timeout=60, check=False)


def delete_all(api, collection):
    """Deletes a collection's objects, finalizers or not, and waits until they are gone."""

    def is_empty():
        items = api.items(collection)
        if not items:
            return True
        for item in items:
            if item["metadata"].get("finalizers"):
                api.call("PATCH", f"{collection}/{name_of(item)}", {"metadata": {"finalizers": None}})
        api.must("DELETE", collection, {"gracePeriodSeconds": 0, "propagationPolicy": "Background"})
        return not api.items(collection)

    eventually(is_empty, f"{collection} to be empty")


def delete_namespace(api, name):
    """Does the namespace controller's work, which it would only begin five seconds later, during another test."""
    path = f"{NAMESPACES}/{name}"
    # Nothing can be created in a terminating namespace, so controllers cannot refill it.
    api.must("DELETE", path)
    for collection in NAMESPACED_COLLECTIONS:
        delete_all(api, collection.format(name))

    def is_gone():
        status, stored = api.call("GET", path)
        if status == 200:
            stored["spec"]["finalizers"] = []
            api.call("PUT", f"{path}/finalize", stored)
        return api.status("GET", path) == 404

    eventually(is_gone, f"the namespace {name} to be gone")


class Case(unittest.TestCase):
    """Each class gets a Berth with its `policy`, and each test a namespace and a cluster without nodes."""

    policy = None
    maxDiff = None

    @classmethod
    def setUpClass(cls):
        cls.plane = shared_plane()
        cls.installation = shared_installation()
        cls.restart_berth()

    @classmethod
    def restart_berth(cls):
        cls.berth = cls.installation.start(policy=cls.policy)

    def setUp(self):
        self.api = Client(self.plane)
        self.addCleanup(self.empty_cluster, namespaces_to_keep=names_of(self.api.items(NAMESPACES)))
        self.namespace = f"test-{next(test_numbers)}"
        self.namespace_path = f"{NAMESPACES}/{self.namespace}"
        self.pods_path = f"{self.namespace_path}/pods"
        self.apps_path = f"/apis/apps/v1/namespaces/{self.namespace}"
        self.add_namespace(self.namespace)

    def empty_cluster(self, namespaces_to_keep):
        # The test's own connection may have been to an API server that is gone.
        with contextlib.closing(Client(self.plane)) as api:
            for name in names_of(api.items(NAMESPACES)) - namespaces_to_keep:
                delete_namespace(api, name)
            delete_all(api, "/api/v1/persistentvolumes")
            delete_all(api, "/api/v1/nodes")

    @contextlib.contextmanager
    def berth_switched_off(self):
        """Lets in what Berth would deny, as in a cluster from before it was installed."""
        try:
            self.installation.switch_off()
            yield
        finally:
            self.restart_berth()

    # Acting

    def kubectl(self, *args, stdin=None):
        return self.plane.kubectl("-n", self.namespace, *args, stdin=stdin)

    def apply(self, *objects):
        return self.kubectl("apply", "-f", "-", stdin={"apiVersion": "v1", "kind": "List", "items": list(objects)})

    def run_live(self, *args):
        return run_berth(*args, "--live", f"--kubeconfig={self.plane.kubeconfig}")

    def add_namespace(self, name, annotations=None):
        self.api.must("POST", NAMESPACES, namespace(name, annotations))

    def add_tenant(self, namespace=None):
        """It may do more than tenants usually can, so that it is Berth that stops it, not RBAC."""
        grant = ("create", "rolebinding", "tenant", "--clusterrole=cluster-admin", "--user=tenant")
        self.assert_succeeds(self.plane.kubectl("-n", namespace or self.namespace, *grant))
        return Client(self.plane, "tenant")

    def add_nodes(self, *names, **fields):
        for name in names:
            self.api.must("POST", "/api/v1/nodes", node(name, **fields))
        self.wait_for_cache()

    def add_control_plane_node(self):
        """It is larger than the others."""
        taints = [{"key": CONTROL_PLANE, "effect": "NoSchedule"}]
        self.add_nodes("master", labels={CONTROL_PLANE: ""}, taints=taints, memory="64Gi")

    def delete_pods(self):
        self.api.must("DELETE", self.pods_path, {"gracePeriodSeconds": 0})

    def finish_pod(self, name):
        self.api.must("PATCH", f"{self.pods_path}/{name}/status", {"status": {"phase": "Succeeded"}})

    # Looking and waiting

    def pods(self, app=None):
        """The pods of `app`, or of the whole namespace, that are not terminating."""
        query = f"?labelSelector=app%3D{app}" if app else ""
        items = self.api.items(self.pods_path + query)
        return [item for item in items if "deletionTimestamp" not in item["metadata"]]

    def wait_for_cache(self):
        def has_every(kind):
            cached = self.berth.metric(f'berth_cache_objects{{kind="{kind}"}}')
            stored = self.api.items(f"/api/v1/{kind.lower()}s")
            return cached == len(stored)

        eventually(lambda: all(has_every(kind) for kind in CACHED_KINDS), "the cache to equal the cluster")

    def wait_for_running(self, count, app=None):
        """Gives the pods once there are exactly `count`, all running."""

        def running_pods():
            pods = self.pods(app)
            phases = [item["status"]["phase"] for item in pods]
            return pods if phases == ["Running"] * count else None

        return eventually(running_pods, f"{count} running pods of {app or self.namespace}")

    def nodes_of(self, app, count):
        return {item["spec"]["nodeName"] for item in self.wait_for_running(count, app)}

    def wait_for_unschedulable(self, app=None):
        """Gives the first sentence of the scheduler's message for a pending pod."""

        def scheduler_message():
            for item in self.pods(app):
                for condition in item["status"].get("conditions", []):
                    if condition.get("reason") == "Unschedulable":
                        return condition["message"]
            return None

        message = eventually(scheduler_message, "an unschedulable pod")
        # Earlier versions name the taint.
        message = re.sub(r"untolerated taint \{.*?\}", "untolerated taint(s)", message)
        first_sentence, _, _ = message.partition(". ")
        return first_sentence.rstrip(".") + "."

    def wait_for_event(self, reason):
        """Gives its message."""
        path = f"{self.namespace_path}/events?fieldSelector=reason%3D{reason}"
        return eventually(lambda: self.api.items(path), f"a {reason} event")[0]["message"]

    def explained(self, *args):
        """What `explain` says of one object of the test's namespace."""
        result = self.assert_succeeds(self.run_live("explain", *args, "-n", self.namespace, "-o", "json"))
        [only] = json.loads(result.stdout)["objects"]
        return only

    # Rollouts

    def is_past_progress_deadline(self, name):
        deployment = self.api.must("GET", f"{self.apps_path}/deployments/{name}")
        reasons = [condition["reason"] for condition in deployment["status"]["conditions"]]
        return "ProgressDeadlineExceeded" in reasons

    def wait_until_rollout_is_stuck(self, name):
        """Has the Deployment controller itself say so, which by default it would after ten minutes."""
        path = f"{self.apps_path}/deployments/{name}"
        self.api.must("PATCH", path, {"spec": {"progressDeadlineSeconds": 2}})
        eventually(lambda: self.is_past_progress_deadline(name), "the controller to report no progress")
        # The rest of the rollout is not to be held to two seconds a step.
        self.api.must("PATCH", path, {"spec": {"progressDeadlineSeconds": None}})

    def cure_rollout(self, name, warning):
        """Does what a rollout warning tells its reader to do, and sees the rollout finish."""
        value, field_path = re.search(r"set `maxUnavailable: (\d+)` in `([\w.]+)`", warning).groups()
        patch = {"maxUnavailable": int(value)}
        for key in reversed(field_path.split(".")):
            patch = {key: patch}
        self.assert_silent(self.kubectl("patch", f"deployment/{name}", "-p", json.dumps(patch)))
        # `rollout status` gives up at once while the missed deadline is on record.
        eventually(lambda: not self.is_past_progress_deadline(name), "the rollout to move again")
        self.assert_succeeds(self.kubectl("rollout", "status", f"deployment/{name}", "--timeout=60s"))

    # Asserting

    def assert_succeeds(self, result):
        self.assertEqual(result.returncode, 0, result.stderr)
        return result

    def assert_denied(self, result, rule):
        self.assertEqual(result.returncode, 1, result.stdout)
        self.assertIn("denied the request", result.stderr)
        # A warning, printed earlier, could name the rule too.
        _, _, denial = result.stderr.partition("denied the request")
        self.assertIn(f"[{rule}]", denial)

    def assert_warned(self, result, rule):
        self.assert_succeeds(result)
        self.assertIn(f"Warning: [{rule}]", result.stderr)

    def assert_silent(self, result):
        self.assert_succeeds(result)
        self.assertEqual(result.stderr, "")
