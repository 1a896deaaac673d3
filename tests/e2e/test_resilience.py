"""Berth's worst days: renewals, reloads, signals and a restarting API server, under a stream of requests."""

import base64
import contextlib
import json
import signal
import socket
import ssl
import threading
import time

from control_plane import Client, eventually
from harness import Case, pod, policy
from installation import ROOT, WEBHOOKS

SECRET = "/api/v1/namespaces/berth-system/secrets/berth-tls"
MAX_REQUESTS = 20_000


class Resilience(Case):
    def tearDown(self):
        self.restart()

    def secret(self, key):
        status, found = self.api.call("GET", SECRET)
        return base64.b64decode(found["data"][key]).decode() if status == 200 else ""

    def bundles(self):
        found = (
            self.api.must("GET", f"{WEBHOOKS}/{kind}webhookconfigurations/berth") for kind in ("validating", "mutating")
        )
        return {base64.b64decode(item["webhooks"][0]["clientConfig"].get("caBundle", "")).decode() for item in found}

    @contextlib.contextmanager
    def stream(self):
        """Requests through the API server, which fails closed, and fresh handshakes against the published bundle."""
        faults, done, sent = [], threading.Event(), [0]

        def send():
            api = Client(self.plane)
            while not done.wait(0.01) and sent[0] < MAX_REQUESTS:
                sent[0] += 1
                port, expected = (22, 403) if sent[0] % 2 else (None, 201)
                status, answer = api.call("POST", f"{self.pods_path}?dryRun=All", pod("p", port=port))
                if status != expected:
                    faults.append(answer)
                if sent[0] % 10 == 0:
                    hook = api.must("GET", f"{WEBHOOKS}/validatingwebhookconfigurations/berth")["webhooks"][0]
                    context = ssl.create_default_context(
                        cadata=base64.b64decode(hook["clientConfig"]["caBundle"]).decode()
                    )
                    for replica in self.installation.replicas:
                        with socket.create_connection(("127.0.0.1", replica.port)) as raw:
                            context.wrap_socket(raw, server_hostname="berth.berth-system.svc").close()

        def guarded():
            try:
                send()
            except (OSError, AssertionError) as error:
                faults.append(error)

        thread = threading.Thread(target=guarded)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()
        self.assertEqual(faults, [])
        self.assertGreater(sent[0], 30)

    def test_no_request_fails_through_renewal_and_ca_rotation(self):
        self.installation.stop()
        self.api.must("DELETE", SECRET)
        short = ("--cert-lifetime-seconds=12", "--ca-lifetime-seconds=30")
        self.installation.start(*short)
        self.installation.spawn(*short).wait_ready()
        first_ca, leaves, bundle_sizes = self.secret("ca.crt"), set(), set()

        def has_rotated():
            leaves.add(self.secret("tls.crt"))
            bundle_sizes.update(bundle.count("BEGIN") for bundle in self.bundles())
            return all(first_ca not in bundle for bundle in self.bundles())

        with self.stream():
            eventually(has_rotated, "the first CA to be gone", 60)
            time.sleep(1)
        self.assertEqual(bundle_sizes, {1, 2})
        self.assertGreaterEqual(len(leaves), 3)
        self.installation.stop()
        self.api.must("DELETE", SECRET)

    def test_deleting_the_secret_replaces_the_ca_without_a_failure(self):
        self.installation.start("--cert-lifetime-seconds=30")
        first_ca = self.secret("ca.crt")
        with self.stream():
            self.api.must("DELETE", SECRET)
            eventually(lambda: all(first_ca not in bundle for bundle in self.bundles()), "the first CA to be gone")
        self.installation.stop()
        self.api.must("DELETE", SECRET)

    def test_replicas_that_start_together_agree_on_one_ca_and_repair_the_bundle(self):
        self.installation.stop()
        self.api.must("DELETE", SECRET)
        replicas = [self.installation.spawn() for _ in range(4)]
        served = {ssl.get_server_certificate(("127.0.0.1", replica.wait_ready().port)) for replica in replicas}
        self.assertEqual((served, self.bundles()), ({self.secret("tls.crt")}, {self.secret("ca.crt")}))
        self.assertEqual(self.secret("ca.crt").count("BEGIN"), 1)
        wipe = '[{"op": "remove", "path": "/webhooks/0/clientConfig/caBundle"}]'
        self.passes(self.kubectl("patch", "mutatingwebhookconfiguration/berth", "--type=json", "-p", wipe))
        eventually(lambda: self.bundles() == {self.secret("ca.crt")}, "the repair")

    def test_no_request_fails_through_a_good_and_a_broken_policy_reload(self):
        def on_port_80():
            return self.api.call("POST", f"{self.pods_path}?dryRun=All", pod("p", port=80))[0]

        with self.stream():
            self.assertEqual(on_port_80(), 201)
            self.installation.write_policy(policy(hostPorts={"allow": []}))
            eventually(lambda: on_port_80() == 403, "the new policy")
            self.installation.write_policy(policy(rules={"host-port-forbiden": "ignore"}))
            eventually(
                lambda: self.berth.metric('berth_reloads_total{source="policy",result="failure"}') == 1, "the failure"
            )
            self.assertEqual((on_port_80(), self.berth.metric('berth_reload_ok{source="policy"}')), (403, 0))
        errors = [line["error"] for line in self.berth.log_lines() if line["level"] == "ERROR"]
        self.assertRegex(errors[0], "policy.yaml:1:.*did you mean `host-port-forbidden`")

    def test_a_request_in_flight_at_sigterm_is_answered(self):
        replica = self.installation.start("--shutdown-grace-seconds=2")
        body, link = (ROOT / "examples/review.json").read_bytes(), replica.connect()
        link.putrequest("POST", "/validate")
        link.putheader("Content-Length", str(len(body)))
        link.endheaders(body[:100])
        replica.process.terminate()
        eventually(lambda: replica.get("/readyz")[0] == 503, "unreadiness")
        self.assertEqual(self.installation.probe(), 403)
        time.sleep(3)
        link.send(body[100:])
        self.assertIs(json.load(link.getresponse())["response"]["allowed"], False)
        self.assertEqual(replica.process.wait(timeout=10), 0)

    def assert_cache_equals_cluster(self, node):
        self.wait_for_cache()
        self.api.must(
            "POST", f"{self.pods_path}?dryRun=All", pod("p", nodeSelector={"kubernetes.io/hostname": node}, port=80)
        )
        self.assertEqual(self.api.warnings, [])
        eventually(lambda: self.berth.metric("berth_cache_staleness_seconds") == 0, "fresh watches")

    def test_the_cache_recovers_from_an_api_server_restart(self):
        self.nodes("before")

        def while_down():
            eventually(lambda: self.berth.metric('berth_cache_staleness_seconds{kind="Node"}') > 0, "staleness")
            self.assertEqual(
                (self.berth.get("/readyz")[0], self.berth.metric('berth_cache_objects{kind="Node"}')), (200, 1)
            )

        self.plane.restart_api_server(while_down)
        self.api = Client(self.plane)
        self.api.must("DELETE", "/api/v1/nodes/before")
        self.nodes("after", "later")
        self.assert_cache_equals_cluster("after")

    def test_the_cache_recovers_from_an_expired_watch(self):
        self.nodes("kept", "dropped")
        self.passes(self.apply(pod("holder", port=80, nodeSelector={"kubernetes.io/hostname": "kept"})))
        self.running(None, 1)
        self.wait_for_cache()
        # A new API server has no history from before its start, so a watch that missed these changes has expired.
        self.berth.process.send_signal(signal.SIGSTOP)
        self.plane.restart_api_server()
        self.api = Client(self.plane)
        self.api.must("DELETE", f"{self.pods_path}/holder", {"gracePeriodSeconds": 0})
        self.api.must("DELETE", "/api/v1/nodes/dropped")
        self.plane.restart_api_server()
        self.api = Client(self.plane)
        self.berth.process.send_signal(signal.SIGCONT)
        self.assert_cache_equals_cluster("kept")
        self.assertEqual(self.berth.metric('berth_cache_lists_total{kind="Pod"}'), 2)
        self.assertIn("HTTP 410", self.berth.log.read_text())

    def test_with_berth_down_the_cluster_can_still_start_it(self):
        self.installation.stop()
        self.assertIn("failed calling webhook", self.apply(pod("p")).stderr)
        self.api.must("POST", "/api/v1/namespaces/kube-system/pods?dryRun=All", pod("p"))
        own = "/api/v1/namespaces/berth-system/pods"
        eventually(lambda: len(self.api.must("GET", own)["items"]) == 2, "Berth's pods")
        before = {item["metadata"]["uid"] for item in self.api.must("DELETE", own)["items"]}
        eventually(
            lambda: len({item["metadata"]["uid"] for item in self.api.must("GET", own)["items"]} - before) == 2,
            "new pods",
        )
        self.installation.apply("base")
        eventually(lambda: self.installation.probe() == 201, "failing open")

    def test_a_missing_verb_keeps_berth_unready_and_says_so(self):
        self.passes(
            self.kubectl(
                "patch",
                "clusterrole/berth",
                "--type=json",
                "-p",
                '[{"op": "replace", "path": "/rules/1/verbs", "value": ["list"]}]',
            )
        )
        replica = self.installation.spawn()
        eventually(lambda: "cannot watch" in replica.get("/readyz")[1], "the cause")
        link = replica.connect()
        link.request("POST", "/validate", (ROOT / "examples/review.json").read_bytes())
        self.assertEqual(link.getresponse().status, 503)
        self.installation.apply("base")
        replica.wait_ready()
