"""Three rules of a company on 1,000 manifests: `berth validate` against `kyverno apply`. Exits 1 below the target.

Berth also runs all its own rules. Both must find the same Deployments for each of the three.
"""

import json
import resource
import subprocess
import tempfile
from pathlib import Path

from benches.generate import POOL, ZONE, Json
from benches.measure import Command, Table, generate, require
from benches.rules import policy_flag
from tests.e2e.testbed.replica import binary_under_test

MANIFESTS = 1_000
RUNS = 3
MAX_SHARE_OF_CPU = 1 / 40
# Each in Berth's CEL, and in Kyverno's.
RULES = [
    ("workload.maxReplicas >= 2", "object.spec.replicas >= 2"),
    (f"!('{POOL}' in pod.nodeSelector)", f"!('{POOL}' in object.spec.template.spec.?nodeSelector.orValue({{}}))"),
    (
        f"'{ZONE}' in pod.spreadKeys",
        f"object.spec.template.spec.?topologySpreadConstraints.orValue([]).exists(it, it.topologyKey == '{ZONE}')",
    ),
]

# A rule's name and a Deployment's.
Findings = set[tuple[str, str]]


def kyverno_policy(number: int, expression: str) -> Json:
    deployments = {"apiGroups": ["apps"], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["deployments"]}
    spec = {"matchConstraints": {"resourceRules": [deployments]}, "validations": [{"expression": expression}]}
    metadata = {"name": f"rule-{number}"}
    return {"apiVersion": "policies.kyverno.io/v1", "kind": "ValidatingPolicy", "metadata": metadata, "spec": spec}


def run(command: Command) -> tuple[float, str]:
    """Its CPU time and its output."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    require(done.returncode == 1, f"{command[0]} exited {done.returncode}: {done.stderr[-500:]}")
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, done.stdout


def found_by_berth(report: str) -> Findings:
    own = [finding for finding in json.loads(report)["findings"] if finding["rule"].startswith("rule-")]
    return {(finding["rule"], finding["object"]["name"]) for finding in own}


def found_by_kyverno(output: str) -> Findings:
    reports = [json.loads(line) for line in output.splitlines() if line.startswith("{")]
    failed = [result for report in reports for result in report["results"] if result["result"] == "fail"]
    return {(result["policy"], result["resources"][0]["name"]) for result in failed}


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        generate("manifests", work, "--count", MANIFESTS)
        # Kyverno does not look into the folders of a folder.
        for manifest in list(work.glob("manifests/*/*")):
            manifest.rename(work / "manifests" / manifest.name)
        policies = work / "kyverno.yaml"
        policies.write_text("\n---\n".join(json.dumps(kyverno_policy(at, rule[1])) for at, rule in enumerate(RULES)))
        flag = policy_flag(work / "berth.json", [rule[0] for rule in RULES])
        berth: Command = [binary_under_test(), "validate", work / "manifests", flag, "--output=json"]
        kyverno: Command = ["kyverno", "apply", policies, "--resource", work / "manifests"]
        runs = [(run(berth), run([*kyverno, "--policy-report", "--output-format=json"])) for _ in range(RUNS)]
    (_, ours), (_, theirs) = runs[0]
    differing = found_by_berth(ours) ^ found_by_kyverno(theirs)
    require(found_by_berth(ours) and not differing, f"the findings differ: {sorted(differing)[:5]}")
    print(f"both have the same {len(found_by_berth(ours))} findings")
    table = Table()
    table.row("berth: seconds of CPU", [own[0] for own, _ in runs], digits=3)
    table.row("kyverno: seconds of CPU", [other[0] for _, other in runs], digits=3)
    table.row("kyverno against berth", [other[0] / own[0] for own, other in runs])
    table.row("berth against kyverno", [own[0] / other[0] for own, other in runs], MAX_SHARE_OF_CPU, digits=3)
    require(not table.missed, "missed the target")


if __name__ == "__main__":
    main()
