"""Measures an admission server, Berth or OPA, that runs without an API server."""

import contextlib
import http.client
import json
import ssl
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from benches.measure import (
    BUSY_CONNECTIONS,
    HERE,
    Command,
    Figures,
    Reviews,
    cases_misjudged,
    cpu_seconds,
    make_certificate,
    peak_memory_mib,
    policy_and_extra_args,
    require,
    send_load,
)
from tests.e2e.testbed.control_plane import free_port
from tests.e2e.testbed.waiting import CONNECTION_ERRORS

READY_TIMEOUT_SECONDS = 120
# This is the resolution of the time to ready.
READY_POLL_SECONDS = 0.005


class Inputs:
    """What every server of a run is given. A cluster, if one is needed, is generated into the same folder."""

    def __init__(self, work: Path, seed: int) -> None:
        self.work = work
        self.reviews = Reviews(work, seed)
        self.certificate = work / "tls.crt"
        self.key = work / "tls.key"
        make_certificate(self.certificate, self.key, "bench", "IP:127.0.0.1")


@dataclass(frozen=True)
class Program:
    """How to start a server, and where to ask it."""

    name: str
    command: Command
    port: int
    review_path: str
    ready_path: str
    knows_cluster: bool
    folder: Path | None = None


def berth_program(name: str, binary: str, inputs: Inputs, knows_cluster: bool) -> Program:
    port = free_port()
    command: Command = [binary, "serve", "--listen", f"127.0.0.1:{port}"]
    command += ["--tls-cert", inputs.certificate, "--tls-key", inputs.key]
    if knows_cluster:
        command += ["--cluster", inputs.work / "cluster.json"]
    command += policy_and_extra_args("BERTH_SERVE_ARGS")
    return Program(name, command, port, review_path="/validate", ready_path="/readyz", knows_cluster=knows_cluster)


def opa_program(inputs: Inputs, knows_cluster: bool) -> Program:
    port = free_port()
    command: Command = ["opa", "run", "--server", "--addr", f"127.0.0.1:{port}"]
    command += ["--skip-version-check", "--log-level", "error", "--optimize-store-for-read-speed"]
    command += ["--tls-cert-file", inputs.certificate, "--tls-private-key-file", inputs.key, "policy"]
    if knows_cluster:
        command.append(inputs.work / "opa-data.json")
    return Program(
        "opa", command, port, review_path="/", ready_path="/health", knows_cluster=knows_cluster, folder=HERE
    )


def verdict_in(answer: bytes, uid: str) -> bool | None:
    """Whether the review was allowed, or None if this is not a well-formed answer to it."""
    try:
        review = json.loads(answer)
        is_review = review["apiVersion"] == "admission.k8s.io/v1" and review["kind"] == "AdmissionReview"
        response = review["response"]
        allowed = response["allowed"]
        if is_review and response["uid"] == uid and isinstance(allowed, bool):
            return allowed
    except (ValueError, KeyError, TypeError):
        pass
    return None


class Server:
    """A running `Program`. Call `verify` before `measure`, which holds it to the verdicts that it gave then."""

    def __init__(self, program: Program, inputs: Inputs) -> None:
        self.program = program
        self.name = program.name
        self.reviews = inputs.reviews
        self.load_file = inputs.work / f"{self.name}.load"
        self.log = inputs.work / f"{self.name}.log"
        self.tls = ssl.create_default_context(cafile=inputs.certificate)
        self.ready_ms = 0.0
        self.started = time.monotonic()
        with open(self.log, "wb") as out:
            self.process = subprocess.Popen(program.command, cwd=program.folder, stdout=out, stderr=out)

    def ask(self, method: str, path: str, body: bytes | None = None) -> tuple[int, bytes]:
        connection = http.client.HTTPSConnection("127.0.0.1", self.program.port, context=self.tls, timeout=30)
        with contextlib.closing(connection):
            connection.request(method, path, body, {"Content-Type": "application/json"})
            reply = connection.getresponse()
            return reply.status, reply.read()

    def is_ready(self) -> bool:
        try:
            status, _ = self.ask("GET", self.program.ready_path)
        except CONNECTION_ERRORS:
            return False
        return status == 200

    def wait_ready(self) -> None:
        while not self.is_ready():
            has_exited = self.process.poll() is not None
            if has_exited or time.monotonic() - self.started > READY_TIMEOUT_SECONDS:
                sys.exit(f"{self.name} did not become ready\n{self.log.read_text()[-2000:]}")
            time.sleep(READY_POLL_SECONDS)
        self.ready_ms = (time.monotonic() - self.started) * 1e3

    def verify(self) -> list[str]:
        """Sends each review once, checks the answer in full, and gives the cases that were misjudged."""
        denied = set()
        for uid, body in self.reviews.bodies.items():
            status, answer = self.ask("POST", self.program.review_path, body.encode())
            allowed = verdict_in(answer, uid)
            if status != 200 or allowed is None:
                sys.exit(f"{self.name} gave no AdmissionReview answer for uid {uid}: {status} {answer[:300]!r}")
            if not allowed:
                denied.add(uid)
        self.reviews.write_load_file(self.load_file, denied)
        return cases_misjudged(self.name, self.reviews.expected, denied, self.program.knows_cluster)

    def measure(self, seconds: int) -> Figures:
        """Latency is taken at one connection, so that it holds no queueing, and CPU at many."""
        port = self.program.port
        path = self.program.review_path
        serial = send_load(port, self.load_file, 1, seconds, path)
        cpu_before = cpu_seconds(self.process.pid)
        busy = send_load(port, self.load_file, BUSY_CONNECTIONS, seconds, path)
        cpu = cpu_seconds(self.process.pid) - cpu_before
        require(cpu, f"{self.name} used no CPU: a wrapper script must exec the server")
        return {
            "cpu_us_per_request": cpu * 1e6 / busy.answers,
            "requests_per_s": busy.answers / busy.seconds,
            "p50_us": serial.p50_us,
            "p99_us": serial.p99_us,
        }

    def lifetime_figures(self) -> Figures:
        """The figures that a process has only one of."""
        return {"peak_rss_mib": peak_memory_mib(self.process.pid), "ready_ms": self.ready_ms}


@contextlib.contextmanager
def serving(program: Program, inputs: Inputs) -> Iterator[Server]:
    server = Server(program, inputs)
    try:
        server.wait_ready()
        yield server
    finally:
        server.process.kill()
        server.process.wait()
