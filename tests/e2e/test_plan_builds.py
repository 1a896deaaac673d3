"""`berth plan --base` on a repository whose charts the real Helm builds. It needs no cluster."""

import json
import subprocess

from tests.e2e.test_render import CLUSTER, RenderCase, chart, deployment
from tests.e2e.testbed.replica import binary_under_test

JOB = """\
apiVersion: batch/v1
kind: Job
metadata: {name: %s, annotations: {helm.sh/hook: %s}}
spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: "{{ .Values.image }}"}]}}}
"""
RANDOM_NAME = "migrate-{{ randAlpha 8 | lower }}"
WITH_CHECKSUM = deployment("web").replace("{labels:", "{annotations: {sum: s{{ randAlpha 8 }} }, labels:")


class PlansOfBuilds(RenderCase):
    def run_in_folder(self, *command):
        subprocess.run(command, cwd=self.folder, capture_output=True, check=True)

    def git(self, *args):
        settings = ["user.name=test", "user.email=test@example.com", "protocol.file.allow=always"]
        self.run_in_folder("git", *(word for setting in settings for word in ("-c", setting)), *args)

    def commit(self, folder="."):
        for args in (["init"], ["add", "."], ["commit", "--message=a"]):
            self.git("-C", folder, *args)

    def changes(self):
        command = [binary_under_test(), "plan", "--base=HEAD", CLUSTER, "-o", "json"]
        plan = json.loads(subprocess.run(command, cwd=self.folder, capture_output=True, check=False).stdout)
        self.assertEqual(plan["errors"], [])
        return [(entry["change"], entry["object"]["name"].split("-")[0]) for entry in plan["changes"]]

    def test_what_a_chart_makes_up_is_no_change(self):
        templates = {
            "web.yaml": WITH_CHECKSUM,
            "migrate.yaml": JOB % (RANDOM_NAME, "pre-upgrade"),
            "test.yaml": JOB % ("probe", "test"),
        }
        self.write(chart("app", templates, "image: a"))
        self.commit()
        self.assertEqual(self.changes(), [])

        self.write({"app/values.yaml": "image: b"})
        self.assertEqual(self.changes(), [("create", "migrate")])

        (self.folder / "app/templates/web.yaml").unlink()
        self.assertEqual(self.changes(), [("create", "migrate"), ("delete", "web")])

    def test_the_base_has_the_dependencies_that_git_ignores(self):
        dependency = "dependencies: [{name: db, version: 1.0.0}]"
        self.write(chart("app", {}, metadata=dependency) | {".gitignore": "*.tgz\n/db\n"})
        self.write(chart("db", {"db.yaml": deployment("db", "priorityClassName: {{ .Values.class }}")}, "class: a"))
        self.run_in_folder("helm", "package", "db", "--destination=app/charts")
        self.commit()
        self.assertEqual(self.changes(), [])

        self.write({"app/values.yaml": "db: {class: b}"})
        self.assertEqual(self.changes(), [("update", "db")])

    def test_the_base_has_its_submodules_as_they_were(self):
        self.write({"shared/web.yaml": deployment("web")})
        self.commit("shared")
        self.git("init")
        self.git("submodule", "add", "./shared")
        self.write({"kustomization.yaml": "resources: [shared/web.yaml]"})
        self.commit()
        self.assertEqual(self.changes(), [])

        self.write({"shared/web.yaml": deployment("web", "priorityClassName: high")})
        self.commit("shared")
        self.assertEqual(self.changes(), [("update", "web")])
