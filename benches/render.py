"""What `validate --render` adds to the time of Helm and Kustomize. Exits 1 if that is more than a fifth."""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benches.measure import HERE, Command, require

MAX_RATIO = 1.2
COPIES = 20
ROUNDS = 5
# Every finding has to be traced, so each chart and overlay gets one.
WRONG_SELECTOR = "nodeSelector: {kubernetes.io/arch: x86_64}"
OVERLAY = f"""\
resources: [../base]
namePrefix: PREFIX
patches:
  - target: {{kind: Deployment}}
    patch: "{{kind: Deployment, metadata: {{name: any}}, spec: {{template: {{spec: {{{WRONG_SELECTOR}}}}}}}}}"
"""


def generate_repository(folder: Path) -> None:
    """Copies of Berth's own chart, and overlays of its base."""
    deploy = HERE.parent / "deploy"
    shutil.copytree(deploy / "base", folder / "base")
    for number in range(COPIES):
        chart = shutil.copytree(deploy / "chart", folder / f"chart-{number}")
        values = chart / "values.yaml"
        values.write_text(values.read_text().replace("kubernetes.io/os: linux", "kubernetes.io/os: Linux"))
        overlay = folder / f"overlay-{number}"
        overlay.mkdir()
        (overlay / "kustomization.yaml").write_text(OVERLAY.replace("PREFIX", f"stage{number}-"))


def builds_in(folder: Path) -> list[Command]:
    charts = [file.parent for file in folder.glob("*/Chart.yaml") if "type: library" not in file.read_text()]
    builds: list[Command] = [["helm", "template", chart] for chart in charts]
    return builds + [["kustomize", "build", overlay] for overlay in folder.glob("overlay-*")]


def run_in_silence(build: Command) -> None:
    subprocess.run(build, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)


def seconds_of_the_tools(builds: list[Command]) -> float:
    """On all cores, as Berth runs them."""
    started = time.perf_counter()
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        list(pool.map(run_in_silence, builds))
    return time.perf_counter() - started


def seconds_of_berth(folder: Path, least_findings: int) -> float:
    command: Command = [os.environ["BERTH"], "validate", "--render", "-o", "json", folder]
    started = time.perf_counter()
    output = subprocess.run(command, capture_output=True, check=False).stdout
    seconds = time.perf_counter() - started
    report = json.loads(output)
    require(not report["errors"], f"berth gave errors: {report['errors']}")
    require(len(report["findings"]) >= least_findings, f"berth gave only {len(report['findings'])} findings")
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--charts", type=Path, help="a folder of your own charts, in place of the generated ones")
    charts: Path | None = parser.parse_args().charts
    with tempfile.TemporaryDirectory() as work:
        folder = charts or Path(work)
        if not charts:
            generate_repository(folder)
        builds = builds_in(folder)
        least_findings = 0 if charts else len(builds)
        rounds = [(seconds_of_the_tools(builds), seconds_of_berth(folder, least_findings)) for _ in range(ROUNDS)]
    tools, berth = (statistics.median(times) for times in zip(*rounds, strict=True))
    print(f"{len(builds)} builds: {tools:.2f} s for the tools, {berth:.2f} s with Berth ({berth / tools:.2f}x)")
    require(berth <= MAX_RATIO * tools, f"rendering takes more than {MAX_RATIO} times as long as the tools")


if __name__ == "__main__":
    main()
