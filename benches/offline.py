"""Measures commands that run to their end: `validate` or conftest on manifests, and Berth on a snapshot."""

import json
import os
import resource
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from benches.measure import (
    Command,
    Figures,
    InstructionCounter,
    generate,
    policy_and_extra_args,
    read_expectations,
    require,
)


class Manifests:
    """Generated Deployments, one to a file."""

    def __init__(self, work: Path, count: int, seed: int) -> None:
        generate("manifests", work, "--seed", seed, "--count", count)
        self.folder = work / "manifests"
        self.expected = read_expectations(work / "manifests.expected.json")
        self.sample_of_case = {expectation.case: work / path for path, expectation in self.expected.items()}

    def cases_missing_from(self, report: str) -> list[str]:
        """The cases with a denied file or Deployment that a report, in whatever format, does not name."""
        cases = set()
        for path, expectation in self.expected.items():
            if expectation.is_denied(knows_cluster=False) and Path(path).stem not in report:
                cases.add(expectation.case)
        return sorted(cases)


@dataclass(frozen=True)
class Validation:
    report: str
    figures: Figures


def berth_validate(binary: str, path: Path) -> Command:
    return [binary, "validate", path, "-o", "json", *policy_and_extra_args("BERTH_VALIDATE_ARGS")]


def time_validation(command: Command, work: Path, expect_denial: bool) -> Validation:
    """One timed run. GNU time gives the peak RSS: a child of this script would inherit the script's."""
    report_file = work / "out.json"
    rss_file = work / "rss"
    started = time.monotonic()
    with open(report_file, "wb") as out:
        process = subprocess.Popen(["time", "-q", "-f", "%M", "-o", rss_file, *command], stdout=out)
        # Unlike Popen.wait, this gives the CPU time.
        _, status, usage = os.wait4(process.pid, 0)
    wall_seconds = time.monotonic() - started
    process.returncode = os.waitstatus_to_exitcode(status)

    described = " ".join(map(str, command))
    expected_code = 1 if expect_denial else 0
    require(process.returncode == expected_code, f"`{described}` exited {process.returncode}, not {expected_code}")
    report = report_file.read_text()
    try:
        json.loads(report)
    except ValueError:
        sys.exit(f"`{described}` printed no JSON: {report[:300]}")
    figures = {
        "cpu_ms": (usage.ru_utime + usage.ru_stime) * 1e3,
        "wall_ms": wall_seconds * 1e3,
        "peak_rss_mib": int(rss_file.read_text()) / 1024,
    }
    return Validation(report, figures)


def run_to_a_verdict(command: Command) -> None:
    """Exit status 1 is a verdict of Berth's, not a failure."""
    result = subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, check=False)
    require(result.returncode in (0, 1), f"`{' '.join(map(str, command))}` exited {result.returncode}: {result.stderr}")


def seconds_to_run(command: Command) -> float:
    started = time.monotonic()
    run_to_a_verdict(command)
    return time.monotonic() - started


def take_cpu_and_memory(command: Command, work: Path) -> Figures:
    """GNU time gives the peak RSS, but the CPU time only to a hundredth of a second."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    run_to_a_verdict(["time", "-q", "-f", "%M", "-o", work / "rss", *command])
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    seconds = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return {"s of CPU": seconds, "MiB": int((work / "rss").read_text()) / 1024}


def count_instructions(command: Command, work: Path) -> Figures:
    counter = InstructionCounter(work)
    run_to_a_verdict([*counter.prefix, *command])
    return {"G instructions": counter.total() / 1e9}


class Snapshot:
    """What `berth snapshot` keeps of a generated cluster, and the commands that read it."""

    def __init__(self, binary: str, cluster: Path, path: Path) -> None:
        self.binary = binary
        self.path = path
        with open(path, "w") as out:
            subprocess.run([binary, "snapshot", "--cluster", cluster], stdout=out, check=True)

    def some_node(self) -> str:
        """A snapshot has one object a line and starts with the nodes, of which there are at least 60."""
        with open(self.path) as lines:
            for _ in range(40):
                next(lines)
            node = json.loads(next(lines).rstrip(",\n"))
        name: str = node["metadata"]["name"]
        return name

    def drain(self, *args: str) -> Command:
        return [self.binary, "drain", "--cluster", self.path, "--ignore-daemonsets", *args]

    def load_only(self, node: str) -> Command:
        """No command only loads, but a drain that selects no pod comes close."""
        return self.drain(node, "--pod-selector=none")

    def audit(self) -> Command:
        return [self.binary, "audit", "--cluster", self.path]
