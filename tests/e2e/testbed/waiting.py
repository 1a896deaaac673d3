"""The one way to wait: for a condition, with a deadline."""

import http.client
import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

POLL_SECONDS = 0.1
CONNECTION_ERRORS = (OSError, http.client.HTTPException)


def eventually(condition: Callable[[], T], what: str, seconds: float = 40) -> T:
    """Gives the first true value of `condition`. A failed connection counts as false, as servers come and go."""
    deadline = time.monotonic() + seconds
    last_seen: object
    while True:
        try:
            value = condition()
        except CONNECTION_ERRORS as error:
            last_seen = error
        else:
            if value:
                return value
            last_seen = value
        if time.monotonic() > deadline:
            raise AssertionError(f"timed out waiting for {what}; last saw {last_seen!r}")
        time.sleep(POLL_SECONDS)
