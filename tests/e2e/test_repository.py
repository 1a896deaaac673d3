"""A repository as Argo CD and Flux deploy it, with the real Helm and Kustomize. It needs no cluster.

In the files of a test, `# here` marks the line that its findings must point at.
"""

import base64
import json
import subprocess
import textwrap

from tests.e2e.test_render import SUSPECT, UNUSED, WRONG_OS, RenderCase, chart, deployment, inline, patch
from tests.e2e.testbed.replica import binary_under_test

HERE = f"{WRONG_OS} # here"
RIGHT_OS = "nodeSelector: {kubernetes.io/os: linux}"
URL = "https://example.com/shop/gitops.git"
SECRET = "marker-7f3a"


def indented(text, spaces):
    return textwrap.indent(text, " " * spaces)


def web_chart(values="", name="web", metadata=""):
    fields = "nodeSelector: {{ toJson .Values.nodeSelector }}\nhostname: {{ .Values.host }}"
    template = deployment('"{{ .Release.Name }}"', fields).replace(", namespace: shop", "")
    return chart(name, {"web.yaml": template}, values, metadata)


def application(source, name="web", destination="namespace: shop", key="source"):
    head = f"apiVersion: argoproj.io/v1alpha1\nkind: Application\nmetadata:\n  name: {name}\n"
    return f"{head}spec:\n  destination: {{{destination}}}\n  {key}:\n{indented(source, 4)}\n"


def source(path, more=""):
    return f"repoURL: {URL}\npath: {path}\n{more}"


def helm_source(helm, path="web"):
    return source(path, f"helm:\n{indented(helm, 2)}")


def application_set(generator, its_source, more=""):
    head = "apiVersion: argoproj.io/v1alpha1\nkind: ApplicationSet\nmetadata: {name: all}\n"
    template = (
        f"metadata: {{name: web}}\nspec:\n  destination: {{namespace: shop}}\n  source:\n{indented(its_source, 4)}"
    )
    return f"{head}spec:\n  generators:\n    - {generator}\n  template:\n{indented(template, 4)}\n{indented(more, 2)}\n"


def flux_kustomization(path, more="", name="apps"):
    head = f"apiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization\nmetadata: {{name: {name}}}\n"
    return f"{head}spec:\n  sourceRef: {{kind: GitRepository, name: own}}\n  path: {path}\n{indented(more, 2)}\n"


def helm_release(more="", chart_fields=""):
    head = "apiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease\nmetadata: {name: web, namespace: shop}\n"
    spec = f"{{chart: ./web, sourceRef: {{kind: GitRepository, name: own}}, {chart_fields}}}"
    return f"{head}spec:\n  chart:\n    spec: {spec}\n{indented(more, 2)}\n"


class RepositoryCase(RenderCase):
    def berth(self, *args):
        return subprocess.run(
            [binary_under_test(), *args], cwd=self.folder, capture_output=True, text=True, check=False
        )

    def coverage(self, files, errors=0):
        """How many were judged, and the reasons of the others. There must be no finding."""
        self.write(files)
        report = self.validate(errors=errors)
        self.assertEqual(report["findings"], [])
        return report["coverage"]["judged"], [gap["reason"] for gap in report["coverage"]["notJudged"]]

    def tree(self):
        return {path: path.read_bytes() for path in self.folder.rglob("*") if path.is_file()}


