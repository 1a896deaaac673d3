"""The account that deploy/plan gives to CI."""

import json

from tests.e2e.harness import Case, run_berth
from tests.e2e.objects import requesting, workload
from tests.e2e.testbed.installation import ROOT, objects_of
from tests.e2e.testbed.waiting import eventually

MANIFESTS = ROOT / "deploy/plan/rbac.yaml"
ACCOUNT = "system:serviceaccount:berth-plan:berth-plan"


class PlanRole(Case):
    def test_a_live_plan_needs_no_other_right(self):
        self.addCleanup(self.plane.kubectl, "delete", "clusterrole,clusterrolebinding", "berth-plan")
        self.assert_silent(self.plane.kubectl("apply", "-f", MANIFESTS))
        token = self.assert_succeeds(self.plane.kubectl("create", "token", "berth-plan", "-n", "berth-plan")).stdout
        kubeconfig = self.plane.write_kubeconfig("berth-plan", token.strip())
        may_list = ("auth", "can-i", "list", "nodes", f"--as={ACCOUNT}")
        eventually(lambda: self.plane.kubectl(*may_list).returncode == 0, "the role to be in force")

        self.add_nodes("worker")
        self.assert_succeeds(self.apply(workload("Deployment", "web", **requesting(cpu="3"))))
        self.wait_for_running(1, "web")

        # It would fit on the empty node, so only a plan that has seen the running pod can object.
        added = workload("Deployment", "api", **requesting(cpu="2"))
        flags = (f"--kubeconfig={kubeconfig}", f"--namespace={self.namespace}", "--no-project", "--output=json")
        planned = run_berth("plan", "-", *flags, stdin=json.dumps(added))
        self.assertEqual(planned.returncode, 1, planned.stderr)
        [harmed] = json.loads(planned.stdout)["workloads"]
        self.assertEqual((harmed["object"]["name"], harmed["outcome"]), ("api", "pending"))
        self.assertNotIn("may not list", planned.stdout + planned.stderr)
        self.assertNotIn("warning", planned.stderr)

    def test_it_may_only_list_and_no_secrets(self):
        [role] = [item for item in objects_of(self.plane, MANIFESTS.read_text()) if item["kind"] == "ClusterRole"]
        for rule in role["rules"]:
            self.assertEqual(rule["verbs"], ["list"])
            self.assertTrue({"secrets", "*"}.isdisjoint(rule["resources"]), rule)
