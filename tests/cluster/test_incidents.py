"""The five founding incidents, against the chart with no values. The harm shows in kube-system, which it leaves out."""

import json
import time

from tests.cluster.harness import (
    Case,
    busybox,
    drain,
    needs_containers,
    pods_of,
    report,
    run_in,
    running_pod,
    try_out,
    wait_until_reached,
)
from tests.cluster.testbed import cluster, machines
from tests.cluster.testbed.cluster import CONTROL_PLANE, NAMESPACE, get, must, run
from tests.e2e.objects import (
    HOSTNAME,
    NODE_SELECTOR,
    OPENSHIFT_NODE_SELECTOR,
    TOLERATE_ALL,
    claim_on,
    folder,
    mounting,
    name_of,
    namespace,
    pod,
    preferred_affinity,
    required_affinity,
    workload,
)
from tests.e2e.testbed.waiting import eventually

GUARDED = "guarded"
UNGUARDED = "kube-system"
WORKLOADS = ("web", "client", "second", "database")


def setUpModule():
    Case.setUpClass()
    cluster.install()
    wait_until_reached()


def tearDownModule():
    cluster.remove_berth()


def node_of(running):
    return running["spec"]["nodeName"]


def successor_of(earlier):
    """Once it runs, and the earlier pod is gone."""
    where, app = earlier["metadata"]["namespace"], earlier["metadata"]["labels"]["app"]
    eventually(lambda: name_of(earlier) not in map(name_of, pods_of(where, app)), "the pod to go", seconds=90)
    return running_pod(where, app)


class IncidentCase(Case):
    def setUp(self):
        self.add_namespace(GUARDED)
        self.addCleanup(must, "kubectl", "delete", "deployment", *WORKLOADS, "-n", UNGUARDED, "--ignore-not-found")

    def start_database(self, where):
        """Its claim leads to a folder on whichever node it runs on. Gives its pod, once that has written there.

        Any later pod would rather be on another node.
        """
        name = f"data-{where}-{int(time.time())}"
        self.assert_created(where, folder(name, hostPath={"path": f"/var/{name}", "type": "DirectoryOrCreate"}))
        self.addCleanup(must, "kubectl", "delete", "persistentvolume", name, "--wait=false")
        self.assert_created(where, claim_on(name))
        self.addCleanup(must, "kubectl", "delete", "persistentvolumeclaim", name, "-n", where, "--wait=false")

        fields = busybox("sleep 999", volumeMounts=[{"name": "data", "mountPath": "/data"}])
        fields |= {"volumes": mounting(name), "affinity": preferred_affinity("roomy")}
        self.assert_created(where, workload("Deployment", "database", **fields))
        database = running_pod(where, "database")
        run_in(database, "touch", "/data/orders")
        self.addCleanup(must, "kubectl", "label", "nodes", "--all", "roomy-")
        must("kubectl", "label", "nodes", *(set(cluster.workers()) - {node_of(database)}), "roomy=yes")
        return database

    def assert_has_its_data(self, database):
        self.assertEqual(run_in(database, "ls", "/data"), "orders\n")


