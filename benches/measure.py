"""What all benchmarks share: generated inputs, load from wrk, and a process's CPU time and memory."""

import contextlib
import json
import os
import shlex
import shutil
import statistics
import subprocess
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from tests.e2e.testbed.control_plane import free_port
from tests.e2e.testbed.replica import Replica, binary_under_test

HERE = Path(__file__).resolve().parent
POLICY = HERE / "berth-policy.yaml"
BUSY_CONNECTIONS = 16

Command = list[str | Path]
# Measurements by name. A name ends in its unit.
Figures = dict[str, float]


def require(condition: object, message: str) -> None:
    if not condition:
        sys.exit(message)


def require_programs(programs: Iterable[str]) -> None:
    for program in programs:
        require(shutil.which(program), f"{program} not found")


def policy_and_extra_args(variable: str) -> Command:
    """The benchmarks' policy, and the arguments in an environment variable."""
    return ["--policy", POLICY, *shlex.split(os.environ.get(variable, ""))]


def medians(rounds: Sequence[Figures]) -> Figures:
    return {name: statistics.median(figures[name] for figures in rounds) for name in rounds[0]}


class Table:
    """Prints the median of some runs with their range, and remembers the targets that were missed."""

    def __init__(self) -> None:
        self.missed: list[str] = []

    def row(self, name: str, samples: Sequence[float], most: float | None = None, digits: int = 1) -> None:
        median = statistics.median(samples)
        target = "" if most is None else f"  target {most}"
        if most is not None and median > most:
            self.missed.append(name)
            target += ", MISSED"
        spread = f"  ({min(samples):.{digits}f} to {max(samples):.{digits}f})" if len(samples) > 1 else ""
        print(f"{name:<72}{median:8.{digits}f}{spread}{target}", flush=True)


def generate(*args: object) -> None:
    """Runs generate.py in a process of its own, whose memory is given back before anything is measured."""
    subprocess.run([sys.executable, HERE / "generate.py", *map(str, args)], check=True)


def generate_realistic(work: Path, nodes: int, namespaces: int | None = None) -> Path:
    """Like `generate`, for realistic_cluster.py."""
    path = work / f"realistic-{nodes}-{namespaces}.json"
    flags = [f"--nodes={nodes}", *([f"--namespaces={namespaces}"] if namespaces else [])]
    subprocess.run([sys.executable, "-BSm", "benches.realistic_cluster", path, *flags], cwd=HERE.parent, check=True)
    return path


class Expectation(NamedTuple):
    """The case that a generated input was made from, and that case's verdict."""

    case: str
    verdict: str

    def is_denied(self, knows_cluster: bool) -> bool:
        if self.verdict == "cluster":
            return knows_cluster
        return self.verdict == "deny"


# By the uid of a review, or by the path of a manifest.
Expectations = dict[str, Expectation]


def read_expectations(path: Path) -> Expectations:
    stored = json.loads(path.read_text())
    return {key: Expectation(case, verdict) for key, (case, verdict) in stored.items()}


def cases_misjudged(program: str, expected: Expectations, denied: set[str], knows_cluster: bool) -> list[str]:
    """The cases for which a program's verdict is not the generator's."""
    require(0 < len(denied) < len(expected), f"{program} denied {len(denied)} of {len(expected)}: need both verdicts")
    cases = set()
    for key, expectation in expected.items():
        if (key in denied) != expectation.is_denied(knows_cluster):
            cases.add(expectation.case)
    return sorted(cases)


def require_no_misjudged(program: str, cases: list[str]) -> None:
    require(not cases, f"{program} gave the wrong verdict for {cases}")


class Reviews:
    """Generated AdmissionReviews, by uid."""

    def __init__(self, work: Path, seed: int = 1) -> None:
        generate("reviews", work, "--seed", seed)
        self.expected = read_expectations(work / "reviews.expected.json")
        lines = (work / "reviews.jsonl").read_text().splitlines()
        self.bodies: dict[str, str] = {json.loads(body)["request"]["uid"]: body for body in lines}

    def write_load_file(self, path: Path, denied: set[str]) -> None:
        """Writes the input of load.lua: each review, with the verdict that it must get."""
        with open(path, "w") as out:
            for uid, body in self.bodies.items():
                print(uid, json.dumps(uid not in denied), body, file=out)


