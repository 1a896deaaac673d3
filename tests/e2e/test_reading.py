"""Whatever kubectl reads gives the same objects in Berth, and what it refuses is refused."""

import json
import unittest

from tests.e2e.harness import run_berth, shared_plane
from tests.e2e.testbed.installation import READ_AS_JSON, objects_in_json_stream

HEAD = "apiVersion: example.com/v1\nkind: Thing\nmetadata: {name: a}\n"
LIST_HEAD = "apiVersion: v1\nkind: List\nitems:\n"
# Words that versions of YAML disagree on: booleans and nulls, integers, floats and times, and near misses.
SCALARS = (
    "y Y n yes Yes YES yEs on ON off Off true True TRUE tRue null Null ~ "
    "010 0o10 080 0x1F 0X1f 0b11 -0b11 1_000 +5 "
    "1e3 1E3 80.0 1.5 .5 1. -.5 1:30 2024-01-01 2024-01-01T10:00:00Z "
    "= 0 00 -0 0_8 1__0 1_ _1 +.5 1e 0x 0o8 1.2.3 1e-2 0b2"
)
MERGES = """\
spec:
  a: &a {k: 1, p: 1}
  b: &b {k: 2}
  c: {k: 0, <<: *a}
  d: {<<: *a, k: 0}
  e: {<<: [*b, *a]}
"""
# It ends without a line break.
BLOCKS = """\
spec:
  a: |
    one
      two
  b: >-
    one
    two
  c: [one,
  two]
  d: |
    last"""


def config_map(name):
    return json.dumps({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}})


READ = {
    "scalars": HEAD + "spec:\n" + "".join(f"  k{index}: {text}\n" for index, text in enumerate(SCALARS.split())),
    "tags": HEAD + "spec: {a: !!str yes, b: !foo x, c: !!binary aGk=, d: !!int '3', e: 'yes', f: \"010\"}\n",
    "keys": HEAD + "spec: {y: a, off: b, 010: c, 1.0: d, 1.5: e}\n",
    "nulls": HEAD + "spec:\n  a:\n  b: [~, x]\n",
    "duplicates": HEAD + "spec:\n  a: {x: 1}\n  a: {z: 2}\n",
    "merges": HEAD + MERGES,
    "blocks": HEAD + BLOCKS,
    "empty documents": "---\n# nothing\n--- # comment\nnull\n---\n" + HEAD + "---\n",
    "document end": HEAD + "...\nignored: true\n---\n" + HEAD,
    "json stream": config_map("a") + config_map("b") + "\n" + config_map("c"),
    "json then yaml": config_map("a") + "\n---\n" + HEAD,
    "json duplicates": (
        '{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a", "name": "\\ud83d\\ude00\\/"}}'
    ),
    "list": LIST_HEAD + f"- {config_map('a')}\n- {config_map('b')}\n",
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
    "nested list": LIST_HEAD + "- {apiVersion: v1, kind: List, items: [" + config_map("a") + "]}\n",
    "foreign anchor": HEAD + "spec: &a {}\n---\n" + HEAD + "spec: *a\n",
    "tab": HEAD + "spec:\n\ta: 1\n",
    "no objects": "# nothing\n",
}


class Reading(unittest.TestCase):
    maxDiff = None

    def read_with_kubectl_and_berth(self, content):
        plane = shared_plane()
        path = plane.folder / "manifest.yaml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        kubectl = plane.kubectl(*READ_AS_JSON, "-f", path)
        berth = run_berth("mutate", path, "-o", "json")
        return kubectl, berth

    def test_the_objects_are_the_same(self):
        for name, content in (READ | ENCODED).items():
            with self.subTest(name):
                kubectl, berth = self.read_with_kubectl_and_berth(content)
                self.assertEqual(kubectl.returncode, 0, kubectl.stderr)
                self.assertEqual(berth.returncode, 0, berth.stderr)
                self.assertEqual(json.loads(berth.stdout)["items"], objects_in_json_stream(kubectl.stdout))

    def test_what_kubectl_refuses_is_refused(self):
        for name, content in REFUSED.items():
            with self.subTest(name):
                kubectl, berth = self.read_with_kubectl_and_berth(content)
                self.assertEqual(kubectl.returncode, 1, kubectl.stderr)
                self.assertEqual(berth.returncode, 2, berth.stderr)
