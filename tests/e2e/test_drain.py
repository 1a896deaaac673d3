"""Evictions, and `berth drain` held against `kubectl drain`."""

import itertools
import json
import re

from tests.e2e.harness import Case
from tests.e2e.objects import MIRROR, budget, missing_owner, name_of, names_of, pod, policy, workload
from tests.e2e.testbed.waiting import eventually

DRAIN_FLAGS = ("--ignore-daemonsets", "--delete-emptydir-data", "--force")


def subsets(items):
    for size in range(len(items) + 1):
        yield from itertools.combinations(items, size)


class Plan:
    """What `berth drain -o json` said."""

    def __init__(self, result):
        self.exit_code = result.returncode
        self.pods = json.loads(result.stdout)["pods"]
        self.text = json.dumps(self.pods)

    def names(self, outcome):
        return {item["name"] for item in self.pods if item["outcome"] == outcome}


class DrainCase(Case):
    def plan_drain(self, *args):
        return Plan(self.run_live("drain", *args, "-o", "json"))

    def evict(self, name, query="", **fields):
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}, **fields}
        return self.api.call("POST", f"{self.pods_path}/{name}/eviction{query}", eviction)

    def eviction_status(self, name, query="", **fields):
        status, _ = self.evict(name, query, **fields)
        return status

    def start_wiki_on_a_host_path(self):
        """A ReplicationController of three on node a, with a hostPath volume behind its claim. Node b is empty."""
        access = {"accessModes": ["ReadWriteMany"], "storageClassName": ""}
        volume = {
            "apiVersion": "v1",
            "kind": "PersistentVolume",
            "metadata": {"name": self.namespace},
            "spec": {**access, "capacity": {"storage": "1Gi"}, "hostPath": {"path": "/mnt/pages"}},
        }
        claim = {
            "apiVersion": "v1",
            "kind": "PersistentVolumeClaim",
            "metadata": {"name": "pages"},
            "spec": {**access, "volumeName": name_of(volume), "resources": {"requests": {"storage": "1Gi"}}},
        }
        pages = {"name": "v", "persistentVolumeClaim": {"claimName": "pages"}}
        wiki = workload("ReplicationController", "wiki", {"replicas": 3}, volumes=[pages])
        self.add_nodes("a")
        self.assert_succeeds(self.apply(volume, claim, wiki))
        pods = self.wait_for_running(3, app="wiki")
        self.add_nodes("b")
        return pods


