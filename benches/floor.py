"""A review with no cluster, against a server that reads the body and gives a fixed answer. Exits 1 above a target.

EMPTY_SERVER names the build of empty_server.rs. With --count it counts instructions, which need no idle machine.
"""

import argparse
import contextlib
import dataclasses
import http.client
import itertools
import os
import statistics
import tempfile
from pathlib import Path

from benches.measure import BUSY_CONNECTIONS, Command, InstructionCounter, Table, cpu_seconds, require, send_load
from benches.webhook import Inputs, Program, Server, berth_program, serving
from tests.e2e.testbed.control_plane import free_port
from tests.e2e.testbed.replica import binary_under_test

RUNS = 3
ROUNDS = 5
MAX_CPU_RATIO = 1.25
# What a review may take beyond the empty server's, in the profile `quick`. It leaves about 9% for other compilers.
# Raise it only for something that is worth it to every pod.
MAX_ADDED_INSTRUCTIONS = 200_000
COUNTED_REVIEWS = 2_000


def empty_program(inputs: Inputs) -> Program:
    port = free_port()
    command: Command = [os.environ["EMPTY_SERVER"], f"127.0.0.1:{port}", inputs.certificate, inputs.key]
    return Program("empty", command, port, review_path="/validate", ready_path="/readyz", knows_cluster=False)


def cpu_us_per_review(server: Server) -> float:
    before = cpu_seconds(server.process.pid)
    load = send_load(server.program.port, server.load_file, BUSY_CONNECTIONS, seconds=1)
    return (cpu_seconds(server.process.pid) - before) * 1e6 / load.answers


def take_turns(binaries: dict[str, str], inputs: Inputs) -> dict[str, list[float]]:
    """The CPU time of a review in each round, for each server."""
    with contextlib.ExitStack() as stack:
        empty = stack.enter_context(serving(empty_program(inputs), inputs))
        empty.load_file.write_text("".join(f"fixed true {body}\n" for body in inputs.reviews.bodies.values()))
        servers = [empty]
        for name, binary in binaries.items():
            servers.append(stack.enter_context(serving(berth_program(name, binary, inputs, False), inputs)))
            require(not servers[-1].verify(), f"{binary} gave a wrong verdict")
        times: dict[str, list[float]] = {server.name: [] for server in servers}
        for server in servers * ROUNDS:
            times[server.name].append(cpu_us_per_review(server))
    return times


def measure_cpu(table: Table, inputs: Inputs, old: str | None) -> None:
    binaries = {"berth": binary_under_test()} | ({"old": old} if old else {})
    runs = [take_turns(binaries, inputs) for _ in range(RUNS)]
    for name in runs[0]:
        table.row(f"{name}: microseconds of CPU", [statistics.median(run[name]) for run in runs])
    for other, most in [("empty", MAX_CPU_RATIO), *([("old", 1.0)] if old else [])]:
        ratios = [statistics.median(map(float.__truediv__, run["berth"], run[other])) for run in runs]
        table.row(f"berth against {other}", ratios, most, digits=2)


def instructions_in_a_life(program: Program, inputs: Inputs, reviews: int) -> int:
    counter = InstructionCounter(inputs.work)
    with serving(dataclasses.replace(program, command=[*counter.prefix, *program.command]), inputs) as server:
        with contextlib.closing(http.client.HTTPSConnection("127.0.0.1", program.port, context=server.tls)) as link:
            for body in itertools.islice(itertools.cycle(inputs.reviews.bodies.values()), reviews):
                # Bytes go out together with the headers, and text would not.
                link.request("POST", program.review_path, body.encode())
                reply = link.getresponse()
                require(reply.status == 200 and b'"allowed"' in reply.read(), f"{program.name} gave no verdict")
        server.process.terminate()
        server.process.wait()
    return counter.total()


def instructions_per_review(program: Program, inputs: Inputs) -> float:
    """Starting and stopping cancel out."""
    warm_up = len(inputs.reviews.bodies)
    short, long = (instructions_in_a_life(program, inputs, warm_up + more) for more in (0, COUNTED_REVIEWS))
    return (long - short) / COUNTED_REVIEWS


def measure_instructions(table: Table, inputs: Inputs) -> None:
    empty = instructions_per_review(empty_program(inputs), inputs)
    program = berth_program("berth", binary_under_test(), inputs, knows_cluster=False)
    program.command.append("--shutdown-grace-seconds=0")
    table.row("empty: instructions", [empty], digits=0)
    table.row("berth: instructions more", [instructions_per_review(program, inputs) - empty], MAX_ADDED_INSTRUCTIONS, 0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", action="store_true")
    parser.add_argument("--old", metavar="BINARY", help="another berth, which must cost no less")
    args = parser.parse_args()
    table = Table()
    with tempfile.TemporaryDirectory() as folder:
        inputs = Inputs(Path(folder), seed=1)
        if args.count:
            measure_instructions(table, inputs)
        else:
            measure_cpu(table, inputs, args.old)
    require(not table.missed, f"missed: {'; '.join(table.missed)}")


if __name__ == "__main__":
    main()
