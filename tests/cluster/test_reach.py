"""A webhook that fails open and is not reached: what `berth doctor` says, and that the cure it names works."""

import json

from tests.cluster.harness import Case, doctor, needs_containers, try_out, wait_until_reached
from tests.cluster.testbed import cluster, machines
from tests.cluster.testbed.cluster import CONTROL_PLANE, NAMESPACE, must, run
from tests.e2e.objects import pod, required_affinity
from tests.e2e.testbed.waiting import eventually

CONTRADICTION = pod("torn", nodeSelector={"disk": "ssd"}, affinity=required_affinity("disk", "In", ["nvme"]))


def control_plane():
    (node,) = cluster.node_names(CONTROL_PLANE)
    return node


def wait_for_diagnosis(exit_code, *phrases):
    def says_so():
        finished = run("berth", "doctor")
        # Hints are wrapped.
        text = " ".join(finished.stdout.split())
        return finished.returncode == exit_code and all(phrase in text for phrase in phrases)

    eventually(says_so, f"the doctor to say {phrases}", seconds=90)


class Reach(Case):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        cls.addClassCleanup(cluster.remove_berth)
        cluster.install()

    def setUp(self):
        self.change()

    def change(self, *values):
        """Installs these values and no others, and waits until they work."""
        self.apply(*values)
        cluster.wait_for_two_replicas()
        wait_until_reached()

    def apply(self, *values):
        must("helm", "upgrade", "berth", cluster.CHART, "--namespace", NAMESPACE, cluster.image_value(), *values)

    def assert_silently_useless(self, *phrases):
        wait_for_diagnosis(1, "failed validating webhook: gave no answer", *phrases)
        admitted = try_out(CONTRADICTION)
        self.assertEqual((admitted.returncode, admitted.stderr), (0, ""))

    @needs_containers
    def test_a_firewall_like_that_of_private_gke(self):
        with machines.reaching_only(control_plane(), "--dport 443", "--dport 10250"):
            self.assert_silently_useless("the API server cannot reach", "set the chart's `port` to 10250")
            self.change("--set=port=10250")
            self.assertEqual(doctor("--expect-denial")[0], 0)

    @needs_containers
    def test_a_control_plane_that_reaches_nodes_but_no_pods(self):
        nodes = [f"--destination {machines.address_of(node)}" for node in cluster.workers()]
        with machines.reaching_only(control_plane(), *nodes):
            self.assert_silently_useless("the API server cannot reach", "set `hostNetwork`")
            cluster.enforce_profile("privileged")
            self.addCleanup(cluster.enforce_profile, "restricted")
            self.change("--set=hostNetwork=true")
            self.assertEqual(doctor("--expect-denial")[0], 0)

    def test_an_image_that_the_nodes_lack(self):
        self.apply("--set=replicas=0")
        self.assert_silently_useless("selects no pod")
        self.apply("--set=image.tag=missing", "--set=image.pullPolicy=Never")
        self.assert_silently_useless("ErrImageNeverPull")

    def test_without_the_mutating_webhook_and_for_labelled_pods_only(self):
        self.change("--set=webhooks.mutating=false", "--set-string=webhooks.objectSelector.matchLabels.judged=true")
        wait_for_diagnosis(0, "so no pod is patched", "ok verdict")
        eventually(lambda: try_out(CONTRADICTION).returncode == 0, "a pod without the label to pass")
        must("helm", "test", "berth", "--namespace", NAMESPACE)

    def test_any_user_will_do_as_openshift_assigns_one(self):
        patch = json.dumps({"spec": {"template": {"spec": {"securityContext": {"runAsUser": 1000680000}}}}})
        must("kubectl", "patch", "deployment/berth", "--namespace", NAMESPACE, "--patch", patch)
        users = [replica["spec"]["securityContext"]["runAsUser"] for replica in cluster.wait_for_two_replicas()]
        self.assertEqual(users, [1000680000] * 2)
        self.assertEqual(doctor("--expect-denial")[0], 0)