def write_load_file_for_cluster(work: Path) -> Path:
    """The generated reviews, with the verdicts of a server that knows the cluster."""
    reviews = Reviews(work)
    denied = {uid for uid, expectation in reviews.expected.items() if expectation.is_denied(knows_cluster=True)}
    reviews.write_load_file(work / "load", denied)
    return work / "load"


@dataclass(frozen=True)
class Load:
    """The outcome of one run of wrk. The percentiles are 0 unless it had a single connection."""

    answers: int
    seconds: float
    p50_us: float
    p99_us: float


def send_load(port: int, load_file: Path, connections: int, seconds: int, path: str = "/validate") -> Load:
    """Fails unless every answer has the expected verdict."""
    mode = "serial" if connections == 1 else "parallel"
    command: Command = ["wrk", "-t1", f"-c{connections}", f"-d{seconds}s", "--timeout=10s"]
    command += ["-s", HERE / "load.lua", f"https://127.0.0.1:{port}{path}", "--", load_file, mode]
    output = subprocess.run(command, check=True, capture_output=True).stdout
    result = json.loads(output.splitlines()[-1])
    require(result["good"] and not result["bad"], f"wrong answers under load: {result}")
    return Load(answers=result["good"], seconds=result["seconds"], p50_us=result["p50"], p99_us=result["p99"])


def start_server(cluster: Path | None, work: Path, stack: contextlib.ExitStack, *more_flags: str) -> Replica:
    port = free_port()
    flags = [f"--listen=127.0.0.1:{port}", f"--policy={POLICY}", *more_flags]
    if cluster:
        flags.append(f"--cluster={cluster}")
    server = Replica([binary_under_test(), "serve", *flags], port, work / f"berth-{port}.log")
    stack.callback(server.kill)
    server.wait_ready()
    return server


def cpu_us_per_admission(server: Replica, load_file: Path, route: str = "/validate") -> float:
    cpu_before = cpu_seconds(server.process.pid)
    load = send_load(server.port, load_file, BUSY_CONNECTIONS, seconds=2, path=route)
    cpu = cpu_seconds(server.process.pid) - cpu_before
    return cpu * 1e6 / load.answers


class InstructionCounter:
    """Valgrind, with all but its count of instructions switched off."""

    def __init__(self, work: Path) -> None:
        self.counts = work / "cachegrind.out"
        self.prefix: Command = ["valgrind", "--quiet", "--tool=cachegrind", "--cache-sim=no"]
        self.prefix.append(f"--cachegrind-out-file={self.counts}")

    def total(self) -> int:
        """Of the last program that ran behind `prefix`, once it has ended."""
        return int(self.counts.read_text().rpartition("summary:")[2])


def make_certificate(certificate: Path, key: Path, common_name: str, alternative_name: str) -> None:
    command: Command = ["openssl", "req", "-x509", "-days", "1"]
    command += ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
    command += ["-subj", f"/CN={common_name}", "-addext", f"subjectAltName={alternative_name}"]
    command += ["-keyout", key, "-out", certificate]
    subprocess.run(command, check=True, capture_output=True)


def peak_memory_mib(pid: int) -> float:
    return status_field_mib(pid, "VmHWM")


def current_memory_mib(pid: int) -> float:
    return status_field_mib(pid, "VmRSS")


def status_field_mib(pid: int, field: str) -> float:
    _, _, rest = Path(f"/proc/{pid}/status").read_text().partition(f"{field}:")
    kib = int(rest.split()[0])
    return kib / 1024


def cpu_seconds(pid: int) -> float:
    # The program's name, in brackets, may hold spaces, so fields are counted from its end.
    _, _, after_name = Path(f"/proc/{pid}/stat").read_text().rpartition(")")
    fields = after_name.split()
    user_ticks = int(fields[11])
    system_ticks = int(fields[12])
    return (user_ticks + system_ticks) / os.sysconf("SC_CLK_TCK")
