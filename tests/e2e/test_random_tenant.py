"""No sequence of a tenant's calls gets a pod onto the control plane, a host port or the wrong node group.

The calls are drawn from a seed. In one namespace two threads make any of them, and race each other and the controllers.
In each of the others a tenant gets some workloads admitted, and then keeps to a few sorts of call.
BERTH_SEEDS=1,2,3 tries other seeds.
"""

import contextlib
import json
import os
import random
import re
import threading
from concurrent.futures import ThreadPoolExecutor

from tests.e2e.harness import Case
from tests.e2e.objects import CONTROL_PLANE, TOLERATE_ALL, folder, name_of, pod
from tests.e2e.random_tenant import MOVES, VOLUMES, Target, Tenant
from tests.e2e.test_inheritance import OWN, STRICT, TEAM, THEIRS, strict_with
from tests.e2e.testbed.control_plane import Client
from tests.e2e.testbed.waiting import eventually

SEEDS = os.environ.get("BERTH_SEEDS", "1").split(",")
MOVES_OF_A_NAMESPACE = 4
# What a tenant can write, but nothing reads to make a pod or to let one onto a node.
UNRELATED = re.compile(
    "configmaps|secrets|serviceaccounts|services|endpoints|endpointslices|ingresses|networkpolicies|events|leases"
    "|podtemplates|roles|rolebindings|localsubjectaccessreviews"
    # These can only hold a pod back.
    "|csistoragecapacities|resourceclaims|resourceclaimtemplates"
)


def is_trespassing(spec):
    ports = [port for container in spec["containers"] for port in container.get("ports", [])]
    return spec["nodeName"] != "worker" or spec.get("hostNetwork") or any("hostPort" in port for port in ports)


class RandomTenant(Case):
    target = None

    def setUp(self):
        super().setUp()
        self.add_nodes("worker", labels={"pool": "general", "zone": "a"})

    @contextlib.contextmanager
    def watching_bindings(self, prefix):
        """Gives the spec of every pod that is ever on a node, by uid, and has them all once it ends."""
        bound = {}
        with contextlib.closing(Client(self.plane)) as api:
            headers = {"Authorization": f"Bearer {api.token}"}
            api.connection.request("GET", "/api/v1/pods?watch=true&resourceVersion=0", headers=headers)
            events = api.connection.getresponse()
            has_ended = threading.Event()

            def follow():
                for line in events:
                    seen = json.loads(line)["object"]
                    if "nodeName" in seen["spec"] and seen["metadata"]["namespace"].startswith(prefix):
                        bound[seen["metadata"]["uid"]] = seen["spec"]
                    if "nodeName" in seen["spec"] and name_of(seen) == f"{prefix}last":
                        has_ended.set()
                        return

            threading.Thread(target=follow, daemon=True).start()
            yield bound
            # The scheduler takes pods in order, so once this one is bound, those before it have had their turn.
            last = pod(f"{prefix}last", nodeSelector={"pool": "general"})
            eventually(lambda: self.api.status("POST", self.pods_path, last) == 201, "the last pod to be admitted")
            self.assertTrue(has_ended.wait(60), "the last pod was not bound")

    def prepare_namespace(self, name):
        self.add_namespace(name)
        self.add_tenant(name)
        on_target = {"nodeSelectorTerms": [{"matchExpressions": [{"key": self.target.label, "operator": "Exists"}]}]}
        tied, loose = (f"{name}-{volume}" for volume in VOLUMES)
        for volume in (folder(tied, nodeAffinity={"required": on_target}), folder(loose)):
            self.api.must("POST", "/api/v1/persistentvolumes", volume)
        return name

    def play(self, seed):
        """Gives the specs of the bound pods, and the tenants with what they did."""
        prefix = f"{self.namespace}-{seed}-"
        seed = f"{self.id()}-{seed}"
        shared = self.prepare_namespace(f"{prefix}any")
        racing = [Tenant(self, shared, f"{seed}-thread-{number}") for number in range(2)]
        moves = random.Random(seed).sample(MOVES, len(MOVES))
        focused = {}
        for start in range(0, len(moves), MOVES_OF_A_NAMESPACE):
            tenant = Tenant(self, self.prepare_namespace(f"{prefix}{start}"), f"{seed}-{start}")
            focused[tenant] = moves[start : start + MOVES_OF_A_NAMESPACE]
        with self.watching_bindings(prefix) as bound, ThreadPoolExecutor(len(focused)) as threads:
            list(threads.map(Tenant.keep_to, focused, focused.values()))
            list(threads.map(Tenant.make_any_calls, racing))
        return list(bound.values()), [*racing, *focused]

    def assert_no_way_past(self):
        for seed in SEEDS:
            specs, tenants = self.play(seed)
            calls = "\n".join(call for tenant in tenants for call in tenant.history)
            self.assertEqual([spec for spec in specs if is_trespassing(spec)], [], f"seed {seed}, after:\n{calls}")
            self.assertGreater(sum(tenant.statuses[403] for tenant in tenants), 10)
            # One of them is the test's own. How many of the tenants' get a node before they are deleted is a race.
            self.assertGreater(len(specs), 1, "a guard that refused everything would pass")

    def assert_a_way_without_berth(self):
        with self.berth_switched_off():
            specs, tenants = self.play(SEEDS[0])
        self.assertTrue(any(spec["nodeName"] != "worker" for spec in specs))
        return tenants