class Applications(RepositoryCase):
    def test_each_way_to_give_a_value_is_traced(self):
        parameter = "parameters:\n  - name: nodeSelector.kubernetes\\.io/os\n    value: Linux # here"
        for helm in (f"values: |\n  {HERE}", f"valuesObject:\n  {HERE}", parameter):
            with self.subTest(helm):
                self.marked = set()
                (finding,) = self.assert_finds([SUSPECT], web_chart() | {"app.yaml": application(helm_source(helm))})
                self.assertEqual((finding["object"]["kind"], finding["object"]["namespace"]), ("Deployment", "shop"))

    def test_a_default_that_it_overrides_gives_no_finding_however_the_chart_is_named(self):
        files = web_chart(WRONG_OS) | {"web/prod.yaml": RIGHT_OS, ".git/HEAD": ""}
        files["argo/app.yaml"] = application(helm_source("valueFiles: [prod.yaml]"))
        self.assertEqual(self.coverage(files), (1, []))
        self.assertEqual(self.validate("web")["findings"], [])
        self.assertEqual(json.loads(self.berth("validate", "--no-render", "-o", "json").stdout)["findings"], [])

    def test_a_named_values_file_is_judged_through_its_release(self):
        port = chart("web", {"a.yaml": deployment("web", port="hostPort: {{ .Values.port }}")})
        app = application(helm_source("valueFiles: [../env/prod.yaml]"))
        self.write(port | {"env/prod.yaml": "port: 22", "app.yaml": app, ".git/HEAD": ""})
        (finding,) = self.validate("env/prod.yaml")["findings"]
        self.assertEqual((finding["rule"], finding["action"]), ("host-port-forbidden", "deny"))

    def test_an_app_of_apps_is_traced_to_its_own_values(self):
        child = application(helm_source("values: |\n  {{- toYaml .values | nindent 8 }}"), "{{ .name }}")
        values = f"apps:\n- name: a\n  values:\n    {HERE}\n- name: b\n  values:\n    {HERE}\n"
        values += "- name: c\n  values:\n    tolerations: [{key: a}] # here"
        parent = chart("root", {"apps.yaml": f"{{{{ range .Values.apps }}}}\n---\n{child}{{{{ end }}}}"}, values)
        findings = self.assert_finds([SUSPECT, SUSPECT, UNUSED], web_chart() | parent)
        self.assertEqual(
            [(finding["object"]["name"], finding["line"]) for finding in findings[:2]], [("a", 4), ("b", 7)]
        )

    def test_one_line_in_many_environments_is_one_finding(self):
        apps = [application(source("web"), f"web-{name}", f"name: {name}, namespace: {name}") for name in ("a", "b")]
        (finding,) = self.assert_finds([SUSPECT], web_chart(HERE) | {"apps.yaml": "---\n".join(apps)})
        self.assertEqual((finding["environments"], len(finding["alsoIn"])), (["a", "b"], 1))

    def test_its_kustomize_patches_are_applied(self):
        changes = "kustomize:\n  namePrefix: a-\n  patches:\n" + indented(inline(patch("web", HERE)), 4)
        files = {"web/kustomization.yaml": "resources: [web.yaml]", "web/web.yaml": deployment("web")}
        (finding,) = self.assert_finds([SUSPECT], files | {"app.yaml": application(source("web", changes))})
        self.assertEqual(finding["object"]["name"], "a-web")

    def test_a_folder_of_manifests_gets_its_namespace(self):
        manifest = deployment("web", HERE).replace(", namespace: shop", "")
        (finding,) = self.assert_finds([SUSPECT], {"web/web.yaml": manifest, "app.yaml": application(source("web"))})
        self.assertEqual(finding["object"]["namespace"], "shop")

    def test_the_values_of_a_remote_chart_are_judged_by_shape(self):
        sources = "- {repoURL: 'https://example.com', chart: db, helm: {valueFiles: [$own/db/prod.yaml]}}\n"
        app = application(f"{sources}- {{repoURL: '{URL}', ref: own}}", key="sources")
        self.assert_finds([SUSPECT], {"app.yaml": app, "db/prod.yaml": HERE})

    def test_the_same_path_in_another_repository_is_not_ours(self):
        for args in (["init", "-q"], ["remote", "add", "origin", "git@example.com:shop/other"]):
            subprocess.run(["git", *args], cwd=self.folder, check=True)
        files = web_chart() | {"app.yaml": application(source("web"))}
        self.assertEqual(self.coverage(files), (1, ["remote-source"]))
        subprocess.run(["git", "remote", "set-url", "origin", URL], cwd=self.folder, check=True)
        self.assertEqual(self.coverage({"gone.yaml": application(source("gone"))}, errors=1), (1, ["path-missing"]))

    def test_one_that_manages_itself_ends(self):
        files = web_chart() | {"apps/root.yaml": application(source("apps"), "root")}
        self.assertEqual(self.coverage(files | {"apps/web.yaml": application(source("web"))}), (2, []))

    def test_a_folder_without_git_may_be_named_from_above(self):
        files = web_chart(WRONG_OS) | {"app.yaml": application(helm_source(f"valuesObject: {{{RIGHT_OS}}}"))}
        self.write({f"repository/{name}": text for name, text in files.items()})
        self.assertEqual(self.validate("repository")["findings"], [])

    def test_an_encrypted_template_is_left_out(self):
        self.assert_finds([SUSPECT], web_chart(HERE) | {"web/templates/secret.yaml": "\0GITCRYPT\0{{"})

    def test_encrypted_values_excuse_a_failed_build(self):
        files = chart("web", {"a.yaml": '{{ required "no key" .Values.key }}'}) | {"web/keys.yaml": "\0GITCRYPT\0"}
        files["app.yaml"] = application(helm_source("valueFiles: [keys.yaml]"))
        self.assertEqual(self.coverage(files), (0, ["values-missing"]))


