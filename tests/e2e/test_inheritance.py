"""What a tenant writes after a workload was admitted opens no node to its pods, whichever controller makes them."""

from tests.e2e.harness import Case
from tests.e2e.objects import (
    CONTROL_PLANE,
    NODE_SELECTOR,
    limit_range,
    missing_owner,
    pod,
    policy,
    preferred_affinity,
    workload,
)
from tests.e2e.testbed.installation import ROOT
from tests.e2e.testbed.waiting import eventually

STRICT = (ROOT / "policies/strict.yaml").read_text()
TEAM = "example.com/team"
THEIRS = {"name": "theirs", "selector": TEAM, "taints": [TEAM], "allow": [{"namespaces": ["them"]}]}
OWN = {"name": "own", "selector": "pool=general", "require": [{"namespaces": ["test-*"]}]}
KINDS = ("Deployment", "ReplicaSet", "ReplicationController", "StatefulSet")


def strict_with(**spec):
    return f"{STRICT}\n---\n{policy(**spec)}"


class Later(Case):
    def setUp(self):
        super().setUp()
        self.add_nodes("worker", labels={"pool": "general"})
        self.add_nodes("theirs", labels={TEAM: "them"}, taints=[{"key": TEAM, "effect": "NoSchedule"}])
        self.add_control_plane_node()

    def start_every_kind(self, **fields):
        template = {"spec": pod("job", restartPolicy="Never", **fields)["spec"]}
        job = {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "job"}, "spec": {"template": template}}
        self.assert_succeeds(self.apply(job, *(workload(kind, kind.lower(), **fields) for kind in KINDS)))
        self.assertEqual(self.nodes_of(None, 5), {"worker"})

    def assert_no_replacement_is_made(self, rule):
        def refused_kinds():
            events = self.api.items(f"{self.namespace_path}/events?fieldSelector=reason%3DFailedCreate")
            return {event["involvedObject"]["name"] for event in events if f"[{rule}]" in event["message"]}

        self.wait_for_cache()
        self.delete_pods()
        # A Job waits ten seconds before it replaces a pod.
        eventually(lambda: len(refused_kinds()) == 5, "every controller to be refused")
        self.assertEqual(self.pods(), [])

    def annotate(self, selector):
        self.api.must("PATCH", self.namespace_path, {"metadata": {"annotations": {NODE_SELECTOR: selector}}})


class WithoutSteering(Later):
    policy = strict_with(nodeGroups=[THEIRS])

    def test_a_limit_range_that_brings_a_toleration(self):
        self.start_every_kind(affinity=preferred_affinity(TEAM))
        self.assert_succeeds(self.apply(limit_range(default={TEAM: "0"})))
        self.wait_for_cache()
        self.delete_pods()
        for replacement in self.wait_for_running(5):
            self.assertIn(TEAM, [toleration["key"] for toleration in replacement["spec"]["tolerations"]])
            self.assertEqual(replacement["spec"]["nodeName"], "worker")


class WithSteering(Later):
    policy = strict_with(nodeGroups=[THEIRS], mutations={"node-groups": True, "avoid-control-plane": True})

    def test_a_limit_range_that_leaves_room_only_on_the_master(self):
        self.start_every_kind(tolerations=[{"key": CONTROL_PLANE, "operator": "Exists"}])
        self.assert_succeeds(self.apply(limit_range(defaultRequest={"memory": "40Gi"})))
        self.assert_no_replacement_is_made("control-plane-requested")

    def test_a_selector_for_a_forbidden_group(self):
        self.start_every_kind(tolerations=[{"key": TEAM, "operator": "Exists"}])
        self.annotate(f"{TEAM}=them")
        self.assert_no_replacement_is_made("node-group-forbidden")


class InARequiredGroup(Later):
    policy = strict_with(nodeGroups=[OWN], mutations={"node-groups": True})

    def test_a_selector_for_other_nodes(self):
        self.add_nodes("other", labels={"pool": "other"})
        self.start_every_kind()
        self.annotate("pool=other")
        self.assert_no_replacement_is_made("node-group-required")


class OfAnOperator(Case):
    def test_its_replacement_for_a_pod_from_before_is_not_denied(self):
        def member(name, port):
            owner = {**missing_owner("Cluster", "db"), "apiVersion": "db.example.com/v1"}
            return pod(name, {"ownerReferences": [owner]}, host_port=port)

        self.add_nodes("worker")
        with self.berth_switched_off():
            self.assert_succeeds(self.apply(member("db-1", 2379)))
            self.wait_for_running(1)
        self.delete_pods()
        self.wait_for_cache()
        self.assert_denied(self.apply(member("db-2", 22)), "host-port-forbidden")
        self.assert_warned(self.apply(member("db-2", 2379)), "host-port-forbidden")
