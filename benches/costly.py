"""What the costliest objects take at the webhook, and what they do to plain pods meanwhile."""

import argparse
import contextlib
import itertools
import json
import multiprocessing
import statistics
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from benches.measure import HERE, cpu_seconds, current_memory_mib, peak_memory_mib, require, send_load
from tests.e2e.testbed.control_plane import free_port
from tests.e2e.testbed.replica import Replica, binary_under_test

MAX_CPU_MS = 250
MAX_MIB = 64
MAX_P99_RATIO = 20
SENDERS = 4
SMALL_BODY_BYTES = 64 * 1024
ROUNDS = 3
# With everything switched on, a review has the most to do.
POLICY = {
    "apiVersion": "berth/v1",
    "kind": "Policy",
    "spec": {
        "defaultNodeSelector": "kubernetes.io/os=linux",
        "workloadKinds": [{"group": "example.com", "kind": "Fleet", "podTemplates": ["spec.ships[].template"]}],
        "mutations": {"avoid-control-plane": True, "rewrite-deprecated-labels": True},
    },
}
PLAIN_POD = {
    "metadata": {"name": "plain", "namespace": "team-1", "labels": {"app": "plain"}},
    "spec": {"containers": [{"name": "app", "resources": {"requests": {"cpu": "250m", "memory": "512Mi"}}}]},
}


@dataclass(frozen=True)
class Cost:
    review: str
    cpu_ms: float
    # How far the server's peak has risen above its size at rest, this review and all before it taken together.
    growth_mib: float
    is_limited: bool


def write_reviews(folder: Path, mixed: int) -> list[Path]:
    folder.mkdir(exist_ok=True)
    if not any(folder.iterdir()):
        cargo = ["cargo", "run", "--quiet", "--locked", "--features=internals", "--example=costly_reviews"]
        subprocess.run([*cargo, folder, str(mixed)], check=True)
    return sorted(folder.iterdir())


@contextlib.contextmanager
def serving(cluster: Path, policies: Sequence[Path], log: Path) -> Iterator[Replica]:
    port = free_port()
    flags = [f"--listen=127.0.0.1:{port}", f"--cluster={cluster}", *(f"--policy={policy}" for policy in policies)]
    server = Replica([binary_under_test(), "serve", *flags], port, log)
    try:
        server.wait_ready()
        yield server
    finally:
        server.kill()


def post(server: Replica, route: str, body: bytes) -> tuple[int, bytes]:
    with contextlib.closing(server.connect()) as connection:
        connection.request("POST", route, body)
        reply = connection.getresponse()
        return reply.status, reply.read()


def measure_each(server: Replica, reviews: Sequence[Path]) -> list[Cost]:
    pid = server.process.pid
    # Resets the peak, which loading the cluster has set.
    Path(f"/proc/{pid}/clear_refs").write_text("5")
    at_rest = current_memory_mib(pid)
    costs = []
    for review, route in itertools.product(reviews, ("/validate", "/mutate")):
        body = review.read_bytes()
        cpu_before = cpu_seconds(pid)
        status, answer = post(server, route, body)
        require(status == 200, f"{review.name} got no verdict at {route}: {answer[:200]!r}")
        cpu_ms = (cpu_seconds(pid) - cpu_before) * 1000
        costs.append(Cost(f"{route}: {review.name}", cpu_ms, peak_memory_mib(pid) - at_rest, b"limit of" in answer))
    return costs


def report_costs(costs: Sequence[Cost], title: str) -> bool:
    slowest = sorted(costs, key=lambda cost: -cost.cpu_ms)
    largest = max(costs, key=lambda cost: cost.growth_mib)
    median = statistics.median(cost.cpu_ms for cost in costs)
    limited = sum(cost.is_limited for cost in costs)
    print(f"{title}: {len(costs)} reviews, {limited} past a limit, median {median:.0f} ms of CPU")
    for cost in slowest[:3]:
        print(f"  {cost.cpu_ms:4.0f} ms   {cost.review}")
    print(f"  {largest.growth_mib:4.0f} MiB  {largest.review}")
    return slowest[0].cpu_ms <= MAX_CPU_MS and largest.growth_mib <= MAX_MIB


def send_forever(server: Replica, reviews: Sequence[Path]) -> None:
    """Over one kept-alive connection, as an API server sends."""
    connection = server.connect()
    for review in itertools.cycle(reviews):
        connection.request("POST", "/validate", review.read_bytes())
        connection.getresponse().read()


@contextlib.contextmanager
def streaming(server: Replica, reviews: Sequence[Path]) -> Iterator[None]:
    forking = multiprocessing.get_context("fork")
    senders = [forking.Process(target=send_forever, args=(server, reviews[at::SENDERS])) for at in range(SENDERS)]
    for sender in senders:
        sender.start()
    try:
        yield
        require(all(sender.is_alive() for sender in senders), "a stream of costly reviews broke off")
    finally:
        for sender in senders:
            sender.kill()
            sender.join()


def measure_plain_pods(server: Replica, streams: dict[str, list[Path]], work: Path) -> bool:
    request = {"uid": "plain", "kind": {"version": "v1", "kind": "Pod"}, "operation": "CREATE", "object": PLAIN_POD}
    review = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request}
    load_file = work / "load"
    load_file.write_text(f"plain true {json.dumps(review)}\n")

    def p99_us() -> float:
        return statistics.median(send_load(server.port, load_file, 1, seconds=5).p99_us for _ in range(ROUNDS))

    at_rest = p99_us()
    print(f"plain pods: p99 {at_rest:.0f} us at rest")
    ratios = []
    for name, reviews in streams.items():
        with streaming(server, reviews):
            ratios.append(p99_us() / at_rest)
        print(f"  {ratios[-1]:.1f} times that while {SENDERS} connections send {name}")
    return max(ratios) <= MAX_P99_RATIO


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cluster", type=Path, required=True, help="a snapshot; docs/performance.md says of what")
    parser.add_argument("--mixed", type=int, default=150, help="how many objects mix ingredients by chance")
    parser.add_argument("--reviews", type=Path, help="a folder that keeps the generated reviews for the next run")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        reviews = write_reviews(args.reviews or work / "reviews", args.mixed)
        policy = work / "policy.json"
        policy.write_text(json.dumps(POLICY))
        with serving(args.cluster, [HERE.parent / "policies/strict.yaml", policy], work / "log") as server:
            holds = report_costs(measure_each(server, reviews), "strict policy")
        with serving(args.cluster, [policy], work / "log") as server:
            costs = measure_each(server, reviews)
            holds &= report_costs(costs, "default policy")
            slow = {cost.review.removeprefix("/validate: ") for cost in costs if cost.cpu_ms >= 10}
            small = [path for path in reviews if path.name in slow and path.stat().st_size <= SMALL_BODY_BYTES]
            holds &= measure_plain_pods(server, {"all of them": reviews, "the slow ones of under 64 KiB": small}, work)
    require(holds, f"missed a target: {MAX_CPU_MS} ms, {MAX_MIB} MiB or {MAX_P99_RATIO} times the p99")


if __name__ == "__main__":
    main()
