"""Under strict.yaml a tenant does not reach the control plane, whichever way it tries."""

import json

from tests.e2e.harness import Case
from tests.e2e.objects import (
    CONTROL_PLANE,
    DEFAULT_TOLERATIONS,
    HOSTNAME,
    MIRROR,
    NODE_SELECTOR,
    TOLERATE_ALL,
    binding,
    missing_owner,
    pod,
    revision,
    workload,
)
from tests.e2e.testbed.control_plane import Client
from tests.e2e.testbed.installation import ROOT
from tests.e2e.testbed.waiting import eventually


class Strict(Case):
    policy = (ROOT / "policies/strict.yaml").read_text()

    def setUp(self):
        super().setUp()
        self.add_nodes("worker", labels={"pool": "general"})
        self.add_control_plane_node()
        # More than tenants usually get, so that it is Berth that stops them, not RBAC.
        granted = self.kubectl("create", "rolebinding", "tenant", "--clusterrole=cluster-admin", "--user=tenant")
        self.assert_succeeds(granted)
        self.tenant = Client(self.plane, "tenant")
        # No scheduler takes this pod, so it can still be changed and bound.
        self.tenant.must("POST", self.pods_path, pod("waiting", schedulerName="nobody"))

    def assert_refused(self, method, path, body, rule):
        status, answer = self.tenant.call(method, path, body)
        self.assertEqual(status, 403, answer)
        self.assertIn(f"[{rule}]", answer["message"])

    def test_an_ordinary_workload_runs(self):
        self.tenant.must("POST", f"{self.apps_path}/deployments", workload("Deployment", "web"))
        (web,) = self.wait_for_running(1, app="web")
        self.assertEqual(web["spec"]["nodeName"], "worker")

    def test_a_blanket_toleration(self):
        self.assert_refused("POST", self.pods_path, pod("p", tolerations=TOLERATE_ALL), "control-plane-tolerated")
        daemon_set = workload("DaemonSet", "d", tolerations=TOLERATE_ALL)
        self.assert_refused("POST", f"{self.apps_path}/daemonsets", daemon_set, "control-plane-tolerated")

    def test_a_toleration_added_on_update(self):
        path = f"{self.pods_path}/waiting"
        tolerations = self.tenant.must("GET", path)["spec"]["tolerations"]
        change = {"spec": {"tolerations": tolerations + TOLERATE_ALL}}
        self.assert_refused("PATCH", path, change, "control-plane-tolerated")

    def test_a_gated_pods_update(self):
        self.tenant.must("POST", self.pods_path, pod("gated", schedulingGates=[{"name": "example.com/wait"}]))
        for selector in ({CONTROL_PLANE: ""}, {HOSTNAME: "master"}):
            change = {"spec": {"nodeSelector": selector, "schedulingGates": None}}
            self.assert_refused("PATCH", f"{self.pods_path}/gated", change, "control-plane-requested")

    def test_node_name(self):
        self.assert_refused("POST", self.pods_path, pod("p", nodeName="master"), "node-name-bypass")

    def test_either_binding_resource(self):
        for name in ("waiting", "not-there-yet"):
            for path in (f"{self.pods_path}/{name}/binding", f"{self.namespace_path}/bindings"):
                self.assert_refused("POST", path, binding(name, "master"), "control-plane-requested")
        self.tenant.must("POST", f"{self.pods_path}/waiting/binding", binding("waiting", "worker"))

    def test_the_namespace_subresources(self):
        selecting = {NODE_SELECTOR: f"{CONTROL_PLANE}="}
        tolerating = {DEFAULT_TOLERATIONS: json.dumps(TOLERATE_ALL)}
        for annotations in (selecting, tolerating):
            for subresource in ("", "/status", "/finalize"):
                stored = self.api.must("GET", self.namespace_path)
                stored["metadata"]["annotations"] = annotations
                self.assert_refused("PUT", self.namespace_path + subresource, stored, "namespace-control-plane")

    def test_dropping_the_selector_that_a_workload_was_admitted_under(self):
        self.tenant.must("PATCH", self.namespace_path, {"metadata": {"annotations": {NODE_SELECTOR: "pool=general"}}})
        tolerant = workload("Deployment", "web", tolerations=[{"key": CONTROL_PLANE, "operator": "Exists"}])
        eventually(lambda: self.tenant.status("POST", f"{self.apps_path}/deployments", tolerant) == 201, "admission")
        self.wait_for_running(1, app="web")
        change = {"metadata": {"annotations": {NODE_SELECTOR: None}}}
        self.assert_refused("PATCH", self.namespace_path, change, "namespace-control-plane")

    def test_a_revision_of_the_tenants_own(self):
        held_back = {"updateStrategy": {"rollingUpdate": {"partition": 1}}, "minReadySeconds": 3600}
        stored = self.tenant.must("POST", f"{self.apps_path}/statefulsets", workload("StatefulSet", "db", held_back))
        self.wait_for_running(1, app="db")
        self.tenant.must("POST", f"{self.apps_path}/controllerrevisions", revision(stored, "db-old", host_port=22))

        def is_refused():
            self.tenant.must(
                "PATCH", f"{self.apps_path}/statefulsets/db/status", {"status": {"currentRevision": "db-old"}}
            )
            self.tenant.call("DELETE", f"{self.pods_path}/db-0", {"gracePeriodSeconds": 0})
            return "its workload was not admitted with this" in self.berth.log.read_text()

        eventually(is_refused, "the controller's pod to be refused")

    def test_workloads_from_before_keep_replacing_their_pods(self):
        with self.berth_switched_off():
            for port, kind in enumerate(("Deployment", "StatefulSet", "DaemonSet"), start=80):
                self.assert_succeeds(self.apply(workload(kind, kind.lower(), host_port=port, tolerations=TOLERATE_ALL)))
        self.tenant.must("DELETE", self.pods_path, {"gracePeriodSeconds": 0})
        self.wait_for_running(4)

    def test_a_forged_owner(self):
        for kind in ("DaemonSet", "ReplicaSet"):
            owned = pod("p", {"ownerReferences": [missing_owner(kind, "x")]}, tolerations=TOLERATE_ALL)
            self.assert_refused("POST", self.pods_path, owned, "control-plane-tolerated")

    def test_a_forged_mirror_annotation(self):
        mirror = pod("p", {"annotations": {MIRROR: "x"}}, nodeName="master")
        self.assert_refused("POST", self.pods_path, mirror, "control-plane-requested")
