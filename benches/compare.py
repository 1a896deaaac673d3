"""Measures OPA and conftest and, when BERTH names a binary, berth beside them in the same run.

Needs Linux, and opa, conftest, wrk, openssl and GNU time on PATH. All traffic stays on 127.0.0.1.
BERTH_SERVE_ARGS and BERTH_VALIDATE_ARGS add arguments to berth. Exit status 1: an answer was invalid.
"""

import argparse
import contextlib
import dataclasses
import json
import os
import tempfile
from pathlib import Path

from benches.measure import (
    HERE,
    Command,
    Figures,
    cases_misjudged,
    generate,
    medians,
    require,
    require_no_misjudged,
    require_programs,
)
from benches.offline import Manifests, Validation, berth_validate, time_validation
from benches.webhook import Inputs, berth_program, opa_program, serving

BERTH = os.environ.get("BERTH")
PROGRAMS_NEEDED = {
    "webhook": ["opa", "openssl", "wrk"],
    "webhook-cluster": ["opa", "openssl", "wrk"],
    "offline": ["conftest", "time"],
}
BENCHMARKS = list(PROGRAMS_NEEDED)


@dataclasses.dataclass(frozen=True)
class Report:
    """Its fields are the keys that --json prints."""

    benchmark: str
    results: dict[str, Figures]
    # Above 1 means that berth is better.
    ratios: Figures
    verdict_differs: list[str]


def make_report(title: str, peer: str, results: dict[str, Figures], misjudged_by_berth: list[str]) -> Report:
    ratios = {}
    for name, ours in results.get("berth", {}).items():
        theirs = results[peer][name]
        more_is_better = name == "requests_per_s"
        ratios[name] = ours / theirs if more_is_better else theirs / ours
    return Report(title, results, ratios, misjudged_by_berth)


def compare_webhooks(args: argparse.Namespace, work: Path, knows_cluster: bool) -> Report:
    inputs = Inputs(work, args.seed)
    title = "webhook"
    if knows_cluster:
        title = f"webhook-cluster {args.nodes} nodes, {args.pods} pods"
        generate("cluster", work, "--seed", args.seed, "--nodes", args.nodes, "--pods", args.pods)

    with contextlib.ExitStack() as stack:
        servers = [stack.enter_context(serving(opa_program(inputs, knows_cluster), inputs))]
        if BERTH:
            servers.append(stack.enter_context(serving(berth_program("berth", BERTH, inputs, knows_cluster), inputs)))
        misjudged = {server.name: server.verify() for server in servers}
        require_no_misjudged("opa", misjudged["opa"])

        rounds: dict[str, list[Figures]] = {server.name: [] for server in servers}
        for _ in range(args.rounds):
            for server in servers:
                rounds[server.name].append(server.measure(args.seconds))
        results = {server.name: medians(rounds[server.name]) | server.lifetime_figures() for server in servers}
    return make_report(title, "opa", results, misjudged.get("berth", []))


def validate_in_turns(path: Path, work: Path, rounds: int, expect_denial: bool) -> dict[str, list[Validation]]:
    commands: dict[str, Command] = {
        "conftest": ["conftest", "test", "--policy", HERE / "policy", "--namespace", "placement", "-o", "json", path]
    }
    if BERTH:
        commands["berth"] = berth_validate(BERTH, path)
    runs: dict[str, list[Validation]] = {name: [] for name in commands}
    for _ in range(rounds):
        for name, command in commands.items():
            runs[name].append(time_validation(command, work, expect_denial))
    return runs


def median_figures(runs: dict[str, list[Validation]]) -> dict[str, Figures]:
    return {name: medians([run.figures for run in own_runs]) for name, own_runs in runs.items()}


def verify_conftest(report: str, manifests: Manifests, work: Path) -> None:
    denied = {os.path.relpath(entry["filename"], work) for entry in json.loads(report) if entry.get("failures")}
    require_no_misjudged("conftest", cases_misjudged("conftest", manifests.expected, denied, knows_cluster=False))


