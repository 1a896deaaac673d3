"""Whatever kubectl reads gives the same objects in Berth, and what it refuses is refused."""

import json
import subprocess
import unittest

from harness import BERTH, world
from installation import json_stream

HEAD = "apiVersion: example.com/v1\nkind: Thing\nmetadata: {name: a}\n"
JSON = '{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "%s"}}'
SCALARS = (
    "y Y n yes Yes YES yEs on ON off Off true True TRUE tRue null Null ~ 010 0o10 080 0x1F 0X1f 0b11 -0b11 1_000 +5 1e3 "
    "1E3 80.0 1.5 .5 1. -.5 1:30 2024-01-01 2024-01-01T10:00:00Z = 0 00 -0 0_8 1__0 1_ _1 +.5 1e 0x 0o8 1.2.3 1e-2 0b2"
)
READ = {
    "scalars": HEAD + "spec:\n" + "".join(f"  k{index}: {text}\n" for index, text in enumerate(SCALARS.split())),
    "tags": HEAD + "spec: {a: !!str yes, b: !foo x, c: !!binary aGk=, d: !!int '3', e: 'yes', f: \"010\"}\n",
    "keys": HEAD + "spec: {y: a, off: b, 010: c, 1.0: d, 1.5: e}\n",
    "nulls": HEAD + "spec:\n  a:\n  b: [~, x]\n",
    "duplicates": HEAD + "spec:\n  a: {x: 1}\n  a: {z: 2}\n",
    "merges": HEAD
    + "spec:\n  a: &a {k: 1, p: 1}\n  b: &b {k: 2}\n  c: {k: 0, <<: *a}\n  d: {<<: *a, k: 0}\n  e: {<<: [*b, *a]}\n",
    "blocks": HEAD
    + "spec:\n  a: |\n    one\n      two\n  b: >-\n    one\n    two\n  c: [one,\n  two]\n  d: |\n    last",
    "empty documents": "---\n# nothing\n--- # comment\nnull\n---\n" + HEAD + "---\n",
    "document end": HEAD + "...\nignored: true\n---\n" + HEAD,
    "json stream": JSON % "a" + JSON % "b" + "\n" + JSON % "c",
    "json then yaml": JSON % "a" + "\n---\n" + HEAD,
    "json duplicates": '{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a", "name": "\\ud83d\\ude00\\/"}}',
    "list": "apiVersion: v1\nkind: List\nitems:\n- " + JSON % "a" + "\n- " + JSON % "b" + "\n",
    "typed list": "apiVersion: v1\nkind: ConfigMapList\nitems:\n- metadata: {name: a}\n",
    "generateName": "apiVersion: batch/v1\nkind: Job\nmetadata: {generateName: a-}\n",
    "removed version": "apiVersion: extensions/v1beta1\nkind: Deployment\nmetadata: {name: a}\n",
}
ACCENTED = HEAD + "spec: {a: é}\n---\n" + HEAD
ENCODED = {
    "bom": ACCENTED.encode("utf-8-sig"),
    "utf-16-le": ("\ufeff" + ACCENTED).encode("utf-16-le"),
    "utf-16-be": ("\ufeff" + ACCENTED).encode("utf-16-be"),
    "crlf": (ACCENTED + "spec:\n  a: |\n    one\n    two\n").replace("\n", "\r\n").encode(),
    "latin-1": ACCENTED.encode("latin-1"),
}
REFUSED = {
    "separator": HEAD + "--- {a: 1}\n",
    "dashes": HEAD + "----\n" + HEAD,
    "directive": "%YAML 1.1\n---\n" + HEAD,
    "null key": HEAD + "spec: {~: a}\n",
    "scalar document": HEAD + "---\nhello\n",
    "no kind": "apiVersion: v1\nmetadata: {name: a}\nspec: {}\n",
    "nested list": "apiVersion: v1\nkind: List\nitems:\n- {apiVersion: v1, kind: List, items: [" + JSON % "a" + "]}\n",
    "foreign anchor": HEAD + "spec: &a {}\n---\n" + HEAD + "spec: *a\n",
    "tab": HEAD + "spec:\n\ta: 1\n",
    "no objects": "# nothing\n",
}


class Reading(unittest.TestCase):
    maxDiff = None

    def both(self, content):
        plane, _ = world()
        path = plane.folder / "manifest.yaml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        theirs = plane.kubectl("patch", "--local", "--type=merge", "-p", "{}", "-o", "json", "-f", path)
        return theirs, subprocess.run(
            [BERTH, "mutate", path, "-o", "json"], capture_output=True, text=True, check=False
        )

    def test_the_objects_are_the_same(self):
        for name, content in (READ | ENCODED).items():
            with self.subTest(name):
                theirs, ours = self.both(content)
                self.assertEqual((theirs.returncode, ours.returncode), (0, 0), theirs.stderr + ours.stderr)
                self.assertEqual(json.loads(ours.stdout)["items"], json_stream(theirs.stdout))

    def test_what_kubectl_refuses_is_refused(self):
        for name, content in REFUSED.items():
            with self.subTest(name):
                theirs, ours = self.both(content)
                self.assertEqual((theirs.returncode, ours.returncode), (1, 2), theirs.stderr + ours.stderr)
