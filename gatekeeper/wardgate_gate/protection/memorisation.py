"""Checks on any model that was fitted at the site. Each compares a noisy figure, so its verdict tells on nobody."""

import math

import numpy as np

from wardgate_gate.arrays import Array
from wardgate_gate.findings import Finding, Rule
from wardgate_gate.policy import Policy
from wardgate_gate.protection.noise import Noise

MEMORISED = Rule(
    "memorised",
    "held",
    "the model fits its own patients so well that it may have memorised them",
    "A model's training AUC, or R² for a number, is not clearly under the policy's limit. The margin is counted in "
    "patients, gets one patient's worth of noise, and must exceed that noise's SD. Overfitting is what lets membership "
    "be inferred (Yeom and others, 2018)",
)
TOO_RICH = Rule(
    "too-rich",
    "held",
    "the model has too many terms for the site's patients",
    "A model fitted at the site has fewer patients for each term than the policy asks, by the site's noisy size. The "
    "default of three is DataSHIELD's limit on a model's saturation",
)
_BEYOND_ONE_SD = math.erfc(0.5**0.5)  # the share of normal residuals


def auc(scores: Array, events: Array) -> float:
    """The chance that an event outranks a non-event, with ties counting half. It is 0.5 without both."""
    cases, others = np.sort(scores[events]), np.sort(scores[~events])
    if not (cases.size and others.size):
        return 0.5
    wins = np.searchsorted(others, cases, "left") + np.searchsorted(others, cases, "right")
    return float(wins.sum() / (2 * cases.size * others.size))


def check_memorisation(scores: Array, outcomes: Array, policy: Policy, noise: Noise) -> list[Finding]:
    """`outcomes` are flags, or numbers on the scale of `scores`. There is one of each for every training patient."""
    limit = policy.most_training_auc
    if outcomes.dtype == bool:
        fit, rarer = auc(scores, outcomes), min(np.count_nonzero(outcomes), np.count_nonzero(~outcomes))
        margin = rarer * (limit - max(fit, 1 - fit))  # one patient moves an AUC by at most 1 ÷ the rarer class
    else:
        # R² has no bound on one patient's part, so count those whose residual exceeds its SD at the limit.
        missed = np.abs(scores - outcomes) > math.sqrt(1 - limit) * outcomes.std()
        margin = np.count_nonzero(missed) - _BEYOND_ONE_SD * len(outcomes)
    return MEMORISED.check(
        margin + noise.scale * noise.normal("memorisation", 1)[0] < noise.scale,
        "The model gets its own patients' outcomes almost perfectly right, or has too few patients to show that it "
        "does not. Someone with a patient's details could learn their outcome, or that they were treated here.",
        "Hold this back, and ask the coordinator for a simpler model.",
    )


def check_richness(terms: int, noisy_patients: int, policy: Policy) -> list[Finding]:
    """Take `noisy_patients` from `Context.noisy_size`, so that trying larger models cannot find the true size."""
    return TOO_RICH.check(
        noisy_patients < policy.patients_per_term * terms,
        f"The model has {terms:,} terms for about {noisy_patients:,} patients. With fewer than "
        f"{policy.patients_per_term} patients for each, it can hold details of single patients.",
        "Hold this back, and ask the coordinator for a smaller model.",
    )
