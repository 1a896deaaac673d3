"""Builds a cluster on a control plane, changes it, and plays its kubelets until it comes to rest."""

import datetime
import itertools
import time

from tests.e2e.differential.world import app_of, is_at_rest, is_running, is_terminating, node_of
from tests.e2e.harness import NAMESPACES, delete_all, delete_namespace
from tests.e2e.objects import name_of
from tests.e2e.plans import controllers
from tests.e2e.plans.cluster import DEDICATED, DISK, admission_objects, node_objects, quota_amounts, workload_objects
from tests.e2e.testbed.control_plane import ControlPlane
from tests.e2e.testbed.mortal_nodes import MortalNodes
from tests.e2e.testbed.waiting import eventually

# Nothing shows when the caches of the API server and of the scheduler have an object.
CACHE_SECONDS = 0.3
# Nor when the scheduler has tried a pod again. It backs off for a second, and looks at such pods once a second.
BACK_OFF_SECONDS = 2.5
SLOW_POLL_SECONDS = 0.8
RECOUNT_SECONDS = 2
PATIENCE_SECONDS = 90


class Plane(ControlPlane):
    controllers = "deployment,replicaset,statefulset,daemonset,garbagecollector,resourcequota"
    api_flags = ("--enable-admission-plugins=PodNodeSelector", "--enable-priority-and-fairness=false")
    start_scheduler = MortalNodes.start_scheduler

    def play_kubelets(self):
        """`World` does, so that it sees why each pod ends."""


def collection_of(item):
    group = "/api/v1" if item["apiVersion"] == "v1" else f"/apis/{item['apiVersion']}"
    namespace = item["metadata"].get("namespace")
    scope = f"/namespaces/{namespace}" if namespace else ""
    plural = item["kind"].lower() + ("es" if item["kind"].endswith("s") else "s")
    return f"{group}{scope}/{plural}"


def path_of(item):
    return f"{collection_of(item)}/{name_of(item)}"


def uid_of(item):
    return item["metadata"]["uid"]


def pods_of(name, pods):
    return [pod for pod in pods if app_of(pod) == name]


def amount_of(resource, quantity):
    if resource == "pods":
        return int(quantity)
    return int(quantity.removesuffix("m")) if quantity.endswith("m") else 1000 * int(quantity)


def cpu_of(pod):
    requests = pod["spec"]["containers"][0]["resources"].get("requests", {})
    return sum(amount_of("cpu", each.get("cpu", "0")) for each in (requests, pod["spec"].get("overhead", {})))


def usage_of(pods):
    return {"pods": len(pods), "requests.cpu": sum(map(cpu_of, pods))}


def is_preempted(pod):
    return any(each.get("reason") == "PreemptionByScheduler" for each in pod["status"].get("conditions", []))


def tolerates_dedicated(pod):
    return any(toleration.get("key") == DEDICATED for toleration in pod["spec"].get("tolerations", []))


