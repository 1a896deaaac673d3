"""How cost grows with nodes and with manifests, and how long large clusters take to load and to drain."""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from control_plane import free_port
from installation import BERTH, Replica
from measure import POLICY, cpu_seconds, generate, load, write_load


def seconds(*args: object) -> float:
    started = time.monotonic()
    run = subprocess.run([BERTH, *map(str, args)], stdout=subprocess.DEVNULL, check=False)
    if run.returncode not in (0, 1):
        sys.exit(f"berth {args} exited {run.returncode}")
    return time.monotonic() - started


def admissions(work: Path) -> None:
    script_input, servers = write_load(work), {}
    try:
        for nodes in (500, 5000):
            generate("cluster", work / str(nodes), "--nodes", nodes, "--pods", 30 * nodes)
            port = free_port()
            flags = [f"--listen=127.0.0.1:{port}", f"--policy={POLICY}", f"--cluster={work}/{nodes}/cluster.json"]
            servers[nodes] = Replica([BERTH, "serve", *flags], port, work / f"{nodes}.log")
            servers[nodes].wait_ready()
        costs: dict[int, list[float]] = {nodes: [] for nodes in servers}
        for nodes, server in 5 * list(servers.items()):
            before = cpu_seconds(server.process.pid)
            answers = load(server.port, script_input, 16, 2)["good"]
            costs[nodes].append((cpu_seconds(server.process.pid) - before) * 1e6 / answers)
    finally:
        for server in servers.values():
            server.kill()
    small, large = map(statistics.median, costs.values())
    print(f"CPU per admission: {small:.0f} us at 500 nodes, {large:.0f} us at 5,000 ({large / small - 1:+.0%})")


def drains(work: Path) -> None:
    snapshot = work / "snapshot.json"
    with open(snapshot, "w") as out:
        subprocess.run([BERTH, "snapshot", "--cluster", work / "5000/cluster.json"], stdout=out, check=True)
    node = json.loads(snapshot.read_text().split("\n", 50)[40].rstrip(","))["metadata"]["name"]
    drain = ["drain", "--cluster", snapshot, "--ignore-daemonsets"]
    loading = min(seconds(*drain, node, "--pod-selector=none") for _ in range(3))
    one = min(seconds(*drain, "-l", "example.com/pool=general,example.com/rack=r1") for _ in range(3))
    single = min(seconds(*drain, node) for _ in range(3))
    print(f"snapshot of 5,000 nodes: {snapshot.stat().st_size / 1e6:.0f} MB, loaded in {loading:.2f} s")
    print(
        f"drain, loading included: one node {single:.2f} s, one rack {one:.2f} s, --each {seconds(*drain, '--each'):.1f} s"
    )
    print(f"audit, loading included: {seconds('audit', '--cluster', snapshot):.1f} s")


def manifests(work: Path) -> None:
    """A fifth are DaemonSets that all want one host port, each on a pool of its own."""
    daemon = (
        "{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: agent-%d}, spec: {selector: {}, template: {spec: {"
        "nodeSelector: {kubernetes.io/os: linux, pool: p%d}, containers: [{image: a, ports: [{hostPort: 9100}]}]}}}}\n"
    )
    times = []
    for count in (5000, 50_000):
        folder = work / f"manifests-{count}"
        generate("manifests", folder, "--count", count * 4 // 5)
        for number in range(count // 5):
            (folder / "manifests" / f"agent-{number}.yaml").write_text(daemon % (number, number))
        times.append(min(seconds("validate", folder / "manifests", "-o", "json") for _ in range(3)))
    print(f"validate: 5,000 manifests {times[0]:.2f} s, 50,000 {times[1]:.2f} s ({times[1] / times[0]:.1f} times)")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        for benchmark in (admissions, drains, manifests):
            benchmark(Path(temporary))
