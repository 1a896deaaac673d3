"""What the costliest objects take at the webhook, and what they do to plain pods meanwhile. Exits 1 above a target.

COSTLY_REVIEWS names the build of costly_reviews.rs. With --count it reads no clock: on a smaller cluster, each review
must get its verdict and keep to its memory.
"""

import argparse
import contextlib
import functools
import itertools
import json
import multiprocessing
import os
import statistics
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from benches import gpu_reviews, plan_inputs, rules
from benches.generate import Json, compact
from benches.gpu_cluster import Gpus
from benches.measure import (
    HERE,
    Command,
    Table,
    cpu_seconds,
    current_memory_mib,
    peak_memory_mib,
    require,
    send_load,
)
from benches.realistic_cluster import write_list
from tests.e2e.testbed.control_plane import free_port
from tests.e2e.testbed.replica import Replica, binary_under_test

MAX_CPU_MS = 250
MAX_MIB = 64
MAX_P99_RATIO = 20
SENDERS = 4
SMALL_BODY_BYTES = 64 * 1024
ROUNDS = 3
QUADRATIC_CONDITIONS = (
    "pod.tolerations.all(one, pod.tolerations.exists(other, other.key != one.key) || true)",
    "pod.nodeAffinityKeys.all(key, size(reach.values(key)) >= 0 && pod.labels.all(label, label != key))",
)
# With everything switched on, a review has the most to do.
POLICY = {
    "apiVersion": "berth/v1",
    "kind": "Policy",
    "spec": {
        "defaultNodeSelector": "kubernetes.io/os=linux",
        "workloadKinds": [{"group": "example.com", "kind": "Fleet", "podTemplates": ["spec.ships[].template"]}],
        "mutations": {"avoid-control-plane": True, "rewrite-deprecated-labels": True, "node-groups": True},
        "podDefaults": [{"tolerations": [{"key": "spot", "operator": "Exists"}], "spreadOver": ["zone"]}],
        "customRules": [
            {"id": f"rule-{number}", "require": condition, "message": "It breaks a rule."}
            for number, condition in enumerate([*rules.CONDITIONS, *QUADRATIC_CONDITIONS])
        ],
        "nodeGroups": [
            {"name": "linux", "selector": "kubernetes.io/os=linux", "require": [{"namespaces": ["team-0"]}]},
            {"name": "spot", "selector": "karpenter.sh/capacity-type=spot", "forbid": [{"hasClaims": True}]},
            *({"name": f"t{n}", "selector": f"t={n}", "taints": [f"t={n}"], "allow": []} for n in range(20)),
        ],
    },
}
PLAIN_POD = {
    "metadata": {"name": "plain", "namespace": "team-1", "labels": {"app": "plain"}},
    "spec": {"containers": [{"name": "app", "resources": {"requests": {"cpu": "250m", "memory": "512Mi"}}}]},
}


Request = tuple[str, Path]
Cases = dict[Path, gpu_reviews.Case]


def write_reviews(folder: Path, mixed: int) -> list[Path]:
    folder.mkdir()
    subprocess.run([os.environ["COSTLY_REVIEWS"], folder, str(mixed)], check=True)
    return sorted(folder.iterdir())


@contextlib.contextmanager
def serving(flags: Sequence[str], work: Path, prefix: Command | None = None) -> Iterator[Replica]:
    port = free_port()
    command = [binary_under_test(), "serve", f"--listen=127.0.0.1:{port}", "--shutdown-grace-seconds=0", *flags]
    server = Replica([*map(str, prefix or []), *command], port, work / "log")
    try:
        server.wait_ready()
        yield server
    finally:
        server.kill()


def post(server: Replica, request: Request) -> bytes:
    route, review = request
    with contextlib.closing(server.connect()) as connection:
        # On a busy machine, the server itself is the one to give up.
        connection.timeout = 60
        connection.request("POST", route, review.read_bytes())
        reply = connection.getresponse()
        answer = reply.read()
    require(reply.status == 200, f"{review.name} got no verdict at {route}: {answer[:200]!r}")
    return answer


def describe(request: Request) -> str:
    route, review = request
    return f"{route}: {review.name}"


def require_answer(request: Request, response: Json, case: gpu_reviews.Case, may_skip: bool) -> None:
    # Each finding has an annotation under its rule's name.
    found = {rule for rule in response.get("auditAnnotations", {}) if not rule.startswith(("rule-", "mutations"))}
    if request[0] == "/mutate":
        is_right = not found
    elif case.must_warn:
        is_right = found == {case.rule} and any(case.rule in warning for warning in response.get("warnings", []))
    else:
        is_right = found <= {case.rule, *(["skipped"] if may_skip else [])}
    require(response["allowed"] and is_right, f"{describe(request)} gets {compact(response)[:600]}")


def requests_for(reviews: Sequence[Path]) -> list[Request]:
    """Only Pods and Namespaces are sent to the mutating webhook."""
    mutable = [review for review in reviews if review.name.split(",")[0] in ("Pod", "controller's Pod", "Namespace")]
    return [("/validate", review) for review in reviews] + [("/mutate", review) for review in mutable]


def check(server: Replica, request: Request, cases: Cases) -> None:
    """Each review must get a verdict, and one of devices the right one."""
    answer = post(server, request)
    if request[1] in cases:
        require_answer(request, json.loads(answer)["response"], cases[request[1]], may_skip=True)


