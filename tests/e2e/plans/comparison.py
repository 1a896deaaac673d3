"""Holds what a plan lists for one workload against what was observed."""

import enum

from tests.e2e.plans.observation import HARMLESS


class Verdict(enum.Enum):
    UNHARMED = "unharmed, and not listed"
    EXACT = "exact agreement"
    UNCERTAIN_AND_HARMED = "uncertain, and harmed"
    UNCERTAIN_AND_UNHARMED = "uncertain, and unharmed"
    RACE = "undecided, as a waiting pod took its room"
    MISSED = "MISSED HARM"
    FALSE_ALARM = "FALSE ALARM"
    WRONG_OUTCOME = "WRONG OUTCOME"
    WRONG_COUNT = "WRONG NUMBER OF PODS"

    @property
    def is_failure(self):
        return self in (Verdict.MISSED, Verdict.FALSE_ALARM, Verdict.WRONG_OUTCOME, Verdict.WRONG_COUNT)


def compare(entry, seen):
    """`entry` is None if the plan does not list the workload."""
    predicted = entry["outcome"] if entry else HARMLESS
    if entry and (entry.get("uncertain") or predicted == "unknown"):
        return Verdict.UNCERTAIN_AND_UNHARMED if seen.outcome == HARMLESS else Verdict.UNCERTAIN_AND_HARMED
    if predicted == seen.outcome == HARMLESS:
        return Verdict.UNHARMED
    if predicted == seen.outcome:
        return Verdict.EXACT if seen.pods in (None, entry["pods"]) else Verdict.WRONG_COUNT
    if predicted == seen.but_for_a_race:
        return Verdict.RACE
    if predicted == HARMLESS:
        return Verdict.MISSED
    return Verdict.FALSE_ALARM if seen.outcome == HARMLESS else Verdict.WRONG_OUTCOME
