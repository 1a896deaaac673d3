"""What the webhook says of a change to something that running workloads depend on."""

from tests.e2e.harness import Case
from tests.e2e.objects import NODE_SELECTOR, limit_range, policy, requesting, workload
from tests.e2e.testbed.control_plane import Client
from tests.e2e.testbed.waiting import eventually

RULE = "change-strands-workloads"
# No message has this word by chance.
WORKLOAD = "ledger"
CLASSES = "/apis/scheduling.k8s.io/v1/priorityclasses"
CLASS_PATH = f"{CLASSES}/business"
RBAC = "/apis/rbac.authorization.k8s.io/v1"


class Changes(Case):
    """Two pods of one core each run under a PriorityClass, a quota and a LimitRange."""

    def setUp(self):
        # This runs last, since Berth may refuse it while the workload is there.
        self.addCleanup(eventually, lambda: self.api.status("DELETE", CLASS_PATH) == 404, "the class to be gone")
        super().setUp()
        self.quota_path = f"{self.namespace_path}/resourcequotas/share"
        self.limits_path = f"{self.namespace_path}/limitranges/defaults"
        self.add_nodes("worker", labels={"pool": "general"})
        self.api.must("POST", CLASSES, {"metadata": {"name": "business"}, "value": 1000})
        self.api.must("POST", f"{self.namespace_path}/limitranges", limit_range(max={"cpu": "2"}))
        quota = {"metadata": {"name": "share"}, "spec": {"hard": {"requests.cpu": "8"}}}
        self.api.must("POST", f"{self.namespace_path}/resourcequotas", quota)
        eventually(lambda: self.used_cpu() == "0", "the quota to be in force")

        fields = {"priorityClassName": "business", **requesting(cpu="1")}
        self.assert_succeeds(self.apply(workload("Deployment", WORKLOAD, {"replicas": 2}, **fields)))
        self.wait_for_running(2, WORKLOAD)
        eventually(lambda: self.used_cpu() == "2", "the quota to count the pods")
        self.wait_for_cache()

    def used_cpu(self):
        return self.api.must("GET", self.quota_path)["status"].get("used", {}).get("requests.cpu")

    # Each of these makes a change that must go through, and gives its warnings.

    def change(self, client, method, path, body=None):
        client.must(method, path, body)
        return "\n".join(client.warnings)

    def delete_class(self, client):
        return self.change(client, "DELETE", CLASS_PATH)

    def set_quota(self, client, cpu):
        return self.change(client, "PATCH", self.quota_path, {"spec": {"hard": {"requests.cpu": cpu}}})

    def set_max(self, client, cpu):
        return self.change(client, "PATCH", self.limits_path, {"spec": limit_range(max={"cpu": cpu})["spec"]})

    def set_selector(self, client, selector):
        annotations = {NODE_SELECTOR: selector}
        return self.change(client, "PATCH", self.namespace_path, {"metadata": {"annotations": annotations}})


class Administrators(Changes):
    def assert_names_the_workload(self, warnings):
        self.assertRegex(warnings, rf"\[{RULE}\].*{WORKLOAD}")

    def test_deleting_a_priority_class_that_is_in_use(self):
        self.assert_names_the_workload(self.delete_class(self.api))
        self.assertEqual(self.api.status("GET", CLASS_PATH), 404)

    def test_cutting_a_quota_below_its_use(self):
        self.assert_names_the_workload(self.set_quota(self.api, "1"))

    def test_a_limit_range_whose_max_is_below_the_requests(self):
        self.assert_names_the_workload(self.set_max(self.api, "500m"))

    def test_a_new_limit_range_whose_max_is_below_the_requests(self):
        small = limit_range(max={"cpu": "500m"}) | {"metadata": {"name": "small"}}
        self.assert_names_the_workload(self.change(self.api, "POST", f"{self.namespace_path}/limitranges", small))

    def test_a_namespace_selector_that_leaves_no_node(self):
        self.assert_names_the_workload(self.set_selector(self.api, "pool=batch"))

    def test_harmless_changes_get_no_warning(self):
        self.assertEqual(self.set_quota(self.api, "6"), "")
        self.assertEqual(self.set_max(self.api, "3"), "")
        self.assertEqual(self.set_selector(self.api, "pool=general"), "")
        self.assertEqual(self.change(self.api, "PATCH", CLASS_PATH, {"description": "What earns money."}), "")
        self.assertEqual(self.change(self.api, "DELETE", self.quota_path), "")
        self.assertEqual(self.change(self.api, "DELETE", self.limits_path), "")


