"""`berth plan` on the realistic cluster, against only loading it. Exits 1 if a plan is wrong or a target is missed."""

import argparse
import json
import shlex
import subprocess
import tempfile
from pathlib import Path

from benches.measure import Command, Figures, Table, require, require_programs
from benches.plan_inputs import Change, Cluster, Workload, add_label, add_taint, change_family
from benches.realistic import MAX_COMMAND_MIB, RUNS, commands, cost_of, ratios
from tests.e2e.testbed.replica import binary_under_test

MAX_TIMES_LOADING = {"ten-objects": 2, "pools-labelled": 5, "pools-tainted": 5, "pools-new-family": 5}


def plan_command(folder: Path, cluster: Path) -> Command:
    paths: Command = [folder / "after", "--base", folder / "before", "--cluster", cluster]
    return [binary_under_test(), "plan", *paths, "--no-project", "--output=json"]


def check_plan(name: str, change: Change, command: Command, report: Path) -> None:
    """A plan that is fast because it overlooks something must not pass."""
    with open(report, "wb") as out:
        code = subprocess.run(command, stdout=out, check=False).returncode
    expected_code = 1 if change.harmed else 0
    require(code == expected_code, f"{name}: the plan exited {code}, not {expected_code}")
    plan = json.loads(report.read_text())

    changed = len(plan["changes"])
    require(changed == change.changed_objects, f"{name}: {changed} objects change, not {change.changed_objects}")
    replaced = sum(pool["replacesNodes"] for pool in plan["pools"])
    require(replaced == change.replaced_nodes, f"{name}: {replaced} nodes are replaced, not {change.replaced_nodes}")

    harmed = set()
    for entry in plan["workloads"]:
        workload = Workload(*(entry["object"][key] for key in Workload._fields))
        if workload.kind != "Job":
            harmed.add((workload, entry["outcome"]))
    expected = set(change.harmed.items())
    for fault, entries in (("lacks", expected - harmed), ("wrongly lists", harmed - expected)):
        require(not entries, f"{name}: the plan {fault} {len(entries)} workloads, such as {sorted(entries)[:3]}")


def checked_commands(work: Path, nodes: int) -> dict[str, Command]:
    """Writes the inputs, and gives the command of each plan once its answer has been checked."""
    path = work / "cluster.json"
    cluster = Cluster(path, nodes)
    changes = {
        "ten-objects": cluster.ten_objects(),
        "pools-labelled": cluster.every_pool(add_label),
        "pools-tainted": cluster.every_pool(add_taint, strands_all=True),
        "pools-new-family": cluster.every_pool(change_family),
    }
    print(f"{nodes} nodes, {len(cluster.pools)} pools, {cluster.pods_by_namespace.total()} running pods", flush=True)
    each = {"loading": commands(path, manifests=work)["loading"]}
    for name, change in changes.items():
        change.write(work / name)
        each[name] = plan_command(work / name, path)
    (work / "commands").write_text("".join(f"{shlex.join(map(str, command))}\n" for command in each.values()))
    for name, change in changes.items():
        check_plan(name, change, each[name], work / name / "plan.json")
    return each


def measure(work: Path, nodes: int, runs: int) -> None:
    each = checked_commands(work, nodes)
    costs: dict[str, list[Figures]] = {name: [] for name in each}
    # The commands take turns, so that a slow minute meets them all.
    for name in list(each) * runs:
        costs[name].append(cost_of(each[name], work))

    table = Table()
    for name, own in costs.items():
        table.row(f"{name}: seconds", [run["seconds"] for run in own])
        if name != "loading":
            table.row(f"{name}: times the loading", ratios(own, costs["loading"]), MAX_TIMES_LOADING[name])
        table.row(f"{name}: MiB", [run["mib"] for run in own], MAX_COMMAND_MIB)
    require(not table.missed, f"missed: {'; '.join(table.missed)}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="benches/run plan", description=__doc__)
    parser.add_argument("--nodes", type=int, default=5000, help="60 or more (default %(default)s)")
    parser.add_argument("--runs", type=int, default=RUNS, help="of each command (default %(default)s)")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="a new folder for the inputs, commands and plans")
    args = parser.parse_args()
    if args.nodes < 60:
        parser.error("fewer than 60 nodes do not fill every pool and zone")
    if args.runs < 1:
        parser.error("--runs must be 1 or more")
    require_programs(["time"])
    if args.keep:
        # Manifests that are left from another size would become part of the changes.
        require(not args.keep.exists(), f"{args.keep} exists already")
        args.keep.mkdir(parents=True)
        measure(args.keep.resolve(), args.nodes, args.runs)
    else:
        with tempfile.TemporaryDirectory() as folder:
            measure(Path(folder), args.nodes, args.runs)


if __name__ == "__main__":
    main()
