"""What `validate` adds to the time of Helm and Kustomize. Exits 1 if that is more than a fifth.

One run of Berth records its calls of the tools. Those same calls, on all cores, are the time of the tools alone.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benches.measure import HERE, Command, require

MAX_RATIO = 1.2
COPIES = 20
# Every finding has to be traced, so each release and overlay gets one.
WRONG_SELECTOR = "nodeSelector: {kubernetes.io/arch: x86_64}"
OVERLAY = f"""\
resources: [../base]
namePrefix: PREFIX
patches:
  - target: {{kind: Deployment}}
    patch: "{{kind: Deployment, metadata: {{name: any}}, spec: {{template: {{spec: {{{WRONG_SELECTOR}}}}}}}}}"
"""
APPLICATIONS = """\
{{- range .Values.apps }}
---
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {name: {{ .name }}}
spec:
  destination: {namespace: {{ .name }}}
  source:
    repoURL: https://example.com/gitops.git
    path: chart
    helm:
      values: |
        {{- toYaml .values | nindent 8 }}
{{- end }}
"""
# Berth removes its temporary files, so the recorder keeps them, at the same depth.
RECORDER = """\
import json, os, shutil, sys
program, *args = sys.argv[1:]
temporary, kept = os.environ["TMPDIR"], os.environ["KEPT"]
for arg in args:
    if arg.startswith(temporary):
        folder = arg if os.path.isdir(arg) else os.path.dirname(arg)
        shutil.copytree(folder, folder.replace(temporary, kept), dirs_exist_ok=True)
with open(os.path.join(kept, "calls"), "a") as calls:
    calls.write(json.dumps([program, *(arg.replace(temporary, kept) for arg in args)]) + "\\n")
os.execv(program, [program, *args])
"""


def generate_repository(folder: Path) -> None:
    """An app of apps that deploys Berth's own chart many times, and overlays of its base."""
    deploy = HERE.parent / "deploy"
    shutil.copytree(deploy / "base", folder / "base")
    shutil.copytree(deploy / "chart", folder / "chart")
    (folder / "apps/templates").mkdir(parents=True)
    (folder / "apps/Chart.yaml").write_text("{apiVersion: v2, name: apps, version: 1.0.0}")
    (folder / "apps/templates/apps.yaml").write_text(APPLICATIONS)
    apps = "".join(f"- {{name: app{number}, values: {{{WRONG_SELECTOR}}}}}\n" for number in range(COPIES))
    (folder / "apps/values.yaml").write_text(f"apps:\n{apps}")
    for number in range(COPIES):
        overlay = folder / f"overlay-{number}"
        overlay.mkdir()
        (overlay / "kustomization.yaml").write_text(OVERLAY.replace("PREFIX", f"stage{number}-"))


def validate(folder: Path, environment: dict[str, str]) -> tuple[float, int, int]:
    """The seconds, how many builds were judged, and how many findings there were."""
    command: Command = [os.environ["BERTH"], "validate", "--render", "--no-baseline", "-o", "json"]
    started = time.perf_counter()
    output = subprocess.run(command, cwd=folder, env=os.environ | environment, capture_output=True, check=False).stdout
    seconds = time.perf_counter() - started
    report = json.loads(output)
    return seconds, report["coverage"]["judged"], len(report["findings"])


def recorded_calls(folder: Path, work: Path) -> list[Command]:
    for name in ("bin", "temporary", "kept"):
        (work / name).mkdir()
    (work / "recorder.py").write_text(RECORDER)
    for tool in ("helm", "kustomize"):
        (work / "bin" / tool).write_text(
            f'#!/bin/sh\nPATH=$REAL_PATH exec "$PYTHON" -S "$RECORDER" "$(PATH=$REAL_PATH command -v {tool})" "$@"\n'
        )
        (work / "bin" / tool).chmod(0o755)
    environment = {"PATH": f"{work / 'bin'}:{os.environ['PATH']}", "REAL_PATH": os.environ["PATH"]}
    environment |= {"PYTHON": sys.executable, "RECORDER": str(work / "recorder.py")}
    validate(folder, environment | {"TMPDIR": str(work / "temporary"), "KEPT": str(work / "kept")})
    return [json.loads(line) for line in (work / "kept/calls").read_text().splitlines()]


def seconds_of_the_tools(calls: list[Command], folder: Path) -> tuple[float, int]:
    """On all cores, as Berth runs them. Also gives how many of the calls worked."""

    def works(call: Command) -> bool:
        quiet = subprocess.DEVNULL
        return subprocess.run(call, cwd=folder, stdout=quiet, stderr=quiet, check=False).returncode == 0

    started = time.perf_counter()
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        working = sum(pool.map(works, calls))
    return time.perf_counter() - started, working


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repository", type=Path, help="a repository of your own, in place of the generated one")
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        work = Path(temporary).resolve()
        folder: Path = args.repository or work / "repository"
        if not args.repository:
            generate_repository(folder)
        calls = recorded_calls(folder, work)
        rounds = [(seconds_of_the_tools(calls, folder), validate(folder, {})) for _ in range(args.rounds)]
    (_, working), (_, judged, findings) = rounds[0]
    require(bool(args.repository) or findings >= 2 * COPIES, f"berth gave only {findings} findings")
    tools = statistics.median(of_tools[0] for of_tools, _ in rounds)
    berth = statistics.median(of_berth[0] for _, of_berth in rounds)
    print(f"{judged} judged, in {len(calls)} calls of which {working} work")
    print(f"{tools:.2f} s for the tools, {berth:.2f} s with Berth ({berth / tools:.2f}x)")
    require(berth <= MAX_RATIO * tools, f"rendering takes more than {MAX_RATIO} times as long as the tools")


if __name__ == "__main__":
    main()