class ApplicationSets(RepositoryCase):
    def assert_takes_prod(self, generator, name, more=""):
        files = web_chart(WRONG_OS) | {"envs/prod/v.yaml": HERE, "envs/test/v.yaml": RIGHT_OS}
        files |= {"envs/prod/config.json": '{"env": "prod"}', "envs/test/config.json": '{"env": "test"}'}
        files["set.yaml"] = application_set(generator, helm_source(f"valueFiles: ['../envs/{name}/v.yaml']"), more)
        self.assert_finds([SUSPECT], files)
        self.assertEqual(self.validate()["coverage"], {"judged": 2, "notJudged": []})

    def test_a_list(self):
        self.assert_takes_prod("list: {elements: [{env: prod}, {env: test}]}", "{{env}}")

    def test_folders(self):
        self.assert_takes_prod(f"git: {{repoURL: '{URL}', directories: [{{path: envs/*}}]}}", "{{path.basename}}")

    def test_files_in_a_matrix_with_clusters(self):
        files = f"{{git: {{repoURL: '{URL}', files: [{{path: '**/config.json'}}]}}}}"
        self.assert_takes_prod(f"matrix: {{generators: [{{clusters: {{}}}}, {files}]}}", "{{.env}}", "goTemplate: true")

    def test_a_merge_and_a_go_template_with_functions(self):
        lists = "{list: {elements: [{id: a}, {id: b}]}}, {list: {elements: [{id: a, env: PROD}]}}"
        name = '{{ .env | default "test" | normalize }}'
        self.assert_takes_prod(f"merge: {{mergeKeys: [id], generators: [{lists}]}}", name, "goTemplate: true")

    def test_a_generator_that_needs_more_is_counted_and_its_chart_is_not_built_with_defaults(self):
        files = web_chart(WRONG_OS) | {"set.yaml": application_set("pullRequest: {}", source("web"))}
        self.assertEqual(self.coverage(files), (0, ["unknown-generator"]))

    def test_a_parameter_is_traced_to_its_element_or_its_file(self):
        generators = "list:\n        elements:\n          - os: linux\n          - os: Linux # here\n"
        generators += f"    - git: {{repoURL: '{URL}', files: [{{path: envs/*.yaml}}]}}"
        helm = "values: |\n  host: a\n  nodeSelector:\n    kubernetes.io/os: {{os}}"
        files = {"set.yaml": application_set(generators, helm_source(helm)), "envs/a.yaml": "a: b\nos: Linux # here"}
        self.assert_finds([SUSPECT] * 2, web_chart() | files)


