"""A policy's `podDefaults` on a real control plane, whose own Priority plugin has run before the webhook."""

import collections

from tests.e2e.harness import Case
from tests.e2e.objects import pod, policy, workload
from tests.e2e.testbed.waiting import eventually

ZONE = "topology.kubernetes.io/zone"
CLASSES = "/apis/scheduling.k8s.io/v1/priorityclasses"
SPOT = {"key": "spot", "operator": "Exists"}
DEFAULTED = ("priorityClassName", "priority", "preemptionPolicy", "topologySpreadConstraints")


class PodDefaults(Case):
    policy = policy(podDefaults=[{"priorityClassName": "standard", "tolerations": [SPOT], "spreadOver": [ZONE]}])

    def add_class(self, name, **fields):
        self.addCleanup(self.api.must, "DELETE", f"{CLASSES}/{name}")
        self.api.must("POST", CLASSES, {"metadata": {"name": name}, **fields})

    def wait_until_pod_gets(self, priority_class):
        def stored():
            return self.api.call("POST", f"{self.pods_path}?dryRun=All", pod("trial"))[1].get("spec", {})

        eventually(lambda: stored().get("priorityClassName") == priority_class, f"a pod to get {priority_class}")

    def test_a_plain_deployment_is_accepted_spread_and_given_its_priority(self):
        self.add_class("standard", value=500, preemptionPolicy="Never")
        # Left to itself, the scheduler also spreads over nodes, and gives the first zone more.
        self.add_nodes("a1", "a2", "a3", "a4", "a5", labels={ZONE: "a"})
        self.add_nodes("b1", labels={ZONE: "b"}, taints=[{"key": "spot", "effect": "NoSchedule"}])
        self.wait_until_pod_gets("standard")
        web = workload("Deployment", "web", {"replicas": 6})
        self.assert_silent(self.apply(web))

        specs = [item["spec"] for item in self.wait_for_running(6, "web")]
        self.assertEqual(collections.Counter(spec["nodeName"][0] for spec in specs), {"a": 3, "b": 3})
        self.assertEqual({(spec["priority"], spec["preemptionPolicy"]) for spec in specs}, {(500, "Never")})
        stored = self.api.must("GET", f"{self.apps_path}/deployments/web")["spec"]["template"]["spec"]
        self.assertEqual([field for field in DEFAULTED if field in stored], [])

        self.assert_succeeds(self.kubectl("set", "image", "deployment/web", "app=example.com/app:2"))
        self.assert_succeeds(self.kubectl("rollout", "status", "deployment/web", "--timeout=60s"))
        zones = collections.Counter(item["spec"]["nodeName"][0] for item in self.wait_for_running(6, "web"))
        self.assertEqual(zones, {"a": 3, "b": 3})

    def test_it_wins_over_a_global_default_but_not_over_a_named_class(self):
        self.add_class("usual", value=1, globalDefault=True)
        self.wait_until_pod_gets("usual")
        self.add_class("standard", value=500)
        self.wait_until_pod_gets("standard")
        self.add_nodes("worker")
        named = workload("Deployment", "named", priorityClassName="usual")
        self.assert_succeeds(self.apply(workload("StatefulSet", "plain"), named))
        for app, priority in (("plain", 500), ("named", 1)):
            [made] = self.wait_for_running(1, app)
            self.assertEqual(made["spec"]["priority"], priority)

    def test_a_class_that_does_not_exist_refuses_no_pod(self):
        self.add_nodes("worker")
        self.wait_until_pod_gets(None)
        created = self.assert_succeeds(self.apply(pod("web")))
        self.assertIn("`standard`", created.stderr)
        [made] = self.wait_for_running(1)
        self.assertIn(SPOT, made["spec"]["tolerations"])
