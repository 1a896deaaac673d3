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
    names_of,
    pod,
    required_affinity,
    revision,
    workload,
)
from tests.e2e.testbed.installation import ROOT
from tests.e2e.testbed.waiting import eventually

AS_OPERATOR = ("--as=operator",)


class Strict(Case):
    policy = (ROOT / "policies/strict.yaml").read_text()

    def setUp(self):
        super().setUp()
        self.add_nodes("worker", labels={"pool": "general"})
        self.add_control_plane_node()
        self.tenant = self.add_tenant()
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

    def test_a_binding_is_tied_to_the_pod_that_was_judged(self):
        self.add_nodes("reserved", taints=[{"key": "reserved", "effect": "NoSchedule"}])
        tolerant = pod("twin", schedulerName="nobody", tolerations=[{"key": "reserved", "operator": "Exists"}])
        for path in (f"{self.pods_path}/twin/binding", f"{self.namespace_path}/bindings"):
            first = self.tenant.must("POST", self.pods_path, tolerant)
            self.tenant.must("POST", f"{path}?dryRun=All", binding("twin", "reserved"))
            self.tenant.must("DELETE", f"{self.pods_path}/twin", {"gracePeriodSeconds": 0})
            self.tenant.must("POST", self.pods_path, pod("twin", schedulerName="nobody"))

            self.assert_refused("POST", path, binding("twin", "reserved"), "node-name-bypass")
            of_the_first = binding("twin", "reserved")
            of_the_first["metadata"]["uid"] = first["metadata"]["uid"]
            self.assert_refused("POST", path, of_the_first, "node-name-bypass")
            self.tenant.must("POST", path, binding("twin", "worker"))
            self.tenant.must("DELETE", f"{self.pods_path}/twin", {"gracePeriodSeconds": 0})

    def test_a_binding_of_a_daemons_pod_whose_affinity_the_cache_has_dropped(self):
        on_the_worker = required_affinity(HOSTNAME, "In", ["worker"])
        tolerations = [{"key": CONTROL_PLANE, "operator": "Exists"}]
        agent = workload("DaemonSet", "agent", affinity=on_the_worker, tolerations=tolerations)
        self.tenant.must("POST", f"{self.apps_path}/daemonsets", agent)
        (name,) = names_of(self.wait_for_running(1, app="agent"))
        self.assert_refused(
            "POST", f"{self.pods_path}/{name}/binding", binding(name, "master"), "control-plane-requested"
        )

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

    def test_an_administrator_can_drop_a_selector_that_strands_a_workload(self):
        def drop_it():
            return self.kubectl("annotate", "namespace", self.namespace, f"{NODE_SELECTOR}-", *AS_OPERATOR)

        self.addCleanup(self.plane.kubectl, "delete", "clusterrolebinding", "operator")
        self.kubectl("create", "clusterrolebinding", "operator", "--clusterrole=cluster-admin", "--user=operator")
        self.tenant.must("PATCH", self.namespace_path, {"metadata": {"annotations": {NODE_SELECTOR: "pool=genral"}}})
        self.assert_succeeds(self.apply(workload("Deployment", "web")))
        tolerant = workload("Deployment", "tolerant", tolerations=[{"key": CONTROL_PLANE, "operator": "Exists"}])
        eventually(lambda: self.apply(tolerant).returncode == 0, "admission")

        _, refusal = self.tenant.call(
            "PATCH", self.namespace_path, {"metadata": {"annotations": {NODE_SELECTOR: None}}}
        )
        self.assertIn("An administrator, who may patch nodes, can make this change", refusal["message"])
        eventually(lambda: self.pods("tolerant"), "its pod")
        self.assertRegex(drop_it().stderr, "denied the request.*Deployment tolerant.* would gain access")

        self.assert_succeeds(self.kubectl("delete", "deployment/tolerant"))
        eventually(lambda: drop_it().returncode == 0, "the way back")
        self.delete_pods()
        self.wait_for_running(1, app="web")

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
