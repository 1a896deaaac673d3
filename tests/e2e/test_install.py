"""The kustomize base, its overlays and the chart."""

import json
import subprocess
import tempfile
import unittest
from pathlib import Path

from tests.e2e.harness import run_berth, shared_installation, shared_plane
from tests.e2e.objects import name_of
from tests.e2e.testbed.installation import ROOT, kustomized, objects_of

STRICT_POLICY = ROOT / "policies/strict.yaml"
SERVICE_ACCOUNT = "system:serviceaccount:berth-system:berth"
# Each folder of deploy/, and the flags with which the chart gives the same.
VARIANTS = {
    "base": [],
    "overlays/fail-closed": ["--set=failurePolicy=Fail"],
    "overlays/cert-manager": ["--set=certificates.source=cert-manager"],
    "overlays/openshift-service-ca": ["--set=certificates.source=openshift"],
    "overlays/autoscaling": ["--set=autoscaling.enabled=true"],
}


def render_chart(*flags):
    command = ["helm", "template", "berth", ROOT / "deploy/chart", *flags]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def by_kind_and_name(objects):
    return {(item["kind"], name_of(item)): item for item in objects}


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
                from_chart = by_kind_and_name(objects_of(self.plane, rendered))
                from_kustomize = by_kind_and_name(kustomized(self.plane, folder))
                self.assertEqual(from_chart, from_kustomize)

    def test_berth_passes_its_own_strict_policy(self):
        for folder, flags in VARIANTS.items():
            with self.subTest(folder):
                rendered = render_chart(*flags)
                validated = run_berth("validate", "-", "--fail-on", "warn", "--policy", STRICT_POLICY, stdin=rendered)
                self.assertEqual(validated.returncode, 0, validated.stdout)

    def test_the_charts_policy_layers_load(self):
        rendered = render_chart(f"--set-file=policyLayers.strict={STRICT_POLICY}", "--set=policy.maxAction=warn")
        objects = by_kind_and_name(objects_of(self.plane, rendered))
        layers = objects["ConfigMap", "berth-policy"]["data"]
        with tempfile.TemporaryDirectory() as folder:
            for name, text in layers.items():
                Path(folder, name).write_text(text)
            shown = run_berth("policy", "show", "--policy", folder)
        self.assertEqual(shown.returncode, 0, shown.stderr)
        self.assertRegex(shown.stdout, r"(?s)maxAction: warn.*host-network-used: deny")

    def test_extra_rules_let_berth_watch_their_kinds_but_never_secrets(self):
        rules = [{"apiGroups": [group], "resources": ["*"]} for group in ("example.com", "", "*")]
        objects = by_kind_and_name(objects_of(self.plane, render_chart(f"--set-json=extraRules={json.dumps(rules)}")))
        granted = [rule for rule in objects["ClusterRole", "berth"]["rules"] if rule["resources"] == ["*"]]
        self.assertEqual(granted, [{"apiGroups": ["example.com"], "resources": ["*"], "verbs": ["list", "watch"]}])

    def test_the_service_account_can_do_no_more_than_it_needs(self):
        forbidden = (
            ("get", "secret/other", "berth-system"),
            ("list", "secrets", "berth-system"),
            ("create", "secrets", "default"),
            ("delete", "pods", "default"),
            ("patch", "nodes", "default"),
            ("patch", "validatingwebhookconfiguration/other", "default"),
        )
        for verb, resource, namespace in forbidden:
            with self.subTest(f"{verb} {resource}"):
                answer = self.plane.kubectl("auth", "can-i", verb, resource, "-n", namespace, f"--as={SERVICE_ACCOUNT}")
                self.assertEqual(answer.stdout.strip(), "no")