def cpu_ms_of(server: Replica, request: Request) -> float:
    """TLS included."""
    before = cpu_seconds(server.process.pid)
    post(server, request)
    return (cpu_seconds(server.process.pid) - before) * 1000


def peak_growth_mib(server: Replica, action: Callable[[], object]) -> float:
    pid = server.process.pid
    # Resets the peak, which loading the cluster has set.
    Path(f"/proc/{pid}/clear_refs").write_text("5")
    before = current_memory_mib(pid)
    action()
    return peak_memory_mib(pid) - before


def mib_of_each(requests: Sequence[Request], flags: Sequence[str], work: Path) -> dict[Request, float]:
    """Each on a new server, since an old one would reuse what earlier reviews have left with the allocator."""
    growth = {}
    for request in requests:
        with serving(flags, work) as server:
            growth[request] = peak_growth_mib(server, functools.partial(post, server, request))
    return growth


def largest(figures: dict[Request, float], count: int) -> list[Request]:
    return sorted(figures, key=lambda request: -figures[request])[:count]


def report(table: Table, unit: str, figures: dict[Request, float], most: float) -> None:
    for place, request in enumerate(largest(figures, len(figures))):
        if place < 3 or figures[request] > most:
            table.row(f"{unit}, {describe(request)}", [figures[request]], most, digits=0)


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


def measure_plain_pods(table: Table, server: Replica, streams: dict[str, list[Path]], work: Path) -> None:
    request = {"uid": "plain", "kind": {"version": "v1", "kind": "Pod"}, "operation": "CREATE", "object": PLAIN_POD}
    review = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request}
    load_file = work / "load"
    load_file.write_text(f"plain true {json.dumps(review)}\n")

    def p99_us() -> float:
        return statistics.median(send_load(server.port, load_file, 1, seconds=5).p99_us for _ in range(ROUNDS))

    at_rest = p99_us()
    table.row("plain pods: p99 in microseconds, at rest", [at_rest], digits=0)
    for name, reviews in streams.items():
        with streaming(server, reviews):
            table.row(f"times that while {SENDERS} connections send {name}", [p99_us() / at_rest], MAX_P99_RATIO)


def measure_time(table: Table, server: Replica, reviews: list[Path], cases: Cases, work: Path) -> None:
    requests, at_start = requests_for([*reviews, *cases]), current_memory_mib(server.process.pid)
    rounds = [{request: cpu_ms_of(server, request) for request in requests} for _ in range(ROUNDS)]
    # A selector is parsed only the first time, which a median would hide.
    cpu_ms = {it: rounds[0][it] if it[1] in cases else statistics.median(ms[it] for ms in rounds) for it in requests}
    table.row("CPU ms, the median", [statistics.median(cpu_ms.values())], digits=0)
    report(table, "CPU ms", cpu_ms, MAX_CPU_MS)
    table.row("MiB more after all of them", [peak_memory_mib(server.process.pid) - at_start], digits=0)
    slow = [review for review in reviews if cpu_ms["/validate", review] >= 10]
    small = [review for review in slow if review.stat().st_size <= SMALL_BODY_BYTES]
    measure_plain_pods(table, server, {"all of them": reviews, "slow ones of under 64 KiB": small}, work)


def measure(args: argparse.Namespace, work: Path) -> Table:
    cluster, added, claims, policy = (work / f"{name}.json" for name in ("cluster", "gpus", "claims", "policy"))
    nodes = 200 if args.count else 5000
    plan_inputs.Cluster(cluster, nodes)
    Gpus(added, cluster, nodes, max(nodes // 10, 27))
    reviews = write_reviews(work / "reviews", args.mixed)
    templates: dict[int, Json] = {}
    cases = gpu_reviews.write_reviews(list(gpu_reviews.costly_cases()), work / "reviews", templates)
    write_list(claims, templates.values())
    policy.write_text(json.dumps(POLICY))
    policies = [f"--policy={HERE.parent / 'policies/strict.yaml'}"] * args.strict + [f"--policy={policy}"]
    everything = [*policies, *(f"--cluster={path}" for path in (cluster, added, claims))]

    table, requests = Table(), requests_for([*reviews, *cases])
    print(f"{len(requests)} requests", flush=True)
    if not args.count:
        with serving(everything, work) as server:
            measure_time(table, server, reviews, cases, work)
    # A new server for each would take an hour, so one that gives its memory back finds those that take the most.
    with serving(everything, work, ["env", "MALLOC_ARENA_MAX=1", "MALLOC_TRIM_THRESHOLD_=65536"]) as server:
        rough = {it: peak_growth_mib(server, functools.partial(check, server, it, cases)) for it in requests}
    report(table, "MiB", mib_of_each(largest(rough, 12), everything, work), MAX_MIB)
    return table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", action="store_true")
    parser.add_argument("--mixed", type=int, default=150, help="how many objects mix ingredients by chance")
    parser.add_argument("--strict", action="store_true", help="under strict.yaml, where more rules must finish")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        table = measure(args, Path(folder))
    require(not table.missed, f"missed: {'; '.join(table.missed)}")


if __name__ == "__main__":
    main()
