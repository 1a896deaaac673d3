"""Node groups on a real control plane: what is denied, and where the scheduler puts the pods that Berth steers."""

import json

from tests.e2e.harness import Case
from tests.e2e.objects import TOLERATE_ALL, pod, policy, workload
from tests.e2e.testbed.waiting import eventually

TEAM = "example.com/team"
CAPACITY = "example.com/capacity"
GROUPS = [
    {
        "name": "payments",
        "selector": f"{TEAM}=payments",
        "taints": [f"{TEAM}=payments:NoSchedule"],
        "allow": [{"labelSelector": "app=ledger"}],
        "require": [{"labelSelector": "app=ledger"}],
    },
    {"name": "spot", "selector": f"{CAPACITY}=spot", "forbid": [{"labelSelector": "app=db"}]},
]


class WithGroups(Case):
    def setUp(self):
        super().setUp()
        taints = [{"key": TEAM, "value": "payments", "effect": "NoSchedule"}]
        self.add_nodes("payments", labels={TEAM: "payments"}, taints=taints)
        self.add_nodes("spot", labels={CAPACITY: "spot"})
        self.add_nodes("general")


class Denying(WithGroups):
    policy = policy(nodeGroups=GROUPS, contact="Ask in #platform.")

    def test_a_denial_names_the_group_and_the_contact(self):
        result = self.apply(workload("Deployment", "web", tolerations=TOLERATE_ALL))
        self.assert_denied(result, "node-group-forbidden")
        self.assertIn("`payments`", result.stderr)
        self.assertTrue(result.stderr.rstrip().endswith("Ask in #platform."), result.stderr)

    def test_what_ran_before_keeps_its_pods_and_audit_reports_it(self):
        with self.berth_switched_off():
            self.assert_succeeds(self.apply(workload("Deployment", "db", nodeSelector={CAPACITY: "spot"})))
            self.wait_for_running(1, "db")
        self.assert_succeeds(self.kubectl("scale", "deployment/db", "--replicas=2"))
        self.assertEqual(self.nodes_of("db", 2), {"spot"})
        report = self.run_live(
            "audit", "-n", self.namespace, f"--policy={self.installation.policy_folder}", "-o", "json"
        )
        [finding] = json.loads(report.stdout)["findings"]
        self.assertEqual((finding["rule"], finding["object"]["name"]), ("node-group-forbidden", "db"))
        self.assertIn("today", finding["message"])


class Steering(WithGroups):
    policy = policy(nodeGroups=GROUPS, mutations={"node-groups": True})

    def test_plain_workloads_land_where_they_belong(self):
        for app in ("ledger", "db", "web"):
            self.assert_silent(self.apply(workload("Deployment", app, {"replicas": 6})))
        self.assertEqual(self.nodes_of("ledger", 6), {"payments"})
        self.assertEqual(self.nodes_of("db", 6), {"general"})
        self.assertIn("spot", self.nodes_of("web", 6))

    def test_a_pod_that_asks_for_a_group_is_denied_and_not_stranded(self):
        asking = pod("db", {"labels": {"app": "db"}}, nodeSelector={CAPACITY: "spot"})
        self.assert_denied(self.apply(asking), "node-group-forbidden")


class TrialRun(WithGroups):
    def test_kubectl_says_what_would_be_denied(self):
        self.installation.write_policy(policy(nodeGroups=GROUPS, maxAction="warn"))
        eventually(lambda: self.installation.probe() == 201, "the policy to be reloaded")
        result = self.assert_succeeds(self.apply(workload("Deployment", "db")))
        self.assertIn("Warning: [node-group-forbidden] would be denied: ", result.stderr)
