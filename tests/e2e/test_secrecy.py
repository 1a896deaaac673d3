"""Who gets an answer from the webhook, and how much of the cluster is in it."""

import copy
import json

from tests.e2e.harness import Case
from tests.e2e.objects import TOLERATE_ALL, pod
from tests.e2e.testbed.installation import ROOT, WEBHOOKS
from tests.e2e.testbed.waiting import eventually

REVIEW = (ROOT / "examples/review.json").read_bytes()
VALIDATING = f"{WEBHOOKS}/validatingwebhookconfigurations"


class Strangers(Case):
    def setUp(self):
        super().setUp()
        self.addCleanup(self.restart_berth)

    def is_answered(self, path):
        status, _ = self.berth.post(path, REVIEW)
        self.assertIn(status, (200, 403))
        return status == 200

    def test_only_the_secret_path_is_answered(self):
        self.assertTrue(self.is_answered(self.installation.path()))
        for path in ("/validate", "/mutate", f"/validate/{'0' * 32}", f"{self.installation.path()}0"):
            self.assertFalse(self.is_answered(path), path)

    def test_berth_itself_gives_the_path_to_nobody(self):
        self.apply(pod("p", host_port=22))
        secret = self.installation.path().removeprefix("/validate/")
        for route in ("/metrics", "/status", "/readyz"):
            self.assertNotIn(secret, self.berth.get(route)[1])
        self.assertNotIn(secret, self.berth.log.read_text())
        self.assertNotIn(secret, self.assert_succeeds(self.run_live("snapshot")).stdout)

    def test_a_sync_leaves_the_path_and_a_replacement_is_repaired(self):
        before = self.installation.path()
        self.installation.apply("overlays/fail-closed")
        self.assertEqual(self.installation.path(), before)

        for plain in (None, "/validate"):
            stored = self.installation.configuration("validating")
            for webhook in stored["webhooks"]:
                webhook["clientConfig"]["service"]["path"] = plain
            self.api.must("PUT", f"{VALIDATING}/berth", stored)
            eventually(lambda: self.installation.path().startswith("/validate/"), "a new path")
            eventually(lambda: self.installation.probe() == 403, "the API server to call it")
        eventually(lambda: not self.is_answered(before) and not self.is_answered("/validate"), "the old ones to close")

    def test_a_path_that_a_failed_call_has_printed_is_worthless(self):
        self.installation.stop()
        printed = self.installation.path("mutating")
        self.assertIn(printed, self.apply(pod("p")).stderr)
        self.restart_berth()
        self.assertFalse(self.is_answered(printed))

    def test_a_second_replica_loses_no_call_to_the_first(self):
        before = self.installation.path()
        self.installation.spawn().wait_ready()
        self.assertNotEqual(self.installation.path(), before)
        self.assertEqual([self.installation.probe() for _ in range(20)], [403] * 20)

    def test_a_configuration_that_a_user_wrote_keeps_working(self):
        webhook = copy.deepcopy(self.installation.configuration("validating")["webhooks"][0])
        webhook["name"] = "own.example.com"
        webhook["clientConfig"]["service"]["path"] = "/validate"
        self.api.must("POST", VALIDATING, {"metadata": {"name": "own"}, "webhooks": [webhook]})
        self.addCleanup(self.api.call, "DELETE", f"{VALIDATING}/own")
        self.api.must("DELETE", f"{VALIDATING}/berth")
        eventually(lambda: "own.example.com" in self.apply(pod("p", host_port=22)).stderr, "its denial")
        self.assert_silent(self.apply(pod("fine")))

        self.api.must("DELETE", f"{VALIDATING}/own")
        eventually(lambda: not self.is_answered("/validate"), "the plain path to close")


class Requesters(Case):
    """All that is secret has `zq` in it."""

    def setUp(self):
        super().setUp()
        self.add_nodes("worker-zq1", labels={"pool": "general", "customer": "acme-zq2"})
        self.tenant = self.add_tenant()

    def warnings(self, **fields):
        self.tenant.must("POST", f"{self.pods_path}?dryRun=All", pod("p", tolerations=TOLERATE_ALL, **fields))
        return json.dumps(self.tenant.warnings)

    def test_a_tenant_gets_counts_and_near_misses_until_it_may_list_nodes(self):
        self.assertIn("did you mean `general`?", self.warnings(nodeSelector={"pool": "genral"}))
        told = self.warnings(nodeSelector={"customer": "x"})
        self.assertIn("[no-matching-node]", told)
        self.assertNotIn("zq", told)

        self.addCleanup(self.kubectl, "delete", "clusterrole,clusterrolebinding", "node-reader")
        self.kubectl("create", "clusterrole", "node-reader", "--verb=list", "--resource=nodes")
        self.kubectl("create", "clusterrolebinding", "node-reader", "--clusterrole=node-reader", "--group=tenants")
        eventually(lambda: "acme-zq2" in self.warnings(nodeSelector={"customer": "x"}), "the whole finding")