class Editors(Changes):
    """The requester may edit the objects, but has no right to pods."""

    def setUp(self):
        super().setUp()
        rule = {
            "apiGroups": ["", "scheduling.k8s.io"],
            "resources": ["namespaces", "limitranges", "resourcequotas", "priorityclasses"],
            "verbs": ["get", "patch", "delete"],
        }
        self.addCleanup(self.kubectl, "delete", "clusterrole,clusterrolebinding", "editor")
        self.api.must("POST", f"{RBAC}/clusterroles", {"metadata": {"name": "editor"}, "rules": [rule]})
        grant = ("create", "clusterrolebinding", "editor", "--clusterrole=editor", "--user=tenant")
        self.assert_succeeds(self.kubectl(*grant))
        self.editor = Client(self.plane, "tenant")
        eventually(lambda: self.editor.status("GET", CLASS_PATH) == 200, "the role to be in force")

    def let_list_pods_of_the_namespace(self):
        self.assert_succeeds(self.kubectl("create", "role", "pods", "--verb=list", "--resource=pods"))
        self.assert_succeeds(self.kubectl("create", "rolebinding", "pods", "--role=pods", "--user=tenant"))
        eventually(lambda: self.editor.status("GET", self.pods_path) == 200, "the role to be in force")

    def assert_warns_without_names(self, warnings):
        self.assertIn(f"[{RULE}]", warnings)
        self.assertNotIn(WORKLOAD, warnings)

    def test_a_quota(self):
        self.assert_warns_without_names(self.set_quota(self.editor, "1"))

    def test_a_limit_range(self):
        self.assert_warns_without_names(self.set_max(self.editor, "500m"))

    def test_a_namespace_selector(self):
        self.assert_warns_without_names(self.set_selector(self.editor, "pool=batch"))

    def test_the_pods_of_one_namespace_are_enough_for_its_quota(self):
        self.let_list_pods_of_the_namespace()
        self.assertIn(WORKLOAD, self.set_quota(self.editor, "1"))

    def test_the_pods_of_one_namespace_are_not_enough_for_a_priority_class(self):
        self.let_list_pods_of_the_namespace()
        warnings = self.delete_class(self.editor)
        self.assert_warns_without_names(warnings)
        self.assertNotIn(self.namespace, warnings)


class Outage(Changes):
    def test_the_changes_go_through_while_berth_is_down_and_fails_closed(self):
        self.addCleanup(self.restart_berth)
        self.installation.stop()
        self.assertEqual(self.installation.probe(), 500)

        self.assertEqual(self.set_quota(self.api, "1"), "")
        self.assertEqual(self.set_max(self.api, "500m"), "")
        self.assertEqual(self.delete_class(self.api), "")
        self.api.must("DELETE", self.quota_path)
        self.api.must("DELETE", self.limits_path)


class Denying(Changes):
    """With the rule at its strictest."""

    policy = policy(rules={RULE: "deny"})

    def test_a_harmful_change_is_refused(self):
        self.assert_denied(self.kubectl("delete", "priorityclass", "business", "--dry-run=server"), RULE)

    def test_a_namespace_with_a_quota_and_a_limit_range_can_be_deleted(self):
        # Unlike the harness, this leaves the work to the namespace controller.
        self.api.must("DELETE", self.namespace_path)
        eventually(lambda: self.api.status("GET", self.namespace_path) == 404, "the namespace to be gone", seconds=90)
