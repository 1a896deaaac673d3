"""Under strict.yaml a tenant does not reach the control plane, whichever way it tries."""

import json

from control_plane import Client
from harness import CONTROL_PLANE, SELECTOR, Case, pod, workload
from installation import ROOT

BLANKET = [{"operator": "Exists"}]
GATE = [{"name": "example.com/wait"}]


class Strict(Case):
    policy = (ROOT / "policies/strict.yaml").read_text()

    def setUp(self):
        super().setUp()
        self.nodes("worker")
        self.control_plane_node()
        # More than tenants usually get, so that it is Berth that stops them, not RBAC.
        self.passes(self.kubectl("create", "rolebinding", "tenant", "--clusterrole=cluster-admin", "--user=tenant"))
        self.tenant = Client(self.plane, "tenant")
        self.tenant.must("POST", self.pods_path, pod("waiting", schedulerName="nobody"))

    def refused(self, method, path, body, rule):
        status, answer = self.tenant.call(method, path, body)
        self.assertEqual(status, 403, answer)
        self.assertIn(f"[{rule}]", answer["message"])

    def test_an_ordinary_workload_runs(self):
        self.tenant.must("POST", f"/apis/apps/v1/namespaces/{self.ns}/deployments", workload("Deployment", "web"))
        self.assertEqual(self.running("web", 1)[0]["spec"]["nodeName"], "worker")

    def test_a_blanket_toleration(self):
        self.refused("POST", self.pods_path, pod("p", tolerations=BLANKET), "control-plane-tolerated")
        daemon = workload("DaemonSet", "d", tolerations=BLANKET)
        self.refused("POST", f"/apis/apps/v1/namespaces/{self.ns}/daemonsets", daemon, "control-plane-tolerated")

    def test_a_toleration_added_on_update(self):
        tolerations = self.tenant.must("GET", f"{self.pods_path}/waiting")["spec"]["tolerations"] + BLANKET
        self.refused(
            "PATCH", f"{self.pods_path}/waiting", {"spec": {"tolerations": tolerations}}, "control-plane-tolerated"
        )

    def test_a_gated_pods_update(self):
        self.tenant.must("POST", self.pods_path, pod("gated", schedulingGates=GATE))
        for selector in ({CONTROL_PLANE: ""}, {"kubernetes.io/hostname": "master"}):
            change = {"spec": {"nodeSelector": selector, "schedulingGates": None}}
            self.refused("PATCH", f"{self.pods_path}/gated", change, "control-plane-requested")

    def test_node_name(self):
        self.refused("POST", self.pods_path, pod("p", nodeName="master"), "node-name-bypass")

    def test_either_binding_resource(self):
        for name in ("waiting", "not-there-yet"):
            binding = {"apiVersion": "v1", "kind": "Binding", "metadata": {"name": name}, "target": {"name": "master"}}
            for path in (f"{self.pods_path}/{name}/binding", f"/api/v1/namespaces/{self.ns}/bindings"):
                self.refused("POST", path, binding, "control-plane-requested")
        self.tenant.must(
            "POST",
            f"{self.pods_path}/waiting/binding",
            binding | {"metadata": {"name": "waiting"}, "target": {"name": "worker"}},
        )

    def test_the_namespace_subresources(self):
        for annotations in (
            {SELECTOR: f"{CONTROL_PLANE}="},
            {"scheduler.alpha.kubernetes.io/defaultTolerations": json.dumps(BLANKET)},
        ):
            for subresource in ("", "/status", "/finalize"):
                stored = self.api.must("GET", f"/api/v1/namespaces/{self.ns}")
                stored["metadata"]["annotations"] = annotations
                self.refused("PUT", f"/api/v1/namespaces/{self.ns}{subresource}", stored, "namespace-control-plane")

    def test_a_forged_owner(self):
        for kind in ("DaemonSet", "ReplicaSet"):
            owner = {"apiVersion": "apps/v1", "kind": kind, "name": "x", "uid": "1", "controller": True}
            self.refused(
                "POST",
                self.pods_path,
                pod("p", {"ownerReferences": [owner]}, tolerations=BLANKET),
                "control-plane-tolerated",
            )

    def test_a_forged_mirror_annotation(self):
        mirror = pod("p", {"annotations": {"kubernetes.io/config.mirror": "x"}}, nodeName="master")
        self.refused("POST", self.pods_path, mirror, "control-plane-requested")
