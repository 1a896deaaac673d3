"""Storage, limits and priority: what Berth predicts, held against what the control plane then does."""

import json

from tests.e2e.harness import Case, run_berth
from tests.e2e.objects import names_of, pod, requesting, workload
from tests.e2e.testbed.waiting import eventually

PRIORITY_CLASSES = "/apis/scheduling.k8s.io/v1/priorityclasses"


class Storage(Case):
    def add_disk(self, name):
        """A bound ReadWriteOnce claim on a CSI volume that any node can reach."""
        size = {"storage": "1Gi"}
        shared = {"accessModes": ["ReadWriteOnce"], "storageClassName": ""}
        source = {"driver": "disk.example.com", "volumeHandle": name}
        volume = {"metadata": {"name": name}, "spec": {**shared, "capacity": size, "csi": source}}
        claim = {"metadata": {"name": name}, "spec": {**shared, "resources": {"requests": size}, "volumeName": name}}
        claims = f"{self.namespace_path}/persistentvolumeclaims"
        self.api.must("POST", "/api/v1/persistentvolumes", volume)
        self.api.must("POST", claims, claim)
        eventually(lambda: self.api.must("GET", f"{claims}/{name}")["status"]["phase"] == "Bound", "a bound claim")
        self.wait_for_cache()

    def test_a_multi_attach_deadlock_happens_and_the_hint_ends_it(self):
        self.add_nodes("a", "b")
        self.add_disk("files")
        volumes = [{"name": "files", "persistentVolumeClaim": {"claimName": "files"}}]
        applied = self.apply(workload("Deployment", "wiki", volumes=volumes))
        self.assert_warned(applied, "claim-exclusive")
        [old] = self.wait_for_running(1, app="wiki")

        # The scheduler prefers the other node anyway. The cordon leaves nothing to chance.
        self.assert_succeeds(self.kubectl("cordon", old["spec"]["nodeName"]))
        self.assert_succeeds(self.kubectl("rollout", "restart", "deployment/wiki"))
        self.assertIn("Multi-Attach error", self.wait_for_event("FailedAttachVolume"))
        self.wait_until_rollout_is_stuck("wiki")
        [new] = names_of(self.pods("wiki")) - names_of([old])
        self.assertIn(f"in use on {old['spec']['nodeName']}", " ".join(self.explained(f"pod/{new}")["caveats"]))

        self.cure_rollout("wiki", applied.stderr)
        self.assertEqual(names_of(self.wait_for_running(1, app="wiki")), {new})


class Refusals(Case):
    def assert_refusal_is_predicted(self, fields, berth_says, api_server_says):
        self.add_nodes("a")
        applied = self.apply(workload("Deployment", "web", **fields))
        self.assert_warned(applied, "pod-refused")
        self.assertIn(berth_says, applied.stderr)

        self.assertIn(api_server_says, self.wait_for_event("FailedCreate"))
        self.assertEqual(self.pods(), [])
        explained = self.explained("deployment", "web")
        self.assertIn(berth_says, explained["refusal"])
        self.assertEqual(explained["feasibleNodes"], [])

    def test_a_default_limit_lies_below_the_request(self):
        limits = [{"type": "Container", "default": {"memory": "256Mi"}}]
        limit_range = {"metadata": {"name": "defaults"}, "spec": {"limits": limits}}
        self.api.must("POST", f"{self.namespace_path}/limitranges", limit_range)
        self.assert_refusal_is_predicted(
            requesting(memory="1Gi"),
            berth_says="above the namespace's default limit of 256Mi",
            api_server_says="must be less than or equal to memory limit",
        )

    def test_a_quota_counts_what_a_container_does_not_set(self):
        quotas = f"{self.namespace_path}/resourcequotas"
        self.api.must("POST", quotas, {"metadata": {"name": "share"}, "spec": {"hard": {"limits.cpu": "4"}}})
        eventually(lambda: "used" in self.api.must("GET", f"{quotas}/share")["status"], "the quota to be in force")
        self.assert_refusal_is_predicted(
            requesting(cpu="1"), berth_says="does not set `limits.cpu`", api_server_says="must specify limits.cpu"
        )


