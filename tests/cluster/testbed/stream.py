"""A steady stream of admissions, each of which is checked."""

import contextlib
import enum
import http.client
import json
import subprocess
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass

from tests.e2e.testbed.control_plane import Json
from tests.e2e.testbed.waiting import CONNECTION_ERRORS, eventually

NAMESPACE = "stream"
# That namespace's node selector, which the mutating webhook must merge.
SELECTOR = {"kubernetes.io/os": "linux"}
# Several at once, so that the API server keeps connections to both replicas.
SENDERS = 4
PAUSE_SECONDS = 0.1
STEADY_SECONDS = 3


class Outcome(enum.Enum):
    RIGHT = "right"
    # Admitted as if Berth were not there.
    UNJUDGED = "unjudged"
    # No verdict came.
    LOST = "lost"
    WRONG = "wrong"


@dataclass
class Admission:
    started: float
    ended: float
    outcome: Outcome
    detail: str


def pod_with(selector: dict[str, str]) -> Json:
    spec = {"nodeSelector": selector, "containers": [{"name": "app", "image": "example.com/app:1"}]}
    return {"metadata": {"generateName": "stream-"}, "spec": spec}


def outcome_of(is_good: bool, status: int, answer: Json) -> Outcome:
    if status == 201:
        is_merged = answer["spec"].get("nodeSelector") == SELECTOR
        return Outcome.RIGHT if is_good and is_merged else Outcome.UNJUDGED
    message = answer.get("message", "")
    if "denied the request" not in message:
        return Outcome.LOST
    return Outcome.RIGHT if not is_good and "[selector-conflict]" in message else Outcome.WRONG


class Stream:
    """Dry runs of a good pod and of one that contradicts its namespace, in turns. Nothing is tried twice."""

    def __init__(self, proxy_port: int) -> None:
        self.proxy_port = proxy_port
        self.admissions: list[Admission] = []
        self.stopping = threading.Event()

    def send_until_stopped(self) -> None:
        is_good = True
        while not self.stopping.wait(PAUSE_SECONDS):
            started = time.monotonic()
            try:
                status, answer = self.send(pod_with({} if is_good else {"kubernetes.io/os": "windows"}))
                outcome, detail = outcome_of(is_good, status, answer), answer.get("message", "")
            except (*CONNECTION_ERRORS, json.JSONDecodeError) as error:
                outcome, detail = Outcome.LOST, repr(error)
            self.admissions.append(Admission(started, time.monotonic(), outcome, detail))
            is_good = not is_good

    def send(self, pod: Json) -> tuple[int, Json]:
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.proxy_port, timeout=8)) as connection:
            path = f"/api/v1/namespaces/{NAMESPACE}/pods?dryRun=All"
            connection.request("POST", path, json.dumps(pod), {"Content-Type": "application/json"})
            reply = connection.getresponse()
            return reply.status, json.loads(reply.read())

    def ending_in(self, *outcomes: Outcome) -> list[Admission]:
        return [admission for admission in self.admissions if admission.outcome in outcomes]

    def faults(self) -> list[Admission]:
        return self.ending_in(Outcome.UNJUDGED, Outcome.LOST, Outcome.WRONG)

    def wait_until_steady(self) -> None:
        """Until, from now on, every sender has had only right answers for a while."""
        start = time.monotonic()

        def is_steady() -> bool:
            since = max([start, *(fault.ended for fault in self.faults())])
            right = [admission for admission in self.admissions if admission.ended > since]
            return len(right) > 10 * SENDERS and right[-1].ended - since > STEADY_SECONDS

        eventually(is_steady, "a steady stream of right answers", seconds=150)

    def seconds_to_last_fault(self, start: float) -> float:
        return max([start, *(fault.ended for fault in self.faults())]) - start

    def tally(self) -> str:
        counts = {outcome: len(self.ending_in(outcome)) for outcome in Outcome}
        return ", ".join(f"{count} {outcome.value}" for outcome, count in counts.items() if count)


@contextlib.contextmanager
def flowing() -> Iterator[Stream]:
    """Through kubectl's proxy, which takes any kubeconfig."""
    command = ["kubectl", "proxy", "--port=0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as proxy:
        assert proxy.stdout
        _, _, port = proxy.stdout.readline().rpartition(":")
        stream = Stream(int(port))
        senders = [threading.Thread(target=stream.send_until_stopped) for _ in range(SENDERS)]
        for sender in senders:
            sender.start()
        try:
            yield stream
        finally:
            stream.stopping.set()
            for sender in senders:
                sender.join()
            proxy.terminate()
