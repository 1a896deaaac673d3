"""docs/install.md, as a reader follows it."""

import re
import shutil
import textwrap
from pathlib import Path

from tests.cluster.testbed.cluster import Finished, run
from tests.e2e.testbed.installation import ROOT


def blocks_under(heading: str) -> list[str]:
    """The shell blocks between this heading and the next."""
    sections = re.split(r"(?m)^#{2,} ", (ROOT / "docs/install.md").read_text())
    (section,) = [section for section in sections if section.startswith(f"{heading}\n")]
    return [textwrap.dedent(block) for block in re.findall(r"(?s)```sh\n(.*?) *```", section)]


class Reader:
    """Works in a folder with a copy of deploy/, since some steps write files."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        shutil.copytree(ROOT / "deploy", folder / "deploy")

    def type_in(self, block: str, expected_status: int = 0) -> Finished:
        finished = run("bash", "-euo", "pipefail", "-c", block, folder=self.folder)
        if finished.returncode != expected_status:
            raise AssertionError(f"{block}gave {finished.returncode}:\n{finished.stdout}{finished.stderr}")
        return finished

    def follow(self, heading: str) -> str:
        """Gives all that the section's commands print."""
        blocks = blocks_under(heading)
        if not blocks:
            raise AssertionError(f"there is no command under {heading}")
        finished = [self.type_in(block) for block in blocks]
        return "".join(step.stdout + step.stderr for step in finished)
