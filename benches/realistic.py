"""The webhook and every command on the realistic cluster, and how their cost grows. Exits 1 if a target is missed.

With --count it reads no clock, and takes only the memory that the webhook needs for more nodes.
"""

import argparse
import contextlib
import statistics
import tempfile
from collections.abc import Sequence
from pathlib import Path

from benches.generate import ZONE, ZONES
from benches.measure import (
    Command,
    Figures,
    Reviews,
    Table,
    cpu_us_per_admission,
    generate,
    generate_realistic,
    peak_memory_mib,
    require,
    start_server,
)
from benches.offline import seconds_to_run
from tests.e2e.testbed.replica import binary_under_test

RUNS = 3
MAX_SERVER_MIB = 150
# It leaves about a tenth for other allocators.
MAX_MIB_FOR_1000_NODES = 22
MAX_PLAIN_POD_RATIO = 1.5
MAX_COMMAND_MIB = 1024
MAX_GROWTH = 15
MAX_TIMES_LOADING = {"audit": 3, "drain --each": 10, "drain of a zone": 10, "what-if over the zones": 20}


def commands(cluster: Path, manifests: Path) -> dict[str, Command]:
    arguments: dict[str, Command] = {
        # No command only loads, but mutating one Deployment, which stays as it is, comes close.
        "loading": ["mutate", Path(__file__).parent.parent / "examples/web.yaml"],
        "validate": ["validate", manifests],
        "explain": ["explain", "deployment/web-0", "--namespace=team-00"],
        "snapshot": ["snapshot"],
        "audit": ["audit"],
        "drain --each": ["drain", "--each", "--ignore-daemonsets"],
        "drain of a zone": ["drain", f"--selector={ZONE}={ZONES[0]}", "--ignore-daemonsets"],
        "what-if over the zones": ["what-if", f"--lose-each={ZONE}"],
    }
    return {name: [binary_under_test(), *own, "--cluster", cluster] for name, own in arguments.items()}


def cost_of(command: Command, work: Path) -> Figures:
    seconds = seconds_to_run(["time", "-q", "-f", "%M", "-o", work / "rss", *command])
    return {"seconds": seconds, "mib": int((work / "rss").read_text()) / 1024}


def run_commands(clusters: Sequence[Path], work: Path) -> list[dict[str, list[Figures]]]:
    """For each cluster, the runs of each command. The clusters take turns, so that a slow minute meets them all."""
    each = [commands(cluster, work / "manifests") for cluster in clusters]
    costs: list[dict[str, list[Figures]]] = [{name: [] for name in own} for own in each]
    for name in list(each[0]) * RUNS:
        for own, own_costs in zip(each, costs, strict=True):
            own_costs[name].append(cost_of(own[name], work))
    return costs


def ratios(runs: list[Figures], against: list[Figures]) -> list[float]:
    return [run["seconds"] / other["seconds"] for run, other in zip(runs, against, strict=True)]


def measure_commands(table: Table, small: Path, large: Path, work: Path) -> None:
    few, many = run_commands([small, large], work)
    for name, runs in many.items():
        table.row(f"{name}: seconds", [run["seconds"] for run in runs])
        table.row(f"{name}: times the loading", ratios(runs, many["loading"]), MAX_TIMES_LOADING.get(name))
        table.row(f"{name}: MiB", [run["mib"] for run in runs], MAX_COMMAND_MIB)
        table.row(f"{name}: growth from 500 nodes", ratios(runs, few[name]), MAX_GROWTH)


def measure_one_namespace(table: Table, work: Path) -> None:
    few, many = run_commands([generate_realistic(work, nodes, namespaces=1) for nodes in (200, 2000)], work)
    for name, runs in many.items():
        table.row(f"{name}: growth from 200 to 2,000 nodes in one namespace", ratios(runs, few[name]), MAX_GROWTH)


def write_plain_pods(work: Path) -> Path:
    reviews = Reviews(work)
    reviews.bodies = {uid: body for uid, body in reviews.bodies.items() if reviews.expected[uid].case == "plain"}
    reviews.write_load_file(work / "plain", denied=set())
    return work / "plain"


def measure_webhook(table: Table, small: Path, large: Path, work: Path) -> None:
    plain = write_plain_pods(work)
    runs = []
    for _ in range(RUNS):
        with contextlib.ExitStack() as stack:
            bare, of_small, of_large = [start_server(cluster, work, stack) for cluster in (None, small, large)]
            rounds = [cpu_us_per_admission(of_large, plain) / cpu_us_per_admission(bare, plain) for _ in range(RUNS)]
            memory = [peak_memory_mib(server.process.pid) for server in (of_small, of_large)]
            runs.append((statistics.median(rounds), *memory))
    ratio, small_mib, large_mib = zip(*runs, strict=True)
    table.row("serve: MiB at 500 nodes", small_mib)
    table.row("serve: MiB", large_mib, MAX_SERVER_MIB)
    table.row("serve: CPU for a plain pod, against no cluster", ratio, MAX_PLAIN_POD_RATIO)


def measure_memory_for_nodes(table: Table, work: Path) -> None:
    """The program's own memory cancels out, so any profile will do."""
    with contextlib.ExitStack() as stack:
        servers = [start_server(generate_realistic(work, nodes), work, stack) for nodes in (500, 2500)]
        small, large = (peak_memory_mib(server.process.pid) for server in servers)
    table.row("serve: MiB for each 1,000 nodes", [(large - small) / 2], MAX_MIB_FOR_1000_NODES)


def measure_all(table: Table, work: Path) -> None:
    generate("manifests", work, "--count", 200)
    small, large = [generate_realistic(work, nodes) for nodes in (500, 5000)]
    measure_webhook(table, small, large, work)
    measure_commands(table, small, large, work)
    measure_one_namespace(table, work)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", action="store_true")
    measure = measure_memory_for_nodes if parser.parse_args().count else measure_all
    table = Table()
    with tempfile.TemporaryDirectory() as folder:
        measure(table, Path(folder))
    require(not table.missed, f"missed: {'; '.join(table.missed)}")


if __name__ == "__main__":
    main()
