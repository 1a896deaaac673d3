"""Measures the binary under test against another berth, such as the last release, in one run.

The two take turns at every measurement and swap places each time, so that a change in the machine's speed meets both.
Each figure is a median, and less is better in all of them. Exit status 1: a figure is more than a tenth worse, or a
verdict was wrong. Needs Linux, and wrk, openssl and GNU time on PATH. All traffic stays on 127.0.0.1.
"""

import argparse
import contextlib
import statistics
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from benches.measure import generate, require, require_no_misjudged, require_programs
from benches.offline import Manifests, Snapshot, berth_validate, seconds_to_run, time_validation
from benches.webhook import Inputs, berth_program, serving
from tests.e2e.testbed.replica import binary_under_test

WORST_RATIO = 1.1
PODS_PER_NODE = 30
SEED = 1
# Short measurements are the noisiest and the cheapest, so each repetition takes several of them.
LOAD_ROUNDS = 3
LOAD_SECONDS = 1
RUNS_ON_ONE_MANIFEST = 30
RUNS_ON_ALL_MANIFESTS = 3


@dataclass
class Row:
    """The samples of one quantity."""

    samples: dict[str, list[float]] = field(default_factory=lambda: {"old": [], "new": []})

    def median(self, side: str) -> float:
        return statistics.median(self.samples[side])

    def ratio(self) -> float:
        return self.median("new") / self.median("old")

    def is_worse(self) -> bool:
        return self.ratio() > WORST_RATIO

    def spread(self) -> float:
        """How far a typical sample is from its median, as a share of it, on the side where that is more."""
        shares = []
        for side, samples in self.samples.items():
            median = self.median(side)
            shares.append(statistics.median(abs(sample - median) for sample in samples) / median)
        return max(shares)


class Contest:
    """Both binaries, their inputs, and the samples taken so far."""

    def __init__(self, binaries: dict[str, str], work: Path, nodes: int, manifests: int) -> None:
        self.binaries = binaries
        self.work = work
        self.nodes = nodes
        self.rows: dict[str, Row] = {}
        self.turns_taken: Counter[str] = Counter()

        self.inputs = Inputs(work, SEED)
        self.manifests = Manifests(work, manifests, SEED)
        generate("cluster", work, "--seed", SEED, "--nodes", nodes, "--pods", PODS_PER_NODE * nodes)
        # Each reads the snapshot that it wrote, so that keeping more in a snapshot shows as a cost.
        self.snapshots = {
            side: Snapshot(binary, work / "cluster.json", work / f"{side}-snapshot.json")
            for side, binary in binaries.items()
        }
        self.node = self.snapshots["old"].some_node()

    def turns(self, measurement: str) -> list[str]:
        """Both sides, in the opposite order to the last time that this was measured."""
        self.turns_taken[measurement] += 1
        if self.turns_taken[measurement] % 2:
            return ["old", "new"]
        return ["new", "old"]

    def record(self, quantity: str, side: str, sample: float) -> None:
        row = self.rows.setdefault(quantity, Row())
        row.samples[side].append(sample)

    def measure_webhook(self, knows_cluster: bool) -> None:
        """Starts both servers afresh, as a process has only one time to ready and one peak of memory."""
        title = f"webhook, {self.nodes:,} nodes" if knows_cluster else "webhook, no cluster"
        with contextlib.ExitStack() as stack:
            servers = {}
            for side in self.turns(f"{title}: start"):
                program = berth_program(side, self.binaries[side], self.inputs, knows_cluster)
                servers[side] = stack.enter_context(serving(program, self.inputs))
                require_no_misjudged(side, servers[side].verify())

            for _ in range(LOAD_ROUNDS):
                for side in self.turns(f"{title}: load"):
                    figures = servers[side].measure(LOAD_SECONDS)
                    self.record(f"{title}: CPU per review, us", side, figures["cpu_us_per_request"])
                    self.record(f"{title}: p99, us", side, figures["p99_us"])

            for side, server in servers.items():
                figures = server.lifetime_figures()
                self.record(f"{title}: peak memory, MiB", side, figures["peak_rss_mib"])
                # Without a cluster a server is ready within a poll or two, which is too coarse for a ratio.
                if knows_cluster:
                    self.record(f"{title}: ready after, ms", side, figures["ready_ms"])

    def measure_validate(self, title: str, path: Path, runs: int, expect_denial: bool) -> None:
        for _ in range(runs):
            for side in self.turns(title):
                run = time_validation(berth_validate(self.binaries[side], path), self.work, expect_denial)
                if expect_denial:
                    require_no_misjudged(side, self.manifests.cases_missing_from(run.report))
                self.record(f"{title}: time, ms", side, run.figures["wall_ms"])
                self.record(f"{title}: peak memory, MiB", side, run.figures["peak_rss_mib"])

    def measure_snapshot(self) -> None:
        """Every time includes the loading."""
        commands = {
            "load": {side: snapshot.load_only(self.node) for side, snapshot in self.snapshots.items()},
            "audit": {side: snapshot.audit() for side, snapshot in self.snapshots.items()},
            "drain one node": {side: snapshot.drain(self.node) for side, snapshot in self.snapshots.items()},
            "drain --each": {side: snapshot.drain("--each") for side, snapshot in self.snapshots.items()},
        }
        for name, command_of_side in commands.items():
            quantity = f"snapshot, {self.nodes:,} nodes: {name}, ms"
            for side in self.turns(quantity):
                self.record(quantity, side, seconds_to_run(command_of_side[side]) * 1e3)

    def measure_everything(self) -> None:
        self.measure_webhook(knows_cluster=False)
        self.measure_webhook(knows_cluster=True)
        plain_manifest = self.manifests.sample_of_case["plain"]
        self.measure_validate("validate, one manifest", plain_manifest, RUNS_ON_ONE_MANIFEST, expect_denial=False)
        title = f"validate, {len(self.manifests.expected):,} manifests"
        self.measure_validate(title, self.manifests.folder, RUNS_ON_ALL_MANIFESTS, expect_denial=True)
        self.measure_snapshot()


