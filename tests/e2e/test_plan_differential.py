"""Holds `berth plan` against what random changes really do to random small clusters.

SCENARIOS is how many are run, and SEED is where their seeds start. WORKERS is how many control planes share them.
KEEP names a folder that gets the manifests, a snapshot and the plan of each scenario that fails.
"""

import collections
import concurrent.futures
import contextlib
import os
import queue
import sys
import tempfile
import time
import unittest
from pathlib import Path

from tests.e2e.plans.observation import HARMLESS
from tests.e2e.plans.trial import run_seed
from tests.e2e.plans.world import Plane

SCENARIOS = int(os.environ.get("SCENARIOS", "6"))
SEED = int(os.environ.get("SEED", "1"))
WORKERS = min(SCENARIOS, int(os.environ.get("WORKERS", "6" if SCENARIOS >= 50 else "2")))
KEEP = os.environ.get("KEEP")

OUTCOMES = ("preempted", "refused", "pending", "rollout-stuck", "cannot-restart")


def observations_needed():
    """Of each outcome, so that agreement is not reached by a generator that harms nothing."""
    if SCENARIOS >= 300:
        return 20
    is_default_run = "SCENARIOS" not in os.environ and "SEED" not in os.environ
    return 1 if is_default_run else 0


class PlanDifferential(unittest.TestCase):
    def setUp(self):
        stack = contextlib.ExitStack()
        self.addCleanup(stack.close)
        self.idle_planes = queue.SimpleQueue()
        for _ in range(WORKERS):
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            self.idle_planes.put(stack.enter_context(Plane(folder)))
        self.workers = concurrent.futures.ThreadPoolExecutor(WORKERS)
        stack.callback(self.workers.shutdown, cancel_futures=True)

    def run_on_idle_plane(self, seed):
        plane = self.idle_planes.get_nowait()
        try:
            return run_seed(plane, seed, KEEP)
        finally:
            self.idle_planes.put(plane)

    def test_differential_changes_end_as_the_plan_says(self):
        started = time.monotonic()
        runs = {seed: self.workers.submit(self.run_on_idle_plane, seed) for seed in range(SEED, SEED + SCENARIOS)}
        observed = collections.Counter()
        verdicts = collections.Counter()
        for seed, run in runs.items():
            with self.subTest(seed=seed):
                results = run.result()
                observed.update({result.seen.outcome for result in results} - {HARMLESS} or {HARMLESS})
                verdicts.update(result.verdict.value for result in results)
                stories = {result.story for result in results if result.verdict.is_failure}
                if stories:
                    self.fail("\n\n".join(sorted(stories)))

        seconds = time.monotonic() - started
        print(f"\n{SCENARIOS} scenarios from seed {SEED}, in {seconds:.0f} s on {WORKERS} workers", file=sys.stderr)
        print(f"scenarios by what was observed: {dict(observed.most_common())}", file=sys.stderr)
        print(f"workloads by verdict: {dict(verdicts.most_common())}", file=sys.stderr)
        for outcome in OUTCOMES:
            self.assertGreaterEqual(observed[outcome], observations_needed(), f"too few scenarios with {outcome}")
