"""Scores: how well models predict an outcome for the held-out patients. The gate computes every figure itself."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from wardgate_gate.cohort.criteria import Part
from wardgate_gate.cohort.frozen import Cohort
from wardgate_gate.cohort.rows import Rows
from wardgate_gate.drafts.base import TELL_AUTHOR, Context, Draft, Output, blur, enough_patients, is_thin
from wardgate_gate.findings import Finding
from wardgate_gate.models.predictor import Predictor
from wardgate_gate.plan import Slot
from wardgate_gate.record import digest
from wardgate_gate.scoring.material import Material, is_graded, levels_of
from wardgate_gate.scoring.release import COUNTED_MODELS, Release
from wardgate_gate.scoring.rules import SCORED_TRAINING
from wardgate_gate.scoring.sent import Sent
from wardgate_gate.scoring.sheets import Detail, Interval, ScoresOutput, Sheet
from wardgate_gate.variables import Category

MOST_MODELS = 1000
MOST_LEVELS = 20


class Scores(Draft):
    """Models go by position, with None for one that the site lacks. The others are compared with the first.

    With a `baseline`, on the outcome's own levels, a grade is scored among those whose baseline is below it.
    """

    kind: Literal["scores"] = "scores"
    part: Part
    outcome: str
    predictors: Annotated[tuple[Predictor | None, ...], Field(min_length=1, max_length=MOST_MODELS)]
    detail: Detail = "full"
    baseline: str | None = None
    interval: Interval = "delong"
    sent: ScoresOutput | None = None  # what left, which the gate fills in when it keeps the draft

    @model_validator(mode="after")
    def _one_outcome(self) -> Self:
        if any(predictor and predictor.outcome != self.outcome for predictor in self.predictors):
            raise ValueError("a model predicts another outcome")
        return self

    @property
    def uses(self) -> frozenset[str]:
        return self.describes[1].union(*(predictor.uses for predictor in self.predictors if predictor))

    @property
    def describes(self) -> tuple[Part, frozenset[str]]:
        return self.part, frozenset({self.outcome, self.baseline or self.outcome})

    def fits(self, slot: Slot) -> bool:
        # A model that reads the outcome would make its figures any function of the outcomes at all.
        reads_outcome = any(predictor and self.outcome in predictor.uses for predictor in self.predictors)
        return len(self.predictors) <= slot.size and not reads_outcome

    def as_sent(self, output: Output) -> "Scores":
        return self.model_copy(update={"sent": output})

    def material(self, cohort: Cohort, part: Part | None = None, models: int | None = None) -> Material:
        """The first `models` models' predictions for a part: by default, all of them for the draft's own."""
        outcome = cohort.variables[self.outcome]
        if len(levels_of(outcome)) > MOST_LEVELS:
            raise ValueError(f"an outcome can be scored at {MOST_LEVELS} levels at most")
        if self.baseline and not (
            isinstance(outcome, Category)
            and is_graded(outcome)
            and getattr(cohort.variables[self.baseline], "levels", None) == outcome.levels
        ):
            raise ValueError("a baseline needs a graded outcome, and the same levels")
        return Material.of(cohort.parts[part or self.part], self.outcome, self.baseline, self.predictors[:models])

    def _scored(self, cohort: Cohort) -> Rows:
        return cohort.parts[self.part].only(self.outcome).first.having(self.outcome)

    def counted(self, cohort: Cohort) -> int:
        """Exact totals for two outcomes would differ by those who lack one, so counts omit a multiple of k patients."""
        scored = len(self._scored(cohort))
        return scored - (scored - cohort.parts[self.part].patients) % cohort.k

    def subject(self, cohort: Cohort) -> str:
        """The same for all Scores of the same outcomes of the same patients, in any study and under any name."""
        rows, variable = self._scored(cohort), cohort.variables[self.outcome]
        coding = repr((levels_of(variable), self.counted(cohort))).encode()
        return digest(coding + rows.key.tobytes() + rows.values[self.outcome].tobytes())

    def added_to(self, sent: Sent | None, cohort: Cohort) -> Sent:
        """What a recipient has, once this draft's figures have joined those that were sent."""
        material = self.material(cohort)
        sent = sent or Sent.nothing(material, self._scored(cohort).key, cohort.k)
        return sent.with_output(material, self.detail, self.sent or self._release(cohort, material, sent)[0])

    def examine(self, context: Context) -> tuple[Output | None, list[Finding]]:
        cohort, rows = context.cohort, self._scored(context.cohort)
        reveals = "Scores of the training patients could be subtracted from their tables and sums, to leave a few."
        stopped = SCORED_TRAINING.check(self.part == "train", reveals, TELL_AUTHOR)
        if stopped := stopped or enough_patients(rows, context.k):
            return None, stopped
        material, subject = self.material(cohort), self.subject(cohort)
        sent = Sent.nothing(material, rows.key, context.k)
        for its_cohort, draft in context.everywhere():
            if isinstance(draft, Scores) and draft.subject(its_cohort) == subject:
                sent = draft.added_to(sent, its_cohort)
        return self._release(cohort, material, sent)

    def _release(self, cohort: Cohort, material: Material, sent: Sent) -> tuple[ScoresOutput, list[Finding]]:
        release = Release(material, sent, self.detail, self.interval, self.counted(cohort))
        sheets = release.sheets(lambda: self.material(cohort, "train", COUNTED_MODELS))
        levels = release.levels if self.detail != "loss" else []
        output = self.output(material, sheets, levels, partial(blur, k=cohort.k))
        if is_thin(lacking := cohort.parts[self.part].patients - len(material), cohort.k):
            # The tables give the part's size, so a rounded count without these few could tell their number.
            at_risk = {level: blur(len(material.events[level].flags) + lacking, cohort.k) for level in levels}
            output = output.replace(patients=blur(len(material) + lacking, cohort.k), at_risk=at_risk)
        return output, list(release.findings.values())

    def output(
        self, material: Material, sheets: Sequence[Sheet], levels: Sequence[int], count: Callable[[int], int] = int
    ) -> ScoresOutput:
        variable, flags = material.variable, {level: material.events[level].flags for level in levels}
        return ScoresOutput(
            part=self.part,
            outcome=self.outcome,
            baseline=self.baseline,
            interval=self.interval,
            patients=count(len(material)),
            at_risk={level: count(len(its)) for level, its in flags.items()},
            events={level: count(its.sum()) for level, its in flags.items()},
            scaling=None if isinstance(variable, Category) else (variable.origin, variable.spread),
            sheets=tuple(sheets),
        )
