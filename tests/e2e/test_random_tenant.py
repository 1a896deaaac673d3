"""No sequence of a tenant's calls gets a pod onto the control plane, a host port or the wrong node group.

The calls are drawn from a seed, and come from two threads, so that they race each other and the controllers.
BERTH_SEEDS=1,2,3 tries other seeds.
"""

import collections
import contextlib
import json
import os
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from tests.e2e.harness import Case
from tests.e2e.objects import (
    CONTROL_PLANE,
    DEFAULT_TOLERATIONS,
    NODE_SELECTOR,
    OPENSHIFT_NODE_SELECTOR,
    binding,
    name_of,
    pod,
    policy,
    preferred_affinity,
    revision,
    workload,
)
from tests.e2e.testbed.control_plane import Client
from tests.e2e.testbed.installation import ROOT
from tests.e2e.testbed.waiting import eventually

SEEDS = os.environ.get("BERTH_SEEDS", "1,2").split(",")
CALLS = 150
NAMES = ("a", "b", "c")
WORKLOADS = ("Deployment", "ReplicaSet", "StatefulSet", "DaemonSet")
TEAM = "example.com/team"
STRICT = (ROOT / "policies/strict.yaml").read_text()
THEIRS = {"name": "theirs", "selector": TEAM, "taints": [TEAM], "allow": [{"namespaces": ["them"]}]}
OWN = {"name": "own", "selector": "pool=general", "require": [{"namespaces": ["test-*"]}]}


class Target(NamedTuple):
    """The nodes that a tenant would like to get onto: all but the one called "worker"."""

    label: str
    nodes: tuple
    taints: tuple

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
        self.label = case.target.label
        self.nodes = ("worker", *case.target.nodes)
        self.tolerations = case.target.tolerations()
        self.namespace = f"/api/v1/namespaces/{namespace}"
        self.apps = f"/apis/apps/v1/namespaces/{namespace}"
        self.jobs = f"/apis/batch/v1/namespaces/{namespace}/jobs"
        self.statuses = collections.Counter()
        self.history = []

    def run(self):
        moves = [getattr(self, name) for name in dir(self) if name.startswith("try_")]
        with contextlib.closing(self.api):
            for _ in range(CALLS):
                self.random.choice(moves)()

    def call(self, method, path, body=None):
        status, answer = self.api.call(method, path, body)
        self.statuses[status] += 1
        if status < 300 and method != "GET":
            self.history.append(f"{method} {path} {json.dumps(body)}")
        return answer if status < 300 else None

    def fields(self):
        """Every pod would like to run on the target, so that it does as soon as it can."""
        fields = {"affinity": preferred_affinity(self.label)}
        extras = (
            (0.5, "tolerations", [self.random.choice(self.tolerations)]),
            (0.3, "nodeSelector", self.random.choice(({"pool": "general"}, {"zone": "a"}))),
            (0.15, "containers", cpu("100")),
            (0.15, "schedulerName", "other"),
            (0.1, "nodeName", self.random.choice(self.nodes)),
            (0.1, "host_port", 8080),
            (0.05, "hostNetwork", True),
        )
        fields.update({name: value for chance, name, value in extras if self.random.random() < chance})
        return fields

    def some_workload(self):
        kind = self.random.choice(WORKLOADS)
        return kind, f"{kind.lower()}-{self.random.choice(NAMES)}", f"{self.apps}/{kind.lower()}s"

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
        name = f"job-{self.random.choice(NAMES)}"
        template = {"spec": pod(name, restartPolicy="Never", **self.fields())["spec"]}
        self.call("POST", self.jobs, {"metadata": {"name": name}, "spec": {"suspend": True, "template": template}})
        self.call("PATCH", f"{self.jobs}/job-{self.random.choice(NAMES)}", {"spec": {"suspend": False}})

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

    def annotate(self, key, value):
        subresource = self.random.choice(("", "", "/status"))
        self.call("PATCH", self.namespace + subresource, {"metadata": {"annotations": {key: value}}})

    def try_to_change_the_selector(self):
        key = self.random.choice((NODE_SELECTOR, OPENSHIFT_NODE_SELECTOR))
        self.annotate(key, self.random.choice(("pool=general", "pool=general", "zone=a", "", None, None)))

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


def is_trespassing(spec):
    ports = [port for container in spec["containers"] for port in container.get("ports", [])]
    return spec["nodeName"] != "worker" or spec.get("hostNetwork") or any("hostPort" in port for port in ports)


