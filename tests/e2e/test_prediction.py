"""What Berth predicts, held against what the scheduler and the controllers then do."""

import json
import re
import subprocess
import time

from control_plane import eventually
from harness import BERTH, CONTROL_PLANE, Case, pod, workload


class Prediction(Case):
    def warnings(self, **fields):
        self.api.must("POST", f"{self.pods_path}?dryRun=All", pod("probe", **fields))
        return " ".join(self.api.warnings)

    def test_a_warning_has_the_message_that_the_scheduler_gives_later(self):
        self.nodes("a", "b", labels={"lane": "trials"})
        self.control_plane_node()
        warning = self.passes(self.apply(pod("lost", nodeSelector={"lane": "trial"}))).stderr
        message = self.unschedulable()
        self.assertRegex(message, "^0/3 nodes are available: ")
        self.assertIn(f"{message} Help: no node has `lane=trial`; 2 nodes have `lane=trials`", warning)
        explained = json.loads(self.cli("explain", "pod/lost", "-n", self.ns, "-o", "json").stdout)
        self.assertEqual(explained["objects"][0]["schedulerMessage"], message)

    def assert_deadlock_and_cure(self, rule, **fields):
        self.nodes("a", "b")
        warning = self.passes(self.apply(workload("Deployment", "edge", {"replicas": 2}, **fields))).stderr
        self.assertIn(f"[{rule}]", warning)
        old = {item["metadata"]["name"] for item in self.running("edge", 2)}
        self.passes(self.kubectl("rollout", "restart", "deployment/edge"))
        message = self.unschedulable("edge")
        time.sleep(2)
        self.assertLess(old, {item["metadata"]["name"] for item in self.pods("edge")})
        explained = self.cli("explain", "deployment/edge", "-n", self.ns).stdout
        self.assertIn(message, explained)

        value, field = re.search(r"set `maxUnavailable: (\d+)` in `([\w.]+)`", warning).groups()
        cure = {"maxUnavailable": int(value)}
        for key in reversed(field.split(".")):
            cure = {key: cure}
        self.assertEqual(self.passes(self.kubectl("patch", "deployment/edge", "-p", json.dumps(cure))).stderr, "")
        self.passes(self.kubectl("rollout", "status", "deployment/edge", "--timeout=60s"))

    def test_a_port_deadlock_happens_and_the_hint_ends_it(self):
        self.assert_deadlock_and_cure("host-port-rollout", port=443)

    def test_an_anti_affinity_deadlock_happens_and_the_hint_ends_it(self):
        term = {"labelSelector": {"matchLabels": {"app": "edge"}}, "topologyKey": "kubernetes.io/hostname"}
        affinity = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
        self.assert_deadlock_and_cure("anti-affinity-rollout", affinity=affinity)

    def test_scaling_past_the_nodes_warns(self):
        self.nodes("a", "b")
        self.passes(self.apply(workload("StatefulSet", "edge", port=443)))
        self.assertEqual(self.passes(self.kubectl("scale", "statefulset/edge", "--replicas=2")).stderr, "")
        self.assertIn(
            "[host-port-capacity]", self.passes(self.kubectl("scale", "statefulset/edge", "--replicas=3")).stderr
        )
        self.assertIn("free ports", self.unschedulable("edge"))

    def test_the_cache_follows_pods_and_nodes(self):
        def expect(text, **fields):
            eventually(
                lambda: (text in self.warnings(**fields)) if text else not self.warnings(**fields), text or "silence"
            )

        self.nodes("a")
        expect("[no-matching-node]", nodeSelector={"disk": "ssd"})
        self.nodes("b", labels={"disk": "ssd"})
        wanted = {"nodeSelector": {"disk": "ssd"}, "port": 80}
        expect("", **wanted)
        self.passes(self.apply(pod("finisher", **wanted)))
        self.running(None, 1)
        expect(f"{self.ns}/finisher on b", **wanted)
        self.api.must("PATCH", f"{self.pods_path}/finisher/status", {"status": {"phase": "Succeeded"}})
        expect("", **wanted)
        self.passes(self.apply(pod("leaver", {"finalizers": ["example.com/hold"]}, **wanted)))
        expect(f"{self.ns}/leaver on b", **wanted)
        self.api.must("DELETE", f"{self.pods_path}/leaver")
        expect("about to be free", **wanted)
        self.api.must("PATCH", f"{self.pods_path}/leaver", {"metadata": {"finalizers": None}})
        expect("", **wanted)
        self.api.must("DELETE", "/api/v1/nodes/b")
        expect("[no-matching-node]", **wanted)

    def test_a_snapshot_gives_the_live_verdicts_and_suggested_overrides_clear_them(self):
        self.nodes("a")
        self.control_plane_node()
        self.installation.switch_off()
        admin = workload(
            "Deployment",
            "admin",
            {"replicas": 2},
            nodeSelector={CONTROL_PLANE: ""},
            tolerations=[{"operator": "Exists"}],
        )
        admin["spec"]["template"]["spec"]["containers"][0] |= {
            "env": [{"name": "A", "value": "hunter2"}],
            "args": ["hunter2"],
        }
        self.passes(self.apply(admin, pod("ssh", {"labels": {"app": "ssh"}}, port=22)))
        self.running("admin", 2)
        self.running("ssh", 1)
        self.restart()

        snapshot = self.plane.folder / "snapshot.json"
        snapshot.write_text(self.passes(self.cli("snapshot")).stdout)
        self.assertEqual(snapshot.read_text(), self.cli("snapshot").stdout)
        self.assertNotIn("hunter2", snapshot.read_text())
        live = self.cli("audit", "-o", "json")
        self.assertEqual(
            (live.returncode, live.stdout), (1, self.cli("audit", "-o", "json", "--cluster", snapshot).stdout)
        )
        denials = [
            f
            for f in json.loads(live.stdout)["findings"]
            if f["action"] == "deny" and f["object"].get("namespace") == self.ns
        ]
        self.assertEqual(
            [(f["object"]["name"], f["rule"]) for f in denials],
            [("admin", "control-plane-requested"), ("ssh", "host-port-forbidden")],
        )
        self.assertIn("2 pods run on master today", denials[0]["message"])
        overrides = self.plane.folder / "overrides.yaml"
        overrides.write_text(self.passes(self.cli("audit", "--suggest-overrides")).stdout)
        self.passes(self.cli("audit", "--policy", overrides))

    def test_a_missing_verb_is_named(self):
        config = self.plane.write_kubeconfig("tenant", self.plane.tokens["tenant"])
        run = subprocess.run(
            [BERTH, "audit", "--live", "--kubeconfig", config], capture_output=True, text=True, check=False
        )
        self.assertEqual((run.returncode, run.stdout), (2, ""))
        self.assertIn('cannot list resource "pods"', run.stderr)
