"""What the chart's values do. tests/cluster installs it."""

import json
import re
import subprocess
import tempfile
import unittest
from pathlib import Path

from tests.e2e.harness import run_berth, shared_plane
from tests.e2e.objects import name_of, policy
from tests.e2e.testbed.control_plane import ControlPlane
from tests.e2e.testbed.installation import ROOT, objects_of

CHART = ROOT / "deploy/chart"
STRICT_POLICY = ROOT / "policies/strict.yaml"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
DIGEST = "sha256:" + "ab" * 32
WEBHOOK_KINDS = ("ValidatingWebhookConfiguration", "MutatingWebhookConfiguration")
# Every value that adds an object or a field, but for those that exclude others.
EVERYTHING = {
    "image": {"digest": DIGEST, "pullPolicy": "Always", "pullSecrets": [{"name": "registry"}]},
    "autoscaling": {"enabled": True},
    "port": 10250,
    "monitor": {"enabled": True, "tokenSecret": "scraper", "extraArgs": ["--skip=zones"]},
    "webhooks": {
        "namespaceSelector": {
            "matchLabels": {"judged": "true"},
            "matchExpressions": [{"key": "a", "operator": "Exists"}],
        },
        "objectSelector": {"matchExpressions": [{"key": "b", "operator": "DoesNotExist"}]},
        "annotations": {"admissions.enforcer/disabled": True},
    },
    "networkPolicy": {"enabled": True, "ingressFrom": [{"ipBlock": {"cidr": "10.0.0.0/28"}}]},
    "affinity": {
        "podAffinity": {
            "preferredDuringSchedulingIgnoredDuringExecution": [
                {"weight": 1, "podAffinityTerm": {"topologyKey": "zone", "labelSelector": {}}}
            ]
        }
    },
    "topologySpreadConstraints": [{"maxSkew": 2, "topologyKey": "rack", "whenUnsatisfiable": "ScheduleAnyway"}],
    "commonLabels": {"team": "platform", "cost-centre": 4000000},
    "commonAnnotations": {"note": "a: b\n# {{ c }}"},
    "podLabels": {"team": "admission"},
    "podAnnotations": {"example.com/scrape": False},
}


def helm_template(*flags, values=None, chart=CHART):
    command = ["helm", "template", "berth", chart, "--values=-", *flags]
    return subprocess.run(command, input=json.dumps(values or {}), capture_output=True, text=True, check=False)


def render_chart(*flags, **options):
    rendered = helm_template("--skip-tests", *flags, **options)
    if rendered.returncode:
        raise AssertionError(rendered.stderr)
    return rendered.stdout


def by_kind_and_name(objects):
    return {(item["kind"], name_of(item)): item for item in objects}


def rendered_objects(*flags, **options):
    return by_kind_and_name(objects_of(shared_plane(), render_chart(*flags, **options)))


def pod_template(objects):
    return objects["Deployment", "berth"]["spec"]["template"]


def policy_in_force(*flags, **options):
    layers = rendered_objects(*flags, **options)["ConfigMap", "berth-policy"]["data"]
    with tempfile.TemporaryDirectory() as folder:
        for name, text in layers.items():
            Path(folder, name).write_text(text)
        shown = run_berth("policy", "show", "--policy", folder)
    if shown.returncode:
        raise AssertionError(shown.stderr)
    return shown.stdout


def value_names(schema, prefix=""):
    """As the README lists them. Kubernetes' own structures count as one value."""
    for name, part in schema["properties"].items():
        if "properties" in part and name not in ("affinity", "resources"):
            yield from value_names(part, f"{prefix}{name}.")
        elif name not in ("global", "enabled") or prefix:
            yield prefix + name


