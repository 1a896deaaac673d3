"""The webhook's main job, as kubectl shows it."""

import json

from tests.e2e.harness import NAMESPACES, Case
from tests.e2e.objects import (
    CONTROL_PLANE,
    DEFAULT_TOLERATIONS,
    NODE_SELECTOR,
    OPENSHIFT_NODE_SELECTOR,
    TOLERATE_ALL,
    name_of,
    namespace,
    pod,
    policy,
    required_affinity,
    workload,
)
from tests.e2e.testbed.waiting import eventually

ARCH = "kubernetes.io/arch"


class Admission(Case):
    policy = policy(
        overrides=[
            {
                "reason": "The agent runs on the control plane and watches SSH.",
                "match": {"kinds": ["DaemonSet"], "names": ["agent"]},
                "hostPorts": {"reserved": []},
                "rules": {"control-plane-requested": "ignore"},
            }
        ]
    )

    def test_an_empty_selector_is_denied_on_every_way_in(self):
        rule = "namespace-empty-selector"
        for key in (OPENSHIFT_NODE_SELECTOR, NODE_SELECTOR):
            with self.subTest(key):
                self.assert_denied(self.apply(namespace("empty", {key: ""})), rule)
                self.assert_denied(self.kubectl("annotate", "namespace", self.namespace, f"{key}="), rule)
                for subresource in ("status", "finalize"):
                    stored = self.api.must("GET", self.namespace_path)
                    stored["metadata"]["annotations"] = {key: ""}
                    path = f"{self.namespace_path}/{subresource}"
                    replaced = self.kubectl("replace", "--raw", path, "-f", "-", stdin=stored)
                    self.assert_denied(replaced, rule)

    def test_the_selector_reaches_a_pod_created_in_the_same_instant_as_its_namespace(self):
        # Many tries, so that some pods arrive before the watch has brought their namespace.
        for number in range(20):
            name = f"{self.namespace}-{number}"
            self.add_namespace(name, {NODE_SELECTOR: f"lane=l{number}"})
            admitted = self.api.must("POST", f"{NAMESPACES}/{name}/pods?dryRun=All", pod("p"))
            self.assertEqual(admitted["spec"]["nodeSelector"], {"lane": f"l{number}"})

        new_namespace = namespace("instant", {OPENSHIFT_NODE_SELECTOR: "lane=a"})
        new_pod = pod("p", {"namespace": "instant"}, nodeSelector={"x": "y"})
        both = json.dumps(new_namespace) + json.dumps(new_pod)
        created = self.plane.kubectl("create", "-o", "jsonpath={.spec.nodeSelector}", "-f", "-", stdin=both)
        self.assert_succeeds(created)
        self.assertEqual(json.loads(created.stdout), {"lane": "a", "x": "y"})

    def test_default_tolerations_are_merged(self):
        toleration = {"key": "dedicated", "operator": "Exists"}
        self.add_namespace("tolerant", {DEFAULT_TOLERATIONS: json.dumps([toleration])})
        admitted = self.api.must("POST", f"{NAMESPACES}/tolerant/pods?dryRun=All", pod("p"))
        self.assertEqual(admitted["spec"]["tolerations"].count(toleration), 1)

    def test_a_conflicting_pod_is_denied(self):
        self.assert_succeeds(self.apply(namespace("fenced", {NODE_SELECTOR: "lane=a"})))
        by_selector = pod("p", nodeSelector={"lane": "b"})
        by_affinity = pod("p", affinity=required_affinity("lane", "NotIn", ["a"]))
        for conflicting in (by_selector, by_affinity):
            created = self.plane.kubectl("create", "-n", "fenced", "-f", "-", stdin=conflicting)
            self.assert_denied(created, "selector-conflict")

    def test_an_unsatisfiable_deployment_is_denied(self):
        on_hdd = required_affinity("disk", "In", ["hdd"])
        web = workload("Deployment", "web", nodeSelector={"disk": "ssd"}, affinity=on_hdd)
        self.assert_denied(self.apply(web), "affinity-unsatisfiable")

    def test_a_reserved_host_port_is_denied(self):
        self.assert_denied(self.apply(pod("p", host_port=10250)), "host-port-forbidden")

    def test_a_warning_is_printed(self):
        applied = self.apply(pod("p", nodeSelector={ARCH: "x86_64"}))
        self.assert_warned(applied, "label-value-suspect")
        self.assertIn("amd64", applied.stderr)

    def test_an_earlier_violator_can_drop_its_finalizer_and_replace_its_pods(self):
        def wait_for_its_pod():
            (only_pod,) = self.wait_for_running(1, app="old")
            return name_of(only_pod)

        self.add_nodes("a", "b")
        deployment = workload("Deployment", "old", {"strategy": {"type": "Recreate"}}, host_port=22)
        held = pod("held", {"finalizers": ["example.com/hold"]}, host_port=6443)
        with self.berth_switched_off():
            self.assert_succeeds(self.apply(deployment, held))
            first_pod = wait_for_its_pod()

        no_finalizers = json.dumps({"metadata": {"finalizers": None}})
        self.assert_succeeds(self.kubectl("delete", "pod", "held", "--wait=false"))
        self.assert_succeeds(self.kubectl("patch", "pod", "held", "--type=merge", "-p", no_finalizers))
        eventually(lambda: self.api.status("GET", f"{self.pods_path}/held") == 404, "the pod to go")

        self.assert_succeeds(self.kubectl("delete", "pod", first_pod))
        second_pod = wait_for_its_pod()
        self.assert_warned(self.kubectl("rollout", "restart", "deployment/old"), "host-port-forbidden")
        eventually(lambda: wait_for_its_pod() not in (first_pod, second_pod), "a new pod")

        # Only what it did before is forgiven.
        container = deployment["spec"]["template"]["spec"]["containers"][0]
        container["ports"].append({"containerPort": 2379, "hostPort": 2379})
        self.assert_denied(self.apply(deployment), "host-port-forbidden")

    def test_the_pods_of_an_allowed_daemonset_are_admitted(self):
        self.add_nodes("a")
        self.add_control_plane_node()
        fields = {"host_port": 22, "nodeSelector": {CONTROL_PLANE: ""}, "tolerations": TOLERATE_ALL}
        self.assert_denied(self.apply(workload("DaemonSet", "other", **fields)), "host-port-forbidden")
        self.assert_succeeds(self.apply(workload("DaemonSet", "agent", **fields)))
        (agent,) = self.wait_for_running(1, app="agent")
        self.assertEqual(agent["spec"]["nodeName"], "master")


class OptionalMutations(Case):
    policy = policy(
        mutations={"avoid-control-plane": True, "remove-empty-selector": True, "rewrite-deprecated-labels": True}
    )

    def test_the_api_server_takes_every_patch(self):
        # It has no taint, so only the mutation keeps pods off it.
        self.add_nodes("open-master", labels={CONTROL_PLANE: "", ARCH: "arm64"})
        self.add_nodes("worker", labels={ARCH: "arm64"})

        self.assert_succeeds(self.apply(namespace("emptied", {NODE_SELECTOR: "", "keep": "me"})))
        annotations = self.api.must("GET", f"{NAMESPACES}/emptied")["metadata"]["annotations"]
        self.assertNotIn(NODE_SELECTOR, annotations)
        self.assertEqual(annotations["keep"], "me")

        web = workload("Deployment", "web", {"replicas": 4}, nodeSelector={"beta.kubernetes.io/arch": "arm64"})
        self.assert_succeeds(self.apply(web))
        for admitted in self.wait_for_running(4, app="web"):
            self.assertEqual(admitted["spec"]["nodeName"], "worker")
            self.assertEqual(admitted["spec"]["nodeSelector"], {ARCH: "arm64"})
