"""Holds `berth plan` against what random changes really do to random small clusters.

SCENARIOS is how many are run, and SEED is where their seeds start. Without either, a few chosen seeds are run.
WORKERS is how many control planes share them.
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

# Between them they have a harmless change, and every outcome more than once, since where the first pods land can decide
# it. An edit of the generator may call for others.
CHOSEN_SEEDS = (6, 8, 10, 11, 12, 49, 25, 82, 89, 279, 287, 292)


def seeds_to_run():
    if "SCENARIOS" not in os.environ and "SEED" not in os.environ:
        return CHOSEN_SEEDS
    first = int(os.environ.get("SEED", "1"))
    return range(first, first + int(os.environ.get("SCENARIOS", "1")))


SEEDS = seeds_to_run()
WORKERS = min(len(SEEDS), int(os.environ.get("WORKERS", "5" if len(SEEDS) >= 50 else "2")))
KEEP = os.environ.get("KEEP")

OUTCOMES = ("preempted", "refused", "pending", "rollout-stuck", "cannot-restart")


def observations_needed():
    """Of each outcome, so that agreement is not reached by a generator that harms nothing."""
    if SEEDS is CHOSEN_SEEDS:
        return 1
    return 20 if len(SEEDS) >= 300 else 0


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
        runs = {seed: self.workers.submit(self.run_on_idle_plane, seed) for seed in SEEDS}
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
        print(f"\n{len(SEEDS)} scenarios in {seconds:.0f} s on {WORKERS} workers", file=sys.stderr)
        print(f"scenarios by what was observed: {dict(observed.most_common())}", file=sys.stderr)
        print(f"workloads by verdict: {dict(verdicts.most_common())}", file=sys.stderr)
        for outcome in OUTCOMES:
            self.assertGreaterEqual(observed[outcome], observations_needed(), f"too few scenarios with {outcome}")
