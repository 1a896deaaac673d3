"""What the install does with no options: pods stay off the master, with their data, and within their selector."""

import json

from tests.e2e.harness import NAMESPACES, Case
from tests.e2e.objects import (
    CONTROL_PLANE,
    NODE_SELECTOR,
    OPENSHIFT_NODE_SELECTOR,
    TOLERATE_ALL,
    claim_on,
    folder,
    mounting,
    names_of,
    pod,
    policy,
    preferred_affinity,
    requesting,
    workload,
)
from tests.e2e.testbed.waiting import eventually

PINS = f"{NAMESPACES}/berth-system/configmaps/berth-pins"
NOT_ANSWERED = "Berth did not answer"


class OffTheControlPlane(Case):
    def setUp(self):
        super().setUp()
        self.add_nodes("worker")
        self.add_nodes("open-master", labels={CONTROL_PLANE: ""})
        self.add_control_plane_node()

    def test_no_ordinary_pod_lands_there_and_its_workload_is_warned_of(self):
        wish = preferred_affinity(CONTROL_PLANE)
        plain = workload("Deployment", "plain", {"replicas": 4}, affinity=wish)
        blanket = workload("Deployment", "blanket", {"replicas": 4}, affinity=wish, tolerations=TOLERATE_ALL)
        self.assert_warned(self.apply(plain), "control-plane-reachable")
        self.assert_warned(self.apply(blanket), "control-plane-tolerated")
        self.assertEqual(self.nodes_of(None, 8), {"worker"})

    def test_the_patch_draws_no_warning_from_the_api_server(self):
        self.assert_silent(self.apply(pod("p")))

    def test_replicas_that_need_the_masters_room_all_run(self):
        self.assert_succeeds(self.apply(workload("Deployment", "web", {"replicas": 2}, **requesting(cpu="3"))))
        self.assertEqual(self.nodes_of("web", 2), {"worker", "open-master"})

    def test_a_drain_strands_no_pod_of_workloads_that_want_the_same_last_place(self):
        self.assert_succeeds(self.apply(*(workload("Deployment", name, **requesting(cpu="1")) for name in "abcd")))
        self.assertEqual(self.nodes_of(None, 4), {"worker"})
        self.add_nodes("nearly-full")
        self.assert_succeeds(self.apply(pod("filler", nodeName="nearly-full", **requesting(cpu="3"))))
        self.wait_for_cache()
        self.assert_succeeds(self.kubectl("drain", "worker", "--pod-selector=app", "--timeout=60s"))
        self.assertEqual(self.nodes_of(None, 5), {"nearly-full", "open-master"})


class WithTheirData(Case):
    def setUp(self):
        super().setUp()
        self.volume = self.namespace
        self.add_nodes("home")
        self.assert_succeeds(self.apply(folder(self.volume), claim_on(self.volume)))
        # Every later pod would rather be on the other node.
        self.fields = {"volumes": mounting(self.volume), "affinity": preferred_affinity("roomy")}
        self.assert_succeeds(self.apply(workload("Deployment", "db", **self.fields)))
        self.wait_for_running(1)
        self.add_nodes("other", labels={"roomy": "yes"})
        self.wait_for_pin("home")

    def wait_for_pin(self, value):
        eventually(lambda: self.api.call("GET", PINS)[1].get("data", {}).get(self.volume) == value, f"the pin {value}")

    def test_through_a_deletion_a_restart_and_a_drain(self):
        self.delete_pods()
        self.assertEqual(self.nodes_of("db", 1), {"home"})
        self.assert_warned(self.kubectl("rollout", "restart", "deployment/db"), "local-volume-unpinned")
        self.assert_succeeds(self.kubectl("rollout", "status", "deployment/db", "--timeout=60s"))
        self.assertEqual(self.nodes_of("db", 1), {"home"})

        drained = self.kubectl("drain", "home", "--pod-selector=app=db", "--timeout=60s")
        self.assert_warned(drained, "eviction-local-storage")
        self.assertIn("the next pod waits for that node", drained.stderr)
        self.wait_for_unschedulable("db")
        self.assert_succeeds(self.kubectl("uncordon", "home"))
        self.assertEqual(self.nodes_of("db", 1), {"home"})

    def test_through_a_restart_of_berth_while_no_pod_shows_the_node(self):
        self.assert_succeeds(self.kubectl("scale", "deployment/db", "--replicas=0"))
        eventually(lambda: not self.api.items(self.pods_path), "the pod to go")
        self.restart_berth()
        self.assert_succeeds(self.kubectl("scale", "deployment/db", "--replicas=1"))
        self.assertEqual(self.nodes_of("db", 1), {"home"})

    def test_an_operator_can_lift_the_pin(self):
        self.api.must("PATCH", PINS, {"data": {self.volume: "(lifted)"}})
        trial = pod("p", volumes=mounting(self.volume))
        eventually(lambda: "affinity" not in self.api.must("POST", f"{self.pods_path}?dryRun=All", trial)["spec"], "it")
        self.delete_pods()
        self.assertEqual(self.nodes_of("db", 1), {"other"})

    def test_an_operator_can_move_the_data(self):
        self.assert_succeeds(self.kubectl("scale", "deployment/db", "--replicas=0"))
        eventually(lambda: not self.api.items(self.pods_path), "the pod to go")
        self.wait_for_cache()
        self.api.must("PATCH", PINS, {"data": {self.volume: "other"}})
        self.assert_succeeds(self.kubectl("scale", "deployment/db", "--replicas=1"))
        self.assertEqual(self.nodes_of("db", 1), {"other"})

    def test_the_pin_ends_with_its_node(self):
        self.api.must("DELETE", "/api/v1/nodes/home")
        eventually(lambda: "its pin has ended" in self.berth.log.read_text(), "the warning")
        self.delete_pods()
        self.assertEqual(self.nodes_of("db", 1), {"other"})
        self.wait_for_pin("other")

    def test_a_volume_in_use_on_two_nodes_is_a_shared_mount(self):
        self.assert_warned(self.apply(pod("p", nodeName="other", volumes=mounting(self.volume))), "pin-local-data")
        self.wait_for_pin("(shared)")
        self.delete_pods()
        self.assertEqual(self.nodes_of("db", 1), {"other"})


