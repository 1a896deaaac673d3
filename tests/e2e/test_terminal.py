"""What a command does only on a terminal."""

import os
import pty
import select
import subprocess
import time
import unittest

from tests.e2e.testbed.replica import binary_under_test

POD = b"{apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {nodeName: a}}"
WIPE = b"\r\x1b[K"


class OnATerminal(unittest.TestCase):
    def read_until(self, terminal, words):
        shown = b""
        # Progress with other words never falls silent, so a timeout on each read is not enough.
        deadline = time.monotonic() + 60
        while words not in shown:
            self.assertLess(time.monotonic(), deadline, shown[-200:])
            self.assertTrue(select.select([terminal], [], [], 30)[0], shown)
            shown += os.read(terminal, 4096)
        return shown

    def test_progress_shows_while_it_waits_and_is_wiped_before_the_coloured_report(self):
        terminal, its_end = pty.openpty()
        self.addCleanup(os.close, terminal)
        self.addCleanup(os.close, its_end)
        command = [binary_under_test(), "validate", "-"]
        streams = {"stdin": subprocess.PIPE, "stdout": its_end, "stderr": its_end}
        with subprocess.Popen(command, env={"TERM": "xterm"}, **streams) as berth:
            try:
                self.read_until(terminal, b"reading and building the manifests (")
            finally:
                berth.communicate(POD, timeout=30)
        report = self.read_until(terminal, b"Passed.").rpartition(WIPE)[2]
        self.assertTrue(report.startswith(b"\x1b[1m\x1b[33mPassed."), report)
