"""Tries every order of events and every choice of node, to tell whether a scenario has only one ending.

It shares no code with Berth, and only chooses the scenarios. The verdict on each is the real control plane's.
"""

import collections
import itertools

MAX_STATES = 30_000

# A pod is OLD until it leaves its node, GONE until its controller makes the next, and that is PENDING and then NEW.
OLD, GONE, PENDING, NEW = range(4)
# `ordinal` is 0 in a Deployment, whose pods are alike, and `node` is empty without one.
Pod = collections.namedtuple("Pod", "workload ordinal stage node")
# Whether the drain hangs, and the number of running pods of each workload in turn.
Ending = collections.namedtuple("Ending", "hangs running")


class Explorer:
    """`out` are the names of the nodes that are drained or lost."""

    def __init__(self, scenario, out):
        self.scenario = scenario
        self.out = out
        self.nodes = {node.name: node for node in scenario.nodes}
        self.workloads = {workload.name: workload for workload in scenario.workloads}

    def endings(self, pods):
        """None if there are too many ways to try."""
        first = tuple(sorted(pods))
        seen, waiting, endings = {first}, [first], set()
        while waiting:
            state = waiting.pop()
            following = {tuple(sorted(pods)) for pods in self.moves(state)}
            if not following:
                endings.add(self.ending(state))
            waiting.extend(following - seen)
            seen |= following
            if len(seen) > MAX_STATES:
                return None
        return endings

    def ending(self, pods):
        hangs = not self.scenario.loses_a_zone and any(pod.stage == OLD and pod.node in self.out for pod in pods)
        return Ending(hangs, tuple(self.count_ready(name, pods) for name in self.workloads))

    def is_ready(self, pod):
        return bool(pod.node) and not (self.scenario.loses_a_zone and pod.node in self.out)

    def count_ready(self, workload, pods):
        return sum(pod.workload == workload and self.is_ready(pod) for pod in pods)

    def moves(self, pods):
        for index, pod in enumerate(pods):
            others = pods[:index] + pods[index + 1 :]
            if pod.stage == OLD and pod.node in self.out and self.may_leave(pod, pods):
                yield (*others, self.without_node(pod))
            elif pod.stage == GONE and all(map(self.is_ready, self.predecessors(pod, others))):
                yield (*others, pod._replace(stage=PENDING))
            elif pod.stage == PENDING:
                yield from self.placements(pod, others)

    def without_node(self, pod):
        return pod._replace(stage=GONE if self.workloads[pod.workload].is_ordered else PENDING, node="")

    def predecessors(self, pod, others):
        return [other for other in others if other.workload == pod.workload and other.ordinal < pod.ordinal]

    def may_leave(self, pod, pods):
        workload = self.workloads[pod.workload]
        if self.scenario.loses_a_zone:
            return workload.tolerates != "everything"
        unavailable = workload.replicas - self.count_ready(workload.name, pods)
        return workload.max_unavailable is None or unavailable < workload.max_unavailable

    def placements(self, pod, others):
        fitting = [name for name, node in self.nodes.items() if self.fits(pod, node, others)]
        for name in fitting:
            yield (*others, pod._replace(stage=NEW, node=name))
        if fitting or not self.workloads[pod.workload].is_urgent:
            return
        for name, node in self.nodes.items():
            for victims in self.least_victims(pod, node, others):
                rest = [self.without_node(other) if at in victims else other for at, other in enumerate(others)]
                yield (*rest, pod._replace(stage=NEW, node=name))

    def least_victims(self, pod, node, others):
        """Each set of positions in `others` whose going makes room, and of which none can be spared."""

        def is_enough(victims):
            return self.fits(pod, node, [other for at, other in enumerate(others) if at not in victims])

        here = [at for at, other in enumerate(others) if other.node == node.name]
        lower = [at for at in here if not self.workloads[others[at].workload].is_urgent]
        if not is_enough(lower):
            return
        for size in range(1, len(lower) + 1):
            for victims in map(set, itertools.combinations(lower, size)):
                if is_enough(victims) and not any(is_enough(victims - {one}) for one in victims):
                    yield victims

    def selects(self, workload, node):
        return node.has_ssd or not (workload.needs_ssd or workload.needs_ssd_later or self.scenario.imposes_ssd_later)

    def tolerates(self, workload, node):
        if node.name in self.out:
            return workload.tolerates == "everything"
        return not node.is_dedicated or workload.tolerates is not None

    def fits(self, pod, node, others):
        workload = self.workloads[pod.workload]
        here = [self.workloads[other.workload] for other in others if other.node == node.name]

        def count(app, key, beside):
            placed = [self.nodes[other.node] for other in others if other.workload == app and other.node]
            return sum(host.domain(key) == beside.domain(key) for host in placed)

        return (
            self.selects(workload, node)
            and self.tolerates(workload, node)
            and all(node.domain(key) == value for key, value in workload.disks[pod.ordinal : pod.ordinal + 1])
            and (workload.cpu == 0 or workload.cpu + sum(other.cpu for other in here) <= node.cpu)
            and not (workload.host_port and any(other.host_port == workload.host_port for other in here))
            and not (workload.apart_by and count(workload.name, workload.apart_by, node))
            and (not workload.near_by or count(workload.near, workload.near_by, node) > 0)
            and (not workload.spread_by or self.keeps_the_spread(workload, node, others))
        )

    def keeps_the_spread(self, workload, node, others):
        counts = collections.Counter()
        for host in self.nodes.values():
            if self.selects(workload, host) and (self.tolerates(workload, host) or not workload.honors_taints):
                own = [other for other in others if other.workload == workload.name and other.node == host.name]
                counts[host.domain(workload.spread_by)] += len(own)
        return counts[node.domain(workload.spread_by)] == min(counts.values())
