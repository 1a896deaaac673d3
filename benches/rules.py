"""What ten custom rules add to a review at 5,000 nodes. Exits 1 if that is more than a third of its CPU."""

import contextlib
import json
import statistics
import tempfile
from collections.abc import Sequence
from pathlib import Path

from benches.generate import POOL, Json
from benches.measure import cpu_us_per_admission, generate, require, start_server, write_load_file_for_cluster

NODES = 5000
MAX_RATIO = 4 / 3
ROUNDS = 9
# Those of examples/company.yaml. Here none has a `match`, so each is asked of every review.
CONDITIONS = (
    "'on-demand' in reach.capacityTypes",
    "size(reach.values('topology.kubernetes.io/zone').filter(zone, zone != '')) >= 1",
    "workload.maxReplicas < 2 || size(workload.budgets) > 0",
    "workload.maxReplicas < 2 || 'topology.kubernetes.io/zone' in pod.spreadKeys",
    "workload.maxReplicas <= 200",
    "pod.priorityClassName in ['', 'batch', 'standard', 'high']",
    "pod.runtimeClassName in ['', 'gvisor']",
    "pod.nodeSelector.all(key, key != 'kubernetes.io/hostname')",
    "pod.schedulerName == 'default-scheduler'",
    f"!('memory' in pod.requests) || pod.requests.memory <= quantity('56Gi') || 'large' in reach.values('{POOL}')",
)
# The labels differ from review to review, so its result is never remembered.
UNREPEATED = "'app.kubernetes.io/name' in pod.labels"


def policy_flag(path: Path, conditions: Sequence[str]) -> str:
    rules: list[Json] = [
        {"id": f"rule-{number}", "require": condition, "message": "It breaks a rule of the company."}
        for number, condition in enumerate(conditions)
    ]
    path.write_text(json.dumps({"apiVersion": "berth/v1", "kind": "Policy", "spec": {"customRules": rules}}))
    return f"--policy={path}"


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        work = Path(folder)
        generate("cluster", work, "--nodes", NODES, "--pods", 30 * NODES)
        ten = policy_flag(work / "ten.json", CONDITIONS)
        eleven = policy_flag(work / "eleven.json", [*CONDITIONS, UNREPEATED])
        servers = [start_server(work / "cluster.json", work, stack, *flags) for flags in ([], [ten], [eleven])]
        load_file = write_load_file_for_cluster(work)
        rounds = [[cpu_us_per_admission(server, load_file) for server in servers] for _ in range(ROUNDS)]
    without, with_ten, with_eleven = (statistics.median(of_server) for of_server in zip(*rounds, strict=True))
    print(f"CPU for a review without custom rules: {without:.0f} us")
    print(f"with ten: {with_ten:.0f} us ({with_ten / without:.2f}x)")
    print(f"with one more, which is interpreted each time: {with_eleven:.0f} us ({with_eleven / without:.2f}x)")
    require(with_ten <= MAX_RATIO * without, "the ten rules add more than a third")


if __name__ == "__main__":
    main()
