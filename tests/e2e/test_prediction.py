"""What Berth predicts, held against what the scheduler and the controllers then do."""

import json

from tests.e2e.harness import Case, run_berth
from tests.e2e.objects import CONTROL_PLANE, HOSTNAME, TOLERATE_ALL, names_of, pod, workload
from tests.e2e.testbed.waiting import eventually


class Prediction(Case):
    def test_a_warning_has_the_message_that_the_scheduler_gives_later(self):
        self.add_nodes("a", "b", labels={"lane": "trials"})
        self.add_control_plane_node()
        applied = self.apply(pod("lost", nodeSelector={"lane": "trial"}))
        self.assert_succeeds(applied)

        message = self.wait_for_unschedulable()
        self.assertRegex(message, "^0/3 nodes are available: ")
        self.assertIn("no node has the label `lane=trial`; did you mean `trials`?", applied.stderr)
        self.assertIn(f"Note: the scheduler says: {message}", applied.stderr)
        self.assertEqual(self.explained("pod/lost")["schedulerMessage"], message)

    def assert_deadlock_and_cure(self, rule, **fields):
        self.add_nodes("a", "b")
        applied = self.apply(workload("Deployment", "edge", {"replicas": 2}, **fields))
        self.assert_warned(applied, rule)
        old_pods = names_of(self.wait_for_running(2, app="edge"))

        self.assert_succeeds(self.kubectl("rollout", "restart", "deployment/edge"))
        message = self.wait_for_unschedulable("edge")
        self.wait_until_rollout_is_stuck("edge")
        # A proper subset: every old pod is still there, beside a new one.
        self.assertLess(old_pods, names_of(self.pods("edge")))
        explained = self.run_live("explain", "deployment/edge", "-n", self.namespace)
        self.assertIn(message, explained.stdout)

        self.cure_rollout("edge", applied.stderr)

    def test_a_port_deadlock_happens_and_the_hint_ends_it(self):
        self.assert_deadlock_and_cure("host-port-rollout", host_port=443)

    def test_an_anti_affinity_deadlock_happens_and_the_hint_ends_it(self):
        term = {"labelSelector": {"matchLabels": {"app": "edge"}}, "topologyKey": HOSTNAME}
        affinity = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
        self.assert_deadlock_and_cure("anti-affinity-rollout", affinity=affinity)

    def test_scaling_past_the_nodes_warns(self):
        self.add_nodes("a", "b")
        self.assert_succeeds(self.apply(workload("StatefulSet", "edge", host_port=443)))
        self.assert_silent(self.kubectl("scale", "statefulset/edge", "--replicas=2"))
        self.assert_warned(self.kubectl("scale", "statefulset/edge", "--replicas=3"), "host-port-capacity")
        self.assertIn("free ports", self.wait_for_unschedulable("edge"))

    def warnings_for(self, fields):
        self.api.must("POST", f"{self.pods_path}?dryRun=All", pod("probe", **fields))
        return " ".join(self.api.warnings)

    def wait_for_warning(self, fields, text):
        eventually(lambda: text in self.warnings_for(fields), f"a warning with {text!r}")

    def wait_for_no_warning(self, fields):
        eventually(lambda: not self.warnings_for(fields), "the warnings to end")

    def test_the_cache_follows_pods_and_nodes(self):
        on_ssd = {"nodeSelector": {"disk": "ssd"}}
        port_on_ssd = {**on_ssd, "host_port": 80}

        self.add_nodes("a")
        self.wait_for_warning(on_ssd, "[no-matching-node]")
        self.add_nodes("b", labels={"disk": "ssd"})
        self.wait_for_no_warning(port_on_ssd)

        # A pod gives up its port when it finishes.
        self.assert_succeeds(self.apply(pod("finisher", **port_on_ssd)))
        self.wait_for_running(1)
        self.wait_for_warning(port_on_ssd, f"{self.namespace}/finisher on b")
        self.finish_pod("finisher")
        self.wait_for_no_warning(port_on_ssd)

        # A deleted pod keeps its port until it is gone.
        self.assert_succeeds(self.apply(pod("leaver", {"finalizers": ["example.com/hold"]}, **port_on_ssd)))
        self.wait_for_warning(port_on_ssd, f"{self.namespace}/leaver on b")
        self.api.must("DELETE", f"{self.pods_path}/leaver")
        self.wait_for_warning(port_on_ssd, "about to be free")
        self.api.must("PATCH", f"{self.pods_path}/leaver", {"metadata": {"finalizers": None}})
        self.wait_for_no_warning(port_on_ssd)

        self.api.must("DELETE", "/api/v1/nodes/b")
        self.wait_for_warning(port_on_ssd, "[no-matching-node]")

    def start_two_violators(self, password):
        """A Deployment on the control plane that holds `password`, and a pod on the SSH port."""
        self.add_nodes("a")
        self.add_control_plane_node()
        on_control_plane = {"nodeSelector": {CONTROL_PLANE: ""}, "tolerations": TOLERATE_ALL}
        admin = workload("Deployment", "admin", {"replicas": 2}, **on_control_plane)
        container = admin["spec"]["template"]["spec"]["containers"][0]
        container["env"] = [{"name": "A", "value": password}]
        container["args"] = [password]
        ssh = pod("ssh", {"labels": {"app": "ssh"}}, host_port=22)
        with self.berth_switched_off():
            self.assert_succeeds(self.apply(admin, ssh))
            self.wait_for_running(2, app="admin")
            self.wait_for_running(1, app="ssh")

    def is_own_denial(self, finding):
        return finding["action"] == "deny" and finding["object"].get("namespace") == self.namespace

    def test_a_snapshot_gives_the_live_verdicts_and_suggested_overrides_clear_them(self):
        self.start_two_violators(password="hunter2")

        snapshot = self.assert_succeeds(self.run_live("snapshot")).stdout
        self.assertEqual(self.run_live("snapshot").stdout, snapshot)
        self.assertNotIn("hunter2", snapshot)

        snapshot_file = self.plane.folder / "snapshot.json"
        snapshot_file.write_text(snapshot)
        live_audit = self.run_live("audit", "-o", "json")
        snapshot_audit = run_berth("audit", "-o", "json", "--cluster", snapshot_file)
        self.assertEqual(live_audit.returncode, 1)
        self.assertEqual(live_audit.stdout, snapshot_audit.stdout)

        findings = json.loads(live_audit.stdout)["findings"]
        denials = [finding for finding in findings if self.is_own_denial(finding)]
        self.assertEqual(
            [(denial["object"]["name"], denial["rule"]) for denial in denials],
            [("admin", "control-plane-requested"), ("ssh", "host-port-forbidden")],
        )
        self.assertIn("2 pods run on master today", denials[0]["message"])

        suggested = self.assert_succeeds(self.run_live("audit", "--suggest-overrides"))
        overrides_file = self.plane.folder / "overrides.yaml"
        overrides_file.write_text(suggested.stdout)
        self.assert_succeeds(self.run_live("audit", "--policy", overrides_file))

    def test_a_missing_verb_is_named(self):
        kubeconfig = self.plane.write_kubeconfig("tenant", self.plane.tokens["tenant"])
        audit = run_berth("audit", "--live", "--kubeconfig", kubeconfig)
        self.assertEqual(audit.returncode, 2)
        self.assertEqual(audit.stdout, "")
        self.assertIn('cannot list resource "pods"', audit.stderr)
