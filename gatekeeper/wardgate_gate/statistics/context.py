"""All that the gate gives a draft to work from."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, Self

import numpy as np

from wardgate_gate.arrays import Array
from wardgate_gate.cohort.criteria import Criterion, Part
from wardgate_gate.cohort.frozen import Cohort, Unit
from wardgate_gate.cohort.rows import Rows
from wardgate_gate.plan import Slot
from wardgate_gate.policy import Policy
from wardgate_gate.protection.blocks import COUNT_SD, Condition
from wardgate_gate.protection.by_site import protect
from wardgate_gate.protection.minimum_cell import large_enough
from wardgate_gate.protection.noise import Noise
from wardgate_gate.statistics.sample import Overlaps, Sample, quoted
from wardgate_gate.statistics.tables import noisy_count

# "added" is a total's slot in a study with fewer than three members: it leaves by site, and the coordinator adds it up.
Route = Literal["site", "added", "total"]
MAX_ROWS_PER_PATIENT = 4096
_MAX_UNROUNDED_ROWS = 64


@dataclass(frozen=True)
class Context:
    cohort: Cohort
    policy: Policy
    slot: Slot
    noise: Noise
    route: Route = "site"
    repeated: bool = False  # whether the study lets a patient have several rows
    complete: frozenset[str] = frozenset()  # the variables that the study's models all need
    predictors: frozenset[str] = frozenset()  # those in the totals of its prediction models, which may have gaps
    related: Mapping[str, Sequence[str]] = field(default_factory=dict)  # variable → the others from its column
    overlaps: Overlaps = field(default_factory=dict)
    largest: Mapping[str, int] = field(default_factory=dict)  # see `Members`
    members: int = 0  # how many, in a total
    is_member: bool = False  # whether the release adds to totals, in this reply or an earlier one
    exact_waiver: bool = False
    turns: dict[str, list[str]] = field(default_factory=dict)  # kept for the release, by `turn` and `choices`
    samples: dict[str, Sample] = field(default_factory=dict)  # shared by a reply's drafts, so that each is counted once

    @property
    def k(self) -> int:
        return self.cohort.k

    def everyone(self, unit: Unit = "patients", having: Iterable[str] = ()) -> Sample:
        """The training part, at each patient's first row or at all. Never exact if `having` leaves anyone out."""
        names, rows = frozenset(having), self.cohort.train
        if names and names == self.complete:
            return self.complete_cases(names, unit)
        name, exact_if = f"patients who have {_listed(names)}" if names else "patients", None
        if self.route == "total" or self.exact_waiver:
            # Less the models' sums, these would be the sums of the incomplete cases.
            exact_if = [self._lacking(rows, self.complete, "none or k")] if self.complete else []
            exact_if += [self._lacking(rows, names, "none")] if names else []
        return self._sample(rows, unit, name, names, exact_if)

    def complete_cases(self, variables: Iterable[str], unit: Unit = "rows", only: Sequence[Criterion] = ()) -> Sample:
        """The patients whom the study's models share. Any other set, such as `only` some of them, is never exact."""
        names, rows = self.complete.union(variables), self.cohort.train
        for criterion in only:
            number, cuts = rows.variables[criterion.variable], criterion.bounds().values()
            if number.type == "number" and not all(number.is_round(cut) for cut in cuts if isinstance(cut, float)):
                raise ValueError("a criterion's cuts must be round")
        if only:
            criteria = " and ".join(sorted(repr(criterion.to_bytes().decode()) for criterion in only))
            eligible = rows.take(np.all([criterion.met_by(rows) for criterion in only], axis=0))
            return self._sample(eligible, unit, "eligible complete cases", names, None, criteria)
        further = names - self.complete
        if not further:
            return self._sample(rows, unit, "complete cases", names, [])
        lacking = self._lacking(rows.only(*names).having(*self.complete), further, "none")
        return self._sample(rows, unit, f"complete cases who have {_listed(further)}", names, [lacking])

    def held_out(self, part: Part, having: Iterable[str] = (), unit: Unit = "patients") -> Sample:
        """Any part, for sums that are never exact."""
        rows, name = self.cohort.parts[part], f"patients of the {part} part"
        return self._sample(rows, unit, name, frozenset(having), None, is_training=part == "train")

    def for_its_complete_cases(self) -> Self:
        """Each amendment can define them anew, and yet select the same patients. So the m-th set gets √m the noise."""
        return replace(self, noise=self.noise.at_turn(self._place("complete cases", _listed(self.complete))))

    def _lacking(self, rows: Rows, names: frozenset[str], test: Literal["none", "none or k"]) -> Condition:
        return Condition(f"patients who lack any of {_listed(names)} ({test})", rows.count(rows.lacks_any(names)), test)

    def _sample(
        self,
        rows: Rows,
        unit: Unit,
        name: str,
        having: frozenset[str],
        exact_if: list[Condition] | None,
        criteria: str = "",
        *,
        is_training: bool = True,
    ) -> Sample:
        at_all_rows = unit == "rows" and self.repeated
        name += " at any visit" if at_all_rows else ""
        shared = f"{name}\0{_listed(having)}\0{criteria}"
        key = f"{self.route}\0{shared}"
        if key not in self.samples:
            rows = rows.having(*having)
            if exact_if is not None:
                exact_if.append(Condition(f"all {name}", rows.patients, "twice k"))
            turn = self._place("subgroups", shared) if criteria else 1
            is_part = is_training and name != "patients"
            self.samples[key] = Sample(
                rows=rows if at_all_rows else rows.first,
                name=name if turn == 1 else f"{name} in subgroup {turn}",  # a count's name fixes its secret margin
                shared=shared,
                having=having,
                exact_if=None if exact_if is None else tuple(exact_if),
                largest=self.largest if self.route == "total" else None,
                overlaps=self.overlaps,
                complete=frozenset() if having >= self.complete else self.complete,
                later_rows=at_all_rows,
                turn=turn,
                within=self.everyone() if is_part and self.route != "total" else None,
            )
        return self.samples[key]

    def max_rows(self, sample: Sample, asked: int) -> int:
        """How many rows a patient counts for. By site it is the power of two that hardly anyone exceeds, with noise."""
        if not sample.later_rows:
            return 1
        if self.route != "site":
            # Two limits within 1% would get the same noise, and their sums differ by those who have that many rows.
            return asked if asked <= _MAX_UNROUNDED_ROWS else 2 ** (asked - 1).bit_length()
        limits = 2 ** np.arange(MAX_ROWS_PER_PATIENT.bit_length())
        beyond = (np.bincount(sample.rows.patient) > limits[:, None]).sum(axis=1)
        is_rare = self.noise.counts(f"rows\0{sample.shared}", beyond) < 3 * COUNT_SD * self.noise.scale
        return int(limits[np.argmax(is_rare)] if is_rare.any() else limits[-1])

    def jitter(self, rows: Rows, shared: str = "") -> Array:
        """For each row, its patient's secret number within ±1%. An exact sum other than a count or X′y needs it."""
        each = self.noise.jitter(rows.patients, shared)
        return each if rows.patients == len(rows) else each[rows.patient]

    def is_large_enough(self, *conditions: Condition) -> bool:
        """The minimum cell by site, with its secret margin, for a draft that is not made of blocks."""
        return len(large_enough(conditions, self.noise, self.k)) == len({condition.name for condition in conditions})

    def noisy_size(self, sample: Sample) -> int | None:
        """Its patients, as any other figure by site would give them. None is too few to show."""
        figures = protect([noisy_count(sample)], self.noise, self.k)
        return None if figures.states == ("hidden",) else int(figures.values[0])

    def turn(self, counter: str, model: str) -> int:
        """From 1: how many models this counter has seen in the release, up to this one. The m-th gets √m the noise."""
        return self._place(counter, f"{self.noise.question} {model}")

    def _place(self, counter: str, asked: str) -> int:
        seen = self.turns.setdefault(f"{self.route == 'total'} {counter}", [])
        if asked not in seen:
            seen.append(asked)
        return seen.index(asked) + 1

    def choices(self, subject: str) -> list[str]:
        """What the release's drafts have chosen about the subject, in their order. A draft may add to it."""
        return self.turns.setdefault(subject, [])

    @property
    def without_full_noise(self) -> list[str]:
        """What the release has sent by site with less than a patient's noise. No total is exact beside that."""
        return self.choices("sums without full noise")

    def is_first_centre(self, name: str, centre: float) -> bool:
        """Two exact sums of a number about different centres differ by how many patients have it."""
        return self.is_first_choice(f"centre of {quoted(name)}", repr(float(centre)))

    def is_first_choice(self, subject: str, choice: str) -> bool:
        """Whether this is the first choice that any draft of the release has made about the subject."""
        return self.turns.setdefault(subject, [choice]) == [choice]


def _listed(names: Iterable[str]) -> str:
    return ", ".join(map(quoted, sorted(names)))