class World:
    def __init__(self, api, cluster, stops_first):
        self.api = api
        self.cluster = cluster
        self.stops_first = stops_first
        self.path = f"{NAMESPACES}/{cluster.namespace}"
        self.apps_path = f"/apis/apps/v1/namespaces/{cluster.namespace}"
        # What was last written to each path.
        self.applied = {}
        # For each pod that was told to stop, whether it was the scheduler that told it first.
        self.was_preempted = {}
        # The names of the workloads whose pods the API server refused, as of the last rest.
        self.refused = set()
        self.nudges = itertools.count()

    def pods(self):
        return self.api.items(f"{self.path}/pods")

    # Writing

    def write(self, items):
        for item in items:
            path = path_of(item)
            if path not in self.applied:
                self.api.must("POST", collection_of(item), item)
            elif item != self.applied[path]:
                self.api.must("PUT", path, item)
            self.applied[path] = item

    def sync(self, items, kinds):
        """Deletes last, as `kubectl apply --prune` does."""
        self.write(items)
        kept = set(map(path_of, items))
        for path, item in list(self.applied.items()):
            if item["kind"] in kinds and path not in kept:
                self.api.must("DELETE", path)
                del self.applied[path]

    def apply_platform(self):
        self.sync(admission_objects(self.cluster), ("PriorityClass", "RuntimeClass"))
        self.wait_for_quota()
        time.sleep(CACHE_SECONDS)
        self.sync(node_objects(self.cluster), ("Node",))
        time.sleep(CACHE_SECONDS)

    def apply_workloads(self):
        self.sync(workload_objects(self.cluster), ("Deployment", "StatefulSet", "DaemonSet"))

    def delete_pod(self, pod, grace_seconds=0):
        # A StatefulSet's next pod has the same name.
        options = {"gracePeriodSeconds": grace_seconds, "preconditions": {"uid": uid_of(pod)}}
        self.api.call("DELETE", f"{self.path}/pods/{name_of(pod)}", options)

    def recreate(self, deployment):
        patch = {"spec": {"strategy": {"type": "Recreate", "rollingUpdate": None}}}
        self.api.must("PATCH", f"{self.apps_path}/deployments/{deployment.name}", patch)

    def build(self):
        """Gives the pods, which all run. The cluster keeps only what its nodes take."""
        self.apply_platform()
        while True:
            self.apply_workloads()
            # Keeping less than would fit does no harm, so there is no need to wait for second tries.
            pods = self.wait_for_rest(back_off_seconds=0)
            if not self.keep_what_runs(pods):
                return pods

    def keep_what_runs(self, pods):
        """Says whether it changed anything."""
        has_changed = False
        for workload in list(self.cluster.workloads):
            own = pods_of(workload.name, pods)
            running = sum(map(is_running, own))
            if running == len(own) == self.cluster.size_of(workload):
                continue
            has_changed = True
            if workload.kind == "DaemonSet" or running == 0:
                self.cluster.workloads.remove(workload)
            else:
                # An ordered StatefulSet does not shrink while one of the pods that it keeps is pending.
                workload.replicas = min(running, workload.replicas - 1)
        return has_changed

    def add_quota(self):
        self.write(admission_objects(self.cluster))
        self.wait_for_quota()

    def change_to(self, cluster):
        """Gives the pods at rest."""
        self.cluster = cluster
        self.apply_platform()
        self.apply_workloads()
        return self.wait_for_rest()

    def remove(self):
        delete_namespace(self.api, self.cluster.namespace)
        delete_all(self.api, "/api/v1/nodes")
        for path, item in self.applied.items():
            if item["kind"] in ("PriorityClass", "RuntimeClass"):
                self.api.must("DELETE", path)

    # Waiting

    def wait_for_quota(self):
        eventually(lambda: self.is_quota_counted(self.pods()), "the quota to be counted")

    def wait_for_rest(self, is_enough=lambda pods: False, back_off_seconds=BACK_OFF_SECONDS):
        """Gives the pods once nothing more will happen to them, or as soon as they are enough."""
        pods, last_seen, since, was_done = [], None, 0.0, False

        def is_over():
            nonlocal pods, last_seen, since, was_done
            pods = self.pods()
            for pod in filter(is_terminating, pods):
                self.was_preempted.setdefault(uid_of(pod), is_preempted(pod))
            if is_enough(pods):
                return True
            seen = {(uid_of(pod), node_of(pod), is_running(pod), is_terminating(pod)) for pod in pods}
            # Kubelets are slower than the control plane, so they act only once it has paused.
            if seen != last_seen or self.evict_from_tainted_nodes(pods) or self.play_kubelets(pods):
                last_seen, since, was_done = seen, time.monotonic(), False
                return False
            still_seconds = time.monotonic() - since
            if not all(map(self.is_settled, pods)):
                return False
            if not self.is_quota_counted(pods):
                if still_seconds > RECOUNT_SECONDS:
                    self.recount_quota(pods)
                return False
            # The pods are read once more afterwards, in case a controller acted while the statuses were being read.
            if not was_done:
                was_done = self.are_controllers_done(pods)
                return False
            if all(map(node_of, pods)) or still_seconds > back_off_seconds:
                return True
            # Only the scheduler can act now, and each look costs the API server time.
            time.sleep(min(back_off_seconds - still_seconds, SLOW_POLL_SECONDS))
            return False

        try:
            eventually(is_over, "the cluster to come to rest", PATIENCE_SECONDS)
        except AssertionError as error:
            states = [(name_of(pod), node_of(pod), pod["status"]) for pod in pods]
            raise AssertionError(f"{error}\npods: {states}") from None
        return pods

    def evict_from_tainted_nodes(self, pods):
        """Says whether it did. The controller for this needs the node lifecycle controller, and so heartbeats."""
        tainted = {node.name for node in self.cluster.nodes if node.taint == "NoExecute"}
        staying = [pod for pod in pods if node_of(pod) in tainted and not is_terminating(pod)]
        evicted = [pod for pod in staying if not tolerates_dedicated(pod)]
        for pod in evicted:
            self.delete_pod(pod, grace_seconds=30)
        return bool(evicted)

    def play_kubelets(self, pods):
        """Stops pods or starts them, and says whether it did."""
        nodes = {node.name for node in self.cluster.nodes}
        bound = list(filter(node_of, pods))
        # The pod garbage collector would take a minute to remove those of a deleted node.
        stopping = [pod for pod in bound if is_terminating(pod) or node_of(pod) not in nodes]
        starting = [pod for pod in bound if pod["status"]["phase"] == "Pending" and pod not in stopping]
        if stopping and (self.stops_first or not starting):
            for pod in stopping:
                self.delete_pod(pod)
        else:
            # Of two victims with one priority, the scheduler spares the older.
            now = datetime.datetime.now(datetime.timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ")
            ready = {"phase": "Running", "startTime": now, "conditions": [{"type": "Ready", "status": "True"}]}
            for pod in starting:
                patch = {"metadata": {"uid": uid_of(pod)}, "status": ready}
                self.api.call("PATCH", f"{self.path}/pods/{name_of(pod)}/status", patch)
        return bool(stopping or starting)

    def is_settled(self, pod):
        """Whether neither the scheduler nor a controller that deletes pods still has work to do on it."""
        workload = self.cluster.workload(app_of(pod))
        if not workload or not is_at_rest(pod):
            return False
        if not node_of(pod):
            return not pod["status"].get("nominatedNodeName")
        [node] = [node for node in self.cluster.nodes if node.name == node_of(pod)]
        return workload.kind != "DaemonSet" or workload.disk in (None, node.labels[DISK])

    def is_quota_counted(self, pods):
        if not self.cluster.quota:
            return True
        status = self.api.must("GET", f"{self.path}/resourcequotas/quota")["status"]
        hard = {resource: amount_of(resource, quantity) for resource, quantity in status.get("hard", {}).items()}
        used = {resource: amount_of(resource, quantity) for resource, quantity in status.get("used", {}).items()}
        return hard == self.cluster.quota and used == self.usage_under_quota(pods)

    def usage_under_quota(self, pods):
        return {resource: amount for resource, amount in usage_of(pods).items() if resource in self.cluster.quota}

    def recount_quota(self, pods):
        """A pod that was admitted and then not stored stays counted until the controller's resync, in five minutes."""
        used = quota_amounts(self.usage_under_quota(pods))
        self.api.must("PATCH", f"{self.path}/resourcequotas/quota/status", {"status": {"used": used}})

    def are_controllers_done(self, pods):
        stored = {name_of(item): self.api.must("GET", path_of(item)) for item in workload_objects(self.cluster)}
        replica_sets = self.api.items(f"{self.apps_path}/replicasets")
        trying = {}
        for workload in self.cluster.workloads:
            own = pods_of(workload.name, pods)
            match workload.kind:
                case "Deployment":
                    makers = controllers.of_deployment(stored[workload.name], replica_sets, own)
                case "StatefulSet":
                    makers = controllers.of_stateful_set(stored[workload.name], own)
                case "DaemonSet":
                    makers = controllers.of_daemon_set(stored[workload.name], self.cluster.nodes_for(workload), own)
            if makers is None:
                if workload.kind == "DaemonSet":
                    # Its controller does not count again for a node's update that neither adds nor removes a pod.
                    self.nudge(stored[workload.name])
                return False
            trying[workload.name] = makers
        self.refused = {name for name, makers in trying.items() if makers}
        backing_off = [maker for makers in trying.values() for maker in makers if self.would_admit_pod_of(maker)]
        for maker in backing_off:
            # Any update ends a controller's back-off, which doubles with each refusal.
            self.nudge(maker)
        return not backing_off

    def nudge(self, stored):
        self.api.call("PATCH", path_of(stored), {"metadata": {"annotations": {"nudge": str(next(self.nudges))}}})

    def would_admit_pod_of(self, maker):
        pod = {"metadata": {"name": "trial"}, "spec": maker["spec"]["template"]["spec"]}
        status, answer = self.api.call("POST", f"{self.path}/pods?dryRun=All", pod)
        if status not in (201, 403, 422):
            raise AssertionError(f"a dry run failed: {status} {answer}")
        return status == 201
