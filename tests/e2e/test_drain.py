"""Evictions, and `berth drain` held against `kubectl drain`."""

import itertools
import json
import re

from control_plane import eventually
from harness import Case, budget, pod, policy, workload

FLAGS = ("--ignore-daemonsets", "--delete-emptydir-data", "--force")


class DrainCase(Case):
    def plan(self, *args):
        run = self.cli("drain", *args, "-o", "json")
        return run.returncode, {item["name"]: item for item in json.loads(run.stdout)["pods"]}

    def replay_incident(self):
        """A ReplicationController of three on node a, with a hostPath volume behind its claim."""
        size = {"accessModes": ["ReadWriteMany"], "storageClassName": ""}
        disk = size | {"capacity": {"storage": "1Gi"}, "hostPath": {"path": "/mnt/pages"}}
        claim = size | {"volumeName": self.ns, "resources": {"requests": {"storage": "1Gi"}}}
        self.nodes("a")
        self.passes(
            self.apply(
                {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": self.ns}, "spec": disk},
                {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "pages"}, "spec": claim},
                workload(
                    "ReplicationController",
                    "wiki",
                    {"replicas": 3},
                    volumes=[{"name": "v", "persistentVolumeClaim": {"claimName": "pages"}}],
                ),
            )
        )
        name = self.running("wiki", 3)[0]["metadata"]["name"]
        self.nodes("b")
        return name

    def evict(self, name, query="", **fields):
        body = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}, **fields}
        return self.api.call("POST", f"{self.pods_path}/{name}/eviction{query}", body)


