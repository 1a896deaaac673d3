"""Holds the refusals that `berth explain` predicts against the real API server's, on random pods and Deployments.

NAMESPACES is how many there are for each default PriorityClass, and SEED chooses what is in them.
"""

import contextlib
import json
import os
import random
import sys
import tempfile
import unittest
from pathlib import Path

from tests.e2e.differential.admission import DEFAULT_CLASSES, PRIORITY_CLASSES, RUNTIME_CLASSES, Generator
from tests.e2e.harness import run_berth
from tests.e2e.objects import pod
from tests.e2e.testbed.control_plane import Client, ControlPlane
from tests.e2e.testbed.waiting import eventually

NAMESPACES = int(os.environ.get("NAMESPACES", "25"))
SEED = int(os.environ.get("SEED", "1"))
WORKLOADS_EACH = 20
CLASSES = "/apis/scheduling.k8s.io/v1/priorityclasses"


class RandomRefusals(unittest.TestCase):
    maxDiff = None

    def setUp(self):
        stack = contextlib.ExitStack()
        self.addCleanup(stack.close)
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self.plane = stack.enter_context(ControlPlane(folder, components=False))
        self.api = stack.enter_context(contextlib.closing(Client(self.plane)))
        minor = int(self.api.must("GET", "/version")["minor"].rstrip("+"))
        self.generator = Generator(random.Random(SEED), is_recent=minor >= 34)
        for each in PRIORITY_CLASSES:
            self.api.must("POST", CLASSES, each)
        for each in RUNTIME_CLASSES:
            self.api.must("POST", "/apis/node.k8s.io/v1/runtimeclasses", each)

    def test_berth_predicts_every_refusal_and_no_other(self):
        answers = []
        for number, default in enumerate(DEFAULT_CLASSES):
            if default:
                self.add_default_class(default)
            names = [f"round-{number}-{each}" for each in range(NAMESPACES)]
            bounds = {name: self.add_random_namespace(name) for name in names}
            self.wait_for_the_plugins(f"last-{number}", default)
            workloads = [self.generator.workload(f"w{each}", name) for name in names for each in range(WORKLOADS_EACH)]
            for workload, predicted in zip(workloads, self.predict(workloads), strict=True):
                story = json.dumps([workload, bounds[workload["metadata"]["namespace"]], default])
                answers.append((self.real_refusal(workload), predicted, story))
            if default:
                self.api.must("DELETE", f"{CLASSES}/{default['metadata']['name']}")

        refused = sum(real is not None for real, _, _ in answers)
        wrong = [answer for answer in answers if (answer[0] is None) != (answer[1] is None)]
        print(f"\nseed {SEED}: {len(answers) - len(wrong)} of {len(answers)} agree, {refused} refused", file=sys.stderr)
        described = [f"API server: {real}\nBerth: {predicted}\n{story}" for real, predicted, story in wrong[:8]]
        self.assertEqual(len(wrong), 0, "\n\n".join(described))
        self.assertTrue(0.2 < refused / len(answers) < 0.8, "too few of one answer to prove anything")

    def add_default_class(self, default):
        eventually(lambda: self.api.status("POST", CLASSES, default) == 201, "the last default class to be forgotten")

    def add_namespace(self, name, quotas):
        """Gives those of the quotas that are valid. No controller is there to give them a status."""
        path = f"/api/v1/namespaces/{name}"
        self.api.must("POST", "/api/v1/namespaces", {"metadata": {"name": name}})
        self.api.must("POST", f"{path}/serviceaccounts", {"metadata": {"name": "default"}})
        valid = [quota for quota in quotas if self.api.status("POST", f"{path}/resourcequotas", quota) == 201]
        for quota in valid:
            status = {"status": quota["status"]}
            self.api.must("PATCH", f"{path}/resourcequotas/{quota['metadata']['name']}/status", status)
        return valid

    def add_random_namespace(self, name):
        """Gives its quotas and LimitRanges."""
        quotas = [self.generator.quota(f"q{each}") for each in range(self.generator.dice.choice([0, 0, 1, 1, 2]))]
        path = f"/api/v1/namespaces/{name}/limitranges"
        valid = self.add_namespace(name, quotas)
        return valid + [each for each in self.generator.limit_ranges() if self.api.status("POST", path, each) == 201]

    def wait_for_the_plugins(self, name, default):
        """They read from caches, which have all the earlier objects once they have the last."""
        one_cpu = {"limits.cpu": "1"}
        quota = {"metadata": {"name": "last"}, "spec": {"hard": one_cpu}}
        self.add_namespace(name, [quota | {"status": {"hard": one_cpu, "used": {"limits.cpu": "0"}}}])
        path = f"/api/v1/namespaces/{name}"
        limits = [{"type": "Container", "default": {"cpu": "1"}}]
        self.api.must("POST", f"{path}/limitranges", {"metadata": {"name": "last"}, "spec": {"limits": limits}})

        def has_everything():
            status, stored = self.api.call("POST", f"{path}/pods?dryRun=All", pod("probe"))
            return status == 201 and stored["spec"].get("priorityClassName") == (
                default and default["metadata"]["name"]
            )

        eventually(has_everything, "the admission plugins to see every object")

    def predict(self, workloads):
        manifests = json.dumps({"apiVersion": "v1", "kind": "List", "items": workloads})
        result = run_berth("explain", "-", f"--kubeconfig={self.plane.kubeconfig}", "-o", "json", stdin=manifests)
        self.assertEqual(result.returncode, 0, result.stderr)
        return [each["refusal"] for each in json.loads(result.stdout)["objects"]]

    def real_refusal(self, workload):
        """The API server's message, for the workload or else for the pod that it would make."""
        namespace = workload["metadata"]["namespace"]
        if workload["kind"] == "Deployment":
            path = f"/apis/apps/v1/namespaces/{namespace}/deployments?dryRun=All"
            status, answer = self.api.call("POST", path, workload)
            if status != 201:
                return answer["message"]
            template = answer["spec"]["template"]
            labels = template["metadata"]["labels"] | {"pod-template-hash": "abc"}
            workload = {"metadata": {"name": "made", "labels": labels}, "spec": template["spec"]}
        status, answer = self.api.call("POST", f"/api/v1/namespaces/{namespace}/pods?dryRun=All", workload)
        return None if status == 201 else answer["message"]
