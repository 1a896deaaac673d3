"""The realistic cluster with nodes of eight GPUs. Exits 1 if an answer is wrong or a target is missed."""

import argparse
import contextlib
import json
import tempfile
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from benches.costly import MAX_CPU_MS, Request, describe, post, requests_for, require_answer, serving
from benches.generate import ZONE, ZONES, Json
from benches.gpu_cluster import GPUS_PER_NODE, MODELS, NAMESPACES, Gpus, Host
from benches.gpu_reviews import NO_MATCHING_NODE, ordinary_cases, write_reviews
from benches.measure import (
    Command,
    Figures,
    Table,
    cpu_seconds,
    cpu_us_per_admission,
    generate_realistic,
    peak_memory_mib,
    require,
    require_programs,
    start_server,
)
from benches.offline import time_validation
from benches.realistic import (
    MAX_COMMAND_MIB,
    MAX_SERVER_MIB,
    MAX_TIMES_LOADING,
    commands,
    cost_of,
    ratios,
    write_plain_pods,
)
from benches.realistic_cluster import write_list
from tests.e2e.testbed.replica import Replica, binary_under_test

MAX_SERVER_MIB_WITH_GPUS = 175
# A process's CPU time moves in steps of 10 ms, which is more than an ordinary review should take.
ORDINARY_POSTS = 20


def check(table: Table, holds: bool, fault: str) -> None:
    """The run goes on, so that one wrong answer does not hide the figures."""
    if not holds:
        print(f"WRONG: {fault}", flush=True)
        table.missed.append(fault.partition(" gets ")[0])


def mean_cpu_ms(server: Replica, request: Request) -> float:
    before = cpu_seconds(server.process.pid)
    for _ in range(ORDINARY_POSTS):
        post(server, request)
    return (cpu_seconds(server.process.pid) - before) * 1000 / ORDINARY_POSTS


def measure_reviews(table: Table, gpus: Gpus, cluster: Path, added: Path, work: Path) -> None:
    templates: dict[int, Json] = {}
    cases = write_reviews(ordinary_cases(gpus), work, templates)
    write_list(work / "templates.json", templates.values())
    with serving([f"--cluster={path}" for path in (cluster, added, work / "templates.json")], work) as server:
        for request in requests_for(list(cases)):
            require_answer(request, json.loads(post(server, request))["response"], cases[request[1]], may_skip=False)
            table.row(f"CPU ms, {describe(request)}", [mean_cpu_ms(server, request)], MAX_CPU_MS, digits=2)


def measure_memory(table: Table, cluster: Path, added: Path, work: Path) -> None:
    """One run each, since the peak hardly varies."""
    plain = write_plain_pods(work)
    sides = [("without", [], MAX_SERVER_MIB), ("with", [f"--cluster={added}"], MAX_SERVER_MIB_WITH_GPUS)]
    for side, flags, most in sides:
        with contextlib.ExitStack() as stack:
            server = start_server(cluster, work, stack, *flags)
            cpu_us_per_admission(server, plain)
            table.row(f"serve: MiB {side} the GPUs", [peak_memory_mib(server.process.pid)], most)


def check_drain(table: Table, report: Json, hosts: list[Host]) -> None:
    drained, *others = hosts
    room = Counter({host.name: host.room() for host in others if host.model == drained.model})
    moved = [pod for pod in report["pods"] if pod["namespace"] in NAMESPACES]
    placed = Counter(pod["placedOn"] for pod in moved if not pod["unknown"])
    is_right = placed.total() == drained.pods() and placed <= room
    check(table, is_right, f"the drain gets {dict(placed)} as places for {drained.pods()} pods")


def check_loss(table: Table, report: Json, hosts: list[Host]) -> None:
    for model in MODELS:
        lost = sum(host.pods() for host in hosts if host.model == model and host.zone == ZONES[0])
        room = sum(host.room() for host in hosts if host.model == model and host.zone != ZONES[0])
        own = [it for it in report["scenarios"][0]["workloads"] if it["object"]["name"].startswith(f"{model.name}-")]
        found = {key: sum(it[key] for it in own) for key in ("replaced", "stranded", "uncertain")}
        expected = {"replaced": min(lost, room), "stranded": max(lost - room, 0), "uncertain": 0}
        check(table, found == expected, f"the loss of {model.name} nodes gets {found}, not {expected}")


