"""Each way through docs/install.md, with its commands as they are written."""

import os
import tempfile
import time
import unittest
from pathlib import Path

from tests.cluster.harness import FAIL_CLOSED, Case, busybox, doctor, report, try_out, wait_until_reached
from tests.cluster.testbed import cluster
from tests.cluster.testbed.cluster import NAMESPACE, REPLICAS, get, must
from tests.cluster.testbed.page import Reader, blocks_under
from tests.cluster.testbed.stream import Outcome, flowing
from tests.e2e.objects import name_of, pod, policy, workload
from tests.e2e.testbed.installation import ROOT
from tests.e2e.testbed.waiting import eventually

# Kubernetes, and Berth's default policy, let any pod have this port.
PORT_POLICY = policy(hostPorts={"allow": ["9100-9199"]})
ON_PORT_80 = pod("web", host_port=80)


class InstallPage(Case):
    def setUp(self):
        self.addCleanup(cluster.remove_berth)
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.reader = Reader(Path(folder.name))
        self.policy_file = self.reader.folder / "policy.yaml"
        self.policy_file.write_text(PORT_POLICY)

    def assert_restricted(self):
        labels = get("namespace", NAMESPACE)["metadata"]["labels"]
        self.assertEqual(labels["pod-security.kubernetes.io/enforce"], "restricted")

    def assert_nothing_is_left(self, before):
        eventually(lambda: cluster.inventory() <= before, "the garbage collector", seconds=20)

    def test_helm_installs_two_ready_replicas_and_leaves_nothing(self):
        before = cluster.inventory()
        with flowing() as admissions:
            self.reader.follow("Its namespace")
            printed = self.reader.follow("With Helm")
            admissions.wait_until_steady()
        self.assert_none(admissions, Outcome.LOST, Outcome.WRONG)
        report("helm install, failing open", admissions.tally())
        self.assert_restricted()
        self.assertEqual(len({replica["spec"]["nodeName"] for replica in cluster.ready_replicas()}), 2)
        self.assertIn("the test pod, which no node can match, was denied", printed)
        self.assertIn("The API server reaches Berth.", self.reader.follow("Is it working?"))

        self.reader.follow("Switching Berth off")
        eventually(lambda: doctor()[0] == 1, "the API server to stop calling")
        self.assertNotEqual(cluster.run("helm", "test", "berth", "--namespace", NAMESPACE).returncode, 0)
        with_helm, _ = blocks_under("Uninstall")
        self.reader.type_in(with_helm)
        self.assert_nothing_is_left(before)

    def test_kustomize_installs_two_ready_replicas_and_leaves_nothing(self):
        before = cluster.inventory()
        self.reader.follow("With kustomize")
        self.assert_restricted()
        self.assertEqual(len(cluster.ready_replicas()), 2)
        wait_until_reached()

        _, with_kustomize = blocks_under("Uninstall")
        self.reader.type_in(with_kustomize)
        self.assert_nothing_is_left(before)

    def test_the_safe_rollout_enforces_the_policy_that_was_audited(self):
        self.add_namespace("legacy")
        router = workload(
            "Deployment", "router", **busybox("sleep infinity", ports=[{"containerPort": 80, "hostPort": 80}])
        )
        self.assert_created("legacy", router)
        audit, adopt, install, enforce, fail_closed = blocks_under("A safe rollout")

        self.assertIn("host-port-forbidden", self.reader.type_in(audit, expected_status=1).stdout)
        self.reader.type_in(adopt)
        with flowing() as admissions:
            self.reader.follow("Its namespace")
            self.assertIn("This is a trial run", self.reader.type_in(install).stdout)
            wait_until_reached()
            trial = try_out(ON_PORT_80)
            self.assertEqual(trial.returncode, 0)
            self.assertIn("[host-port-forbidden] would be denied", trial.stderr)

            self.reader.type_in(enforce)
            # A change to a pod makes its kubelet look at the ConfigMap now. Another test waits the whole time.
            must("kubectl", "annotate", "pods", *REPLICAS, "example.com/refresh=now")
            admissions.wait_until_steady()
        self.assert_none(admissions, Outcome.LOST, Outcome.WRONG)

        with flowing() as admissions:
            self.assertIn("It fails closed", self.reader.type_in(fail_closed).stdout)
            self.assert_all_right(admissions, "from failing open to failing closed")
        self.assertIn("[host-port-forbidden]", try_out(ON_PORT_80).stderr)
        self.assertNotEqual(try_out(ON_PORT_80).returncode, 0)
        # Its namesake is what the suggested override accepts.
        must("kubectl", "delete", "deployment/router", "--namespace=legacy")
        self.assert_created("legacy", router)
        must("kubectl", "rollout", "status", "deployment/router", "--namespace=legacy", "--timeout=60s")

    @unittest.skipUnless("RELEASED_CHART" in os.environ, "NOT RUN: this clone lacks the released commit")
    def test_an_upgrade_from_the_release_keeps_its_secret_and_policy_and_loses_nothing(self):
        layer = f"--set-file=policyLayers.ports={self.policy_file}"
        cluster.install(FAIL_CLOSED, layer, chart=os.environ["RELEASED_CHART"])
        wait_until_reached()
        self.assertEqual(answers_to_a_stranger(), [True, True])
        secret = get("secret/berth-tls", "--namespace", NAMESPACE)
        old_images = images_of_replicas()

        with flowing() as admissions:
            start = time.monotonic()
            self.reader.follow("Upgrading")
            cluster.wait_for_two_replicas()
            seconds = time.monotonic() - start
            eventually(lambda: answers_to_a_stranger() == [False, False], "the plain paths to close")
            self.assert_all_right(admissions, f"upgrade from the release, {seconds:.0f} s")
        self.assertTrue(images_of_replicas().isdisjoint(old_images))
        self.assertEqual(get("secret/berth-tls", "--namespace", NAMESPACE), secret)
        self.assertIn("[host-port-forbidden]", try_out(ON_PORT_80).stderr)
        status, checks = doctor("--expect-denial")
        self.assertEqual((status, checks["mutating webhook"]["status"]), (0, "ok"))

        with flowing() as admissions:
            self.reader.follow("Upgrading")
            self.assert_all_right(admissions, "a second upgrade")
        self.assertEqual(answers_to_a_stranger(), [False, False])


def answers_to_a_stranger():
    """Whether each replica takes a review at `/validate`."""

    def answers(replica):
        path = f"/api/v1/namespaces/{NAMESPACE}/pods/https:{name_of(replica)}:8443/proxy/validate"
        return (
            cluster.run("kubectl", "create", "--raw", path, "--filename", ROOT / "examples/review.json").returncode == 0
        )

    return [answers(replica) for replica in cluster.wait_for_two_replicas()]


def images_of_replicas():
    return {replica["status"]["containerStatuses"][0]["imageID"] for replica in cluster.replicas()}