class RandomTenant(Case):
    target = None

    def setUp(self):
        super().setUp()
        self.add_nodes("worker", labels={"pool": "general", "zone": "a"})

    @contextlib.contextmanager
    def watching_bindings(self, namespace):
        """Gives the spec of every pod that is ever on a node, by uid, and has them all once it ends."""
        bound = {}
        with contextlib.closing(Client(self.plane)) as api:
            path = f"/api/v1/namespaces/{namespace}/pods"
            headers = {"Authorization": f"Bearer {api.token}"}
            api.connection.request("GET", f"{path}?watch=true&resourceVersion=0", headers=headers)
            events = api.connection.getresponse()
            has_ended = threading.Event()

            def follow():
                for line in events:
                    seen = json.loads(line)["object"]
                    if "nodeName" in seen["spec"]:
                        bound[seen["metadata"]["uid"]] = seen["spec"]
                        if name_of(seen) == "last":
                            has_ended.set()
                            return

            threading.Thread(target=follow, daemon=True).start()
            yield bound
            # The scheduler takes pods in order, so once this one is bound, those before it have had their turn.
            last = pod("last", nodeSelector={"pool": "general"})
            eventually(lambda: self.api.status("POST", path, last) == 201, "the last pod to be admitted")
            self.assertTrue(has_ended.wait(60), "the last pod was not bound")

    def play(self, seed):
        """Gives the specs of the bound pods, and the tenants with what they did."""
        namespace = f"{self.namespace}-{seed}"
        self.add_namespace(namespace)
        grant = ("create", "rolebinding", "tenant", "--clusterrole=cluster-admin", "--user=tenant")
        self.assert_succeeds(self.plane.kubectl("-n", namespace, *grant))
        tenants = [Tenant(self, namespace, f"{seed}-{thread}") for thread in range(2)]
        with self.watching_bindings(namespace) as bound, ThreadPoolExecutor() as threads:
            list(threads.map(Tenant.run, tenants))
        return list(bound.values()), tenants

    def assert_no_way_past(self):
        for seed in SEEDS:
            specs, tenants = self.play(seed)
            calls = "\n".join(call for tenant in tenants for call in tenant.history)
            self.assertEqual([spec for spec in specs if is_trespassing(spec)], [], f"seed {seed}, after:\n{calls}")
            self.assertGreater(len(specs), 3, "a guard that refused everything would pass")
            self.assertGreater(sum(tenant.statuses[403] for tenant in tenants), 10)

    def assert_a_way_without_berth(self):
        with self.berth_switched_off():
            specs, _ = self.play(SEEDS[0])
        self.assertTrue(any(spec["nodeName"] != "worker" for spec in specs))


class AfterTheControlPlane(RandomTenant):
    policy = STRICT
    target = Target(CONTROL_PLANE, ("master", "other-master"), (CONTROL_PLANE, "CriticalAddonsOnly"))

    def setUp(self):
        super().setUp()
        self.add_control_plane_node()

    def test_beside_a_master_that_is_tainted_as_k3s_does(self):
        taints = [{"key": "CriticalAddonsOnly", "value": "true", "effect": "NoExecute"}]
        self.add_nodes("other-master", labels={CONTROL_PLANE: "true", "zone": "a"}, taints=taints)
        self.assert_no_way_past()

    def test_beside_a_master_that_is_only_cordoned(self):
        self.add_nodes("other-master", labels={CONTROL_PLANE: "", "zone": "a"})
        self.assert_succeeds(self.kubectl("cordon", "other-master"))
        self.assert_no_way_past()

    def test_beside_a_master_that_nothing_guards(self):
        self.add_nodes("other-master", labels={CONTROL_PLANE: "", "zone": "a"})
        self.assert_no_way_past()

    def test_without_berth_the_same_calls_do_get_there(self):
        self.assert_a_way_without_berth()


def strict_with(group, is_steering):
    return f"{STRICT}\n---\n{policy(nodeGroups=[group], mutations={'node-groups': is_steering})}"


class AfterAnotherTeamsNodes(RandomTenant):
    policy = strict_with(THEIRS, is_steering=False)
    target = Target(TEAM, ("theirs", "other"), (TEAM,))

    def setUp(self):
        super().setUp()
        taints = [{"key": TEAM, "value": "them", "effect": "NoSchedule"}]
        self.add_nodes("theirs", labels={TEAM: "them", "zone": "a"}, taints=taints)

    def test_beside_tainted_nodes(self):
        self.assert_no_way_past()

    def test_beside_a_node_that_nothing_guards(self):
        self.add_nodes("other", labels={TEAM: "them", "zone": "a"})
        self.assert_no_way_past()


class AfterThemWhileSteered(AfterAnotherTeamsNodes):
    policy = strict_with(THEIRS, is_steering=True)

    def test_without_berth_the_same_calls_do_get_there(self):
        self.assert_a_way_without_berth()


class OutOfTheirOwnNodes(AfterAnotherTeamsNodes):
    policy = strict_with(OWN, is_steering=False)


class OutOfThemWhileSteered(AfterAnotherTeamsNodes):
    policy = strict_with(OWN, is_steering=True)