def check_audit(table: Table, report: Json, _: list[Host]) -> None:
    found = [(finding["rule"], finding["object"]["name"]) for finding in report["findings"]]
    check(table, found == [(NO_MATCHING_NODE, "unmatched")], f"the audit gets {len(found)} findings: {found[:5]}")


class Question(NamedTuple):
    arguments: Command
    exits_1: bool
    check: Callable[[Table, Json, list[Host]], None]
    # The realistic benchmark's command whose target it has.
    like: str


def measure_commands(table: Table, hosts: list[Host], cluster: Path, added: Path, runs: int, work: Path) -> None:
    drain: Command = ["drain", hosts[0].name, "--ignore-daemonsets"]
    lose: Command = ["what-if", "--lose", f"--selector={ZONE}={ZONES[0]}"]
    questions = {
        "drain of a GPU node": Question(drain, False, check_drain, "drain of a zone"),
        "what-if --lose of a zone": Question(lose, True, check_loss, "what-if over the zones"),
        "audit": Question(["audit"], False, check_audit, "audit"),
    }
    loading: list[Figures] = []
    costs: dict[str, list[Figures]] = {name: [] for name in questions}
    # The commands take turns, so that a slow minute meets them all.
    for run in range(runs):
        loading.append(cost_of([*commands(cluster, manifests=work)["loading"], "--cluster", added], work))
        for name, question in questions.items():
            command = [binary_under_test(), *question.arguments, "--cluster", cluster, "--cluster", added, "-ojson"]
            done = time_validation(command, work, question.exits_1)
            costs[name].append({"seconds": done.figures["wall_ms"] / 1000, "mib": done.figures["peak_rss_mib"]})
            if run == 0:
                question.check(table, json.loads(done.report), hosts)
    table.row("loading: seconds", [run["seconds"] for run in loading])
    for name, own in costs.items():
        table.row(f"{name}: seconds", [run["seconds"] for run in own])
        table.row(f"{name}: times the loading", ratios(own, loading), MAX_TIMES_LOADING[questions[name].like])
        table.row(f"{name}: MiB", [run["mib"] for run in own], MAX_COMMAND_MIB)


def measure(work: Path, nodes: int, gpu_nodes: int, runs: int) -> None:
    cluster, added = generate_realistic(work, nodes), work / "gpus.json"
    gpus = Gpus(added, cluster, nodes, gpu_nodes)
    taken = sum(host.taken for host in gpus.hosts)
    print(f"{nodes} nodes, and {gpu_nodes} with {gpu_nodes * GPUS_PER_NODE} GPUs, {taken} of them taken", flush=True)
    table = Table()
    measure_memory(table, cluster, added, work)
    measure_reviews(table, gpus, cluster, added, work)
    measure_commands(table, gpus.hosts, cluster, added, runs, work)
    require(not table.missed, f"missed or wrong: {'; '.join(table.missed)}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="benches/run devices", description=__doc__)
    parser.add_argument("--nodes", type=int, default=5000, help="without GPUs, 60 or more (default %(default)s)")
    parser.add_argument("--gpu-nodes", type=int, default=500, help="27 or more (default %(default)s)")
    parser.add_argument("--runs", type=int, default=1, help="of each command (default %(default)s)")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="a new folder for the inputs")
    args = parser.parse_args()
    if args.nodes < 60 or args.gpu_nodes < 27:
        parser.error("fewer than 60 nodes, or 27 with GPUs, do not fill every pool and zone")
    if args.runs < 1:
        parser.error("--runs must be 1 or more")
    require_programs(["time", "wrk"])
    if args.keep:
        require(not args.keep.exists(), f"{args.keep} exists already")
        args.keep.mkdir(parents=True)
        measure(args.keep.resolve(), args.nodes, args.gpu_nodes, args.runs)
    else:
        with tempfile.TemporaryDirectory() as folder:
            measure(Path(folder), args.nodes, args.gpu_nodes, args.runs)


if __name__ == "__main__":
    main()