class Drain(DrainCase):
    def test_the_descheduler_gets_429_and_a_drain_finishes_with_a_warning(self):
        name = self.replay_incident()
        status, answer = self.evict(name)
        self.assertEqual(status, 429)
        self.assertRegex(answer["message"], r"\[eviction-local-storage\].*`pages`.*kubectl cordon a")
        self.assertEqual(self.evict(name, "?dryRun=All")[0], 429)
        self.assertEqual(self.evict(name, deleteOptions={"dryRun": ["All"]})[0], 429)
        series = 'berth_decisions_total{rule="eviction-local-storage",action="deny",dry_run="%s"}'
        self.assertEqual((self.berth.metric(series % "true"), self.berth.metric(series % "false")), (2, 1))
        self.assertEqual(self.evict("nobody")[0], 404)

        self.assertEqual((self.plan("a")[0], self.plan("a", "--delete-local-data")[0]), (1, 0))
        drained = self.passes(self.kubectl("drain", "a", "--timeout=60s"))
        self.assertIn("Warning: [eviction-local-storage]", drained.stderr)
        self.assertEqual({item["spec"]["nodeName"] for item in self.running("wiki", 3)}, {"b"})

    def test_the_sets_equal_those_of_kubectl_for_every_combination_of_flags(self):
        self.nodes("a")
        scratch = {"volumes": [{"name": "v", "emptyDir": {}}]}
        gone = {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "gone", "uid": "1", "controller": True}
        # The garbage collector would take the orphan, so the controllers rest while it exists.
        self.passes(
            self.apply(
                workload("Deployment", "plain"),
                workload("Deployment", "scratch", **scratch),
                workload("DaemonSet", "daemon"),
                workload("DaemonSet", "daemon-scratch", **scratch),
                pod("mirror", {"annotations": {"kubernetes.io/config.mirror": "x"}}, nodeName="a", **scratch),
                pod("bare"),
                pod("bare-scratch", **scratch),
                pod("finished", **scratch),
            )
        )
        self.running(None, 8)
        self.plane.kill("kube-controller-manager")
        self.plane.kill("kube-scheduler")
        self.addCleanup(self.plane.start_components)
        self.passes(self.apply(pod("orphan", {"ownerReferences": [gone]}, nodeName="a")))
        everyone = {item["metadata"]["name"] for item in self.running(None, 9)}
        self.api.must("PATCH", f"{self.pods_path}/finished/status", {"status": {"phase": "Succeeded"}})
        self.nodes("b")
        for name in everyone:
            self.api.must("PATCH", f"{self.pods_path}/{name}", {"metadata": {"labels": {"pod": name}}})

        for flags in (chosen for size in range(4) for chosen in itertools.combinations(FLAGS, size)):
            with self.subTest(flags):
                whole = self.kubectl("drain", "a", "--dry-run=server", *flags)
                errors = "\n".join(line for line in whole.stderr.splitlines() if not line.startswith("Warning"))
                blocked = set(re.findall(rf"{self.ns}/([\w-]+)", errors))
                # One blocked pod keeps kubectl from saying what it would evict, so ask again without those.
                rest = self.kubectl(
                    "drain", "a", "--dry-run=server", *flags, f"--pod-selector=pod notin ({','.join(blocked)})"
                )
                evicted = set(re.findall(rf"evicting pod {self.ns}/([\w-]+)", self.passes(rest).stdout))
                code, plan = self.plan("a", *flags)
                sets = {
                    outcome: {name for name in plan if plan[name]["outcome"] == outcome}
                    for outcome in ("evict", "skip", "blocked")
                }
                self.assertEqual(sets, {"evict": evicted, "blocked": blocked, "skip": everyone - evicted - blocked})
                self.assertEqual(code, whole.returncode)

    def two_under_a_budget(self, **fields):
        self.nodes("a", labels={"disk": "ssd"})
        self.passes(
            self.apply(workload("Deployment", "db", {"replicas": 2}, **fields), budget("db", "db", maxUnavailable=1))
        )
        self.running("db", 2)
        path = f"/apis/policy/v1/namespaces/{self.ns}/poddisruptionbudgets/db"
        eventually(lambda: self.api.must("GET", path)["status"]["disruptionsAllowed"] == 1, "the budget")
        self.nodes("b")

    def test_a_drain_that_kubectl_passes_is_blocked_and_really_hangs(self):
        self.two_under_a_budget(nodeSelector={"disk": "ssd"})
        self.passes(self.kubectl("drain", "a", "--dry-run=server", "--timeout=10s"))
        code, plan = self.plan("a")
        self.assertEqual((code, sorted(item["outcome"] for item in plan.values())), (1, ["blocked", "evict"]))
        self.assertIn("will hang for ever", json.dumps(plan))
        real = self.kubectl("drain", "a", "--timeout=12s")
        self.assertEqual(real.returncode, 1)
        self.assertGreaterEqual(real.stderr.count("will retry after 5s"), 2)
        self.assertIn(self.unschedulable("db"), json.dumps(plan))

    def test_a_drain_that_waits_its_turn_really_finishes(self):
        self.two_under_a_budget()
        code, plan = self.plan("a")
        self.assertEqual((code, json.dumps(plan).count("will wait its turn")), (0, 1))
        self.passes(self.kubectl("drain", "a", "--timeout=60s"))

    def test_a_budget_that_rounds_up_to_all_replicas_warns_and_really_allows_nothing(self):
        self.nodes("a")
        self.passes(self.apply(workload("StatefulSet", "db", {"replicas": 3})))
        self.running("db", 3)
        self.assertIn("[budget-blocks-drain]", self.passes(self.apply(budget("db", "db", minAvailable="67%"))).stderr)
        path = f"/apis/policy/v1/namespaces/{self.ns}/poddisruptionbudgets/db"
        eventually(lambda: self.api.must("GET", path)["status"]["currentHealthy"] == 3, "the budget")
        self.assertEqual(self.evict("db-0")[0], 429)


class GuardedDrain(DrainCase):
    policy = policy(evictions={"guardDrains": True})

    def test_the_drain_is_held_up_and_the_hinted_way_past_works(self):
        self.replay_incident()
        held = self.kubectl("drain", "a", "--timeout=3s")
        self.assertEqual(held.returncode, 1)
        self.assertRegex(held.stderr, r"\[eviction-local-storage\].*--disable-eviction")
        self.passes(self.kubectl("drain", "a", "--disable-eviction", "--timeout=60s"))