class Values(unittest.TestCase):
    maxDiff = None

    def test_the_readme_lists_every_value(self):
        listed = re.findall(r"(?m)^\| `([\w.]+)` \|", (CHART / "README.md").read_text())
        self.assertEqual(listed, list(value_names(json.loads((CHART / "values.schema.json").read_text()))))

    def test_the_api_server_takes_every_field(self):
        rendered = helm_template("--namespace=kube-public", values=EVERYTHING)
        self.assertEqual(rendered.returncode, 0, rendered.stderr)
        # The shared cluster may have these objects already, and a Berth that would patch the test's pod.
        with tempfile.TemporaryDirectory() as folder, ControlPlane(Path(folder)) as plane:
            applied = plane.kubectl("create", "--dry-run=server", "--validate=strict", "-f", "-", stdin=rendered.stdout)
        self.assertEqual((applied.returncode, applied.stderr), (0, ""))

    def test_labels_and_annotations_are_text_and_reach_every_object(self):
        monitoring = {"serviceMonitor": {"enabled": True}, "prometheusRule": {"enabled": True}}
        objects = rendered_objects("--set=certificates.source=cert-manager", values=EVERYTHING | monitoring)
        for key, item in objects.items():
            with self.subTest(key):
                self.assertEqual(item["metadata"]["labels"]["cost-centre"], "4000000")
                self.assertEqual(item["metadata"]["labels"]["app.kubernetes.io/instance"], "berth")
                self.assertEqual(item["metadata"]["annotations"]["note"], "a: b\n# {{ c }}")
        for kind in WEBHOOK_KINDS:
            annotations = objects[kind, "berth"]["metadata"]["annotations"]
            self.assertEqual(annotations["admissions.enforcer/disabled"], "true")
            self.assertEqual(annotations["cert-manager.io/inject-ca-from"], "berth-system/berth")
        metadata = pod_template(objects)["metadata"]
        self.assertEqual(metadata["labels"]["team"], "admission")
        self.assertEqual(metadata["annotations"]["example.com/scrape"], "false")

    def test_the_pods_values_reach_the_pod(self):
        objects = rendered_objects(values=EVERYTHING)
        spec = pod_template(objects)["spec"]
        (container,) = spec["containers"]
        self.assertEqual((container["image"], container["imagePullPolicy"]), (f"berth@{DIGEST}", "Always"))
        self.assertIn("--listen=:10250", container["args"])
        self.assertEqual(container["ports"][0]["containerPort"], 10250)
        self.assertEqual(spec["affinity"], EVERYTHING["affinity"])
        own_pods = {"labelSelector": objects["Deployment", "berth"]["spec"]["selector"]}
        self.assertEqual(spec["topologySpreadConstraints"], [EVERYTHING["topologySpreadConstraints"][0] | own_pods])
        (ingress,) = objects["NetworkPolicy", "berth"]["spec"]["ingress"]
        peers = EVERYTHING["networkPolicy"]["ingressFrom"]
        self.assertEqual(
            ingress, {"ports": [{"protocol": "TCP", "port": port} for port in ("https", 10250)], "from": peers}
        )

    def test_a_tag_that_is_a_number_stays_as_it_is(self):
        self.assertIn('image: "berth:20250101"', render_chart(values={"image": {"tag": 20250101}}))

    def test_a_selector_never_brings_the_exempt_namespaces_back(self):
        objects = rendered_objects(values=EVERYTHING)
        for kind in WEBHOOK_KINDS:
            for webhook in objects[kind, "berth"]["webhooks"]:
                exempt, added = webhook["namespaceSelector"]["matchExpressions"]
                self.assertEqual((exempt["values"], added["key"]), (["kube-system", "berth-system"], "a"))
                self.assertEqual(webhook["namespaceSelector"]["matchLabels"], {"judged": "true"})
                self.assertEqual(webhook["objectSelector"], EVERYTHING["webhooks"]["objectSelector"])

    def test_only_the_webhook_for_changes_never_fails_closed(self):
        objects = rendered_objects("--set=failurePolicy=Fail")
        webhooks = [webhook for kind in WEBHOOK_KINDS for webhook in objects[kind, "berth"]["webhooks"]]
        failing_open = [webhook["name"] for webhook in webhooks if webhook["failurePolicy"] == "Ignore"]
        self.assertEqual(failing_open, ["changes.berth.berth-system.svc"])

    def test_on_the_host_network_berth_has_nothing_against_its_own_rollout(self):
        rendered = render_chart("--set=hostNetwork=true")
        nodes = "--cluster", ROOT / "examples/cluster.yaml"
        validated = run_berth("validate", "-", "--fail-on=warn", *nodes, stdin=rendered)
        self.assertEqual(validated.returncode, 0, validated.stdout)
        labels = rendered_objects("--set=hostNetwork=true")["Namespace", "berth-system"]["metadata"]["labels"]
        self.assertEqual(labels["pod-security.kubernetes.io/enforce"], "privileged")

    def test_the_service_monitor_trusts_the_ca_of_each_source(self):
        for source, ca in (
            ("berth", {"secret": {"name": "berth-tls", "key": "ca.crt"}}),
            ("cert-manager", {"secret": {"name": "berth-serving", "key": "ca.crt"}}),
            ("openshift", {"configMap": {"name": "openshift-service-ca.crt", "key": "service-ca.crt"}}),
        ):
            objects = rendered_objects("--set=serviceMonitor.enabled=true", f"--set=certificates.source={source}")
            (endpoint,) = objects["ServiceMonitor", "berth"]["spec"]["endpoints"]
            self.assertEqual(endpoint["tlsConfig"], {"serverName": "berth.berth-system.svc", "ca": ca})

    def test_the_prometheus_rule_has_every_alert(self):
        (group,) = rendered_objects("--set=prometheusRule.enabled=true")["PrometheusRule", "berth"]["spec"]["groups"]
        alerts = re.findall(r"alert: (\w+)", (ROOT / "deploy/monitoring/alerts.yaml").read_text())
        self.assertEqual([rule["alert"] for rule in group["rules"]], alerts)

    def test_the_monitor_only_reads_and_its_findings_keep_their_namespaces(self):
        self.assertEqual([key for key in rendered_objects() if "monitor" in key[1]], [])
        objects = rendered_objects("--set=monitor.enabled=true,serviceMonitor.enabled=true,prometheusRule.enabled=true")
        rules = objects["ClusterRole", "berth-monitor"]["rules"]
        others = [rule["resources"] for rule in rules if rule["verbs"] != ["list"]]
        self.assertEqual(others, [["tokenreviews"], ["subjectaccessreviews"]])
        self.assertTrue(all({"secrets", "*"}.isdisjoint(rule["resources"]) for rule in rules))
        (endpoint,) = objects["ServiceMonitor", "berth-monitor"]["spec"]["endpoints"]
        self.assertTrue(endpoint["honorLabels"] and endpoint["bearerTokenFile"])
        self.assertIn("BerthMonitorStale", json.dumps(objects["PrometheusRule", "berth-monitor"]))

    def test_extra_rules_let_berth_watch_their_kinds_but_never_secrets(self):
        rules = [{"apiGroups": [group], "resources": ["*"]} for group in ("example.com", "", "*")]
        role = rendered_objects(values={"extraRules": rules})["ClusterRole", "berth"]
        granted = [rule for rule in role["rules"] if rule["resources"] == ["*"]]
        self.assertEqual(granted, [{"apiGroups": ["example.com"], "resources": ["*"], "verbs": ["list", "watch"]}])

    def test_a_mistake_fails_the_render_and_is_named(self):
        def layer(text):
            return {"policyLayers": {"team": text}}

        override = {"reason": "x", "match": {}, "rules": {"node-name-set": "allow"}}
        for values, named in (
            ({"failurPolicy": "Fail"}, "failurPolicy"),
            ({"failurePolicy": "fail"}, "failurePolicy"),
            ({"image": {"tga": "1"}}, "tga"),
            ({"image": {"digest": "abc"}}, "digest"),
            ({"resources": {"limits": {"memroy": "1Gi"}}}, "memroy"),
            ({"tolerations": [{"efect": "NoSchedule"}]}, "efect"),
            ({"affinity": {"nodeAfinity": {}}}, "nodeAfinity"),
            ({"affinity": {"podAntiAffinity": {REQUIRED: [{"labelSelecter": {}}]}}}, "labelSelecter"),
            ({"autoscaling": {"enabled": True}, "replicas": 8}, "maxReplicas"),
            ({"webhooks": {"objectSelector": {"judged": "true"}}}, "judged"),
            ({"podLabels": {"app.kubernetes.io/name": "other"}}, "app.kubernetes.io"),
            ({"port": 443}, "port"),
            ({"webhooks": {"managed": None}}, "managed"),
            ({"hostNetwork": True, "port": 10250}, "the kubelet's"),
            ({"hostNetwork": True, "networkPolicy": {"enabled": True}}, "does not apply"),
            ({"policy": {"maxAction": "wran"}}, 'policy.maxAction is "wran"'),
            ({"policy": {"maxAction": "ignore"}}, "must be one of: audit, warn, deny"),
            ({"policy": {"rules": "deny"}}, "policy.rules must be of the type object"),
            ({"policy": {"overrides": override}}, "policy.overrides must be of the type array"),
            ({"policy": {"mutations": {"node-groups": "ture"}}}, "must be one of: true, false"),
            (layer(policy(rules={"node-name-set": None})), "spec.rules.node-name-set is null"),
            ({"policy": {"maxActoin": "warn"}}, "policy.maxActoin is not a key"),
            ({"policy": {"rules": {"node-name": "deny"}}}, "policy.rules.node-name is not a key"),
            ({"policy": {"mutations": {"node-groups": True}}, "webhooks": {"mutating": False}}, "mutation node-groups"),
            ({"policy": {"podDefaults": [{"spreadOver": ["a"]}]}, "webhooks": {"mutating": False}}, "has podDefaults"),
            ({"policy": {"customRules": [{"id": "a", "requires": "true"}]}}, "requires is not a key"),
            (layer(policy(maxAction="block")), 'policyLayers.team: spec.maxAction is "block"'),
            (layer(f"{policy()}\n---\n{policy(overrides=[override])}"), "spec.overrides[0].rules.node-name-set"),
            (layer("policies/strict.yaml"), "pass it with --set-file"),
            (layer("# nothing yet\n"), "holds no policy"),
        ):
            with self.subTest(named):
                rendered = helm_template(values=values)
                self.assertNotEqual(rendered.returncode, 0)
                self.assertIn(named, rendered.stderr)