class Drain(DrainCase):
    def denied_evictions(self, dry_run):
        labels = f'rule="eviction-local-storage",action="deny",dry_run="{dry_run}"'
        return self.berth.metric(f"berth_decisions_total{{{labels}}}")

    def test_the_descheduler_gets_429_and_a_drain_finishes_with_a_warning(self):
        pods = self.start_wiki_on_a_host_path()
        victim = name_of(pods[0])

        status, answer = self.evict(victim)
        self.assertEqual(status, 429)
        self.assertRegex(answer["message"], r"\[eviction-local-storage\].*`pages`.*kubectl cordon a")
        self.assertEqual(self.eviction_status(victim, "?dryRun=All"), 429)
        self.assertEqual(self.eviction_status(victim, deleteOptions={"dryRun": ["All"]}), 429)
        self.assertEqual(self.denied_evictions(dry_run="true"), 2)
        self.assertEqual(self.denied_evictions(dry_run="false"), 1)
        self.assertEqual(self.eviction_status("nobody"), 404)

        self.assertEqual(self.plan_drain("a").exit_code, 1)
        self.assertEqual(self.plan_drain("a", "--delete-local-data").exit_code, 0)
        self.assert_warned(self.kubectl("drain", "a", "--timeout=60s"), "eviction-local-storage")
        for moved in self.wait_for_running(3, app="wiki"):
            self.assertEqual(moved["spec"]["nodeName"], "b")

    def start_one_pod_of_each_sort(self):
        """Fills node a with every sort of pod that kubectl tells apart, and gives their names."""
        scratch = [{"name": "v", "emptyDir": {}}]
        self.add_nodes("a")
        applied = self.apply(
            workload("Deployment", "plain"),
            workload("Deployment", "scratch", volumes=scratch),
            workload("DaemonSet", "daemon"),
            workload("DaemonSet", "daemon-scratch", volumes=scratch),
            pod("mirror", {"annotations": {MIRROR: "x"}}, nodeName="a", volumes=scratch),
            pod("bare"),
            pod("bare-scratch", volumes=scratch),
            pod("finished", volumes=scratch),
        )
        self.assert_succeeds(applied)
        self.wait_for_running(8)

        # The garbage collector would take the orphan, so the controllers rest until the test is over.
        self.plane.stop_components()
        self.addCleanup(self.plane.start_components)
        orphan = pod("orphan", {"ownerReferences": [missing_owner("DaemonSet", "gone")]}, nodeName="a")
        self.assert_succeeds(self.apply(orphan))
        names = names_of(self.wait_for_running(9))
        self.finish_pod("finished")
        self.add_nodes("b")

        # With these labels, --pod-selector can pick pods by name.
        for name in names:
            self.api.must("PATCH", f"{self.pods_path}/{name}", {"metadata": {"labels": {"pod": name}}})
        return names

    def pods_named_in_errors(self, result):
        errors = [line for line in result.stderr.splitlines() if not line.startswith("Warning")]
        return set(re.findall(rf"{self.namespace}/([\w-]+)", "\n".join(errors)))

    def test_the_sets_equal_those_of_kubectl_for_every_combination_of_flags(self):
        all_pods = self.start_one_pod_of_each_sort()
        for flags in subsets(DRAIN_FLAGS):
            with self.subTest(flags):
                dry_run = ("drain", "a", "--dry-run=server", *flags)
                with_all_pods = self.kubectl(*dry_run)
                blocked = self.pods_named_in_errors(with_all_pods)
                # One blocked pod keeps kubectl from saying what it would evict, so ask again without those.
                without_blocked = self.kubectl(*dry_run, f"--pod-selector=pod notin ({','.join(blocked)})")
                self.assert_succeeds(without_blocked)
                evicted = set(re.findall(rf"evicting pod {self.namespace}/([\w-]+)", without_blocked.stdout))

                plan = self.plan_drain("a", *flags)
                self.assertEqual(plan.names("evict"), evicted)
                self.assertEqual(plan.names("blocked"), blocked)
                self.assertEqual(plan.names("skip"), all_pods - evicted - blocked)
                self.assertEqual(plan.exit_code, with_all_pods.returncode)

    def budget_status(self, app):
        path = f"/apis/policy/v1/namespaces/{self.namespace}/poddisruptionbudgets/{app}"
        return self.api.must("GET", path)["status"]

    def start_two_pods_under_a_budget(self, **fields):
        """Both run on node a, which alone has `disk=ssd`, and one may go at a time."""
        self.add_nodes("a", labels={"disk": "ssd"})
        deployment = workload("Deployment", "db", {"replicas": 2}, **fields)
        self.assert_succeeds(self.apply(deployment, budget("db", maxUnavailable=1)))
        self.wait_for_running(2, app="db")
        eventually(lambda: self.budget_status("db")["disruptionsAllowed"] == 1, "the budget to allow one eviction")
        self.add_nodes("b")

    def test_a_drain_that_kubectl_passes_is_blocked_and_really_hangs(self):
        self.start_two_pods_under_a_budget(nodeSelector={"disk": "ssd"})
        self.assert_succeeds(self.kubectl("drain", "a", "--dry-run=server", "--timeout=10s"))

        plan = self.plan_drain("a")
        self.assertEqual(plan.exit_code, 1)
        self.assertCountEqual([item["outcome"] for item in plan.pods], ["blocked", "evict"])
        self.assertIn("will hang for ever", plan.text)

        # Long enough for kubectl to be refused again after its pause.
        drained = self.kubectl("drain", "a", "--timeout=12s")
        self.assertEqual(drained.returncode, 1)
        self.assertGreaterEqual(drained.stderr.count("will retry after 5s"), 2)
        self.assertIn(self.wait_for_unschedulable("db"), plan.text)

    def test_a_drain_that_waits_its_turn_really_finishes(self):
        self.start_two_pods_under_a_budget()
        plan = self.plan_drain("a")
        self.assertEqual(plan.exit_code, 0)
        self.assertEqual(plan.text.count("will wait its turn"), 1)
        self.assert_succeeds(self.kubectl("drain", "a", "--timeout=60s"))

    def test_a_budget_that_rounds_up_to_all_replicas_warns_and_really_allows_nothing(self):
        self.add_nodes("a")
        self.assert_succeeds(self.apply(workload("StatefulSet", "db", {"replicas": 3})))
        self.wait_for_running(3, app="db")
        self.assert_warned(self.apply(budget("db", minAvailable="67%")), "budget-blocks-drain")
        eventually(lambda: self.budget_status("db")["currentHealthy"] == 3, "the budget to count the pods")
        self.assertEqual(self.eviction_status("db-0"), 429)


class GuardedDrain(DrainCase):
    policy = policy(evictions={"guardDrains": True})

    def test_the_drain_is_held_up_and_the_hinted_way_past_works(self):
        self.start_wiki_on_a_host_path()
        held_up = self.kubectl("drain", "a", "--timeout=3s")
        self.assertEqual(held_up.returncode, 1)
        self.assertRegex(held_up.stderr, r"\[eviction-local-storage\].*--disable-eviction")
        self.assert_succeeds(self.kubectl("drain", "a", "--disable-eviction", "--timeout=60s"))
