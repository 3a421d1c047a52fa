"""Cohorts and results of format 1, whose gate changed the cohort and rounded its counts. They still open whole."""

from collections.abc import Iterable

from wardgate_gate.cohort.frozen import Action
from wardgate_gate.release.reply import CohortAccount

STEPS: dict[Action, str] = {
    "incomplete": "Left out with no complete row of {}",
    "no-outcome": "Left out for lacking {}",
    "thin-cell": "Left out for being in a small group of {}",
    "median": "Missing {} filled with the site's median",
    "blanked": "{} set to missing, since too few patients had it",
    "merged": "Levels merged in {}",
}
LEFT_OUT = ("incomplete", "no-outcome", "thin-cell")
NOTE = (
    "An earlier version of Wardgate made these figures. It added no noise, rounded each site's flow of patients to the "
    "nearest ten, and could merge levels, fill in numbers or leave out small groups."
)


def is_format_1(accounts: Iterable[CohortAccount]) -> bool:
    return any(not account.noise_sd for account in accounts)