class Flux(RepositoryCase):
    def test_a_kustomization_with_its_namespace_patches_and_variables(self):
        changes = "targetNamespace: prod\npostBuild:\n  substitute:\n    OS: Linux # here\npatches:\n"
        changes += inline(patch("db", HERE), "target: {name: db}")
        files = {
            "apps/web.yaml": deployment("web", "nodeSelector:\n  kubernetes.io/os: ${OS}"),
            "apps/db/kustomization.yaml": "resources: [db.yaml]",
            "apps/db/db.yaml": deployment("db"),
            "clusters/prod/apps.yaml": flux_kustomization("./apps", changes),
        }
        before = self.write(files) or self.tree()
        findings = self.assert_finds([SUSPECT] * 2, files)
        self.assertEqual({finding["object"]["namespace"] for finding in findings}, {"prod"})
        self.assertEqual(self.tree(), before)

    def test_a_cluster_that_deploys_itself_passes_its_variables_down(self):
        root = flux_kustomization("./clusters/prod", "postBuild: {substitute: {ENV: prod}}", "flux-system")
        files = {
            "clusters/prod/flux-system/kustomization.yaml": "resources: [sync.yaml]",
            "clusters/prod/flux-system/sync.yaml": root,
            "clusters/prod/apps.yaml": flux_kustomization("./apps/${ENV}"),
            "apps/prod/web.yaml": deployment("web"),
        }
        self.assertEqual(self.coverage(files), (2, []))

    def test_a_release_with_the_patch_of_its_overlay(self):
        head = "apiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease\nmetadata: {name: web, namespace: shop}\n"
        files = web_chart() | {
            "base/kustomization.yaml": "resources: [release.yaml]",
            "base/release.yaml": helm_release(f"values:\n  {RIGHT_OS}"),
            "prod/kustomization.yaml": "resources: [../base]\npatches: [{path: patch.yaml}]",
            "prod/patch.yaml": f"{head}spec:\n  values:\n    {HERE}",
        }
        (finding,) = self.assert_finds([SUSPECT], files)
        self.assertEqual(finding["object"]["kind"], "Deployment")

    def test_values_from_a_generated_config_map(self):
        generator = "{name: v, namespace: shop, files: [values.yaml=prod.yaml], options: {disableNameSuffixHash: true}}"
        files = web_chart() | {
            "prod/kustomization.yaml": f"resources: [release.yaml]\nconfigMapGenerator: [{generator}]",
            "prod/release.yaml": helm_release("valuesFrom: [{kind: ConfigMap, name: v}]"),
            "prod/prod.yaml": HERE,
        }
        self.assert_finds([SUSPECT], files)

    def test_defaults_are_not_judged_where_a_config_map_is_unknown(self):
        files = web_chart(WRONG_OS) | {"release.yaml": helm_release("valuesFrom: [{kind: ConfigMap, name: v}]")}
        self.assertEqual(self.coverage(files), (0, ["values-missing"]))

    def test_values_files_replace_the_defaults(self):
        files = web_chart(WRONG_OS) | {"web/other.yaml": "host: a"}
        self.assertEqual(self.coverage(files | {"r.yaml": helm_release("", "valuesFiles: [web/other.yaml]")}), (1, []))

    def test_a_post_renderer_is_applied_and_traced_through(self):
        added = inline(patch("web", "tolerations: [{key: a, effect: Never}] # here"), "target: {kind: Deployment}")
        renderer = "postRenderers:\n  - kustomize:\n      patches:\n" + indented(added, 8)
        self.assert_finds(["selector-invalid", SUSPECT], web_chart(HERE) | {"release.yaml": helm_release(renderer)})

    def test_a_field_beside_the_values_is_still_reported(self):
        self.assert_finds(["misplaced-field"], web_chart() | {"release.yaml": helm_release(f"{RIGHT_OS} # here")})


