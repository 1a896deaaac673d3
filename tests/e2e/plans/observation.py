"""What a change really did to each workload: first what shows at rest, then what only an experiment shows."""

import collections
import dataclasses

from tests.e2e.differential.world import app_of, is_running, node_of
from tests.e2e.plans.controllers import target_of
from tests.e2e.plans.world import cpu_of, pods_of, uid_of

HARMLESS = "harmless"


@dataclasses.dataclass(frozen=True)
class Observation:
    outcome: str
    # Only for `pending` and `refused`.
    pods: int | None = None
    # An earlier experiment had left the cluster other than the change did.
    is_disturbed: bool = False
    # What the outcome might have been, had another workload's waiting pod not taken what the experiment set free.
    but_for_a_race: str | None = None


def footprint(pods):
    return collections.Counter((app_of(pod), node_of(pod), cpu_of(pod)) for pod in pods)


def names_of(pods):
    return {pod["metadata"]["name"] for pod in pods}


def is_new(workload, pod):
    return pod["spec"]["containers"][0]["image"] == workload.image


def count_running(workload, pods):
    return sum(map(is_running, pods_of(workload.name, pods)))


def count_updated(workload, pods):
    return sum(is_running(pod) and is_new(workload, pod) for pod in pods_of(workload.name, pods))


class Observer:
    """Made when the changed cluster has come to rest."""

    def __init__(self, world, old, pods_before, pods):
        self.world = world
        self.old = old
        self.new = world.cluster
        self.pods_before = pods_before
        self.footprint = footprint(pods)
        self.priorities = {(app_of(pod), pod["spec"]["priority"]) for pod in pods}
        self.at_rest = {each.name: self.read(each, pods_of(each.name, pods)) for each in self.new.workloads}

    def read(self, workload, pods):
        before = pods_of(workload.name, self.pods_before)
        is_refused = workload.name in self.world.refused
        pending = sum(not node_of(pod) for pod in pods)
        was_preempted = any(self.world.was_preempted.get(uid_of(pod)) and self.is_outranked(pod) for pod in before)
        if was_preempted and (is_refused or pending or not self.is_rolled(workload)):
            return Observation("preempted")
        if is_refused:
            return Observation("refused", self.count_not_made(workload, pods))
        if pending:
            return Observation("pending", pending + self.count_awaiting_their_turn(workload, pods))
        if workload.kind == "DaemonSet" and not self.is_edited(workload):
            remaining = {node.name for node in self.new.nodes}
            if (set(map(node_of, before)) & remaining) - set(map(node_of, pods)):
                return Observation("cannot-restart")
        return Observation(HARMLESS)

    def is_outranked(self, pod):
        """If no other workload has a higher priority, the pod can only have made way for its own successor."""
        return any(name != app_of(pod) and priority > pod["spec"]["priority"] for name, priority in self.priorities)

    def count_not_made(self, workload, pods):
        """A rollout wants all of its pods from the new template, however few of them it tries at a time."""
        made = [pod for pod in pods if is_new(workload, pod)] if self.is_rolled(workload) else pods
        if workload.kind == "DaemonSet":
            return len(self.new.nodes_for(workload) - set(map(target_of, made)))
        return workload.replicas - len(made)

    def count_awaiting_their_turn(self, workload, pods):
        """An ordered StatefulSet does not make a lost pod again while an earlier one is pending."""
        if workload.kind != "StatefulSet" or workload.is_parallel:
            return 0
        wanted = {f"{workload.name}-{ordinal}" for ordinal in range(workload.replicas)}
        lost = names_of(pods_of(workload.name, self.pods_before)) - names_of(pods)
        return len(lost & wanted)

    def is_edited(self, workload):
        return workload != self.old.workload(workload.name)

    def is_rolled(self, workload):
        former = self.old.workload(workload.name)
        return former is not None and former.version != workload.version and workload.strategy != "OnDelete"

    def observe(self, name):
        """It may delete pods, and so disturb the observations that follow."""
        workload = self.new.workload(name)
        seen = self.at_rest[name]
        if seen.outcome == HARMLESS:
            experiment = self.restart_each_pod
        elif self.may_wait_for_old_pods(workload, seen):
            experiment = self.remove_old_pods
        else:
            return seen
        pods = self.world.pods()
        is_disturbed = footprint(pods) != self.footprint
        return dataclasses.replace(experiment(workload, pods), is_disturbed=is_disturbed)

    def may_wait_for_old_pods(self, workload, seen):
        # A StatefulSet deletes a pod before it makes the new one, so it is a pod short, which is worse than stuck.
        if not self.is_rolled(workload) or workload.kind == "StatefulSet":
            return False
        # A DaemonSet's pending pod is for one node, whose old pod is already gone.
        return seen.outcome == "refused" or (seen.outcome == "pending" and workload.kind != "DaemonSet")

    def restart_each_pod(self, workload, pods):
        own = pods_of(workload.name, pods)
        if workload.kind == "DaemonSet" and self.is_edited(workload):
            # Its author may have meant it to leave the other nodes.
            own = [pod for pod in own if target_of(pod) in self.new.nodes_for(workload)]
        running = count_running(workload, pods)
        for pod in own:
            self.world.delete_pod(pod)
            after = self.world.wait_for_rest(lambda pods: count_running(workload, pods) >= running)
            if count_running(workload, after) < running:
                is_overtaken = self.is_overtaken(workload, pods, after)
                return Observation("cannot-restart", but_for_a_race=HARMLESS if is_overtaken else None)
        return Observation(HARMLESS)

    def remove_old_pods(self, workload, pods):
        seen = self.at_rest[workload.name]
        old_pods = [pod for pod in pods_of(workload.name, pods) if not is_new(workload, pod)]
        if not old_pods:
            return seen
        updated = count_updated(workload, pods)
        if workload.kind == "Deployment":
            self.world.recreate(workload)
        else:
            for pod in old_pods:
                self.world.delete_pod(pod)
        after = self.world.wait_for_rest(lambda pods: count_updated(workload, pods) > updated)
        if count_updated(workload, after) > updated:
            return Observation("rollout-stuck")
        if self.is_overtaken(workload, pods, after):
            return dataclasses.replace(seen, but_for_a_race="rollout-stuck")
        return seen

    def is_overtaken(self, workload, before, after):
        """Whether a workload that was waiting has had a pod made or placed."""
        waiting = {name for name, seen in self.at_rest.items() if seen.outcome != HARMLESS} - {workload.name}
        gained = footprint(after) - footprint(before)
        return any(name in waiting for name, _, _ in gained)
