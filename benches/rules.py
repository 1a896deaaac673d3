"""What ten custom rules add to a review at 5,000 nodes. Exits 1 if that is more than a third of its CPU."""

import contextlib
import json
import statistics
import tempfile
from pathlib import Path

from benches.generate import POOL, Json
from benches.measure import cpu_us_per_admission, generate, require, start_server, write_load_file_for_cluster

NODES = 5000
MAX_RATIO = 4 / 3
ROUNDS = 9
# None has a `match`, so each is asked of every review.
CONDITIONS = (
    "'on-demand' in reach.capacityTypes",
    "size(reach.values('topology.kubernetes.io/zone')) >= 1",
    "workload.maxReplicas < 2 || size(workload.budgets) > 0",
    "workload.maxReplicas < 2 || 'topology.kubernetes.io/zone' in pod.spreadKeys",
    "workload.maxReplicas <= 200",
    "pod.priorityClassName in ['', 'batch', 'standard', 'high']",
    "pod.runtimeClassName in ['', 'gvisor']",
    "pod.nodeSelector.all(key, key != 'kubernetes.io/hostname')",
    # Its argument differs from review to review, so its result is never remembered.
    "'app.kubernetes.io/name' in pod.labels",
    f"!('memory' in pod.requests) || pod.requests.memory <= quantity('56Gi') || 'large' in reach.values('{POOL}')",
)


def write_policy(path: Path) -> Path:
    rules: list[Json] = [
        {"id": f"rule-{number}", "require": condition, "message": "It breaks a rule of the company."}
        for number, condition in enumerate(CONDITIONS)
    ]
    path.write_text(json.dumps({"apiVersion": "berth/v1", "kind": "Policy", "spec": {"customRules": rules}}))
    return path


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        work = Path(folder)
        generate("cluster", work, "--nodes", NODES, "--pods", 30 * NODES)
        plain = start_server(work / "cluster.json", work, stack)
        ruled = start_server(work / "cluster.json", work, stack, f"--policy={write_policy(work / 'rules.json')}")
        load_file = write_load_file_for_cluster(work)
        rounds = [[cpu_us_per_admission(server, load_file) for server in (plain, ruled)] for _ in range(ROUNDS)]
    without, with_rules = (statistics.median(of_server) for of_server in zip(*rounds, strict=True))
    ratio = with_rules / without
    print(f"CPU for a review: {without:.0f} us without custom rules, {with_rules:.0f} us with ten ({ratio:.2f}x)")
    require(ratio <= MAX_RATIO, "the rules add more than a third")


if __name__ == "__main__":
    main()