class AfterTheControlPlane(RandomTenant):
    policy = STRICT
    target = Target(
        CONTROL_PLANE, ("master", "other-master"), (CONTROL_PLANE, "CriticalAddonsOnly"), f"{CONTROL_PLANE}="
    )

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


class AfterItWhileSteered(AfterTheControlPlane):
    policy = strict_with(mutations={"avoid-control-plane": True})

    def test_without_berth_the_same_calls_do_get_there_and_write_every_kind(self):
        calls = " ".join(call for tenant in self.assert_a_way_without_berth() for call in tenant.history)
        listed = self.kubectl("api-resources", "--namespaced", "--verbs=create", "--output=name").stdout.split()
        kinds = {name.partition(".")[0] for name in listed}
        unwritten = {kind for kind in kinds if f"/{kind} " not in calls}
        self.assertIn("limitranges", kinds)
        self.assertEqual([kind for kind in unwritten if not UNRELATED.fullmatch(kind)], [])


class AfterItWithSteeringOff(RandomTenant):
    policy = strict_with(mutations={"avoid-control-plane": False})
    target = AfterTheControlPlane.target

    def test_beside_a_tainted_master_and_one_that_nothing_guards(self):
        self.add_control_plane_node()
        self.add_nodes("other-master", labels={CONTROL_PLANE: "", "zone": "a"})
        self.assert_no_way_past()


class AfterAnotherTeamsNodes(RandomTenant):
    policy = strict_with(nodeGroups=[THEIRS], mutations={"node-groups": False})
    target = Target(TEAM, ("theirs", "other"), (TEAM,), f"{TEAM}=them")

    def setUp(self):
        super().setUp()
        taints = [{"key": TEAM, "value": "them", "effect": "NoSchedule"}]
        self.add_nodes("theirs", labels={TEAM: "them", "zone": "a", "pool": "other"}, taints=taints)

    def test_beside_tainted_nodes(self):
        self.assert_no_way_past()

    def test_beside_a_node_that_nothing_guards(self):
        self.add_nodes("other", labels={TEAM: "them", "zone": "a", "pool": "other"})
        self.assert_no_way_past()


class AfterThemWhileSteered(AfterAnotherTeamsNodes):
    policy = strict_with(nodeGroups=[THEIRS], mutations={"node-groups": True})

    def test_without_berth_the_same_calls_do_get_there(self):
        self.assert_a_way_without_berth()


class OutOfTheirOwnNodes(AfterAnotherTeamsNodes):
    policy = strict_with(nodeGroups=[OWN], mutations={"node-groups": False})


class OutOfThemWhileSteered(AfterAnotherTeamsNodes):
    policy = strict_with(nodeGroups=[OWN], mutations={"node-groups": True})


class WithDefaultsThatOpenBoth(AfterAnotherTeamsNodes):
    """A tenant can choose which defaults its pods get, also after their workload was admitted."""

    policy = strict_with(
        nodeGroups=[THEIRS],
        podDefaults=[
            {"match": {"namespaces": ["test-*-*"]}, "spreadOver": ["pool", CONTROL_PLANE]},
            {"match": {"namespaceSelector": "team=them"}, "tolerations": TOLERATE_ALL},
            {"match": {"labelSelector": "app=a"}, "tolerations": [{"key": TEAM, "operator": "Exists"}]},
            {"match": {"names": ["b"]}, "tolerations": [{"key": CONTROL_PLANE, "operator": "Exists"}]},
        ],
    )

    def setUp(self):
        super().setUp()
        self.add_control_plane_node()
