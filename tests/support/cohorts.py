"""Cohorts and gate checks from plain arrays, for tests that need no files."""

import numpy as np

from wardgate_gate.cohort.criteria import Criteria, Needs, Split
from wardgate_gate.cohort.preparing import Extract, prepare
from wardgate_gate.statistics.base import Context
from wardgate_gate.plan import Slot
from wardgate_gate.policy import Policy
from wardgate_gate.variables import Number

SECRET = bytes(32)


def make_extract(variables, values, patient=None, rows=None):
    """Categories are given as codes. `rows` says which people these are, so that two extracts can overlap."""
    size = len(next(iter(values.values())))
    return Extract(
        variables=variables,
        values={n: np.asarray(values[n], float if isinstance(v, Number) else np.uint8) for n, v in variables.items()},
        sources={name: name for name in variables},
        row_hash=np.asarray(np.arange(size) if rows is None else rows).astype(np.uint64),
        patient_hash=None if patient is None else np.asarray(patient).astype(np.uint64) + np.uint64(2**40),
        position=np.arange(size),
    )


def make_cohort(variables, values, patient=None, *, k=11, split=None, **needs):
    criteria = Criteria(split=split or Split(), needs=(Needs(**needs),))
    return prepare(make_extract(variables, values, patient), criteria, k, SECRET)


def examine(draft, cohort, earlier=()):
    """The draft's output, and the names of the rules that it breaks."""
    slot = Slot(kind=draft.kind, purpose="a test", variables=tuple(cohort.variables))
    output, findings = draft.examine(Context(cohort, Policy(k=cohort.k), slot, lambda: earlier))
    return output, {finding.rule for finding in findings}
