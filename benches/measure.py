"""What the benchmarks share: generated inputs, load from wrk, and a process's CPU time and memory."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
POLICY = HERE / "berth-policy.yaml"


def generate(*args: object) -> None:
    subprocess.run([sys.executable, HERE / "generate", *map(str, args)], check=True)


def memory_mib(pid: int, field: str) -> float:
    return int(Path(f"/proc/{pid}/status").read_text().split(f"{field}:")[1].split()[0]) / 1024


def cpu_seconds(pid: int) -> float:
    stat = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(stat[11]) + int(stat[12])) / os.sysconf("SC_CLK_TCK")


def write_load(work: Path) -> Path:
    """The generated reviews, each with the verdict that it must get from a server that knows the cluster."""
    generate("reviews", work)
    expected = json.loads((work / "reviews.expected.json").read_text())
    with open(work / "load", "w") as out:
        for body in (work / "reviews.jsonl").read_text().splitlines():
            uid = json.loads(body)["request"]["uid"]
            print(uid, json.dumps(expected[uid][1] == "allow"), body, file=out)
    return work / "load"


def load(port: int, script_input: Path, connections: int, seconds: int, path: str = "/validate") -> dict[str, Any]:
    """Fails unless every answer has the expected verdict. With one connection it also gives percentiles."""
    mode = "serial" if connections == 1 else "parallel"
    url = f"https://127.0.0.1:{port}{path}"
    command = ["wrk", "-t1", f"-c{connections}", f"-d{seconds}s", "--timeout=10s", "-s", HERE / "load.lua", url]
    output = subprocess.run([*command, "--", script_input, mode], check=True, capture_output=True).stdout
    result = json.loads(output.splitlines()[-1])
    if result["bad"] or not result["good"]:
        sys.exit(f"wrong answers under load: {result}")
    return result
