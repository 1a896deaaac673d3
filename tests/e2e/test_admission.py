"""The webhook's main job, as kubectl shows it."""

import json

from control_plane import eventually
from harness import CONTROL_PLANE, SELECTOR, Case, namespace, pod, policy, required, workload

KEYS = ("openshift.io/node-selector", SELECTOR)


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
        for key in KEYS:
            with self.subTest(key):
                self.denied(self.apply(namespace("empty", {key: ""})), "namespace-empty-selector")
                self.denied(self.kubectl("annotate", "namespace", self.ns, f"{key}="), "namespace-empty-selector")
                for subresource in ("status", "finalize"):
                    stored = self.api.must("GET", f"/api/v1/namespaces/{self.ns}")
                    stored["metadata"]["annotations"] = {key: ""}
                    path = f"/api/v1/namespaces/{self.ns}/{subresource}"
                    self.denied(
                        self.kubectl("replace", "--raw", path, "-f", "-", stdin=stored), "namespace-empty-selector"
                    )

    def test_the_selector_reaches_a_pod_created_in_the_same_instant_as_its_namespace(self):
        for number in range(20):
            name = f"{self.ns}-{number}"
            self.api.must("POST", "/api/v1/namespaces", namespace(name, {SELECTOR: f"lane=l{number}"}))
            made = self.api.must("POST", f"/api/v1/namespaces/{name}/pods?dryRun=All", pod("p"))
            self.assertEqual(made["spec"]["nodeSelector"], {"lane": f"l{number}"})
        both = [namespace("instant", {KEYS[0]: "lane=a"}), pod("p", {"namespace": "instant"}, nodeSelector={"x": "y"})]
        made = self.plane.kubectl(
            "create", "-o", "jsonpath={.spec.nodeSelector}", "-f", "-", stdin="".join(map(json.dumps, both))
        )
        self.assertEqual(json.loads(self.passes(made).stdout), {"lane": "a", "x": "y"})

    def test_default_tolerations_are_merged(self):
        toleration = {"key": "dedicated", "operator": "Exists"}
        annotations = {"scheduler.alpha.kubernetes.io/defaultTolerations": json.dumps([toleration])}
        self.api.must("POST", "/api/v1/namespaces", namespace("tolerant", annotations))
        made = self.api.must("POST", "/api/v1/namespaces/tolerant/pods?dryRun=All", pod("p"))
        self.assertEqual(made["spec"]["tolerations"].count(toleration), 1)

    def test_a_conflicting_pod_is_denied(self):
        self.passes(self.apply(namespace("fenced", {SELECTOR: "lane=a"})))
        for fields in ({"nodeSelector": {"lane": "b"}}, {"affinity": required(("lane", "NotIn", ["a"]))}):
            made = self.plane.kubectl("create", "-n", "fenced", "-f", "-", stdin=pod("p", **fields))
            self.denied(made, "selector-conflict")

    def test_an_unsatisfiable_deployment_is_denied(self):
        web = workload("Deployment", "web", nodeSelector={"disk": "ssd"}, affinity=required(("disk", "In", ["hdd"])))
        self.denied(self.apply(web), "affinity-unsatisfiable")

    def test_a_reserved_host_port_is_denied(self):
        self.denied(self.apply(pod("p", port=10250)), "host-port-forbidden")

    def test_a_warning_is_printed(self):
        made = self.passes(self.apply(pod("p", nodeSelector={"kubernetes.io/arch": "x86_64"})))
        self.assertIn("Warning: [label-value-suspect]", made.stderr)
        self.assertIn("amd64", made.stderr)

    def test_an_earlier_violator_can_drop_its_finalizer_and_replace_its_pods(self):
        self.nodes("a", "b")
        self.installation.switch_off()
        old = workload("Deployment", "old", {"strategy": {"type": "Recreate"}}, port=22)
        self.passes(self.apply(old, pod("held", {"finalizers": ["example.com/hold"]}, port=6443)))
        first = self.running("old", 1)[0]["metadata"]["name"]
        self.restart()

        self.passes(self.kubectl("delete", "pod", "held", "--wait=false"))
        self.passes(self.kubectl("patch", "pod", "held", "--type=merge", "-p", '{"metadata": {"finalizers": null}}'))
        eventually(lambda: self.api.call("GET", f"{self.pods_path}/held")[0] == 404, "the pod to go")
        self.passes(self.kubectl("delete", "pod", first))
        second = self.running("old", 1)[0]["metadata"]["name"]
        self.assertIn("[host-port-forbidden]", self.passes(self.kubectl("rollout", "restart", "deployment/old")).stderr)
        eventually(lambda: self.running("old", 1)[0]["metadata"]["name"] not in (first, second), "a new pod")
        old["spec"]["template"]["spec"]["containers"][0]["ports"].append({"containerPort": 2379, "hostPort": 2379})
        self.denied(self.apply(old), "host-port-forbidden")

    def test_the_pods_of_an_allowed_daemonset_are_admitted(self):
        self.nodes("a")
        self.control_plane_node()
        fields = {"port": 22, "nodeSelector": {CONTROL_PLANE: ""}, "tolerations": [{"operator": "Exists"}]}
        self.denied(self.apply(workload("DaemonSet", "other", **fields)), "host-port-forbidden")
        self.passes(self.apply(workload("DaemonSet", "agent", **fields)))
        self.assertEqual(self.running("agent", 1)[0]["spec"]["nodeName"], "master")


class OptionalMutations(Case):
    policy = policy(
        mutations={"avoid-control-plane": True, "remove-empty-selector": True, "rewrite-deprecated-labels": True}
    )

    def test_the_api_server_takes_every_patch(self):
        self.nodes("open-master", labels={CONTROL_PLANE: "", "kubernetes.io/arch": "arm64"})
        self.nodes("worker", labels={"kubernetes.io/arch": "arm64"})
        self.passes(self.apply(namespace("emptied", {SELECTOR: "", "keep": "me"})))
        annotations = self.api.must("GET", "/api/v1/namespaces/emptied")["metadata"]["annotations"]
        self.assertEqual((SELECTOR in annotations, annotations["keep"]), (False, "me"))
        self.passes(
            self.apply(
                workload("Deployment", "web", {"replicas": 4}, nodeSelector={"beta.kubernetes.io/arch": "arm64"})
            )
        )
        for made in self.running("web", 4):
            self.assertEqual(
                (made["spec"]["nodeName"], made["spec"]["nodeSelector"]), ("worker", {"kubernetes.io/arch": "arm64"})
            )
