"""Cohorts and gate checks from plain arrays, for tests that need no files."""

from collections.abc import Set

import numpy as np

from wardgate_gate.cohort.criteria import Criteria, Needs, Split
from wardgate_gate.cohort.preparing import Extract, prepare
from wardgate_gate.plan import Plan, Slot
from wardgate_gate.policy import Policy
from wardgate_gate.protection.noise import Noise
from wardgate_gate.release.checking import Checker, Offer, Totals
from wardgate_gate.secret import derive
from wardgate_gate.statistics.context import Context
from wardgate_gate.totals.masking import Member
from wardgate_gate.totals.masks import neighbours
from wardgate_gate.totals.members import Members
from wardgate_gate.totals.opening import open_total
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


def roomy_slot(draft, **fields):
    """A slot that this draft fits, for tests of the other rules."""
    usual = {
        "purpose": "a test",
        "variables": tuple(draft.uses),
        "required": False,
        "size": 1000,
        "shape": (1000, 1000),
    }
    return Slot(kind=draft.kind, **usual | fields)


def context_of(cohort, slot, *, seed=0, repeat=1, question="a test", **fields):
    """Each seed stands for another site's secret. The other fields are those of `Context`."""
    noise = Noise(derive(SECRET, "noise", seed, repeat), repeat).about(question)
    return Context(cohort, Policy(k=cohort.k), slot, noise, **{"repeated": cohort.preparation.repeated} | fields)


def examine(draft, cohort, slot=None, **options):
    """What would leave by site, and the names of the rules that the draft breaks."""
    output, findings = draft.examine(context_of(cohort, slot or roomy_slot(draft), **options))
    return output, {finding.rule for finding in findings}


def unprotected(draft, cohort, slot=None, **options):
    """A statistic's sums without the gate: block → its true values. Attacks start from these."""
    _, blocks = draft.blocks(context_of(cohort, slot or roomy_slot(draft), **options))
    return {block.name: block.sums for block in blocks}


def masked_parts(drafts, cohorts, slot=None, *, seed=0, repeat=1, largest=None, complete=(), task="task", **fields):
    """The members, and each one's checked item. `drafts` and `turns` are one for every site, or a list of each's."""
    drafts = drafts if isinstance(drafts, list) else [drafts] * len(cohorts)
    slot, names = (slot or roomy_slot(drafts[0])).replace(total=True), [f"site {n:04}" for n in range(len(cohorts))]
    members = Members(
        commitments={name: derive(SECRET, name, seed).hex() for name in names},
        dealer=names[0],
        repeat=repeat,
        k=cohorts[0].k,
        largest=largest or {},
        complete=tuple(sorted(complete) if isinstance(complete, Set) else complete),  # a set's order differs by run
    )
    fields = {"repeated": any(cohort.preparation.repeated for cohort in cohorts)} | fields
    items = {}
    for name, draft, cohort in zip(names, drafts, cohorts, strict=True):
        pair_keys = {other: derive(SECRET, *sorted((name, other))) for other in neighbours(names, name)}
        patients = sum(rows.patients for rows in cohort.parts.values())
        member = Member(name, members, derive(SECRET, "group", seed), pair_keys, task, patients)
        own = {"turns": fields["turns"][names.index(name)]} if isinstance(fields.get("turns"), list) else {}
        checker = Checker(context_of(cohort, slot, seed=f"{seed} {name}", **fields | own), Totals(members, member))
        offer = Offer(step=1, drafts={"slot": (draft.to_bytes(packed=True).decode(),)})
        (items[name],) = checker.check("analysis", Plan(slots={"slot": slot}, exchanges=1), offer, "question")
        assert items[name].output, items[name].findings
    return members, items


def total(drafts, cohorts, slot=None, **options):
    """The network's total as the coordinator opens it, through the real masks and locks. None if nothing opens."""
    members, items = masked_parts(drafts, cohorts, slot, **options)
    figures = open_total(members, {name: item.output.sums for name, item in items.items()})
    return figures and items[members.names[0]].output.of.replace(figures=figures)
