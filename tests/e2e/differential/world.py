"""Builds a scenario on the control plane, and lets its drain or its outage really happen."""

import contextlib
import subprocess
import time

from tests.e2e import objects
from tests.e2e.differential.endings import OLD, Ending, Pod
from tests.e2e.differential.scenario import SSD, disk_objects, node_object, workload_object
from tests.e2e.harness import NAMESPACES, delete_all, delete_namespace
from tests.e2e.objects import NODE_SELECTOR, name_of
from tests.e2e.testbed.waiting import eventually

# Longer than the scheduler's back-off.
QUIET_SECONDS = 2.5
PATIENCE_SECONDS = 120


def node_of(pod):
    return pod["spec"].get("nodeName", "")


def app_of(pod):
    return pod["metadata"]["labels"]["app"]


def is_terminating(pod):
    return "deletionTimestamp" in pod["metadata"]


def is_running(pod):
    return pod["status"]["phase"] == "Running" and not is_terminating(pod)


def is_at_rest(pod):
    reasons = [condition.get("reason") for condition in pod["status"].get("conditions", [])]
    return is_running(pod) or ("Unschedulable" in reasons and not node_of(pod))


class World:
    def __init__(self, plane, api, scenario, namespace):
        self.plane = plane
        self.api = api
        self.scenario = scenario
        self.namespace = namespace
        self.path = f"{NAMESPACES}/{namespace}"
        self.budgets_path = f"/apis/policy/v1/namespaces/{namespace}/poddisruptionbudgets"

    def pods(self):
        return self.api.items(f"{self.path}/pods")

    def collection(self, workload):
        return f"/apis/apps/v1/namespaces/{self.namespace}/{workload.kind.lower()}s"

    def wait_for_quiet(self, is_over=lambda pods: True):
        """Gives the pods once none has changed for a while."""
        last_seen, since = None, 0.0

        def quiet_pods():
            nonlocal last_seen, since
            pods = self.pods()
            seen = {(pod["metadata"]["uid"], node_of(pod), is_running(pod)) for pod in pods}
            if seen != last_seen or not all(map(is_at_rest, pods)) or not is_over(pods):
                last_seen, since = seen, time.monotonic()
            return time.monotonic() - since > QUIET_SECONDS

        eventually(quiet_pods, "the cluster to come to rest", PATIENCE_SECONDS)
        return self.pods()

    def build(self):
        """Gives the pods, which all run. A workload keeps only as many replicas as the nodes take."""
        self.api.must("POST", NAMESPACES, objects.namespace(self.namespace))
        for node in self.scenario.nodes:
            self.api.must("POST", "/api/v1/nodes", node_object(node))
        for workload in self.scenario.workloads:
            for volume, claim in disk_objects(workload, self.namespace):
                self.api.must("POST", "/api/v1/persistentvolumes", volume)
                self.api.must("POST", f"{self.path}/persistentvolumeclaims", claim)
            self.api.must("POST", self.collection(workload), workload_object(workload))
        claims = f"{self.path}/persistentvolumeclaims"
        eventually(lambda: all(claim["status"]["phase"] == "Bound" for claim in self.api.items(claims)), "the claims")
        while self.scale_to_what_runs(pods := self.wait_for_quiet()):
            pass
        self.make_later_changes()
        self.add_budgets()
        return [Pod(app_of(pod), self.ordinal(pod), OLD, node_of(pod)) for pod in pods]

    def ordinal(self, pod):
        is_numbered = pod["metadata"]["ownerReferences"][0]["kind"] == "StatefulSet"
        return int(name_of(pod).rpartition("-")[2]) if is_numbered else 0

    def scale_to_what_runs(self, pods):
        """Says whether it changed anything."""
        has_scaled = False
        for workload in self.scenario.workloads:
            own = [pod for pod in pods if app_of(pod) == workload.name]
            running = sum(map(is_running, own))
            if running < workload.replicas:
                workload.replicas = running
                self.api.must("PATCH", f"{self.collection(workload)}/{workload.name}", {"spec": {"replicas": running}})
            has_scaled |= running < len(own)
        return has_scaled

    def make_later_changes(self):
        if self.scenario.imposes_ssd_later:
            self.api.must("PATCH", self.path, {"metadata": {"annotations": {NODE_SELECTOR: "disk=ssd"}}})
        for workload in self.scenario.workloads:
            if workload.needs_ssd_later:
                patch = {"spec": {"template": {"spec": {"nodeSelector": SSD}}}}
                self.api.must("PATCH", f"{self.collection(workload)}/{workload.name}", patch)

    def add_budgets(self):
        for workload in self.scenario.workloads:
            if workload.max_unavailable is not None:
                budget = objects.budget(workload.name, maxUnavailable=workload.max_unavailable)
                self.api.must("POST", self.budgets_path, budget)

        def are_counted():
            return all(budget["status"].get("observedGeneration") for budget in self.api.items(self.budgets_path))

        eventually(are_counted, "the budgets to be counted")

    def ending(self, hangs, pods):
        alive = [app_of(pod) for pod in pods if is_running(pod) and node_of(pod) not in self.plane.dead_nodes]
        return Ending(hangs, tuple(alive.count(workload.name) for workload in self.scenario.workloads))

    def drain(self, nodes):
        """It hangs if every pod that is left has a budget that allows nothing, and nothing moves."""
        old = {pod["metadata"]["uid"] for pod in self.pods() if node_of(pod) in nodes}

        def left(pods):
            return [pod for pod in pods if pod["metadata"]["uid"] in old]

        def is_over(pods):
            budgets = self.api.items(self.budgets_path)
            spent = {name_of(budget) for budget in budgets if budget["status"]["disruptionsAllowed"] == 0}
            return all(app_of(pod) in spent for pod in left(pods))

        with contextlib.ExitStack() as stack:
            # One kubectl takes its nodes in turn, and a hang on the first would leave the others untouched.
            self.plane.kubectl("cordon", *nodes).check_returncode()
            drains = [stack.enter_context(self.start_drain(node)) for node in nodes]
            pods = self.wait_for_quiet(is_over)
            if not left(pods) and any(drain.wait(PATIENCE_SECONDS) != 0 for drain in drains):
                raise AssertionError("kubectl drain failed")
        return self.ending(bool(left(pods)), pods)

    @contextlib.contextmanager
    def start_drain(self, node):
        command = ["kubectl", f"--kubeconfig={self.plane.kubeconfig}", f"--cache-dir={self.plane.folder}/cache"]
        with subprocess.Popen([*command, "drain", node], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as drain:
            try:
                yield drain
            finally:
                drain.kill()

    def lose(self, nodes):
        """The kubelets stop. Once the controllers have deleted a pod, it is removed as `out-of-service` would."""
        self.plane.dead_nodes = frozenset(nodes)
        immortal = {workload.name for workload in self.scenario.workloads if workload.tolerates == "everything"}

        def are_all_deleted():
            doomed = [pod for pod in self.pods() if node_of(pod) in nodes and app_of(pod) not in immortal]
            return all(map(is_terminating, doomed))

        def is_unreachable(name):
            taints = self.api.must("GET", f"/api/v1/nodes/{name}")["spec"].get("taints", [])
            return {"NoSchedule", "NoExecute"} <= {taint["effect"] for taint in taints if "unreachable" in taint["key"]}

        eventually(lambda: all(map(is_unreachable, nodes)) and are_all_deleted(), "the nodes to be given up")
        for pod in self.pods():
            if node_of(pod) in nodes and is_terminating(pod):
                self.api.must("DELETE", f"{self.path}/pods/{name_of(pod)}", {"gracePeriodSeconds": 0})
        return self.ending(False, self.wait_for_quiet())

    def remove(self):
        delete_namespace(self.api, self.namespace)
        delete_all(self.api, "/api/v1/persistentvolumes")
        delete_all(self.api, "/api/v1/nodes")
        self.plane.dead_nodes = frozenset()
