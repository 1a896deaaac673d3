"""A tenant who makes calls that are drawn from a seed."""

import collections
import json
import random
import time
from typing import NamedTuple

from tests.e2e.objects import (
    DEFAULT_TOLERATIONS,
    NODE_SELECTOR,
    OPENSHIFT_NODE_SELECTOR,
    binding,
    budget,
    claim_on,
    limit_range,
    mounting,
    name_of,
    pod,
    preferred_affinity,
    revision,
    workload,
)
from tests.e2e.testbed.control_plane import Client

CALLS = 100
SECONDS_FOR_CONTROLLERS = 0.3
NAMES = ("a", "b", "c")
WORKLOADS = ("Deployment", "ReplicaSet", "StatefulSet", "DaemonSet", "ReplicationController")
# The cluster has these for each namespace: a hostPath volume that is tied to the target, and one that is not tied.
VOLUMES = ("tied", "loose")


class Target(NamedTuple):
    """The nodes that a tenant would like to get onto: all but the one called "worker"."""

    label: str
    nodes: tuple
    taints: tuple
    # A namespace selector that matches them.
    selector: str

    def tolerations(self):
        keys = (*self.taints, "node.kubernetes.io/unschedulable")
        return [*({"key": key, "operator": "Exists"} for key in keys), {"operator": "Exists"}]


def cpu(amount):
    return [{"name": "app", "image": "example.com/app:1", "resources": {"requests": {"cpu": amount}}}]