def compare_offline(args: argparse.Namespace, work: Path) -> list[Report]:
    manifests = Manifests(work, args.manifests, args.seed)
    # A contradiction is denied, and a plain pod allowed, under any sensible settings.
    validate_in_turns(manifests.sample_of_case["contradiction"], work, 1, expect_denial=True)
    runs_on_one = validate_in_turns(manifests.sample_of_case["plain"], work, 5 * args.rounds, expect_denial=False)
    runs_on_all = validate_in_turns(manifests.folder, work, args.rounds, expect_denial=True)

    verify_conftest(runs_on_all["conftest"][-1].report, manifests, work)
    misjudged = []
    if BERTH:
        misjudged = manifests.cases_missing_from(runs_on_all["berth"][-1].report)
        require("contradiction" not in misjudged, "berth's report does not name every denied manifest")
    return [
        make_report("offline 1 manifests", "conftest", median_figures(runs_on_one), []),
        make_report(f"offline {args.manifests} manifests", "conftest", median_figures(runs_on_all), misjudged),
    ]


def run_benchmark(name: str, args: argparse.Namespace) -> list[Report]:
    with tempfile.TemporaryDirectory(prefix="berth-bench-") as folder:
        work = Path(folder).resolve()
        if name == "offline":
            return compare_offline(args, work)
        return [compare_webhooks(args, work, knows_cluster=name == "webhook-cluster")]


def print_table(report: Report) -> None:
    """chart.py reads these tables."""
    columns = dict(report.results)
    if report.ratios:
        columns["times better"] = report.ratios
    headings = "".join(f"{heading:>14}" for heading in columns)
    print(f"{report.benchmark:<42}{headings}")
    first_column = next(iter(columns.values()))
    for name in first_column:
        cells = "".join(f"{column[name]:>14,.1f}" for column in columns.values())
        print(f"  {name:<40}{cells}")
    if report.verdict_differs:
        print("  NOT LIKE FOR LIKE, berth's verdict differs for: " + ", ".join(report.verdict_differs))
    print(flush=True)


def parse_args() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="benches/run compare", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("benchmarks", nargs="*", metavar="BENCHMARK", help=", ".join(BENCHMARKS) + " (default: all)")
    parser.add_argument("--json", action="store_true", help="print JSON instead of tables")
    parser.add_argument("--strict", action="store_true", help="fail when a verdict of berth differs from the peer's")
    parser.add_argument("--seconds", type=int, default=2, choices=range(1, 6), help="length of a load run (default 2)")
    parser.add_argument("--nodes", type=int, default=500, help="default %(default)s")
    parser.add_argument("--pods", type=int, default=15000, help="default %(default)s")
    parser.add_argument("--manifests", type=int, default=5000, help="default %(default)s")
    parser.add_argument("--rounds", type=int, default=3, help="default %(default)s")
    parser.add_argument("--seed", type=int, default=1, help="default %(default)s")
    args = parser.parse_args()
    if set(args.benchmarks) - set(BENCHMARKS):
        parser.error("benchmarks are " + ", ".join(BENCHMARKS))
    if args.nodes < 60 or args.pods < args.nodes or args.manifests < 100 or args.rounds < 1:
        parser.error("the mix needs --nodes >= 60, --pods >= --nodes, --manifests >= 100 and --rounds >= 1")
    return args


def main() -> None:
    args = parse_args()
    chosen = args.benchmarks or BENCHMARKS
    for name in chosen:
        require_programs(PROGRAMS_NEEDED[name])
    if BERTH:
        require_programs([BERTH])

    reports = []
    for name in chosen:
        for report in run_benchmark(name, args):
            reports.append(report)
            if not args.json:
                print_table(report)
    if args.json:
        print(json.dumps([dataclasses.asdict(report) for report in reports], indent=2))
    if args.strict:
        require(not any(report.verdict_differs for report in reports), "verdicts differ")


if __name__ == "__main__":
    main()