class Preemption(Case):
    def add_priority_class(self, name, value):
        self.api.must("POST", PRIORITY_CLASSES, {"metadata": {"name": name}, "value": value})
        self.addCleanup(self.api.must, "DELETE", f"{PRIORITY_CLASSES}/{name}")
        probe = pod("probe", priorityClassName=name)
        eventually(lambda: self.api.status("POST", f"{self.pods_path}?dryRun=All", probe) == 201, f"the class {name}")

    def test_the_scheduler_preempts_on_the_node_that_berth_names(self):
        self.add_priority_class("urgent", 1000)
        for name, victims_class in (("a", "urgent"), ("b", ""), ("c", "urgent")):
            self.add_nodes(name, labels={"name": name})
            fields = {"nodeSelector": {"name": name}, "priorityClassName": victims_class, **requesting(cpu="3")}
            self.assert_succeeds(self.apply(pod(f"on-{name}", **fields)))
        self.wait_for_running(3)

        urgent = workload("Deployment", "urgent", {"strategy": {"type": "Recreate"}}, **requesting(cpu="3"))
        urgent["spec"]["template"]["spec"]["priorityClassName"] = "urgent"
        manifest = self.plane.folder / "urgent.json"
        manifest.write_text(json.dumps(urgent))
        explained = self.explained(manifest)
        self.assertEqual((explained["feasibleNodes"], explained["preemptibleNodes"]), ([], ["b"]))

        self.assert_succeeds(self.apply(urgent))
        [placed] = self.wait_for_running(1, app="urgent")
        self.assertEqual(placed["spec"]["nodeName"], "b")
        self.assertEqual(names_of(self.pods()) - names_of([placed]), {"on-a", "on-c"})


class BrokenRole(Case):
    def test_a_kind_that_the_role_lacks_is_a_fault_and_holds_nothing_back(self):
        self.add_nodes("a")
        urgent = workload("Deployment", "urgent", priorityClassName="gone")
        self.assert_warned(self.kubectl("apply", "--dry-run=server", "-f", "-", stdin=urgent), "reference-missing")

        self.addCleanup(self.restart_berth)
        path = "/apis/rbac.authorization.k8s.io/v1/clusterroles/berth"
        rules = [rule for rule in self.api.must("GET", path)["rules"] if rule["apiGroups"] != ["scheduling.k8s.io"]]
        self.api.must("PATCH", path, {"rules": rules})
        self.installation.stop()
        replica = self.installation.spawn(port=self.installation.port)
        replica.wait_ready()

        self.assertEqual(replica.metric('berth_cache_known{kind="PriorityClass"}'), 0)
        self.assertGreater(replica.metric('berth_cache_staleness_seconds{kind="PriorityClass"}'), 0)
        self.assert_silent(self.apply(urgent))
        self.assert_denied(self.apply(pod("ssh", host_port=22)), "host-port-forbidden")
        doctor = run_berth("doctor", "-n", self.namespace, f"--kubeconfig={self.plane.kubeconfig}")
        self.assertEqual(doctor.returncode, 1, doctor.stdout)
        self.assertIn("may not list or watch PriorityClass", doctor.stdout)


class Pending(Case):
    def test_explain_and_audit_find_the_pod_that_the_scheduler_cannot_place(self):
        self.add_nodes("a")
        self.assert_succeeds(self.apply(pod("hog", **requesting(cpu="3"))))
        self.wait_for_running(1)
        self.assert_succeeds(self.apply(workload("StatefulSet", "db", **requesting(cpu="2"))))
        message = self.wait_for_unschedulable("db")

        explained = self.explained("--pending")
        self.assertEqual((explained["object"]["name"], explained["pendingPod"]["name"]), ("db", "db-0"))
        self.assertEqual(explained["schedulerMessage"], message)
        self.assertIn(message, explained["pendingPod"]["condition"]["message"])
        self.assertIn("warn   pod-pending", self.run_live("audit", "-n", self.namespace).stdout)