class Policy(unittest.TestCase):
    def test_a_layer_that_says_warn_is_installed_as_warn(self):
        values = {"policyLayers": {"trial": policy(maxAction="warn")}}
        self.assertIn("maxAction: warn", policy_in_force(values=values))
        self.assertNotIn("--expect-denial", helm_template(values=values).stdout)

    def test_the_value_lies_over_the_layers(self):
        values = {"policyLayers": {"trial": policy(maxAction="warn")}, "policy": {"maxAction": "deny"}}
        shown = policy_in_force(f"--set-file=policyLayers.strict={STRICT_POLICY}", values=values)
        self.assertRegex(shown, r"(?s)maxAction: deny.*host-network-used: deny")
        self.assertIn("--expect-denial", helm_template(values=values).stdout)

    def test_the_test_expects_no_denial_that_an_override_may_lift(self):
        override = {"reason": "x", "match": {"namespaces": ["default"]}, "rules": {"affinity-unsatisfiable": "warn"}}
        rendered = helm_template(values={"policyLayers": {"a": policy(overrides=[override])}}).stdout
        self.assertIn("- doctor", rendered)
        self.assertNotIn("--expect-denial", rendered)

    def test_the_defaults_can_be_restated_without_the_mutating_webhook(self):
        values = {"policyLayers": {"a": run_berth("policy", "show").stdout}, "webhooks": {"mutating": False}}
        self.assertNotIn(("MutatingWebhookConfiguration", "berth"), rendered_objects(values=values))

    def test_the_chart_takes_the_layers_in_berths_order(self):
        """As files, `a-b.yaml` comes before `a.yaml`."""
        values = {"policyLayers": {"a": policy(maxAction="warn"), "a-b": policy(maxAction="deny")}}
        self.assertIn("maxAction: warn", policy_in_force(values=values))
        self.assertNotIn("--expect-denial", helm_template(values=values).stdout)

    def test_the_id_of_a_layers_custom_rule_can_be_set(self):
        production = f"--set-file=policyLayers.production={ROOT / 'policies/production.yaml'}"
        self.assertIn("only-spot: deny", policy_in_force(production, "--set=policy.rules.only-spot=deny"))

    def test_a_layer_with_only_tests_is_passed_over(self):
        tests = f"--set-file=policyLayers.tests={ROOT / 'examples/policy-test.yaml'}"
        self.assertEqual(policy_in_force(tests), policy_in_force())

    def test_every_shipped_policy_passes_as_a_layer_however_it_is_saved(self):
        examples = [ROOT / f"examples/{name}.yaml" for name in ("policy", "groups", "company")]
        files = [file for file in (ROOT / "policies").glob("*.yaml") if "\nkind: Policy\n" in file.read_text()]
        self.assertIn(STRICT_POLICY, files)
        for file in files + examples:
            with self.subTest(file.name):
                text = file.read_text()
                on_windows = "\ufeff" + f"---\n{text}...\n".replace("\n", "\r\n")
                clean, saved = (policy_in_force(values={"policyLayers": {"a": form}}) for form in (text, on_windows))
                self.assertEqual(clean, saved)
