"""One `berth serve` or `berth monitor` process, seen from outside: its probes, its metrics and its log."""

import contextlib
import http.client
import json
import os
import signal
import socket
import ssl
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path

from tests.e2e.testbed.control_plane import Json
from tests.e2e.testbed.waiting import eventually


def binary_under_test() -> str:
    return os.environ["BERTH"]


def connect_to(port: int) -> http.client.HTTPSConnection:
    # A kubelet's probe does not check the certificate either.
    context = ssl.create_default_context()
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    return http.client.HTTPSConnection("127.0.0.1", port, context=context, timeout=10)


def get_from(port: int, path: str, token: str | None = None) -> tuple[int, str]:
    with contextlib.closing(connect_to(port)) as connection:
        connection.request("GET", path, headers={"Authorization": f"Bearer {token}"} if token else {})
        reply = connection.getresponse()
        return reply.status, reply.read().decode()


class Replica:
    def __init__(self, command: Sequence[str], port: int, log: Path) -> None:
        self.port = port
        self.log = log
        with open(log, "wb") as out:
            self.process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=out, stderr=out)

    def connect(self) -> http.client.HTTPSConnection:
        return connect_to(self.port)

    def get(self, path: str, token: str | None = None) -> tuple[int, str]:
        return get_from(self.port, path, token)

    def post(self, path: str, body: bytes) -> tuple[int, str]:
        with contextlib.closing(self.connect()) as connection:
            connection.request("POST", path, body)
            reply = connection.getresponse()
            return reply.status, reply.read().decode()

    def readiness(self) -> int:
        status, _ = self.get("/readyz")
        return status

    def is_listening(self) -> bool:
        try:
            socket.create_connection(("127.0.0.1", self.port), timeout=10).close()
        except ConnectionRefusedError:
            return False
        return True

    def wait_ready(self) -> None:
        try:
            eventually(lambda: self.readiness() == 200, "Berth to be ready", seconds=120)
        except AssertionError as error:
            raise AssertionError(f"{error}\n{self.log.read_text()[-3000:]}") from None

    def metric(self, prefix: str) -> float:
        """The sum of the series that start with `prefix`."""
        _, text = self.get("/metrics")
        total = 0.0
        for line in text.splitlines():
            series, _, value = line.rpartition(" ")
            if series.startswith(prefix):
                total += float(value)
        return total

    def log_lines(self) -> list[Json]:
        return [json.loads(line) for line in self.log.read_text().splitlines()]

    @contextlib.contextmanager
    def frozen(self) -> Iterator[None]:
        """Suspends the process, so that its watches miss what happens meanwhile."""
        self.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()
