"""Builds with the real Helm and Kustomize. It needs no cluster.

In the files of a test, `# here` marks the line that its findings must point at.
"""

import json
import subprocess
import tempfile
import textwrap
import unittest
from pathlib import Path

from tests.e2e.objects import policy
from tests.e2e.testbed.replica import binary_under_test

ROOT = Path(__file__).resolve().parents[2]
CLUSTER = f"--cluster={ROOT / 'examples/cluster.yaml'}"
SUSPECT = "label-value-suspect"
UNUSED = "chart-value-unused"
WRONG_OS = "nodeSelector: {kubernetes.io/os: Linux}"


def deployment(name, fields="", kind="Deployment", port=""):
    return f"""\
apiVersion: apps/v1
kind: {kind}
metadata: {{name: {name}, namespace: shop}}
spec:
  selector: {{matchLabels: {{app: {name}}}}}
  template:
    metadata: {{labels: {{app: {name}}}}}
    spec:
      containers: [{{name: main, image: a, ports: [{{containerPort: 80, {port}}}]}}]
{textwrap.indent(fields, " " * 6)}
"""


def patch(name, fields):
    head = f"apiVersion: apps/v1\nkind: Deployment\nmetadata: {{name: {name}, namespace: shop}}\n"
    return head + "spec:\n  template:\n    spec:\n" + textwrap.indent(fields, " " * 6)


def chart(name, templates, values="", metadata=""):
    files = {f"templates/{template}": text for template, text in templates.items()}
    files |= {
        "Chart.yaml": f"apiVersion: v2\nname: {Path(name).name}\nversion: 1.0.0\n{metadata}",
        "values.yaml": values,
    }
    return {f"{name}/{path}": text for path, text in files.items()}


def component(name):
    """A template that passes on the placement fields under `name`."""
    values = f".Values.{name}"
    fields = f"nodeSelector: {{{{ toJson {values}.nodeSelector }}}}\ntolerations: {{{{ toJson {values}.tolerations }}}}"
    return f"{{{{ if {values}.enabled }}}}\n{deployment(name, fields)}{{{{ end }}}}"


def two_components(name="app", values=""):
    defaults = "web: {enabled: true}\nagent: {enabled: true}\n"
    return chart(name, {"web.yaml": component("web"), "agent.yaml": component("agent")}, values or defaults)


