"""A control plane that notices when a node dies, within seconds where a real one takes minutes."""

import contextlib
import datetime
import json
import threading

from tests.e2e.testbed.control_plane import CONTROLLERS, Client, ControlPlane
from tests.e2e.testbed.waiting import CONNECTION_ERRORS

LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases"
HEARTBEAT_SECONDS = 0.7


class MortalNodes(ControlPlane):
    """Every node that is not in `dead_nodes` sends heartbeats."""

    controllers = f"{CONTROLLERS},nodelifecycle,taint-eviction-controller"
    api_flags = ("--default-unreachable-toleration-seconds=2", "--enable-admission-plugins=PodNodeSelector")
    controller_flags = (
        "--node-monitor-period=500ms",
        "--node-monitor-grace-period=6s",
        "--node-eviction-rate=100",
        "--pvclaimbinder-sync-period=1s",
    )

    def start(self) -> None:
        super().start()
        threading.Thread(target=self.send_heartbeats, daemon=True).start()

    def start_scheduler(self) -> None:
        """It tries a pod again within a second, so that a short quiet means that nothing more will happen."""
        kubeconfig = self.write_kubeconfig("kube-scheduler", self.tokens["system:kube-scheduler"])
        config = {
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "clientConnection": {"kubeconfig": str(kubeconfig), "qps": 500, "burst": 500},
            "leaderElection": {"leaderElect": False},
            "podMaxBackoffSeconds": 1,
        }
        path = self.folder / "scheduler.json"
        path.write_text(json.dumps(config))
        self.spawn("kube-scheduler", f"--config={path}", "--secure-port=0")

    def send_heartbeats(self) -> None:
        api = Client(self)
        while not self.stopping.wait(HEARTBEAT_SECONDS):
            with contextlib.suppress(*CONNECTION_ERRORS):
                for name in {node["metadata"]["name"] for node in api.items("/api/v1/nodes")} - self.dead_nodes:
                    renew_lease(api, name)


def renew_lease(api: Client, node: str) -> None:
    now = datetime.datetime.now(datetime.timezone.utc).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
    lease = {"metadata": {"name": node}, "spec": {"renewTime": now}}
    if api.status("PATCH", f"{LEASES}/{node}", lease) == 404:
        api.call("POST", LEASES, lease)
