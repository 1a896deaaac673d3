"""Holds `berth drain` and `berth what-if` against real drains and outages of random small clusters.

SCENARIOS is how many must have run for real, and SEED is where their seeds start.
"""

import collections
import contextlib
import itertools
import json
import os
import random
import sys
import tempfile
import unittest
from pathlib import Path

from tests.e2e.differential.endings import Ending, Explorer
from tests.e2e.differential.scenario import HIGH_PRIORITY, ZONE, generate
from tests.e2e.differential.world import World
from tests.e2e.harness import run_berth
from tests.e2e.testbed.control_plane import Client
from tests.e2e.testbed.mortal_nodes import MortalNodes

SCENARIOS = int(os.environ.get("SCENARIOS", "6"))
SEED = int(os.environ.get("SEED", "1"))


class Differential(unittest.TestCase):
    def setUp(self):
        stack = contextlib.ExitStack()
        self.addCleanup(stack.close)
        self.plane = stack.enter_context(MortalNodes(Path(stack.enter_context(tempfile.TemporaryDirectory()))))
        self.api = stack.enter_context(contextlib.closing(Client(self.plane)))
        urgent = {"metadata": {"name": HIGH_PRIORITY}, "value": 1000}
        self.api.must("POST", "/apis/scheduling.k8s.io/v1/priorityclasses", urgent)
        self.tally = collections.Counter()

    def test_differential_drains_and_lost_zones_end_as_berth_says(self):
        for seed in itertools.islice(itertools.count(SEED), 4 * SCENARIOS):
            world = World(self.plane, self.api, generate(seed), f"seed-{seed}")
            with self.subTest(seed=seed):
                try:
                    self.compare(world, random.Random(seed))
                finally:
                    world.remove()
            if self.tally["run for real"] == SCENARIOS:
                break
        print(f"\nseeds {SEED} to {seed}: {dict(self.tally)}", file=sys.stderr)
        self.assertEqual(self.tally["run for real"], SCENARIOS)

    def compare(self, world, dice):
        scenario = world.scenario
        pods = world.build()
        if not pods:
            self.tally["without pods"] += 1
            return
        busy = [node for node in scenario.nodes if any(pod.node == node.name for pod in pods)]
        if scenario.loses_a_zone:
            zone = dice.choice(busy).zone
            out = [node.name for node in scenario.nodes if node.zone == zone]
            predicted = self.predict_outage(scenario, zone)
        else:
            out = [node.name for node in dice.sample(busy, min(len(busy), dice.choice([1, 1, 2])))]
            predicted = self.predict_drain(scenario, out)
        story = f"{scenario}\npods: {pods}\nout: {out}"

        endings = Explorer(scenario, out).endings(pods)
        if endings is None:
            self.tally["too many ways"] += 1
        elif len(endings) > 1:
            self.tally["several endings"] += 1
            self.assertIn(predicted, endings, story)
        else:
            self.tally["run for real"] += 1
            real = world.lose(out) if scenario.loses_a_zone else world.drain(out)
            self.assertEqual(predicted, real, f"{story}\nthe search found {endings}")
            is_whole = real.running == tuple(workload.replicas for workload in scenario.workloads)
            result = "hangs" if real.hangs else "whole" if is_whole else "strands"
            self.tally[f"agreed: {'outage' if scenario.loses_a_zone else 'drain'}, {result}"] += 1

    def berth(self, *args):
        result = run_berth(*args, f"--kubeconfig={self.plane.kubeconfig}", "-o", "json")
        self.assertIn(result.returncode, (0, 1), result.stderr)
        return json.loads(result.stdout)

    def predict_drain(self, scenario, nodes):
        plan = self.berth("drain", *nodes)
        gone = [pod for pod in plan["pods"] + plan["preempted"] if pod["stranded"] and pod["outcome"] != "blocked"]
        stranded = collections.Counter(pod["workload"]["name"] for pod in gone)
        self.tally["with preemption"] += bool(plan["preempted"])
        hangs = any(pod["outcome"] == "blocked" for pod in plan["pods"])
        return Ending(hangs, tuple(workload.replicas - stranded[workload.name] for workload in scenario.workloads))

    def predict_outage(self, scenario, zone):
        [report] = self.berth("what-if", "--nodes", f"{ZONE}={zone}", "--lose")["scenarios"]
        left = {each["object"]["name"]: each["surviving"] + each["replaced"] for each in report["workloads"]}
        return Ending(False, tuple(left.get(workload.name, workload.replicas) for workload in scenario.workloads))