class Incidents(IncidentCase):
    def test_pods_on_the_master(self):
        refused = try_out(namespace("empty", {OPENSHIFT_NODE_SELECTOR: ""}))
        self.assertRegex(refused.stderr, r"denied the request: \[namespace-empty-selector\]")

        fields = {"tolerations": TOLERATE_ALL, "affinity": preferred_affinity(CONTROL_PLANE), **busybox("sleep 999")}
        self.assert_created(UNGUARDED, workload("Deployment", "web", **fields))
        self.assertNotIn(node_of(running_pod(UNGUARDED, "web")), cluster.workers())
        self.assertIn(
            "[control-plane-tolerated]", self.assert_created(GUARDED, workload("Deployment", "web", **fields))
        )
        self.assertIn(node_of(running_pod(GUARDED, "web")), cluster.workers())

    def test_two_routers_and_one_host_port(self):
        node = cluster.workers()[0]

        def router(name):
            script = f"mkdir /www && echo {name} > /www/index.html && httpd -f -p 8080 -h /www"
            fields = busybox(script, ports=[{"containerPort": 8080, "hostPort": 80}])
            strategy = {"strategy": {"type": "Recreate"}}
            return workload("Deployment", name, strategy, nodeSelector={HOSTNAME: node}, **fields)

        self.assertEqual(self.assert_created(GUARDED, router("first")), "")
        address = running_pod(GUARDED, "first")["status"]["hostIP"]
        elsewhere = {HOSTNAME: cluster.workers()[1]}
        self.assert_created(UNGUARDED, workload("Deployment", "client", nodeSelector=elsewhere, **busybox("sleep 999")))
        url = f"http://[{address}]/" if ":" in address else f"http://{address}/"
        self.assertEqual(run_in(running_pod(UNGUARDED, "client"), "wget", "-qO-", url), "first\n")

        self.assertEqual(self.assert_created(UNGUARDED, router("second")), "")
        eventually(lambda: "didn't have free ports" in json.dumps(pods_of(UNGUARDED, "second")), "it to be Pending")
        warned = try_out(router("second"), GUARDED).stderr
        self.assertRegex(warned, r"\[host-port-conflict\].*first-")

    def test_an_affinity_that_matches_no_node(self):
        misspelled = required_affinity("kubernetes.io/os", "In", ["linuz"])
        warned = try_out(workload("Deployment", "web", affinity=misspelled), GUARDED).stderr
        self.assertRegex(warned, r"Warning: \[.*linuz.*linux")
        torn = workload("Deployment", "web", nodeSelector={"kubernetes.io/os": "linux"}, affinity=misspelled)
        self.assertRegex(try_out(torn, GUARDED).stderr, r"denied the request: \[affinity-unsatisfiable\]")

    def drain_database(self, database):
        self.addCleanup(must, "kubectl", "uncordon", node_of(database))
        drained = drain(node_of(database), "--pod-selector=app=database", "--timeout=60s")
        self.assertEqual(drained.returncode, 0, drained.stderr)
        return drained.stderr

    def test_without_berth_a_drain_leaves_the_data_behind(self):
        database = self.start_database(UNGUARDED)
        self.drain_database(database)
        self.assertEqual(run_in(successor_of(database), "ls", "/data"), "")

    def test_a_file_is_still_there_after_a_drain_a_deletion_and_a_restart(self):
        database = self.start_database(GUARDED)
        self.assertIn("[eviction-local-storage]", self.drain_database(database))
        eventually(lambda: "Unschedulable" in json.dumps(pods_of(GUARDED, "database")), "its successor to wait")
        must("kubectl", "uncordon", node_of(database))
        self.assert_has_its_data(database := successor_of(database))

        must("kubectl", "delete", "pod", name_of(database), "--namespace", GUARDED)
        self.assert_has_its_data(database := successor_of(database))

        must("kubectl", "rollout", "restart", "deployment/database", "--namespace", GUARDED)
        self.assert_has_its_data(successor_of(database))

    def test_a_dry_run_of_a_drain_lists_the_pod_and_its_data(self):
        database = self.start_database(GUARDED)
        planned = run("berth", "drain", node_of(database), "--live", "--pod-selector=app=database", "--output=json")
        (listed,) = json.loads(planned.stdout)["pods"]
        self.assertEqual((planned.returncode, listed["name"]), (1, name_of(database)))
        self.assertIn("/var/data-", json.dumps(listed))


@needs_containers
class ColdStart(IncidentCase):
    def test_berth_starts_and_every_pod_gets_its_selector_and_its_data(self):
        home = cluster.workers()[-1]
        self.add_namespace("fenced", {NODE_SELECTOR: f"{HOSTNAME}={home}"})
        self.assert_created("fenced", workload("Deployment", "web", **busybox("sleep 999")))
        web = running_pod("fenced", "web")
        database = self.start_database(GUARDED)
        must("kubectl", "scale", "deployment/database", "--namespace", GUARDED, "--replicas=0")
        eventually(lambda: not pods_of(GUARDED, "database"), "the database to stop")
        self.assertIn(node_of(database), get("configmap/berth-pins", "--namespace", NAMESPACE)["data"].values())

        # Berth's own pods have to be made anew, and so has one that needs its namespace's selector.
        must("kubectl", "scale", "deployment/berth", "--namespace", NAMESPACE, "--replicas=0")
        eventually(lambda: not cluster.replicas(), "Berth to stop")
        must("kubectl", "delete", "pod", name_of(web), "--namespace", "fenced")
        with machines.powered_off(*cluster.node_names()):
            start = time.monotonic()
        eventually(lambda: run("kubectl", "get", "--raw=/readyz").returncode == 0, "the API server", seconds=120)
        eventually(lambda: "Berth did not answer" in try_out(pod("p"), "fenced").stderr, "the guard to hold a pod")
        must("kubectl", "scale", "deployment/berth", "--namespace", NAMESPACE, "--replicas=2")
        cluster.wait_for_two_replicas()
        wait_until_reached()

        self.assertEqual(successor_of(web)["spec"]["nodeSelector"], {HOSTNAME: home})
        report("cold start with no values", f"a held pod runs after {time.monotonic() - start:.0f} s")
        must("kubectl", "scale", "deployment/database", "--namespace", GUARDED, "--replicas=1")
        self.assert_has_its_data(successor_of(database))
