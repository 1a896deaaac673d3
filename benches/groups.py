"""What 100 node groups add to an admission at 5,000 nodes. Exits 1 if they more than double either call's CPU."""

import contextlib
import json
import statistics
import tempfile
from pathlib import Path

from benches.generate import NODES_PER_RACK, POOL, TEAMS, Json, compact
from benches.measure import Reviews, cpu_us_per_admission, generate, require, start_server, write_load_file_for_cluster

NODES = 5000
TEAM = "example.com/team"
# With the two of `node_groups`, they make 100.
TEAM_POOLS = 98
MAX_RATIO = 2
ROUNDS = 5


def give_racks_to_teams(cluster: Path) -> Path:
    """A copy in which each of the last racks has the label and the taint of one team."""
    copy = cluster.with_name("with-teams.json")
    with open(cluster) as lines, open(copy, "w") as out:
        for line in lines:
            is_node = line.startswith('{"apiVersion":"v1","kind":"Node"')
            out.write(compact(given_to_a_team(json.loads(line.rstrip(",\n")))) + ",\n" if is_node else line)
    return copy


def given_to_a_team(node: Json) -> Json:
    labels = node["metadata"]["labels"]
    racks_after_it = NODES // NODES_PER_RACK - 1 - int(labels["example.com/rack"].removeprefix("r"))
    if racks_after_it < TEAM_POOLS:
        labels[TEAM] = f"unit-{racks_after_it}"
        node["spec"]["taints"].append({"key": TEAM, "value": labels[TEAM], "effect": "NoSchedule"})
    return node


def node_groups() -> list[Json]:
    """No review is from a team with a pool, so each must be proven to stay off all the pools."""
    groups: list[Json] = [
        {"name": "spot", "selector": "example.com/capacity-type=spot", "forbid": [{"hasClaims": True}]},
        {"name": "gpu", "selector": f"{POOL}=gpu", "taints": ["nvidia.com/gpu"], "allow": [{"namespaces": TEAMS}]},
    ]
    for number in range(TEAM_POOLS):
        name = f"unit-{number}"
        own = [{"namespaces": [f"{name}-*"]}]
        allowed = [*own, {"namespaces": ["monitoring"], "kinds": ["DaemonSet"]}]
        taints = [f"{TEAM}={name}:NoSchedule"]
        groups.append({"name": name, "selector": f"{TEAM}={name}", "taints": taints, "allow": allowed, "require": own})
    return groups


def write_policy(path: Path) -> Path:
    spec = {"nodeGroups": node_groups(), "mutations": {"node-groups": True}}
    path.write_text(json.dumps({"apiVersion": "berth/v1", "kind": "Policy", "spec": spec}))
    return path


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        work = Path(folder)
        generate("cluster", work, "--nodes", NODES, "--pods", 30 * NODES)
        cluster = give_racks_to_teams(work / "cluster.json")
        plain = start_server(cluster, work, stack)
        grouped = start_server(cluster, work, stack, f"--policy={write_policy(work / 'groups.json')}")
        Reviews(work).write_load_file(work / "all-allowed", denied=set())
        costs: dict[str, list[float]] = {}
        for route, load_file in (("/mutate", work / "all-allowed"), ("/validate", write_load_file_for_cluster(work))):
            rounds = [
                [cpu_us_per_admission(server, load_file, route) for server in (plain, grouped)] for _ in range(ROUNDS)
            ]
            costs[route] = [statistics.median(of_server) for of_server in zip(*rounds, strict=True)]
    # The API server calls both routes to admit one pod.
    costs["an admission"] = [sum(of_server) for of_server in zip(*costs.values(), strict=True)]
    for name, (without, with_groups) in costs.items():
        ratio = with_groups / without
        print(f"CPU for {name}: {without:.0f} us without groups, {with_groups:.0f} us with 100 ({ratio:.2f}x)")
    holds = all(with_groups <= MAX_RATIO * without for without, with_groups in costs.values())
    require(holds, f"the groups cost more than {MAX_RATIO} times the CPU")


if __name__ == "__main__":
    main()