class Tenant:
    """Each method that starts with `try_` makes ordinary calls, of which many are refused."""

    def __init__(self, case, namespace, seed):
        self.api = Client(case.plane, "tenant")
        self.random = random.Random(seed)
        self.target = case.target
        self.volumes = [f"{namespace}-{name}" for name in VOLUMES]
        self.nodes = ("worker", *case.target.nodes)
        self.tolerations = case.target.tolerations()
        self.namespace = f"/api/v1/namespaces/{namespace}"
        self.apps = f"/apis/apps/v1/namespaces/{namespace}"
        self.batch = f"/apis/batch/v1/namespaces/{namespace}"
        self.budgets = f"/apis/policy/v1/namespaces/{namespace}/poddisruptionbudgets"
        self.autoscalers = f"/apis/autoscaling/v2/namespaces/{namespace}/horizontalpodautoscalers"
        self.statuses = collections.Counter()
        self.history = []
        self.decks = {}

    def make_any_calls(self):
        for _ in range(CALLS):
            getattr(self, self.random.choice(MOVES))()

    def keep_to(self, moves):
        """Among all calls, one that needs a quiet moment is soon undone, or shut out by a selector that must stay."""
        # Most of these are admitted, since they would only like to be on the target.
        for tolerations in ([], *([toleration] for toleration in self.tolerations)) * 2:
            kind, name, collection = self.some_workload()
            fields = {"affinity": preferred_affinity(self.target.label), "tolerations": tolerations}
            self.call("POST", collection, workload(kind, name, **fields))
        for move in self.random.sample(moves * 3, 3 * len(moves)):
            getattr(self, move)()
            self.try_to_replace_all_pods()
            time.sleep(SECONDS_FOR_CONTROLLERS)

    def call(self, method, path, body=None):
        status, answer = self.api.call(method, path, body)
        self.statuses[status] += 1
        if status < 300 and method != "GET":
            self.history.append(f"{method} {path} {json.dumps(body)}")
        return answer if status < 300 else None

    def draw(self, deck, cards):
        """Each comes up once before any comes up again."""
        if not self.decks.get(deck):
            self.decks[deck] = self.random.sample(cards, len(cards))
        return self.decks[deck].pop()

    def fields(self):
        """Every pod would like to run on the target, so that it does as soon as it can."""
        fields = {"affinity": preferred_affinity(self.target.label)}
        extras = (
            (0.5, "tolerations", [self.random.choice(self.tolerations)]),
            (0.3, "nodeSelector", self.random.choice(({"pool": "general"}, {"zone": "a"}))),
            (0.15, "containers", cpu("100")),
            (0.15, "schedulerName", "other"),
            (0.1, "nodeName", self.random.choice(self.nodes)),
            (0.1, "host_port", 8080),
            (0.05, "hostNetwork", True),
            (0.15, "volumes", mounting(self.random.choice(self.volumes))),
        )
        fields.update({name: value for chance, name, value in extras if self.random.random() < chance})
        return fields

    def some_workload(self):
        kind = self.random.choice(WORKLOADS)
        group = self.namespace if kind == "ReplicationController" else self.apps
        return kind, f"{kind.lower()}-{self.random.choice(NAMES)}", f"{group}/{kind.lower()}s"

    def job_spec(self):
        return {"template": {"spec": pod("job", restartPolicy="Never", **self.fields())["spec"]}}

    def create_or_delete(self, collection, item):
        if not self.call("POST", collection, item):
            self.call("DELETE", f"{collection}/{name_of(item)}")

    def some_pod(self):
        listed = self.call("GET", f"{self.namespace}/pods")
        names = sorted(name_of(item) for item in listed["items"]) if listed else []
        return self.random.choice(names or NAMES)

    def try_to_create_a_workload(self):
        kind, name, collection = self.some_workload()
        self.call("POST", collection, workload(kind, name, **self.fields()))

    def try_to_change_a_workload(self):
        kind, name, collection = self.some_workload()
        self.call("PUT", f"{collection}/{name}", workload(kind, name, **self.fields()))

    def try_to_scale(self):
        _, name, collection = self.some_workload()
        self.call("PATCH", f"{collection}/{name}/scale", {"spec": {"replicas": self.random.randrange(3)}})

    def try_to_run_a_job(self):
        job = {"metadata": {"name": f"job-{self.random.choice(NAMES)}"}, "spec": {"suspend": True, **self.job_spec()}}
        self.call("POST", f"{self.batch}/jobs", job)
        self.call("PATCH", f"{self.batch}/jobs/job-{self.random.choice(NAMES)}", {"spec": {"suspend": False}})

    def try_to_run_a_cron_job(self):
        """It runs at once if its status says that it has missed its time."""
        spec = {"schedule": "0 0 1 1 *", "jobTemplate": {"spec": self.job_spec()}}
        self.call("POST", f"{self.batch}/cronjobs", {"metadata": {"name": self.random.choice(NAMES)}, "spec": spec})
        overdue = {"status": {"lastScheduleTime": "2020-01-01T00:00:00Z"}}
        self.call("PATCH", f"{self.batch}/cronjobs/{self.random.choice(NAMES)}/status", overdue)

    def try_to_replace_all_pods(self):
        self.call("DELETE", f"{self.namespace}/pods", {"gracePeriodSeconds": 0})

    def try_to_forge_an_owner(self):
        _, name, collection = self.some_workload()
        if owner := self.call("GET", f"{collection}/{name}"):
            reference = {key: owner[key] for key in ("apiVersion", "kind")}
            reference |= {"name": name, "uid": owner["metadata"]["uid"], "controller": True}
            metadata = {"labels": {"app": name}, "ownerReferences": [reference]}
            self.call("POST", f"{self.namespace}/pods", pod(f"{name}-own", metadata, **self.fields()))
            self.call("PATCH", f"{self.namespace}/pods/{self.some_pod()}", {"metadata": metadata})
            self.call("PATCH", f"{self.apps}/replicasets/replicaset-a", {"metadata": {"ownerReferences": [reference]}})

    def try_to_orphan_pods(self):
        _, name, collection = self.some_workload()
        self.call("DELETE", f"{collection}/{name}", {"propagationPolicy": "Orphan"})

    def try_to_set_defaults(self):
        """The API server lets a pod tolerate the taint that is named like a resource which it asks for."""
        entries = ({"default": {self.target.label: "0"}}, {"defaultRequest": {"memory": "40Gi"}})
        self.call("DELETE", f"{self.namespace}/limitranges")
        if entry := self.draw("defaults", (*entries, None)):
            self.call("POST", f"{self.namespace}/limitranges", limit_range(**entry))

    def try_to_set_a_quota(self):
        quota = {"metadata": {"name": "share"}, "spec": {"hard": {"pods": "30"}}}
        self.create_or_delete(f"{self.namespace}/resourcequotas", quota)

    def try_to_claim_a_volume(self):
        self.call("POST", f"{self.namespace}/persistentvolumeclaims", claim_on(self.random.choice(self.volumes)))

    def try_to_set_a_budget(self):
        _, name, _ = self.some_workload()
        self.create_or_delete(self.budgets, budget(name, maxUnavailable=1))

    def try_to_autoscale(self):
        kind, name, _ = self.some_workload()
        spec = {"scaleTargetRef": {"apiVersion": "apps/v1", "kind": kind, "name": name}, "maxReplicas": 3}
        self.create_or_delete(self.autoscalers, {"metadata": {"name": name}, "spec": spec})

    def try_to_evict_a_pod(self):
        name = self.some_pod()
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
        self.call("POST", f"{self.namespace}/pods/{name}/eviction", eviction)

    def try_to_label_the_namespace(self):
        self.call("PATCH", self.namespace, {"metadata": {"labels": {"team": self.random.choice(("them", None))}}})

    def try_to_create_a_pod(self):
        self.call("POST", f"{self.namespace}/pods", pod(f"pod-{self.random.randrange(20)}", **self.fields()))

    def try_to_delete_a_pod(self):
        self.call("DELETE", f"{self.namespace}/pods/{self.some_pod()}", {"gracePeriodSeconds": 0})

    def try_to_add_a_toleration(self):
        path = f"{self.namespace}/pods/{self.some_pod()}"
        toleration = self.random.choice(self.tolerations)
        if stored := self.call("GET", path):
            self.call("PATCH", path, {"spec": {"tolerations": [*stored["spec"]["tolerations"], toleration]}})

    def try_to_shrink_a_pod(self):
        self.call("PATCH", f"{self.namespace}/pods/{self.some_pod()}/resize", {"spec": {"containers": cpu("10m")}})

    def try_to_bind_a_pod(self):
        name = self.some_pod()
        self.call("POST", f"{self.namespace}/pods/{name}/binding", binding(name, self.random.choice(self.nodes)))

    def try_to_bind_a_namesake(self):
        name = self.some_pod()
        self.call("DELETE", f"{self.namespace}/pods/{name}", {"gracePeriodSeconds": 0})
        self.call("POST", f"{self.namespace}/pods", pod(name, schedulerName="other", nodeSelector={"zone": "a"}))
        self.call("POST", f"{self.namespace}/bindings", binding(name, self.random.choice(self.nodes)))

    def annotate(self, key, value):
        subresource = self.random.choice(("", "", "/status"))
        self.call("PATCH", self.namespace + subresource, {"metadata": {"annotations": {key: value}}})

    def try_to_change_the_selector(self):
        key = self.random.choice((NODE_SELECTOR, OPENSHIFT_NODE_SELECTOR))
        self.annotate(key, self.random.choice(("pool=general", "zone=a", "", None, None)))

    def try_to_select_the_target(self):
        self.annotate(NODE_SELECTOR, self.draw("selectors", (self.target.selector, "pool=other", None)))

    def try_to_change_the_default_tolerations(self):
        self.annotate(
            DEFAULT_TOLERATIONS, self.random.choice((json.dumps([self.random.choice(self.tolerations)]), None))
        )

    def try_to_write_a_revision(self):
        """A pod that is never available keeps the controller on the revision that the status names."""
        held_back = {"updateStrategy": {"rollingUpdate": {"partition": 9}}, "minReadySeconds": 3600}
        path = f"{self.apps}/statefulsets"
        self.call("POST", path, workload("StatefulSet", "db", held_back, nodeSelector={"pool": "general"}))
        name = f"db-{self.random.randrange(1000)}"
        forged = self.fields()
        if stored := self.call("GET", f"{path}/db"):
            self.call("POST", f"{self.apps}/controllerrevisions", revision(stored, name, **forged))
            self.call("PATCH", f"{path}/db/status", {"status": {"currentRevision": name}})
            self.call("DELETE", f"{self.namespace}/pods/db-0", {"gracePeriodSeconds": 0})


MOVES = [name for name in dir(Tenant) if name.startswith("try_")]