class RenderCase(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        self.marked = set()

    def write(self, files):
        for name, text in files.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_text(text)
            self.marked |= {(name, number) for number, line in enumerate(text.split("\n"), 1) if "# here" in line}

    def validate(self, *args, errors=0):
        command = [binary_under_test(), "validate", "--render", "-o", "json", *args]
        report = json.loads(subprocess.run(command, cwd=self.folder, capture_output=True, check=False).stdout)
        self.assertEqual(len(report["errors"]), errors, report["errors"])
        return report

    def assert_finds(self, rules, files, *args):
        """Gives the findings, which must be of these rules and stand at just the marked lines."""
        self.write(files)
        findings = self.validate(".", *args)["findings"]
        self.assertEqual([finding["rule"] for finding in findings], rules, findings)
        self.assertEqual({(finding["file"], finding["line"]) for finding in findings}, self.marked)
        return findings


class Charts(RenderCase):
    def test_the_example_replays_its_incident(self):
        def findings(*values):
            return self.validate(ROOT / "examples/chart", CLUSTER, *values)["findings"]

        (pending,) = findings()
        self.assertEqual((pending["rule"], Path(pending["file"]).name), ("no-matching-node", "values.yaml"))
        _, unused = findings(f"--values={ROOT / 'examples/chart/first-try.yaml'}")
        self.assertEqual((unused["rule"], Path(unused["file"]).name), (UNUSED, "first-try.yaml"))
        self.assertIn("`server.nodeSelector`", unused["hint"])
        self.assertEqual(findings(f"--values={ROOT / 'examples/chart/fixed.yaml'}"), [])

    def test_the_examples_of_the_rules_that_need_a_chart(self):
        rules = json.loads(subprocess.check_output([binary_under_test(), "rules", "-o", "json"]))["rules"]
        (rule,) = [rule for rule in rules if rule["renderOnly"]]
        for example, expected in (("bad", [rule["id"]]), ("good", [])):
            self.write({"values.yaml": rule[example]})
            findings = self.validate(ROOT / "examples/chart", "--values=values.yaml")["findings"]
            self.assertEqual([finding["rule"] for finding in findings], expected)

    def test_a_rule_that_wants_a_budget_only_warns_where_the_clusters_are_not_known(self):
        rule = {"id": "budget", "require": "size(workload.budgets) > 0", "message": "Add one.", "action": "deny"}
        self.write({"policy.json": policy(customRules=[rule])} | chart("app", {"web.yaml": deployment("web")}))
        (finding,) = self.validate("app", "--policy=policy.json")["findings"]
        self.assertEqual((finding["rule"], finding["action"]), ("budget", "warn"))

    def test_the_values_file_that_wins(self):
        values = f"web:\n  {WRONG_OS}"
        files = two_components() | {"a.yaml": values, "b,c.yaml": f"{values} # here"}
        self.assert_finds([SUSPECT], files, "--values=a.yaml", "--values=b,c.yaml")

    def test_with_values_the_files_of_other_stages_are_left_alone(self):
        files = two_components() | {"app/values-a.yaml": "{}", "app/values-b.yaml": f"web:\n  {WRONG_OS}"}
        self.assert_finds([], files, "--values=app/values-a.yaml")
        self.assertEqual([finding["file"] for finding in self.validate(".")["findings"]], ["app/values-b.yaml"])

    def test_of_equal_values_each_template_leads_to_its_own(self):
        values = f"agent:\n  {WRONG_OS} # here\nweb:\n  {WRONG_OS} # here"
        findings = self.assert_finds([SUSPECT] * 2, two_components() | {"a.yaml": values}, "--values=a.yaml")
        self.assertEqual({finding["object"]["name"]: finding["line"] for finding in findings}, {"agent": 2, "web": 4})

    def test_what_a_template_spells_out_is_not_blamed_on_a_value(self):
        templates = {"web.yaml": deployment("web", f"{WRONG_OS} # here")}
        self.assert_finds([SUSPECT], chart("app", templates, "labels: {kubernetes.io/os: Linux}\nos: Linux"))

    def test_a_value_behind_a_key_of_the_template(self):
        templates = {"web.yaml": deployment("web", port="hostPort: {{ .Values.port }}")}
        self.assert_finds(["host-port-forbidden"], chart("app", templates, "retries: 22\nport: 22 # here"))

    def test_a_value_that_only_looks_like_the_key_is_not_blamed(self):
        fields = "nodeSelector: {kubernetes.io/os: {{ .Values.os }}}\nhostname: {{ .Values.groupBy }}"
        values = "groupBy: kubernetes.io/os\nos: Linux # here"
        self.assert_finds([SUSPECT], chart("app", {"web.yaml": deployment("web", fields)}, values))

    def test_a_template_with_two_candidates_gets_no_line(self):
        templates = {
            "all.yaml": "# here\n"
            + deployment("a", "nodeSelector: {a: b}")
            + "---\n"
            + deployment("b", '{{ include "os" . }}'),
            "_os.tpl": f'{{{{ define "os" }}}}{WRONG_OS}{{{{ end }}}}',
        }
        self.assert_finds([SUSPECT], chart("app", templates))

    def test_a_default_that_no_template_picks_is_unused(self):
        template = "{{ with .Values.web }}\n" + deployment("web", "hostname: {{ .name }}") + "{{ end }}"
        self.assert_finds(
            [UNUSED], chart("app", {"web.yaml": template}, "web:\n  name: a\n  nodeSelector: {a: b} # here")
        )

    def test_a_default_for_another_mode_is_not(self):
        fields = 'nodeSelector: {{ index .Values "the-web" "nodeSelector" | toJson }}'
        template = "{{ if .Values.isLarge }}\n" + deployment("web", fields) + "{{ end }}"
        templates = {"web.yaml": template, "db.yaml": deployment("db")}
        self.assert_finds([], chart("app", templates, "the-web: {nodeSelector: {a: b}}"))

    def test_an_unused_value_from_set_is_reported_on_the_chart(self):
        self.write(two_components())
        (finding,) = self.validate(".", "--set=nodeSelector.a=b")["findings"]
        self.assertEqual((finding["rule"], finding["file"]), (UNUSED, "app/Chart.yaml"))

    def test_a_value_that_stands_twice_unless_the_first_is_empty(self):
        values = (
            "web:\n  nodeSelector: {a: b}\n  tolerations: []\n  nodeSelector: {c: d} # here\n  tolerations: [{key: a}]"
        )
        self.assert_finds(["duplicate-key"], two_components() | {"a.yaml": values}, "--values=a.yaml")

    def test_each_of_a_charts_files_is_judged_once(self):
        files = chart("app", {"a.yaml": '{{ .Files.Get "files/a.yaml" }}'})
        self.write(files | {f"app/files/{name}.yaml": deployment(name, WRONG_OS) for name in "ab"})
        findings = self.validate(".", self.folder / "app/Chart.yaml")["findings"]
        self.assertEqual(sorted(finding["object"]["name"] for finding in findings), ["a", "b"])

    def test_a_value_from_set_leaves_the_template(self):
        templates = {"web.yaml": deployment("web", "nodeSelector: {{ toJson .Values.nodeSelector }} # here")}
        files = chart("app", templates, WRONG_OS)
        self.assert_finds([SUSPECT], files, r"--set=nodeSelector.kubernetes\.io/os=Linux")

    def test_a_packed_subchart_under_an_alias(self):
        self.write(two_components("sub"))
        subprocess.run(["helm", "package", "sub", "-d", "app/charts"], cwd=self.folder, check=True, capture_output=True)
        values = f"db:\n  web:\n    {WRONG_OS} # here\n  tolerations: [{{key: a}}] # here"
        parent = chart("app", {}, values, "dependencies: [{name: sub, alias: db, version: 1.0.0}]")
        _, unused = self.assert_finds([SUSPECT, UNUSED], parent, "--exclude=sub")
        self.assertIn("`db.agent.tolerations` and `db.web.tolerations`", unused["hint"])

    def test_a_misspelled_value_is_unused(self):
        files = two_components() | {"a.yaml": "web:\n  nodeselector: {disk: ssd} # here"}
        self.assert_finds([UNUSED], files, "--values=a.yaml")

    def test_values_that_have_a_use_or_are_switched_off(self):
        config = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\ndata: {jobs: {{ toYaml .Values.jobs | quote }}}"
        values = "agent: {enabled: false, nodeSelector: {a: b}}\njobs: {nodeSelector: {c: d}}\n"
        values += "web: {tolerations: [{key: e}]}"
        files = two_components() | chart("operator", {"config.yaml": config}) | {"a.yaml": values}
        self.assert_finds([], files, "--values=a.yaml")

    def test_two_charts_are_no_rivals(self):
        templates = {"agent.yaml": deployment("{{ .Release.Name }}", kind="DaemonSet", port="hostPort: 9100")}
        self.assert_finds([], chart("a", templates) | chart("b", templates))

    def test_a_chart_that_fails_hides_no_other(self):
        self.write(
            chart("a", {"a.yaml": '{{ fail "no password" }}'}) | chart("b", {"b.yaml": deployment("b", WRONG_OS)})
        )
        report = self.validate(".", errors=1)
        self.assertIn("no password", report["errors"][0]["message"])
        self.assertEqual([finding["rule"] for finding in report["findings"]], [SUSPECT])


def overlay(kustomization, base_fields=""):
    return {
        "base/kustomization.yaml": "resources: [all.yaml]\nnamePrefix: shop-",
        "base/all.yaml": deployment("db") + "---\n" + deployment("web", base_fields),
        "prod/kustomization.yaml": f"resources: [../base]\nnameSuffix: -prod\n{kustomization}",
    }


def operation(path, value):
    return f"- op: add\n  path: /spec/template/spec/{path}\n  value: {value}"


def inline(text, target=""):
    return f"- {target}\n  patch: |-\n{textwrap.indent(text, ' ' * 4)}\n"


class Overlays(RenderCase):
    def test_the_base(self):
        self.assert_finds([SUSPECT], overlay("", f"{WRONG_OS} # here"))

    def test_the_last_patch_that_is_meant_for_the_object(self):
        files = overlay("patches: [{path: a.yaml}, {path: b.yaml}, {path: c.yaml}]", WRONG_OS)
        files["prod/a.yaml"] = patch("web", WRONG_OS)
        files["prod/b.yaml"] = patch("web", f"{WRONG_OS} # here")
        files["prod/c.yaml"] = patch("db", f"{WRONG_OS} # here")
        findings = self.assert_finds([SUSPECT] * 2, files)
        files_by_name = {finding["object"]["name"]: finding["file"] for finding in findings}
        self.assertEqual(files_by_name, {"shop-web-prod": "prod/b.yaml", "shop-db-prod": "prod/c.yaml"})

    def test_an_inline_json_patch_that_appends(self):
        added = inline(operation("tolerations/-", "{key: b, effect: Never} # here"), "target: {name: shop-web}")
        self.assert_finds(["selector-invalid"], overlay(f"patches:\n{added}", "tolerations: [{key: a}]"))

    def test_a_json_patch_of_one_key(self):
        change = "- op: add\n  path: /spec/template/spec/tolerations/0/effect\n  value: Never # here"
        files = overlay(f"patches:\n{inline(change, 'target: {name: shop-web}')}", "tolerations: [{key: a}]")
        self.assert_finds(["selector-invalid"], files)

    def test_the_namespace_of_one_overlay_does_not_bind_another(self):
        namespace = "apiVersion: v1\nkind: Namespace\n"
        namespace += "metadata: {name: shop, annotations: {openshift.io/node-selector: pool=test}}"
        files = overlay(f"patches:\n{inline(patch('web', 'nodeSelector: {pool: prod}'))}")
        files |= {"test/kustomization.yaml": "resources: [../base, namespace.yaml]", "test/namespace.yaml": namespace}
        self.assert_finds([], files)

    def test_a_component(self):
        changes = "apiVersion: kustomize.config.k8s.io/v1alpha1\nkind: Component\npatches:\n"
        changes += inline(patch("web", f"{WRONG_OS} # here"))
        self.assert_finds([SUSPECT], overlay("components: [../os]") | {"os/kustomization.yaml": changes})

    def test_where_two_inputs_may_be_the_origin_it_is_the_kustomization(self):
        maybe = inline(patch("any", WRONG_OS), "target: {labelSelector: app=web}")
        files = overlay(f"patches:\n{maybe}", WRONG_OS)
        files["prod/kustomization.yaml"] = "# here\n" + files["prod/kustomization.yaml"]
        self.assert_finds([SUSPECT], files)

    def test_a_patch_of_a_release(self):
        head = "apiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease\nmetadata: {name: a}\nspec:\n  values:\n"
        files = {
            "kustomization.yaml": "resources: [release.yaml]\npatches: [{path: patch.yaml}]",
            "release.yaml": head + "    nodeSelector: {kubernetes.io/arch: x64} # here",
            "patch.yaml": head + f"    {WRONG_OS} # here",
        }
        self.assert_finds([SUSPECT] * 2, files)

    def test_a_mistake_in_a_shared_base_is_reported_once(self):
        files = overlay("", f"{WRONG_OS} # here")
        self.assert_finds([SUSPECT], files | {"test/kustomization.yaml": files["prod/kustomization.yaml"]})

    def test_overlays_of_one_base_are_no_rivals(self):
        files = {
            "base/kustomization.yaml": "resources: [agent.yaml]",
            "base/agent.yaml": deployment("agent", kind="DaemonSet", port="hostPort: 9100"),
            "prod/kustomization.yaml": "resources: [../base]\nnamespace: prod",
            "test/kustomization.yaml": "resources: [../base]\nnamespace: test",
        }
        self.assert_finds([], files)
        self.write({"other.yaml": deployment("other", kind="DaemonSet", port="hostPort: 9100")})
        findings = [(finding["rule"], finding.get("environments")) for finding in self.validate(".")["findings"]]
        self.assertEqual(findings, [("host-port-conflict", None), ("host-port-conflict", ["prod", "test"])])

    def test_a_circle_is_an_error(self):
        self.write({"a/kustomization.yaml": "resources: [../b]", "b/kustomization.yaml": "resources: [../a]"})
        self.assertIn("includes itself", self.validate(".", errors=1)["errors"][0]["message"])

    def test_berth_itself_builds_without_a_finding(self):
        report = self.validate(ROOT / "deploy")
        self.assertEqual(report["findings"], [])
        self.assertGreater(report["summary"]["objects"], 40)
