"""`berth monitor` with the chart's role, and a real API server to ask about its callers."""

import json

from tests.e2e.harness import Case
from tests.e2e.objects import workload
from tests.e2e.test_chart import rendered_objects
from tests.e2e.testbed.control_plane import free_port
from tests.e2e.testbed.replica import Replica, binary_under_test
from tests.e2e.testbed.waiting import eventually

ROLES = ("berth-monitor", "berth-monitor-reader")


class Monitor(Case):
    def token_of(self, account, role=None):
        self.assert_succeeds(self.kubectl("create", "serviceaccount", account))
        if role:
            self.addCleanup(self.kubectl, "delete", "clusterrolebinding", role)
            grant = (f"--clusterrole={role}", f"--serviceaccount={self.namespace}:{account}")
            self.assert_succeeds(self.kubectl("create", "clusterrolebinding", role, *grant))
        return self.assert_succeeds(self.kubectl("create", "token", account)).stdout.strip()

    def test_its_role_does_and_only_an_authorised_caller_reads(self):
        objects = rendered_objects("--set=monitor.enabled=true")
        self.addCleanup(self.kubectl, "delete", "clusterrole", *ROLES)
        self.assert_succeeds(self.apply(*(objects["ClusterRole", role] for role in ROLES)))
        kubeconfig = self.plane.write_kubeconfig("monitor", self.token_of("monitor", "berth-monitor"))
        scraper, stranger = self.token_of("scraper", "berth-monitor-reader"), self.token_of("stranger")
        self.add_nodes("worker")
        self.assert_warned(self.apply(workload("Deployment", "web", nodeSelector={"a": "b"})), "no-matching-node")

        port = free_port()
        flags = (f"--listen=127.0.0.1:{port}", f"--kubeconfig={kubeconfig}", "--interval=1s")
        monitor = Replica([binary_under_test(), "monitor", *flags], port, kubeconfig.with_suffix(".log"))
        self.addCleanup(monitor.kill)
        monitor.wait_ready()
        for token, expected in ((None, 401), ("made-up", 401), (stranger, 403)):
            status, text = monitor.get("/metrics", token)
            self.assertEqual((status, self.namespace in text), (expected, False))

        def is_complete():
            status, text = monitor.get("/metrics", scraper)
            self.assertEqual(status, 200)
            return "berth_monitor_kind_forbidden" not in text and text

        series = f'berth_findings{{namespace="{self.namespace}",rule="no-matching-node",action="warn"}} 1'
        self.assertIn(series, eventually(is_complete, "a pass that may list every kind"))
        self.assertNotIn(scraper, json.dumps(monitor.log_lines()))
