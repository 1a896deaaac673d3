"""The chart's monitor, as a pod that the API server must vouch to for its callers."""

import collections
import contextlib
import json
import re
import subprocess

from tests.cluster.harness import Case, busybox, running_pod
from tests.cluster.testbed import cluster
from tests.cluster.testbed.cluster import NAMESPACE, must, run
from tests.e2e.objects import workload
from tests.e2e.testbed.control_plane import free_port
from tests.e2e.testbed.replica import get_from
from tests.e2e.testbed.waiting import eventually

DISK = "example.com/disk"
TEAM = "watched"
STRANDED = (TEAM, "no-matching-node", "warn")


def audited():
    findings = json.loads(run("berth", "audit", "--live", "--no-project", "--output=json").stdout)["findings"]
    return collections.Counter((it["object"].get("namespace", ""), it["rule"], it["action"]) for it in findings)


@contextlib.contextmanager
def forwarded_port():
    """The API server's own proxy would drop the token."""
    port = free_port()
    command = ["kubectl", "port-forward", f"--namespace={NAMESPACE}", "service/berth-monitor", f"{port}:443"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as forwarder:
        try:
            forwarder.stdout.readline()
            yield port
        finally:
            forwarder.terminate()


def gauges(port, token):
    _, text = get_from(port, "/metrics", token)
    series = re.findall(r'(?m)^berth_findings\{namespace="(.*)",rule="(.*)",action="(.*)"\} (\d+)$', text)
    return collections.Counter({(namespace, rule, action): int(count) for namespace, rule, action, count in series})


class Monitor(Case):
    def test_its_gauges_equal_an_audit_before_and_after_a_label_changes(self):
        self.addCleanup(cluster.remove_berth)
        cluster.install("--set=monitor.enabled=true,monitor.interval=2s")
        must("kubectl", "rollout", "status", "deployment/berth-monitor", f"--namespace={NAMESPACE}", "--timeout=150s")
        self.add_namespace(TEAM)
        self.addCleanup(must, "kubectl", "delete", "clusterrolebinding", "scraper")
        grant = ("--clusterrole=berth-monitor-reader", f"--serviceaccount={TEAM}:default")
        must("kubectl", "create", "clusterrolebinding", "scraper", *grant)
        token = must("kubectl", "create", "token", "default", f"--namespace={TEAM}").strip()

        node = cluster.workers()[0]
        self.addCleanup(run, "kubectl", "label", "node", node, f"{DISK}-")
        must("kubectl", "label", "node", node, f"{DISK}=fast")
        self.assert_created(TEAM, workload("Deployment", "db", nodeSelector={DISK: "fast"}, **busybox("sleep 999")))
        self.assert_created(TEAM, workload("Deployment", "idle", nodeSelector={DISK: "tape"}, **busybox("sleep 999")))
        running_pod(TEAM, "db")

        with forwarded_port() as port:

            def assert_both_count(stranded):
                eventually(lambda: gauges(port, token) == audited(), "the gauges to equal an audit")
                self.assertEqual(gauges(port, token)[STRANDED], stranded)

            assert_both_count(1)
            must("kubectl", "label", "--overwrite", "node", node, f"{DISK}=slow")
            assert_both_count(2)
            must("kubectl", "label", "--overwrite", "node", node, f"{DISK}=fast")
            assert_both_count(1)
