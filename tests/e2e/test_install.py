"""The kustomize base, its overlays and the chart."""

import subprocess
import unittest

from harness import BERTH, world
from installation import ROOT, kustomized, objects_of

VARIANTS = {
    "base": [],
    "overlays/fail-closed": ["--set=failurePolicy=Fail"],
    "overlays/cert-manager": ["--set=certificates.source=cert-manager"],
    "overlays/openshift-service-ca": ["--set=certificates.source=openshift"],
    "overlays/autoscaling": ["--set=autoscaling.enabled=true"],
}


def helm(*flags):
    command = ["helm", "template", "berth", ROOT / "deploy/chart", *flags]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def by_name(objects):
    return {(item["kind"], item["metadata"]["name"]): item for item in objects}


class Install(unittest.TestCase):
    maxDiff = None

    def test_the_chart_and_kustomize_give_the_same_objects_every_time(self):
        plane, _ = world()
        for folder, flags in VARIANTS.items():
            with self.subTest(folder):
                self.assertEqual(helm(*flags), helm(*flags))
                self.assertEqual(by_name(objects_of(plane, helm(*flags))), by_name(kustomized(plane, folder)))

    def test_berth_passes_its_own_strict_policy(self):
        for folder, flags in VARIANTS.items():
            with self.subTest(folder):
                command = [BERTH, "validate", "-", "--fail-on", "warn", "--policy", ROOT / "policies/strict.yaml"]
                run = subprocess.run(command, input=helm(*flags), capture_output=True, text=True, check=False)
                self.assertEqual(run.returncode, 0, run.stdout)

    def test_the_charts_policy_layers_load(self):
        plane, _ = world()
        rendered = helm(f"--set-file=policyLayers.strict={ROOT}/policies/strict.yaml", "--set=policy.maxAction=warn")
        folder = plane.folder / "chart-policy"
        folder.mkdir()
        for name, text in by_name(objects_of(plane, rendered))["ConfigMap", "berth-policy"]["data"].items():
            (folder / name).write_text(text)
        shown = subprocess.run(
            [BERTH, "policy", "show", "--policy", folder], capture_output=True, text=True, check=True
        )
        self.assertRegex(shown.stdout, r"(?s)maxAction: warn.*host-network-used: deny")

    def test_the_service_account_can_do_no_more_than_it_needs(self):
        plane, _ = world()
        for verb, what, where in (
            ("get", "secret/other", "berth-system"),
            ("list", "secrets", "berth-system"),
            ("create", "secrets", "default"),
            ("delete", "pods", "default"),
            ("patch", "nodes", "default"),
            ("patch", "validatingwebhookconfiguration/other", "default"),
        ):
            answer = plane.kubectl(
                "auth", "can-i", verb, what, "-n", where, "--as=system:serviceaccount:berth-system:berth"
            )
            self.assertEqual(answer.stdout.strip(), "no", (verb, what))
