"""Random pods, and the LimitRanges, quotas and classes that the API server holds them against."""

CPU = ["0", "50m", "100m", "250m", "500m", "1", "2"]
MEMORY = ["0", "64Mi", "128Mi", "256Mi", "512Mi", "1Gi", "2Gi"]
GPU = "example.com/gpu"
HUGE_PAGES = "hugepages-2Mi"
AMOUNTS = {
    "cpu": CPU,
    "memory": MEMORY,
    "ephemeral-storage": MEMORY,
    GPU: ["0", "1", "2"],
    HUGE_PAGES: ["0", "2Mi", "4Mi"],
}
# What only a mistake would write.
ODD_AMOUNTS = [("cpu", "-1"), (GPU, "500m"), (HUGE_PAGES, "3Mi"), ("gpu", "1"), ("storage", "1Gi"), ("a/b/c", "1")]

PRIORITY_CLASSES = [
    {"metadata": {"name": "high"}, "value": 1000},
    {"metadata": {"name": "patient"}, "value": 100, "preemptionPolicy": "Never"},
]
DEFAULT_CLASSES = [
    None,
    {"metadata": {"name": "usual"}, "value": 100, "globalDefault": True},
    {"metadata": {"name": "meek"}, "value": 0, "globalDefault": True, "preemptionPolicy": "Never"},
]
OVERHEAD = {"cpu": "250m", "memory": "128Mi"}
RUNTIME_CLASSES = [
    {"metadata": {"name": "plain"}, "handler": "a", "scheduling": {"nodeSelector": {"runtime": "plain"}}},
    {"metadata": {"name": "heavy"}, "handler": "b", "overhead": {"podFixed": OVERHEAD}},
]
# For each amount that a quota can count, the values that its limit and its usage take, in order.
QUOTA_AMOUNTS = {
    "pods": ["0", "1", "5", "9"],
    "count/pods": ["0", "1", "5", "9"],
    "cpu": ["0", "1", "3", "8"],
    "requests.cpu": ["0", "1", "3", "8"],
    "limits.cpu": ["0", "1", "3", "8"],
    "requests.memory": ["0", "1Gi", "3Gi", "8Gi"],
    "limits.memory": ["0", "1Gi", "3Gi", "8Gi"],
    "requests.ephemeral-storage": ["0", "1Gi", "3Gi", "8Gi"],
    "limits.ephemeral-storage": ["0", "1Gi", "3Gi", "8Gi"],
    f"requests.{GPU}": ["0", "1", "2", "4"],
    HUGE_PAGES: ["0", "2Mi", "4Mi", "8Mi"],
}


