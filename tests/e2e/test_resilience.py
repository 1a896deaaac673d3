"""Berth's worst days: renewals, reloads, signals and a restarting API server, under a stream of requests."""

import base64
import contextlib
import json
import socket
import ssl
import threading

from tests.e2e.harness import NAMESPACES, Case
from tests.e2e.objects import HOSTNAME, pod, policy
from tests.e2e.testbed.control_plane import Client
from tests.e2e.testbed.installation import ROOT, WEBHOOKS
from tests.e2e.testbed.waiting import eventually

SECRET = f"{NAMESPACES}/berth-system/secrets/berth-tls"
DENIED_REVIEW = (ROOT / "examples/review.json").read_bytes()


def ca_bundle(api, kind):
    configuration = api.must("GET", f"{WEBHOOKS}/{kind}webhookconfigurations/berth")
    encoded = configuration["webhooks"][0]["clientConfig"].get("caBundle", "")
    return base64.b64decode(encoded).decode()


def count_certificates(pem):
    return pem.count("BEGIN")


def uids_of(items):
    return {item["metadata"]["uid"] for item in items}


class RequestStream(threading.Thread):
    """Requests through the API server, which fails closed, and fresh handshakes against the published bundle."""

    MAX_REQUESTS = 20_000
    PAUSE_SECONDS = 0.01
    REQUESTS_PER_HANDSHAKE = 10

    def __init__(self, installation, pods_path):
        super().__init__()
        self.installation = installation
        self.pods_path = pods_path
        self.api = Client(installation.plane)
        self.stopping = threading.Event()
        self.sent = 0
        self.faults = []

    def run(self):
        try:
            while self.sent < self.MAX_REQUESTS and not self.stopping.wait(self.PAUSE_SECONDS):
                self.send_next()
        except Exception as error:
            # An exception that ended this thread would not fail the test.
            self.faults.append(error)

    def send_next(self):
        self.sent += 1
        if self.sent % 2:
            self.create(pod("p", host_port=22), expected_status=403)
        else:
            self.create(pod("p"), expected_status=201)
        if self.sent % self.REQUESTS_PER_HANDSHAKE == 0:
            self.shake_hands_with_every_replica()

    def create(self, new_pod, expected_status):
        status, answer = self.api.call("POST", f"{self.pods_path}?dryRun=All", new_pod)
        if status != expected_status:
            self.faults.append(answer)

    def shake_hands_with_every_replica(self):
        """The API server keeps its connections, so its calls alone could miss a certificate that is not trusted."""
        context = ssl.create_default_context(cadata=ca_bundle(self.api, "validating"))
        for replica in self.installation.replicas:
            with socket.create_connection(("127.0.0.1", replica.port)) as connection:
                context.wrap_socket(connection, server_hostname="berth.berth-system.svc").close()

    def wait_for_more_requests(self, count):
        target = self.sent + count
        eventually(lambda: self.sent >= target or self.faults, f"{count} more requests")

    def stop(self):
        self.stopping.set()
        self.join()


