"""The kustomize base, its overlays and the chart."""

import unittest

from tests.e2e.harness import run_berth, shared_installation, shared_plane
from tests.e2e.test_chart import STRICT_POLICY, by_kind_and_name, render_chart
from tests.e2e.testbed.installation import kustomized, objects_of

SERVICE_ACCOUNT = "system:serviceaccount:berth-system:berth"
HELMS_LABELS = ("helm.sh/chart", *(f"app.kubernetes.io/{name}" for name in ("instance", "version", "managed-by")))
# Each folder of deploy/, and the flags with which the chart gives the same.
VARIANTS = {
    "base": [],
    "overlays/fail-closed": ["--set=failurePolicy=Fail"],
    "overlays/cert-manager": ["--set=certificates.source=cert-manager"],
    "overlays/openshift-service-ca": ["--set=certificates.source=openshift"],
    "overlays/autoscaling": ["--set=autoscaling.enabled=true"],
}


def without_helms_labels(objects):
    for item in objects:
        for label in HELMS_LABELS:
            del item["metadata"]["labels"][label]
            if item["kind"] == "Deployment":
                del item["spec"]["template"]["metadata"]["labels"][label]
    return objects


class Install(unittest.TestCase):
    maxDiff = None

    @classmethod
    def setUpClass(cls):
        cls.plane = shared_plane()
        # Without the shipped roles in the cluster, the ServiceAccount could do nothing at all.
        shared_installation()

    def test_the_chart_and_kustomize_give_the_same_objects_every_time(self):
        for folder, flags in VARIANTS.items():
            with self.subTest(folder):
                rendered = render_chart(*flags)
                self.assertEqual(render_chart(*flags), rendered)
                from_chart = by_kind_and_name(without_helms_labels(objects_of(self.plane, rendered)))
                from_kustomize = by_kind_and_name(kustomized(self.plane, folder))
                self.assertEqual(from_chart, from_kustomize)

    def test_berth_passes_its_own_strict_policy(self):
        for folder, flags in VARIANTS.items():
            with self.subTest(folder):
                rendered = render_chart(*flags)
                validated = run_berth("validate", "-", "--fail-on", "warn", "--policy", STRICT_POLICY, stdin=rendered)
                self.assertEqual(validated.returncode, 0, validated.stdout)

    def test_the_service_account_can_do_no_more_than_it_needs(self):
        forbidden = (
            ("get", "secret/other", "berth-system"),
            ("list", "secrets", "berth-system"),
            ("create", "secrets", "default"),
            ("delete", "pods", "default"),
            ("patch", "persistentvolumes", "default"),
            ("update", "configmap/berth-policy", "berth-system"),
            ("create", "configmaps", "default"),
            ("patch", "nodes", "default"),
            ("patch", "validatingwebhookconfiguration/other", "default"),
        )
        for verb, resource, namespace in forbidden:
            with self.subTest(f"{verb} {resource}"):
                answer = self.plane.kubectl("auth", "can-i", verb, resource, "-n", namespace, f"--as={SERVICE_ACCOUNT}")
                self.assertEqual(answer.stdout.strip(), "no")