class Generator:
    """`is_recent` adds pod-level resources and `matchLabelKeys`, as Kubernetes 1.34 has them."""

    def __init__(self, dice, is_recent):
        self.dice = dice
        self.is_recent = is_recent

    def chance(self, odds):
        return self.dice.random() < odds

    def resources(self, odds):
        """`odds` gives each resource its chance of being named."""
        found = {"requests": {}, "limits": {}}
        for resource in [resource for resource, chance in odds.items() if self.chance(chance)]:
            values = AMOUNTS[resource]
            low, high = sorted(self.dice.choices(range(len(values)), k=2), reverse=self.chance(0.03))
            if resource in (GPU, HUGE_PAGES) and self.chance(0.8):
                low = high
            lists = self.dice.choice([("requests",), ("limits",), ("requests", "limits"), ("requests", "limits")])
            for name in lists:
                found[name][resource] = values[low if name == "requests" else high]
        if self.chance(0.02):
            resource, amount = self.dice.choice(ODD_AMOUNTS)
            found["limits"][resource] = amount
        return {name: amounts for name, amounts in found.items() if amounts}

    def container(self, name):
        odds = {"cpu": 0.7, "memory": 0.7, "ephemeral-storage": 0.1, GPU: 0.08, HUGE_PAGES: 0.08}
        return {"name": name, "image": "example.com/app:1", "resources": self.resources(odds)}

    def pod_spec(self):
        dice = self.dice
        spec = {"containers": [self.container(f"main-{number}") for number in range(dice.choice([1, 1, 2]))]}
        spec["initContainers"] = [self.container(f"init-{number}") for number in range(dice.choice([0, 0, 0, 1, 2]))]
        for container in spec["initContainers"]:
            if self.chance(0.5):
                container["restartPolicy"] = "Always"
        choices = {
            "priorityClassName": (0.3, ["high", "patient", "system-cluster-critical", "high", "patient", "gone"]),
            "priority": (0.06, [0, 100, 1000]),
            "preemptionPolicy": (0.06, ["Never", "PreemptLowerPriority"]),
            "runtimeClassName": (0.2, ["plain", "heavy", "plain", "heavy", "heavy", "gone"]),
            "overhead": (0.03, [OVERHEAD, {"cpu": "250m"}]),
            "nodeSelector": (0.1, [{"runtime": "plain"}, {"runtime": "other"}]),
        }
        spec |= {field: dice.choice(values) for field, (odds, values) in choices.items() if self.chance(odds)}
        if self.is_recent and self.chance(0.3):
            spec["resources"] = self.resources({"cpu": 0.6, "memory": 0.6, HUGE_PAGES: 0.1, "ephemeral-storage": 0.02})
        if self.chance(0.12):
            term = {"topologyKey": "zone", **self.selection(["matchLabelKeys", "mismatchLabelKeys"])}
            if self.chance(0.3):
                term["namespaces"] = ["other"]
            spec["affinity"] = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
        if self.chance(0.06):
            spread = {"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule"}
            spec["topologySpreadConstraints"] = [spread | self.selection(["matchLabelKeys"])]
        return spec

    def selection(self, key_fields):
        """A selector, and lists of label keys. Every pod has the label `app`, and none has `tier`."""
        key = self.dice.choice(["app", "tier"])
        selectors = [{}, {"matchLabels": {key: "a"}}, {"matchExpressions": [{"key": key, "operator": "Exists"}]}]
        fields = {"labelSelector": self.dice.choice(selectors)} if self.chance(0.9) else {}
        for field in key_fields:
            if self.is_recent and self.chance(0.5):
                fields[field] = [self.dice.choice(["app", "tier", "pod-template-hash"])]
        return fields

    def workload(self, name, namespace):
        """A Pod or a Deployment."""
        meta = {"name": name, "namespace": namespace, "labels": {"app": "a"}}
        spec = self.pod_spec()
        if self.chance(0.5):
            deadline = {"activeDeadlineSeconds": 60} if self.chance(0.2) else {}
            return {"apiVersion": "v1", "kind": "Pod", "metadata": meta, "spec": spec | deadline}
        template = {"metadata": {"labels": {"app": "a"}}, "spec": spec}
        spec = {"selector": {"matchLabels": {"app": "a"}}, "template": template}
        return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": meta, "spec": spec}

    def limit(self, subject):
        """The API server may refuse it."""
        limit = {"type": subject}
        fields = {"min": 0.2, "defaultRequest": 0.4, "default": 0.5, "max": 0.3}
        for resource, odds in {"cpu": 0.7, "memory": 0.7, "ephemeral-storage": 0.1, GPU: 0.05}.items():
            if not self.chance(odds):
                continue
            values = AMOUNTS[resource]
            positions = sorted(self.dice.choices(range(1, len(values)), k=len(fields)))
            for (field, chance), position in zip(fields.items(), positions, strict=True):
                if self.chance(chance) and (subject == "Container" or field in ("min", "max")):
                    limit.setdefault(field, {})[resource] = values[position]
            if self.chance(0.1):
                limit.setdefault("maxLimitRequestRatio", {})[resource] = self.dice.choice(["1500m", "2", "4"])
        return limit

    def limit_ranges(self):
        """At most one gives defaults, since the API server takes several in no fixed order."""
        subjects = [subject for subject, odds in {"Container": 0.55, "Pod": 0.2}.items() if self.chance(odds)]
        return [{"metadata": {"name": each.lower()}, "spec": {"limits": [self.limit(each)]}} for each in subjects]

    def quota(self, name):
        """With its status. The API server may refuse it."""
        dice = self.dice
        hard, used = {}, {}
        for resource in dice.sample(sorted(QUOTA_AMOUNTS), dice.choice([1, 2, 3])):
            hard[resource] = dice.choices(QUOTA_AMOUNTS[resource], weights=[1, 3, 5, 6])[0]
            used[resource] = dice.choices(QUOTA_AMOUNTS[resource], weights=[8, 4, 2, 1])[0]
        spec = {"hard": hard}
        if self.chance(0.4):
            scopes = ["BestEffort", "NotBestEffort", "Terminating", "NotTerminating", "CrossNamespacePodAffinity"]
            spec["scopes"] = [dice.choice(scopes)]
            if spec["scopes"] == ["BestEffort"]:
                spec["hard"], used = {"pods": "1"}, {"pods": dice.choice(["0", "1"])}
        if self.chance(0.25):
            scope = {"scopeName": "PriorityClass", "operator": dice.choice(["In", "NotIn", "Exists", "DoesNotExist"])}
            values = {"values": [dice.choice(["high", "usual"])]} if scope["operator"].endswith("In") else {}
            spec["scopeSelector"] = {"matchExpressions": [scope | values]}
        return {"metadata": {"name": name}, "spec": spec, "status": {"hard": spec["hard"], "used": used}}