class Resilience(Case):
    def setUp(self):
        super().setUp()
        # This puts back the process, its flags, its policy and the shipped objects, whatever the test did to them.
        self.addCleanup(self.restart_berth)

    @contextlib.contextmanager
    def assert_no_request_fails(self):
        stream = RequestStream(self.installation, self.pods_path)
        stream.start()
        try:
            yield stream
        finally:
            stream.stop()
        self.assertEqual(stream.faults, [])
        self.assertGreater(stream.sent, 30)

    # Certificates

    def secret(self, key):
        status, secret = self.api.call("GET", SECRET)
        if status != 200:
            return ""
        return base64.b64decode(secret["data"][key]).decode()

    def ca_bundles(self):
        return {ca_bundle(self.api, "validating"), ca_bundle(self.api, "mutating")}

    def is_trusted(self, ca):
        return any(ca in bundle for bundle in self.ca_bundles())

    def discard_certificates(self):
        # A running replica would write the Secret again.
        self.installation.stop()
        status = self.api.status("DELETE", SECRET)
        self.assertIn(status, (200, 404))

    def test_no_request_fails_through_renewal_and_ca_rotation(self):
        # Short-lived certificates would expire under a later test.
        self.addCleanup(self.discard_certificates)
        self.discard_certificates()
        short_lifetimes = ("--cert-lifetime-seconds=12", "--ca-lifetime-seconds=30")
        self.installation.start(*short_lifetimes)
        self.installation.spawn(*short_lifetimes).wait_ready()
        first_ca = self.secret("ca.crt")
        certificates_seen = set()
        bundle_sizes_seen = set()

        def has_rotated():
            certificates_seen.add(self.secret("tls.crt"))
            bundles = self.ca_bundles()
            bundle_sizes_seen.update(count_certificates(bundle) for bundle in bundles)
            return all(first_ca not in bundle for bundle in bundles)

        with self.assert_no_request_fails() as stream:
            eventually(has_rotated, "the first CA to be gone", seconds=60)
            # Only from now on would a replica that still serves from the first CA be refused.
            stream.wait_for_more_requests(100)
        self.assertEqual(bundle_sizes_seen, {1, 2})
        self.assertGreaterEqual(len(certificates_seen), 3)

    def test_deleting_the_secret_replaces_the_ca_without_a_failure(self):
        self.addCleanup(self.discard_certificates)
        # The steps of a rotation are paced by this lifetime.
        self.installation.start("--cert-lifetime-seconds=30")
        first_ca = self.secret("ca.crt")
        with self.assert_no_request_fails():
            self.api.must("DELETE", SECRET)
            eventually(lambda: not self.is_trusted(first_ca), "the first CA to be gone")
        self.assertEqual(self.ca_bundles(), {self.secret("ca.crt")})

    def test_replicas_that_start_together_agree_on_one_ca_and_repair_the_bundle(self):
        self.discard_certificates()
        replicas = [self.installation.spawn() for _ in range(4)]
        served = set()
        for replica in replicas:
            replica.wait_ready()
            served.add(ssl.get_server_certificate(("127.0.0.1", replica.port)))
        self.assertEqual(served, {self.secret("tls.crt")})
        self.assertEqual(self.ca_bundles(), {self.secret("ca.crt")})
        self.assertEqual(count_certificates(self.secret("ca.crt")), 1)

        wipe = json.dumps([{"op": "remove", "path": "/webhooks/0/clientConfig/caBundle"}])
        self.assert_succeeds(self.kubectl("patch", "mutatingwebhookconfiguration/berth", "--type=json", "-p", wipe))
        eventually(lambda: self.ca_bundles() == {self.secret("ca.crt")}, "the repair")

    # Reloads and signals

    def test_no_request_fails_through_a_good_and_a_broken_policy_reload(self):
        def status_on_port_80():
            return self.api.status("POST", f"{self.pods_path}?dryRun=All", pod("p", host_port=80))

        def failed_reloads():
            return self.berth.metric('berth_reloads_total{source="policy",result="failure"}')

        with self.assert_no_request_fails():
            self.assertEqual(status_on_port_80(), 201)
            self.installation.write_policy(policy(hostPorts={"allow": []}))
            eventually(lambda: status_on_port_80() == 403, "the new policy")

            self.installation.write_policy(policy(rules={"host-port-forbiden": "ignore"}))
            eventually(lambda: failed_reloads() == 1, "the reload to fail")
            self.assertEqual(status_on_port_80(), 403)
            self.assertEqual(self.berth.metric('berth_reload_ok{source="policy"}'), 0)

        def logged_errors():
            return [line["error"] for line in self.berth.log_lines() if line["level"] == "ERROR"]

        # The log is written in batches, so it can lag behind the metric.
        errors = eventually(logged_errors, "the failure to be logged")
        self.assertRegex(errors[0], "policy.yaml:1:.*did you mean `host-port-forbidden`")

    def test_a_request_in_flight_at_sigterm_is_answered(self):
        replica = self.installation.start("--shutdown-grace-seconds=2")
        connection = replica.connect()
        self.addCleanup(connection.close)
        connection.putrequest("POST", self.installation.path())
        connection.putheader("Content-Length", str(len(DENIED_REVIEW)))
        connection.endheaders(DENIED_REVIEW[:100])

        # During the grace period Berth is unready, but still answers new calls.
        replica.process.terminate()
        eventually(lambda: replica.readiness() == 503, "unreadiness")
        self.assertEqual(self.installation.probe(), 403)

        # After it, Berth closes its port and waits only for what is in flight.
        eventually(lambda: not replica.is_listening(), "the port to close")
        connection.send(DENIED_REVIEW[100:])
        answer = json.load(connection.getresponse())
        self.assertIs(answer["response"]["allowed"], False)
        self.assertEqual(replica.process.wait(timeout=10), 0)

    # The API server

    def reconnect(self):
        self.api = Client(self.plane)

    def assert_cache_has_recovered(self, node_with_port_80_free):
        self.wait_for_cache()
        pinned = pod("p", nodeSelector={HOSTNAME: node_with_port_80_free}, host_port=80)
        self.api.must("POST", f"{self.pods_path}?dryRun=All", pinned)
        self.assertEqual(self.api.warnings, [])
        eventually(lambda: self.berth.metric("berth_cache_staleness_seconds") == 0, "fresh watches")

    def test_the_cache_recovers_from_an_api_server_restart(self):
        self.add_nodes("before")
        with self.plane.api_server_down():
            eventually(lambda: self.berth.metric('berth_cache_staleness_seconds{kind="Node"}') > 0, "staleness")
            self.assertEqual(self.berth.readiness(), 200)
            self.assertEqual(self.berth.metric('berth_cache_objects{kind="Node"}'), 1)
        self.reconnect()
        self.api.must("DELETE", "/api/v1/nodes/before")
        self.add_nodes("after", "later")
        self.assert_cache_has_recovered(node_with_port_80_free="after")

    def test_the_cache_recovers_from_an_expired_watch(self):
        self.add_nodes("kept", "dropped")
        self.assert_succeeds(self.apply(pod("holder", host_port=80, nodeSelector={HOSTNAME: "kept"})))
        self.wait_for_running(1)
        self.wait_for_cache()

        with self.berth.frozen():
            # This restart cuts the watches, so that the changes do not wait in their sockets.
            self.plane.restart_api_server()
            self.reconnect()
            self.api.must("DELETE", f"{self.pods_path}/holder", {"gracePeriodSeconds": 0})
            self.api.must("DELETE", "/api/v1/nodes/dropped")
            # A new API server has no history from before its start, so a watch that missed the changes has expired.
            self.plane.restart_api_server()
            self.reconnect()

        self.assert_cache_has_recovered(node_with_port_80_free="kept")
        self.assertEqual(self.berth.metric('berth_cache_lists_total{kind="Pod"}'), 2)
        eventually(lambda: "HTTP 410" in self.berth.log.read_text(), "the expiry to be logged")

    def test_with_berth_down_the_cluster_can_still_start_it(self):
        self.installation.stop()
        self.assertIn("failed calling webhook", self.apply(pod("p")).stderr)
        self.api.must("POST", f"{NAMESPACES}/kube-system/pods?dryRun=All", pod("p"))

        berths_pods = f"{NAMESPACES}/berth-system/pods"
        eventually(lambda: len(self.api.items(berths_pods)) == 2, "Berth's pods")
        deleted = uids_of(self.api.must("DELETE", berths_pods)["items"])
        eventually(lambda: len(uids_of(self.api.items(berths_pods)) - deleted) == 2, "new pods")

        self.installation.apply("base")
        eventually(lambda: self.installation.probe() == 201, "the base to fail open")

    def test_a_missing_verb_keeps_berth_unready_and_says_so(self):
        drop_watch = json.dumps([{"op": "replace", "path": "/rules/1/verbs", "value": ["list"]}])
        self.assert_succeeds(self.kubectl("patch", "clusterrole/berth", "--type=json", "-p", drop_watch))
        replica = self.installation.spawn()

        def names_the_cause():
            _, reason = replica.get("/readyz")
            return "cannot watch" in reason

        eventually(names_the_cause, "the cause of unreadiness")
        status, _ = replica.post(self.installation.path(), DENIED_REVIEW)
        self.assertEqual(status, 503)

        # Given the verb back, it gets ready without a restart.
        self.installation.apply("base")
        replica.wait_ready()