class WhileNoReplicaAnswers(Case):
    def setUp(self):
        super().setUp()
        self.addCleanup(self.restart_berth)
        self.add_nodes("worker", labels={"pool": "general"})
        self.add_nodes("master", labels={CONTROL_PLANE: ""})
        self.add_namespace("free")
        self.api.must("PATCH", self.namespace_path, {"metadata": {"annotations": {NODE_SELECTOR: "pool=general"}}})

    def start(self, switch="on", **spec):
        self.installation.start(folder="base", policy=policy(**spec))
        self.wait_for_switch(switch)

    def switch(self):
        return self.installation.configuration("mutating")["metadata"]["annotations"].get("berth/selector-guard")

    def wait_for_switch(self, value):
        eventually(lambda: self.switch() == value, f"the guard to be {value}")

    def is_held(self, namespace=None, **fields):
        path = f"{NAMESPACES}/{namespace or self.namespace}/pods?dryRun=All"
        status, answer = self.api.call("POST", path, pod("p", **fields))
        self.assertTrue(status == 201 or NOT_ANSWERED in answer["message"], answer)
        return status != 201

    def go_down(self):
        self.installation.stop()
        eventually(self.is_held, "the guard to hold a pod")

    def test_a_pod_waits_for_its_selector(self):
        self.start()
        self.go_down()
        self.assert_succeeds(self.apply(workload("Deployment", "web", affinity=preferred_affinity(CONTROL_PLANE))))
        self.assertIn(NOT_ANSWERED, self.wait_for_event("FailedCreate"))
        self.start()
        self.assertEqual(self.nodes_of("web", 1), {"worker"})

    def test_the_guard_is_on_once_a_pod_has_got_its_selector(self):
        self.installation.switch_off()
        self.installation.start(folder="base", policy=policy())
        path = f"{self.pods_path}?dryRun=All"
        eventually(lambda: "nodeSelector" in self.api.must("POST", path, pod("p"))["spec"], "the selector")
        self.assertEqual(self.switch(), "on")

    def test_what_is_held_and_what_is_not(self):
        self.add_namespace("openshift", {OPENSHIFT_NODE_SELECTOR: " pool = general , disk=ssd"})
        self.start()
        self.go_down()
        self.assertTrue(self.is_held(nodeSelector={"pool": "other"}))
        self.assertTrue(self.is_held("openshift", nodeSelector={"pool": "general"}))
        self.assertFalse(self.is_held("openshift", nodeSelector={"pool": "general", "disk": "ssd"}))
        self.assertFalse(self.is_held(nodeSelector={"pool": "general"}))
        self.assertFalse(self.is_held("free"))

    def test_the_cluster_default_counts_but_holds_up_no_cold_start(self):
        self.start(defaultNodeSelector="pool=general")
        self.go_down()
        eventually(lambda: self.is_held("free"), "the default selector to count")
        self.assertFalse(self.is_held("kube-system"))
        berths_pods = f"{NAMESPACES}/berth-system/pods"
        deleted = names_of(self.api.must("DELETE", berths_pods, {"gracePeriodSeconds": 0})["items"])
        eventually(lambda: names_of(self.api.items(berths_pods)) - deleted, "new pods of Berth's")
        self.assertFalse(self.is_held("free", priorityClassName="system-node-critical"))
        self.assert_succeeds(self.apply(workload("DaemonSet", "network", hostNetwork=True)))
        self.wait_for_running(2, app="network")

    def test_berths_own_denial_is_not_hidden(self):
        self.start()
        self.assert_denied(self.apply(pod("p", nodeSelector={"pool": "other"})), "selector-conflict")

    def test_a_pod_that_an_override_frees_is_not_held(self):
        self.start(overrides=[{"reason": "r", "match": {"names": ["p"]}, "mutations": {"namespace-selector": False}}])
        self.assertFalse(self.is_held())

    def test_a_trial_run_holds_nothing(self):
        self.start()
        self.installation.write_policy(policy(maxAction="warn"))
        eventually(lambda: self.installation.probe() == 201, "the trial run")
        eventually(lambda: self.api.status("POST", f"{self.pods_path}?dryRun=All", pod("p")) == 201, "no guard")
        self.installation.stop()
        self.assertFalse(self.is_held())

    def test_switching_berth_off_ends_it(self):
        self.start()
        self.go_down()
        self.installation.switch_off()
        eventually(lambda: not self.is_held(), "the guard to end")

    def test_what_the_webhooks_selector_leaves_out_is_not_held(self):
        def select(selector):
            patch = json.dumps([{"op": "replace", "path": "/webhooks/0/objectSelector", "value": selector}])
            self.assert_succeeds(
                self.kubectl("patch", "mutatingwebhookconfiguration/berth", "--type=json", "-p", patch)
            )

        self.start()
        self.go_down()
        self.addCleanup(select, {})
        select({"matchExpressions": [{"key": "judged", "operator": "In", "values": ["true"]}]})
        eventually(lambda: not self.is_held(), "the guard to heed the selector")
        self.assertTrue(self.is_held(metadata={"labels": {"judged": "true"}}))