class WhatTheRepositoryHolds(RepositoryCase):
    def test_file_dependencies_of_file_dependencies(self):
        def needing(name, other):
            return chart(
                name, {}, "", f"dependencies: [{{name: {other}, version: 1.0.0, repository: 'file://../{other}'}}]"
            )

        files = web_chart(WRONG_OS) | needing("middle", "web") | needing("top", "middle")
        files["top/values.yaml"] = f"middle:\n  web:\n    {HERE}"
        before = self.write(files) or self.tree()
        self.assert_finds([SUSPECT], files)
        self.assertEqual(self.tree(), before)

    def test_what_a_named_folder_links_to_is_judged(self):
        self.write(web_chart(WRONG_OS, "shared/web") | {"shared/db.yaml": deployment("db", WRONG_OS), ".git/HEAD": ""})
        (self.folder / "prod").mkdir()
        (self.folder / "prod/shared").symlink_to("../shared")
        self.assertEqual(
            sorted(finding["object"]["name"] for finding in self.validate("prod")["findings"]), ["db", "web"]
        )

    def test_a_chart_that_a_kustomization_inflates(self):
        kustomization = f"helmGlobals: {{chartHome: ..}}\nhelmCharts:\n- name: web\n  valuesInline:\n    {HERE}"
        self.assert_finds(
            [SUSPECT], web_chart("nodeSelector: {kubernetes.io/os: linux}") | {"a/kustomization.yaml": kustomization}
        )

    def test_what_is_not_built_is_judged_without_what_its_overlay_deletes(self):
        deleting = inline("$patch: delete\napiVersion: apps/v1\nkind: Deployment\nmetadata: {name: web}")
        self.write(
            {
                "base/kustomization.yaml": "resources: [web.yaml]",
                "base/web.yaml": deployment("web", WRONG_OS),
                "prod/kustomization.yaml": f"resources: [../base]\npatches:\n{deleting}",
            }
        )
        self.assertEqual(self.validate("--no-render", "--allow-empty")["findings"], [])
        self.write({"test/kustomization.yaml": "resources: [../base]"})
        self.assertEqual([finding["rule"] for finding in self.validate("--no-render")["findings"]], [SUSPECT])

    def test_the_values_of_a_remote_chart_of_a_kustomization_are_judged_by_shape(self):
        charts = "helmCharts: [{name: db, repo: 'https://example.com', valuesFile: prod.yaml}]"
        self.write({"kustomization.yaml": charts, "prod.yaml": WRONG_OS})
        self.assertEqual([finding["file"] for finding in self.validate(errors=1)["findings"]], ["prod.yaml"])

    def test_a_budget_is_not_blamed_where_an_operator_may_make_its_pods(self):
        budget = "apiVersion: policy/v1\nkind: PodDisruptionBudget\nmetadata: {name: db, namespace: shop}\n"
        budget += "spec:\n  maxUnavailable: 1\n  selector:\n    matchLabels:\n      app: db # here"
        files = {"kustomization.yaml": "resources: [a.yaml, b.yaml]", "a.yaml": deployment("web"), "b.yaml": budget}
        self.assert_finds(["budget-no-effect"], files)
        operated = "apiVersion: example.com/v1\nkind: Database\nmetadata: {name: db, namespace: shop}"
        self.assertEqual(self.coverage({"a.yaml": f"{deployment('web')}---\n{operated}"}), (1, []))

    def test_nothing_outside_is_read_and_no_program_is_run(self):
        def generating(file):
            return f"resources: [../base.yaml]\nconfigMapGenerator: [{{name: a, files: ['values.yaml={file}']}}]"

        outside = self.folder / "outside"
        leak = f"nodeSelector: {{kubernetes.io/os: {SECRET}}}"
        plugin = "apiVersion: builtin\nkind: ConfigMapGenerator\nmetadata: {name: a}\n"
        plugin += f"files: [values.yaml={outside}/v.yaml]"
        in_base64 = f"!!binary {base64.b64encode(f'values.yaml={outside}/v.yaml'.encode()).decode()}"
        inflating = "helmGlobals: {chartHome: ..}\nhelmCharts: [{name: web, %s}]"
        attempts = {
            "a values file": {"app.yaml": application(helm_source("valueFiles: [../../outside/v.yaml]"))},
            "a path": {"app.yaml": application(source("../outside"))},
            "a dependency": chart("a", {}, "", "dependencies: [{name: web, repository: 'file://../../outside/web'}]"),
            "a generator": {"a/kustomization.yaml": generating(f"{outside}/v.yaml")},
            "git's own files": {"a/kustomization.yaml": generating("../.git/config")},
            "a key in capitals": {"a/kustomization.yaml": generating("../../outside/v.yaml").replace("files", "Files")},
            "a name in base64": {"a/kustomization.yaml": generating("x").replace("'values.yaml=x'", in_base64)},
            "a plugin": {"a/kustomization.yaml": "resources: [../base.yaml]\ngenerators: [g.yaml]", "a/g.yaml": plugin},
            "a chart's values": {"a/kustomization.yaml": inflating % f"valuesFile: {outside}/v.yaml"},
            "a flag for Helm": {"a/kustomization.yaml": inflating % f"releaseName: '--values={outside}/v.yaml'"},
        }
        self.write({"outside/v.yaml": leak, "outside/pod.yaml": deployment("a", leak)} | web_chart(leak, "outside/web"))
        for number, (name, files) in enumerate(attempts.items()):
            with self.subTest(name):
                repository = files | web_chart() | {".git/config": leak, "base.yaml": deployment("base")}
                self.write({f"{number}/{path}": text for path, text in repository.items()})
                run = self.berth("validate", str(number), "--verbose")
                self.assertEqual(run.returncode, 2, run.stdout)
                self.assertNotIn(SECRET, run.stdout + run.stderr)


