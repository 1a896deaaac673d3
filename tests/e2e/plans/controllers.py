"""Reads from a workload's status whether its controller has seen its pods, and whether it is trying to make more.

A controller writes the status after it has acted. So once the status agrees with the pods, it has nothing left to do
but to try refused pods again.
"""

from tests.e2e.differential.world import is_running
from tests.e2e.objects import name_of


def target_of(pod):
    """The node for which a DaemonSet's pod was made."""
    required = pod["spec"]["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]
    return required["nodeSelectorTerms"][0]["matchFields"][0]["values"][0]


def owned_by(owner, items):
    uid = owner["metadata"]["uid"]
    return [item for item in items if item["metadata"]["ownerReferences"][0]["uid"] == uid]


def reports(stored, **counts):
    status = stored["status"]
    is_current = status.get("observedGeneration") == stored["metadata"]["generation"]
    return is_current and all(status.get(field, 0) == count for field, count in counts.items())


def counts_all(stored, pods):
    return reports(stored, replicas=len(pods), availableReplicas=sum(map(is_running, pods)))


def of_deployment(stored, replica_sets, pods):
    """Like the next two, it gives the stored objects that try to make a pod, or None while the controller is behind."""
    if not counts_all(stored, pods):
        return None
    own_sets = owned_by(stored, replica_sets)
    templates = [each["spec"]["template"]["spec"] for each in own_sets]
    if stored["spec"]["template"]["spec"] not in templates:
        return None
    if sum(each["spec"]["replicas"] for each in own_sets) == 0 < stored["spec"]["replicas"]:
        return None
    makers = []
    for replica_set in own_sets:
        own = owned_by(replica_set, pods)
        missing = replica_set["spec"]["replicas"] - len(own)
        if missing < 0 or not counts_all(replica_set, own):
            return None
        if missing:
            makers.append({**replica_set, "apiVersion": "apps/v1", "kind": "ReplicaSet"})
    return makers


def of_stateful_set(stored, pods):
    if not counts_all(stored, pods):
        return None
    by_ordinal = {int(name_of(pod).rpartition("-")[2]): pod for pod in pods}
    missing = [ordinal for ordinal in range(stored["spec"]["replicas"]) if ordinal not in by_ordinal]
    if not missing:
        return []
    is_parallel = stored["spec"]["podManagementPolicy"] == "Parallel"
    # An ordered one makes no pod while an earlier one is not running.
    is_trying = is_parallel or all(is_running(by_ordinal[ordinal]) for ordinal in range(missing[0]))
    return [stored] if is_trying else []


def of_daemon_set(stored, nodes, pods):
    """`nodes` are the names of those that should have a pod."""
    wanted = [pod for pod in pods if target_of(pod) in nodes]
    is_current = reports(
        stored,
        desiredNumberScheduled=len(nodes),
        currentNumberScheduled=len(wanted),
        numberAvailable=sum(map(is_running, wanted)),
    )
    if not is_current:
        return None
    missing = nodes - set(map(target_of, pods))
    return [stored] if missing else []
