"""How the time of `validate` grows with the manifests."""

import tempfile
from pathlib import Path

from benches.measure import generate
from benches.offline import seconds_to_run
from tests.e2e.testbed.replica import binary_under_test

DAEMON_SET = (
    "{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: agent-%d}, spec: {selector: {}, template: {spec: {"
    "nodeSelector: {kubernetes.io/os: linux, pool: p%d}, containers: [{image: a, ports: [{hostPort: 9100}]}]}}}}\n"
)


def seconds_to_validate(work: Path, count: int) -> float:
    """A fifth of the manifests are DaemonSets that all want one host port, each on a pool of its own."""
    out = work / f"manifests-{count}"
    generate("manifests", out, "--count", count * 4 // 5)
    folder = out / "manifests"
    for number in range(count // 5):
        (folder / f"agent-{number}.yaml").write_text(DAEMON_SET % (number, number))
    return min(seconds_to_run([binary_under_test(), "validate", folder, "-o", "json"]) for _ in range(3))


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        few = seconds_to_validate(Path(folder), 5000)
        many = seconds_to_validate(Path(folder), 50_000)
    print(f"validate: 5,000 manifests {few:.2f} s, 50,000 {many:.2f} s ({many / few:.1f} times)")


if __name__ == "__main__":
    main()