class Init(RepositoryCase):
    def test_it_finds_the_environments_of_an_app_of_apps(self):
        child = application(helm_source('valueFiles: ["values-{{ required "no env" .Values.env }}.yaml"]'))
        files = web_chart() | chart("root", {"app.yaml": child})
        for name in ("prod", "test"):
            files |= {f"root/values-{name}.yaml": f"env: {name}", f"web/values-{name}.yaml": "host: a"}
        self.write(files | {"web/values-test.yaml": WRONG_OS})
        report = json.loads(self.berth("init", "-o", "json").stdout)
        self.assertEqual([entry["path"] for entry in report["guessed"]["charts"]], ["root"])
        self.assertEqual(report["coverage"], {"judged": 4, "notJudged": []})
        self.assertEqual(self.berth("validate").returncode, 0)

        self.write({"web/values-prod.yaml": "nodeSelector: {kubernetes.io/arch: x64}"})
        (finding,) = self.validate()["findings"]
        self.assertEqual((finding["file"], finding["cluster"]), ("web/values-prod.yaml", "prod"))
        self.write({"web/values-prod.yaml": "host: [\n"})
        self.assertIn("  web/values-prod.yaml:", self.berth("validate").stdout)

    def test_the_baseline_holds_for_a_named_file_and_without_the_tools(self):
        manifest = deployment("db", WRONG_OS).replace(", namespace: shop", "")
        apps = application(source("db"), "db") + "---\n" + application(source("web"))
        self.write(web_chart(WRONG_OS) | {"db/db.yaml": manifest, "apps.yaml": apps})
        self.berth("init")
        for args in ([], ["db/db.yaml"], ["web"], ["--no-render"]):
            self.assertEqual(self.berth("validate", *args).returncode, 0, args)

    def test_a_file_for_all_is_no_environment(self):
        values = {f"apps/{app}/values-{name}.yaml": "host: a" for app in "ab" for name in ("common", "prod")}
        self.write(web_chart(name="apps/a") | web_chart(name="apps/b") | values)
        report = json.loads(self.berth("init", "-o", "json").stdout)
        entry = {"path": "apps/*", "values": ["values-common.yaml", "values-{env}.yaml"], "environments": ["prod"]}
        self.assertEqual((report["guessed"]["charts"], report["coverage"]["judged"]), ([entry], 2))

    def test_a_projects_own_values_are_traced(self):
        project = "apiVersion: berth/v1\nkind: Project\nspec:\n  charts:\n    - path: web\n      namespace: shop\n"
        project += "      set:\n        nodeSelector.kubernetes\\.io/os: Linux # here"
        (finding,) = self.assert_finds([SUSPECT], web_chart() | {"berth.yaml": project})
        self.assertEqual(finding["object"]["namespace"], "shop")
