"""Holds each command to at most 15 times the cost on ten times the cluster, in many shapes. Exits 1 if one is not.

It counts instructions, which do not depend on the machine's load. With --time it takes CPU time and peak memory.
"""

import argparse
import copy
import statistics
import tempfile
from collections.abc import Callable
from pathlib import Path

from benches import shapes
from benches.generate import ZONE, Json
from benches.measure import Command, Figures, generate, require
from benches.offline import count_instructions, take_cpu_and_memory
from benches.realistic_cluster import HOSTNAME, write_list
from tests.e2e.testbed.replica import binary_under_test

MAX_GROWTH = 15
# Between them they have every choice of every trait. Instructions are counted for the commands beside each,
# since that takes 20 times as long as to run them.
SHAPES = {
    "workloads=one,budgets=own,apart=zones,volumes=shared": "drain drain-rolling",
    "workloads=one,kind=StatefulSet,budgets=own,apart=hosts,volumes=zonal": "drain lose-nodes room",
    "workloads=mixed,budgets=own,room=low-agents,extras=host-port": "drain drain-each validate",
    "workloads=few,kind=operator,budgets=percent,apart=own,room=placeholders": "drain lose-nodes",
    "kind=StatefulSet,volumes=free-local,extras=autoscalers": "audit explain plan",
    "volumes=free-local,extras=own-sizes": "audit",
    "volumes=lvm,extras=own-sizes": "audit",
    "volumes=selected": "audit drain",
    "kind=StatefulSet,namespaces=many,apart=everywhere,volumes=local,pools=teams": "audit drain-each",
    "kind=StatefulSet,apart=near-agent,volumes=host-path,pools=one,room=full": "audit taint",
    "apart=shared,budgets=shared,extras=quotas": "audit validate drain",
    "namespaces=many,apart=shared-everywhere,volumes=free-zonal": "audit drain",
    "kind=CronJob,namespaces=many,apart=tenants,pools=team-agents,room=full": "lose-zones drain-each",
    "kind=Job,apart=near-shared,room=pending,pools=at-limit,extras=own-sizes": "pending drain",
    "apart=shared-zones,room=full,pools=many": "audit drain drain-rolling",
    "workloads=one,room=full,pools=teams,extras=gpus": "audit lose-zones",
    "room=full,pools=groups,extras=gpus": "lose-zones",
}
DAEMON_SET = (
    "{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: agent-%d}, spec: {selector: {}, template: {spec: {"
    "nodeSelector: {kubernetes.io/os: linux, pool: p%d}, containers: [{image: a, ports: [{hostPort: 9100}]}]}}}}\n"
)

Meter = Callable[[Command, Path], Figures]


def renamed(workload: Json) -> Json:
    """Another workload like it, which has no pods and no claims yet."""
    other = copy.deepcopy(workload)
    other["metadata"]["name"] += "-new"
    return other


def write_commands(shape: shapes.Shape, nodes: int, work: Path) -> dict[str, Command]:
    """Each command, with the files that it reads."""
    cluster = shapes.Cluster(shape, nodes)
    snapshot, manifests, added, few = (work / f"{name}-{nodes}.json" for name in ("cluster", "all", "added", "few"))
    write_list(snapshot, cluster.objects())
    write_list(manifests, cluster.manifests)
    write_list(added, map(renamed, cluster.manifests[::6]))
    write_list(few, cluster.manifests[:3])
    drain = ["drain", "--ignore-daemonsets", "--delete-local-data"]
    arguments: dict[str, Command] = {
        # A pass of `monitor` is an audit, a drain of each node and a loss of each zone.
        "audit": ["audit"],
        "drain": [*drain, f"--selector={ZONE}=a"],
        "drain-each": [*drain, "--each"],
        "drain-rolling": [*drain, "--rolling"],
        "lose-zones": ["what-if", f"--lose-each={ZONE}"],
        "lose-nodes": ["what-if", f"--lose-each={HOSTNAME}"],
        "taint": ["what-if", f"--nodes={ZONE}=a", "--taint=repair:NoSchedule"],
    }
    if cluster.manifests:
        arguments["validate"] = ["validate", manifests]
        arguments["explain"] = ["explain", added]
        # To count the room takes a look at each node, so the job is as large as the objects times the nodes.
        arguments["room"] = ["explain", "--room", few]
        arguments["plan"] = ["plan", manifests, added]
    if cluster.has("room", "pending"):
        arguments["pending"] = ["explain", "--pending", "--all-namespaces"]
    return {name: [binary_under_test(), *own, "--cluster", snapshot] for name, own in arguments.items()}


def write_manifests(count: int, work: Path) -> Command:
    """With no cluster. A fifth are DaemonSets that all want one host port, each on a pool of its own."""
    out = work / f"manifests-{count}"
    generate("manifests", out, "--count", count * 4 // 5)
    for number in range(count // 5):
        (out / "manifests" / f"agent-{number}.yaml").write_text(DAEMON_SET % (number, number))
    return [binary_under_test(), "validate", out / "manifests", "-o", "json"]


def holds(name: str, small: Command, large: Command, meter: Meter, runs: int, work: Path) -> bool:
    pairs = [(meter(small, work), meter(large, work)) for _ in range(runs)]
    columns, worst = [], 0.0
    for unit in pairs[0][0]:
        ratios = [many[unit] / few[unit] for few, many in pairs]
        worst = max(worst, statistics.median(ratios))
        spread = f" ({min(ratios):.1f} to {max(ratios):.1f})" if runs > 1 else ""
        columns.append(f"{pairs[0][1][unit]:9.2f} {unit} {statistics.median(ratios):5.1f}x{spread}")
    print(f"  {name:14}{''.join(columns)}{'  MISSED' if worst > MAX_GROWTH else ''}", flush=True)
    return worst <= MAX_GROWTH


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shape", action="append", type=shapes.parse, help="such as workloads=one,budgets=own")
    parser.add_argument("--seeds", type=int, nargs=2, metavar=("FROM", "TO"), help="search the shapes of these seeds")
    parser.add_argument("--command", action="append", help="only this one, such as audit or drain-each")
    parser.add_argument("--nodes", type=int, default=40, help="of the smaller cluster (default %(default)s)")
    parser.add_argument("--time", action="store_true")
    parser.add_argument("--runs", type=int, default=1)
    args = parser.parse_args()
    meter = take_cpu_and_memory if args.time else count_instructions
    chosen = (args.shape or []) + [shapes.seeded(seed) for seed in range(*args.seeds or [0])]
    missed = 0
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        if not chosen:
            print("manifests alone")
            few, many = (write_manifests(10 * nodes, work) for nodes in (args.nodes, 10 * args.nodes))
            missed += not holds("validate", few, many, meter, args.runs, work)
        usual = [(shapes.parse(text), None if args.time else names.split()) for text, names in SHAPES.items()]
        for shape, names in [(shape, None) for shape in chosen] or usual:
            print(shapes.describe(shape) or "the plain shape", flush=True)
            small, large = (write_commands(shape, nodes, work) for nodes in (args.nodes, 10 * args.nodes))
            for name in small:
                if name in (args.command or names or small):
                    missed += not holds(name, small[name], large[name], meter, args.runs, work)
    require(not missed, f"{missed} cost over {MAX_GROWTH} times as much on ten times the input")


if __name__ == "__main__":
    main()
