"""One installation that fails closed, and what happens to it."""

import time

from tests.cluster.harness import FAIL_CLOSED, Case, busybox, drain, needs_containers, report, running_pod, try_out
from tests.cluster.testbed import cluster, machines
from tests.cluster.testbed.cluster import NAMESPACE, get, must, run
from tests.cluster.testbed.stream import Outcome, flowing
from tests.e2e.objects import name_of, pod, workload
from tests.e2e.testbed.waiting import eventually

GUARDED = "guarded"


def setUpModule():
    Case.setUpClass()
    with flowing() as admissions:
        cluster.install(FAIL_CLOSED)
        admissions.wait_until_steady()
    lost = admissions.ending_in(Outcome.LOST)
    seconds = lost[-1].ended - lost[0].started if lost else 0
    report("a first install that fails closed at once", f"refuses for {seconds:.0f} s; {admissions.tally()}")
    assert not admissions.ending_in(Outcome.WRONG)


def tearDownModule():
    cluster.remove_berth()


def busiest_replica(admissions):
    """The API server keeps its connections, so the other may get no call at all, and losing it proves nothing."""
    allowed = 'berth_requests_total{route="validate",outcome="allowed"}'
    before = [(replica, cluster.metric(replica, allowed)) for replica in cluster.wait_for_two_replicas()]
    admissions.wait_until_steady()
    calls = [(cluster.metric(replica, allowed) - count, replica) for replica, count in before]
    most, replica = max(calls, key=lambda pair: pair[0])
    assert most > 0
    return replica


class Changes(Case):
    def test_a_policy_change_arrives_through_the_config_map(self):
        before = cluster.wait_for_two_replicas()
        by_name = pod("named", nodeName=cluster.workers()[0])
        self.assertEqual(try_out(by_name).returncode, 0)
        reloads = 'berth_reloads_total{source="policy",result="success"}'

        with flowing() as admissions:
            start = time.monotonic()
            cluster.upgrade("--set=policy.rules.node-name-set=deny")
            eventually(lambda: all(cluster.metric(replica, reloads) for replica in before), "reloads", seconds=150)
            self.assert_all_right(admissions, f"policy change, in force after {time.monotonic() - start:.0f} s")
        denied = try_out(by_name)
        self.assertNotEqual(denied.returncode, 0)
        self.assertIn("[node-name-set]", denied.stderr)
        self.assertEqual(containers_of(cluster.replicas()), containers_of(before))

    def test_a_replicas_node_is_drained(self):
        with flowing() as admissions:
            node = busiest_replica(admissions)["spec"]["nodeName"]
            self.addCleanup(must, "kubectl", "uncordon", node)
            drained = drain(node, "--timeout=120s")
            self.assertEqual(drained.returncode, 0, drained.stderr)
            self.assertNotIn(node, [replica["spec"]["nodeName"] for replica in cluster.wait_for_two_replicas()])
            self.assert_all_right(admissions, "drain of a replica's node")


def containers_of(replicas):
    return {replica["status"]["containerStatuses"][0]["containerID"] for replica in replicas}


@needs_containers
class Outages(Case):
    """Calls are lost until Kubernetes notices, but none may be answered wrongly or slip through."""

    def setUp(self):
        self.addCleanup(cluster.wait_for_two_replicas)
        self.addCleanup(must, "kubectl", "wait", "--for=condition=Ready", "nodes", "--all", "--timeout=120s")

    def wait_until_withdrawn(self, victim):
        def is_withdrawn():
            slices = get("endpointslices", "--namespace", NAMESPACE)["items"]
            serving = [found for part in slices for found in part["endpoints"] if found["conditions"]["ready"]]
            return name_of(victim) not in [found["targetRef"]["name"] for found in serving]

        eventually(is_withdrawn, "the Service to leave the replica out", seconds=120)

    def assert_recovered(self, admissions, start, event):
        admissions.wait_until_steady()
        self.assert_none(admissions, Outcome.WRONG, Outcome.UNJUDGED)
        report(event, f"last lost call after {admissions.seconds_to_last_fault(start):.0f} s; {admissions.tally()}")

    def test_a_replicas_node_is_killed(self):
        with flowing() as admissions:
            victim = busiest_replica(admissions)
            start = time.monotonic()
            with machines.powered_off(victim["spec"]["nodeName"]):
                self.wait_until_withdrawn(victim)
                report("node killed", f"its replica leaves the Service after {time.monotonic() - start:.0f} s")
                eventually(lambda: len(cluster.ready_replicas()) == 2, "a replacement", seconds=120)
                report("node killed", f"two ready replicas after {time.monotonic() - start:.0f} s")
                self.assert_recovered(admissions, start, "node killed")

    def test_a_replicas_node_is_cut_off_and_comes_back(self):
        with flowing() as admissions:
            victim = busiest_replica(admissions)
            start = time.monotonic()
            with machines.cut_off(victim["spec"]["nodeName"]):
                self.wait_until_withdrawn(victim)
                self.add_namespace("made-meanwhile")
                self.assert_recovered(admissions, start, "node cut off")

            healed = time.monotonic()
            cluster.wait_for_two_replicas()
            count = len(get("namespaces")["items"])
            for replica in cluster.replicas():
                eventually(lambda replica=replica: cached_namespaces(replica) == count, "its cache", seconds=150)
            report("node back", f"two ready replicas with current caches after {time.monotonic() - healed:.0f} s")
            self.assert_none(admissions, Outcome.WRONG, Outcome.UNJUDGED)

    def test_the_whole_cluster_starts_cold(self):
        self.add_namespace(GUARDED)
        self.assert_created(GUARDED, workload("Deployment", "web", **busybox("sleep 999")))
        web = running_pod(GUARDED, "web")
        before = containers_of(cluster.wait_for_two_replicas())

        with flowing() as admissions:
            with machines.powered_off(*cluster.node_names()):
                start = time.monotonic()
            eventually(lambda: run("kubectl", "get", "--raw=/readyz").returncode == 0, "the API server", seconds=120)
            report("cold start", f"the API server is ready after {time.monotonic() - start:.0f} s")
            # Its replacement needs Berth, which needs nothing that it guards.
            must("kubectl", "delete", "pod", name_of(web), "--namespace", GUARDED, "--wait=false")
            self.assert_recovered(admissions, start, "cold start")
        self.assertTrue(containers_of(cluster.wait_for_two_replicas()).isdisjoint(before))
        self.assertNotEqual(name_of(running_pod(GUARDED, "web")), name_of(web))


def cached_namespaces(replica):
    return cluster.metric(replica, 'berth_cache_objects{kind="Namespace"}')
