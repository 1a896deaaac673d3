"""A seed's random cluster, and its random change.

Most random changes do nothing or leave pods pending. So the seeds take turns to aim at each outcome, with a first edit
that often has it. Only what is then observed counts.
"""

import copy
import random

from tests.e2e.plans.cluster import DISK, TEAM, Cluster, Node, Workload

AIMS = ("harmless", "preempted", "refused", "pending", "rollout-stuck", "cannot-restart")
PACES = (None, None, (1, 0), (0, 1), (1, 1), (2, 0), (0, 2), ("50%", "50%"), ("100%", 0), (0, "10%"))
HIGH = "high"
LOW = "low"
SANDBOX = "sandbox"


class Scenario:
    def __init__(self, seed, namespace):
        self.dice = random.Random(seed)
        self.aim = AIMS[seed % len(AIMS)]
        # Whether pods stop faster than they start. A plan must hold either way.
        self.stops_first = self.chance(0.5)
        self.old = self.random_cluster(namespace)
        self.new = None
        self.usage = None

    def chance(self, probability):
        return self.dice.random() < probability

    # The cluster

    def random_cluster(self, namespace):
        cluster = Cluster(namespace, nodes=[], workloads=[], priority_classes={LOW: 10, HIGH: 1000}, runtime_classes={})
        for number in range(self.dice.randint(2, 4)):
            labels = {DISK: self.dice.choice(["ssd", "ssd", "hdd"]), TEAM: self.dice.choice("aab")}
            taint = "NoSchedule" if number > 1 and self.chance(0.25) else None
            cluster.nodes.append(Node(f"n{number}-{namespace}", self.dice.choice([2000, 4000, 4000]), labels, taint))
        if self.chance(0.3):
            cluster.runtime_classes[SANDBOX] = self.dice.choice([0, 250])
        if self.chance(0.2):
            cluster.limits = self.dice.choice([{"defaultRequest": 250}, {"defaultRequest": 500, "max": 2000}])
        if self.chance(0.3):
            cluster.workloads.append(self.random_workload(cluster, "agent", "DaemonSet"))
        if self.aim == "rollout-stuck":
            cluster.workloads.append(self.crowded_deployment(cluster))
        for number in range(len(cluster.workloads), self.dice.randint(2, 4)):
            cluster.workloads.append(self.random_workload(cluster, f"w{number}"))
        return cluster

    def random_workload(self, cluster, name, kind=None):
        kind = kind or self.dice.choice(["Deployment", "Deployment", "StatefulSet"])
        workload = Workload(name, kind, tolerates=self.chance(0.3))
        if self.chance(0.2):
            workload.disk = self.dice.choice(cluster.nodes).labels.get(DISK)
        if cluster.priority_classes and self.chance(0.35):
            workload.priority_class = self.dice.choice(list(cluster.priority_classes))
        if cluster.runtime_classes and self.chance(0.5):
            workload.runtime_class = self.dice.choice(list(cluster.runtime_classes))
        if kind == "DaemonSet":
            workload.cpu = self.dice.choice([None, 250, 250, 500])
            return workload

        workload.replicas = self.dice.randint(1, 3)
        workload.cpu = self.dice.choice([None, 250, 500, 500, 1000, 1000, 1500])
        match self.dice.choices(["nothing", "port", "apart", "avoids another"], [14, 2, 3, 1])[0]:
            case "port":
                workload.host_port = self.dice.choice([8080, 8081])
            case "apart":
                workload.avoids = name
            case "avoids another" if cluster.workloads:
                workload.avoids = self.dice.choice(cluster.workloads).name
        if kind == "StatefulSet":
            workload.is_parallel = self.chance(0.4)
            workload.strategy = "OnDelete" if self.chance(0.25) else None
        elif self.chance(0.2):
            workload.strategy = "Recreate"
        else:
            workload.pace = self.dice.choice(PACES)
        return workload

    def crowded_deployment(self, cluster):
        """Its pods keep each other off a node, and it has about one for each."""
        workload = Workload("crowded", "Deployment", cpu=250, tolerates=True, replicas=len(cluster.nodes))
        workload.pace = self.dice.choice([None, (1, 0), (1, 0), (2, 0), ("100%", 0), ("50%", "10%"), (1, 1)])
        match self.dice.choice(["port", "apart", "cpu"]):
            case "port":
                workload.host_port = 8080
            case "apart":
                workload.avoids = workload.name
            case "cpu":
                workload.cpu = 1500
                workload.replicas = sum(node.cpu // workload.cpu for node in cluster.nodes)
        return workload

    def add_quota(self, usage):
        """Called once the pods run, as a quota matters only when it is close to their usage."""
        self.usage = usage
        if not self.chance(0.25):
            return
        all_request_cpu = self.old.limits or all(workload.cpu for workload in self.old.workloads)
        resource = self.dice.choice(["pods", "requests.cpu"]) if all_request_cpu else "pods"
        self.old.quota = self.quota_with_room(resource, self.dice.choice([0, 1, 2, 4]))

    def quota_with_room(self, resource, pods):
        step = 1 if resource == "pods" else 500
        return {resource: max(0, self.usage[resource] + pods * step)}

    # The change

    def make_change(self):
        self.new = copy.deepcopy(self.old)
        aimed = self.aimed_edits()
        for edit in aimed:
            edit()
        others = self.dice.choices([0, 1, 2, 3], [10, 5, 3, 2])[0]
        for _ in range(min(others, 4 - len(aimed))):
            self.any_edit()
        while self.new == self.old:
            self.any_edit()

    def aimed_edits(self):
        match self.aim:
            case "harmless":
                choices = [[self.roll_image], [self.scale_down], [self.delete], [self.create], [self.relabel_node]]
            case "preempted":
                choices = [[self.create_urgent]] * 3 + [[self.urgent_daemon_set], [self.promote_and_scale]]
            case "refused":
                choices = [
                    [self.cut_quota, self.scale_up],
                    [self.cut_quota, self.create],
                    [self.set_limits, self.roll_larger],
                    [self.create, self.delete_class],
                    [self.delete_class, self.roll_all],
                ]
            case "pending":
                choices = [[self.create_large], [self.scale_far_up], [self.grow_daemon_set], [self.delete_node]]
            case "rollout-stuck":
                choices = [[self.roll_crowded], [self.roll_crowded], [self.fill_quota, self.roll_all]]
            case "cannot-restart":
                edits = [self.cut_quota, self.set_limits, self.delete_class, self.select_nodes, self.taint_node]
                choices = [[edit] for edit in edits]
        return self.dice.choice(choices)

    def any_edit(self):
        of_workloads = [self.create, self.delete, self.scale_up, self.scale_down, self.grow_daemon_set]
        rolls = [self.roll_image, self.roll_larger, self.roll_selector, self.promote]
        of_admission = [self.cut_quota, self.set_limits, self.delete_class, self.rename_class, self.select_nodes]
        of_nodes = [self.relabel_node, self.taint_node, self.delete_node]
        self.dice.choice(of_workloads + rolls + of_admission + of_nodes)()

    # Edits of workloads

    def some_workload(self):
        """It has replicas. One is created if there is none."""
        candidates = [workload for workload in self.new.workloads if workload.kind != "DaemonSet"]
        return self.dice.choice(candidates) if candidates else self.create()

    def create(self, kind=None):
        taken = {workload.name for workload in self.old.workloads + self.new.workloads}
        name = next(f"new{number}" for number in range(len(taken) + 1) if f"new{number}" not in taken)
        workload = self.random_workload(self.new, name, kind)
        self.new.workloads.append(workload)
        return workload

    def create_large(self):
        workload = self.create()
        workload.cpu = self.dice.choice([2000, 3000, 4000])
        workload.replicas = self.dice.randint(2, 4)

    def create_urgent(self):
        workload = self.create()
        workload.priority_class = HIGH
        workload.cpu = self.dice.choice(self.new.nodes).cpu - self.dice.choice([0, 250, 500])
        workload.replicas = len(self.new.nodes) - self.dice.choice([0, 0, 1])

    def delete(self):
        if self.new.workloads:
            self.new.workloads.remove(self.dice.choice(self.new.workloads))

    def scale_up(self):
        self.some_workload().replicas += self.dice.randint(1, 3)

    def scale_far_up(self):
        self.some_workload().replicas += self.dice.randint(4, 6)

    def scale_down(self):
        workload = self.some_workload()
        workload.replicas = max(0, workload.replicas - self.dice.randint(1, 2))

    def roll_image(self):
        workload = self.some_workload()
        workload.version += 1
        return workload

    def roll_all(self):
        for workload in self.new.workloads:
            workload.version += 1

    def roll_crowded(self):
        workload = self.new.workload("crowded") or self.some_workload()
        workload.version += 1

    def roll_larger(self):
        workload = self.roll_image()
        workload.cpu = (workload.cpu or 0) + self.dice.choice([500, 1000, 2000])
        return workload

    def roll_selector(self):
        workload = self.roll_image()
        workload.disk = self.dice.choice([disk for disk in (None, "ssd", "hdd", "nvme") if disk != workload.disk])

    def promote(self):
        workload = self.roll_larger() if self.chance(0.7) else self.roll_image()
        workload.priority_class = HIGH
        return workload

    def promote_and_scale(self):
        self.promote().replicas += self.dice.randint(1, 3)

    def grow_daemon_set(self):
        workload = self.new.workload("agent") or self.create("DaemonSet")
        workload.version += 1
        workload.cpu = self.dice.choice([1000, 1500, 2000, 3000])
        return workload

    def urgent_daemon_set(self):
        workload = self.grow_daemon_set()
        workload.priority_class = HIGH
        workload.cpu = self.dice.choice(self.new.nodes).cpu - self.dice.choice([0, 250, 500])

    # Edits of what admits pods

    def cut_quota(self):
        resource = self.dice.choice(list(self.new.quota or self.usage))
        self.new.quota = self.quota_with_room(resource, self.dice.choice([-2, -1, -1, 0, 1]))

    def fill_quota(self):
        self.new.quota = self.quota_with_room("pods", 0)

    def set_limits(self):
        choices = [{"max": 500}, {"max": 1000}, {"min": 500}, {"default": 500}, {"defaultRequest": 1500}]
        self.new.limits = self.dice.choice(choices)

    def delete_class(self):
        """Prefers one that is in use. Gives its table, its name and its value."""
        tables = (self.new.priority_classes, self.new.runtime_classes)
        classes = [(table, name) for table in tables for name in table]
        if not classes:
            return None
        used = [(table, name) for table, name in classes if self.users_of(name)]
        table, name = self.dice.choice(used or classes)
        return table, name, table.pop(name)

    def rename_class(self):
        """Some of its users are forgotten."""
        deleted = self.delete_class()
        if not deleted:
            return
        table, name, value = deleted
        new_name = f"{name}-v2"
        table[new_name] = value
        for workload in self.users_of(name):
            if self.chance(0.3):
                continue
            workload.version += 1
            if workload.priority_class == name:
                workload.priority_class = new_name
            else:
                workload.runtime_class = new_name

    def users_of(self, name):
        return [each for each in self.new.workloads if name in (each.priority_class, each.runtime_class)]

    def select_nodes(self):
        self.new.team = self.dice.choice("abbc")

    # Edits of nodes

    def relabel_node(self):
        node = self.dice.choice(self.new.nodes)
        node.labels[DISK] = "hdd" if node.labels[DISK] == "ssd" else "ssd"

    def taint_node(self):
        node = self.dice.choice(self.new.nodes)
        node.taint = None if node.taint else self.dice.choice(["NoSchedule", "NoSchedule", "NoExecute"])

    def delete_node(self):
        if len(self.new.nodes) > 1:
            self.new.nodes.remove(self.dice.choice(self.new.nodes))
