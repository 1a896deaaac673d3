"""One seed from start to end: build, plan, apply, observe, compare."""

import contextlib
import dataclasses
import json
import shutil
import tempfile
from pathlib import Path

from tests.e2e.differential.world import node_of
from tests.e2e.harness import run_berth
from tests.e2e.objects import name_of
from tests.e2e.plans.cluster import manifests
from tests.e2e.plans.comparison import Verdict, compare
from tests.e2e.plans.observation import HARMLESS, Observation, Observer
from tests.e2e.plans.scenario import Scenario
from tests.e2e.plans.world import World, cpu_of, usage_of
from tests.e2e.testbed.control_plane import Client


@dataclasses.dataclass(frozen=True)
class Result:
    workload: str
    seen: Observation
    verdict: Verdict
    story: str = ""

    @property
    def is_doubtful(self):
        return self.seen.is_disturbed and (self.verdict.is_failure or self.verdict is Verdict.RACE)


def run_seed(plane, seed, keep):
    """Gives a result for each workload.

    An experiment can free or take room for the next. So if a later one disagrees with the plan, the scenario is built
    again for that workload alone, and that trial decides.
    """
    results = []
    for result in Trial(plane, seed, keep).run():
        if result.is_doubtful:
            results += Trial(plane, seed, keep, only=result.workload).run()
        else:
            results.append(result)
    return results


class Trial:
    def __init__(self, plane, seed, keep, only=None):
        self.plane = plane
        self.seed = seed
        self.keep = keep
        self.only = only
        # The API server remembers a namespace's quotas and limits for a while, so no name is used twice.
        self.scenario = Scenario(seed, f"seed-{seed}-{only}" if only else f"seed-{seed}")
        self.story = [f"SEED={seed}, aimed at {self.scenario.aim}, stops first: {self.scenario.stops_first}"]

    def run(self):
        with tempfile.TemporaryDirectory() as folder, contextlib.closing(Client(self.plane)) as api:
            world = World(api, self.scenario.old, self.scenario.stops_first)
            try:
                results = self.play(world, Path(folder))
            except AssertionError as error:
                self.save(folder)
                raise AssertionError("\n".join([str(error), *self.story])) from error
            finally:
                world.remove()
            if any(result.verdict.is_failure and not result.is_doubtful for result in results):
                self.save(folder)
        return [dataclasses.replace(result, story="\n".join(self.story)) for result in results]

    def play(self, world, folder):
        scenario = self.scenario
        pods_before = world.build()
        scenario.add_quota(usage_of(pods_before))
        world.add_quota()
        scenario.make_change()
        self.tell("cluster", describe_cluster(scenario.old))
        self.tell("pods before", describe_pods(pods_before))
        self.tell("change", describe_change(scenario.old, scenario.new))

        listed = self.plan(folder)
        self.tell("plan", map(json.dumps, listed.values()))

        pods = world.change_to(scenario.new)
        self.tell("pods after", describe_pods(pods))
        observer = Observer(world, scenario.old, pods_before, pods)

        results = []
        # Workloads that the plan lists go first, while the cluster is as the change left it.
        for name in [*listed, *(name for name in observer.at_rest if name not in listed)]:
            if self.only in (None, name):
                seen = observer.observe(name) if name in observer.at_rest else Observation(HARMLESS)
                results.append(Result(name, seen, compare(listed.get(name), seen)))
        self.tell("observed", [f"{each.workload}: {each.verdict.value}: {describe(each.seen)}" for each in results])
        return results

    def plan(self, folder):
        """Gives the entry of each workload that is listed."""
        for name, cluster in (("old", self.scenario.old), ("new", self.scenario.new)):
            (folder / name).mkdir()
            documents = [json.dumps(item, indent=2) for item in manifests(cluster)]
            (folder / name / "cluster.yaml").write_text("\n---\n".join(documents) + "\n")
        kubeconfig = f"--kubeconfig={self.plane.kubeconfig}"
        if self.keep:
            (folder / "snapshot.json").write_text(run_berth("snapshot", kubeconfig).stdout)
        result = run_berth("plan", folder / "new", "--base", folder / "old", kubeconfig, "-o", "json")
        if result.returncode not in (0, 1):
            raise AssertionError(f"berth plan exited with {result.returncode}: {result.stderr}")
        (folder / "plan.json").write_text(result.stdout)
        entries = json.loads(result.stdout)["workloads"]
        listed = {entry["object"]["name"]: entry for entry in entries}
        if len(listed) < len(entries):
            raise AssertionError(f"a workload is listed twice: {entries}")
        return listed

    def tell(self, heading, lines):
        self.story += [f"{heading}:", *(f"  {line}" for line in lines)]

    def save(self, folder):
        if self.keep:
            kept = Path(self.keep) / str(self.seed)
            shutil.copytree(folder, kept, dirs_exist_ok=True)
            (kept / "story.txt").write_text("\n".join(self.story) + "\n")


def describe(record):
    """Leaves out the fields that have their default."""
    values = [(field, getattr(record, field.name)) for field in dataclasses.fields(record)]
    return " ".join(f"{field.name}={value}" for field, value in values if value != field.default)


def describe_cluster(cluster):
    settings = ("priority_classes", "runtime_classes", "team", "quota", "limits")
    lines = [f"{name}={getattr(cluster, name)}" for name in settings if getattr(cluster, name)]
    return lines + [describe(each) for each in cluster.nodes + cluster.workloads]


def describe_change(old, new):
    before = describe_cluster(old)
    after = describe_cluster(new)
    return [f"- {line}" for line in before if line not in after] + [f"+ {line}" for line in after if line not in before]


def describe_pods(pods):
    return [
        f"{name_of(pod)} of {pod['spec']['containers'][0]['image']}, {cpu_of(pod)}m, on {node_of(pod) or 'no node'}"
        for pod in pods
    ]