def print_table(rows: dict[str, Row]) -> None:
    print(f"{'':<48}{'old':>10}{'new':>10}{'new/old':>10}{'spread':>9}")
    for quantity, row in rows.items():
        figures = f"{row.median('old'):>10,.1f}{row.median('new'):>10,.1f}{row.ratio():>10.2f}{row.spread():>9.0%}"
        remark = "  WORSE" if row.is_worse() else ""
        print(f"{quantity:<48}{figures}{remark}")
    print("spread: how far a typical sample is from its median. Where it is large, repeat more often.", flush=True)


def parse_args() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="benches/run against", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("old", metavar="OLD_BINARY", help="the berth to measure against")
    parser.add_argument("--repetitions", type=int, default=3, help="1 to 50 (default %(default)s)")
    parser.add_argument("--nodes", type=int, default=5000, help=f"with {PODS_PER_NODE} pods each (default %(default)s)")
    parser.add_argument("--manifests", type=int, default=5000, help="default %(default)s")
    args = parser.parse_args()
    if not 1 <= args.repetitions <= 50:
        parser.error("--repetitions must be from 1 to 50")
    if args.nodes < 60 or args.manifests < 100:
        parser.error("the mix needs --nodes >= 60 and --manifests >= 100")
    return args


def main() -> None:
    args = parse_args()
    binaries = {"old": args.old, "new": binary_under_test()}
    require_programs([*binaries.values(), "openssl", "time", "wrk"])
    with tempfile.TemporaryDirectory(prefix="berth-bench-") as folder:
        print("generating the inputs", file=sys.stderr)
        contest = Contest(binaries, Path(folder), args.nodes, args.manifests)
        for number in range(1, args.repetitions + 1):
            print(f"repetition {number} of {args.repetitions}", file=sys.stderr)
            contest.measure_everything()
    print_table(contest.rows)
    worse = [quantity for quantity, row in contest.rows.items() if row.is_worse()]
    require(not worse, f"{len(worse)} of {len(contest.rows)} figures are more than a tenth worse")


if __name__ == "__main__":
    main()
