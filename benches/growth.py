"""How cost grows with nodes and with manifests, and how long large clusters take to load and to drain."""

import contextlib
import statistics
import tempfile
from pathlib import Path

from benches.measure import (
    BUSY_CONNECTIONS,
    POLICY,
    Command,
    cpu_seconds,
    generate,
    send_load,
    write_load_file_for_cluster,
)
from benches.offline import Snapshot, seconds_to_run
from tests.e2e.testbed.control_plane import free_port
from tests.e2e.testbed.replica import Replica, binary_under_test

PODS_PER_NODE = 30
DAEMON_SET = (
    "{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: agent-%d}, spec: {selector: {}, template: {spec: {"
    "nodeSelector: {kubernetes.io/os: linux, pool: p%d}, containers: [{image: a, ports: [{hostPort: 9100}]}]}}}}\n"
)


def best_of_three(command: Command) -> float:
    return min(seconds_to_run(command) for _ in range(3))


def generate_cluster(work: Path, nodes: int) -> Path:
    folder = work / str(nodes)
    generate("cluster", folder, "--nodes", nodes, "--pods", PODS_PER_NODE * nodes)
    return folder / "cluster.json"


def start_server(cluster: Path, stack: contextlib.ExitStack, *more_flags: str) -> Replica:
    port = free_port()
    flags = [f"--listen=127.0.0.1:{port}", f"--policy={POLICY}", f"--cluster={cluster}", *more_flags]
    server = Replica([binary_under_test(), "serve", *flags], port, cluster.with_name(f"berth-{port}.log"))
    stack.callback(server.kill)
    server.wait_ready()
    return server


def cpu_us_per_admission(server: Replica, load_file: Path, route: str = "/validate") -> float:
    cpu_before = cpu_seconds(server.process.pid)
    load = send_load(server.port, load_file, BUSY_CONNECTIONS, seconds=2, path=route)
    cpu = cpu_seconds(server.process.pid) - cpu_before
    return cpu * 1e6 / load.answers


def measure_admissions(work: Path, small_cluster: Path, large_cluster: Path) -> None:
    load_file = write_load_file_for_cluster(work)
    small_costs = []
    large_costs = []
    with contextlib.ExitStack() as stack:
        small_server = start_server(small_cluster, stack)
        large_server = start_server(large_cluster, stack)
        for _ in range(5):
            small_costs.append(cpu_us_per_admission(small_server, load_file))
            large_costs.append(cpu_us_per_admission(large_server, load_file))
    small = statistics.median(small_costs)
    large = statistics.median(large_costs)
    print(f"CPU per admission: {small:.0f} us at 500 nodes, {large:.0f} us at 5,000 ({large / small - 1:+.0%})")


def measure_snapshot(work: Path, large_cluster: Path) -> None:
    snapshot = Snapshot(binary_under_test(), large_cluster, work / "snapshot.json")
    node = snapshot.some_node()
    loading = best_of_three(snapshot.load_only(node))
    one_rack = best_of_three(snapshot.drain("-l", "example.com/pool=general,example.com/rack=r1"))
    one_node = best_of_three(snapshot.drain(node))
    each_node = seconds_to_run(snapshot.drain("--each"))
    audit = seconds_to_run(snapshot.audit())
    print(f"snapshot of 5,000 nodes: {snapshot.path.stat().st_size / 1e6:.0f} MB, loaded in {loading:.2f} s")
    print(f"drain, loading included: one node {one_node:.2f} s, one rack {one_rack:.2f} s, --each {each_node:.1f} s")
    print(f"audit, loading included: {audit:.1f} s")


def seconds_to_validate(work: Path, count: int) -> float:
    """A fifth of the manifests are DaemonSets that all want one host port, each on a pool of its own."""
    out = work / f"manifests-{count}"
    generate("manifests", out, "--count", count * 4 // 5)
    folder = out / "manifests"
    for number in range(count // 5):
        (folder / f"agent-{number}.yaml").write_text(DAEMON_SET % (number, number))
    return best_of_three([binary_under_test(), "validate", folder, "-o", "json"])


def measure_manifests(work: Path) -> None:
    few = seconds_to_validate(work, 5000)
    many = seconds_to_validate(work, 50_000)
    print(f"validate: 5,000 manifests {few:.2f} s, 50,000 {many:.2f} s ({many / few:.1f} times)")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        small_cluster = generate_cluster(work, 500)
        large_cluster = generate_cluster(work, 5000)
        measure_admissions(work, small_cluster, large_cluster)
        measure_snapshot(work, large_cluster)
        measure_manifests(work)


if __name__ == "__main__":
    main()
