"""Decide, figure by figure and in order of importance, what of an evaluation leaves."""

from collections.abc import Callable, Sequence
from itertools import product

import numpy as np

from wardgate_gate.arrays import Array
from wardgate_gate.findings import Finding
from wardgate_gate.scoring import cuts, metrics, rounding, rules
from wardgate_gate.scoring.exact import UNDEFINED
from wardgate_gate.scoring.figures import MAIN, Figure, figures, wanted
from wardgate_gate.scoring.material import Material
from wardgate_gate.scoring.sent import Rounded, Sent
from wardgate_gate.scoring.sheets import Bin, Confusion, Cut, Detail, Estimate, FigureName, Interval, Name, Sheet

# Only the first models get confusion tables and calibration bins, since each one's cuts cross the others'.
COUNTED_MODELS = 2
# Until the full evaluation has left, limits are this much stricter, so that earlier rounds cannot use up its room.
RESERVE = 2.0
# All but its main AUC leave some room too, for another analysis of the same outcome.
LESSER = 1.4
SECOND = 1.15  # the other models' AUCs, and the main model's counts and accuracy
_COUNTS: tuple[Name, ...] = ("half", "youden", "bins")

Place = tuple[int, int | None]


class Release:
    """Only the first `counted` patients are in the tables and bins."""

    def __init__(self, material: Material, sent: Sent, detail: Detail, interval: Interval, counted: int) -> None:
        self._material, self._detail, self._interval, self._k = material, detail, interval, sent.k
        self.sent = sent
        self.levels: list[int] = []
        self.findings: dict[str, Finding] = {}  # the first of each rule
        self._counted = counted
        places: list[Place] = list(product(material.predictions, (None, *material.events)))
        self._places = [place for place in places if wanted(material, detail, *place)]
        self._figures: dict[Place, dict[FigureName, Estimate]] = {place: {} for place in places}
        self._tables: dict[Place, dict[Cut, Confusion]] = {place: {} for place in places}
        self._bins: dict[Place, tuple[Bin, ...]] = {}
        self._withheld: dict[Place, dict[Name, str]] = {place: {} for place in places}

    def sheets(self, training: Callable[[], Material]) -> tuple[Sheet, ...]:
        self._choose_levels()
        every = list(figures(self._material, self._detail, self._interval, self.levels))
        every = sorted((figure for figure in every if self._may_be_offered(figure)), key=lambda figure: figure.model)
        first = [figure for figure in every if self._detail == "loss" or figure.name in ("auc", "mse")]
        rest = [figure for figure in every if figure not in first and figure.name != "difference"]
        main, others, caution = {
            "loss": (1.0, 1.0, 1.0),
            "brief": (LESSER if self.sent.has_full else RESERVE,) * 3,
            "full": (1.0, SECOND, LESSER),
        }[self._detail]
        self._offer([figure for figure in first if figure.model == MAIN], main)
        self._offer([figure for figure in first if figure.model != MAIN], others)
        self._offer([figure for figure in every if figure.name == "difference" and self._has_aucs(figure)], caution)
        counted = self._detail == "full" and self.levels
        seen = training() if counted else self._material
        for level in self.levels if counted and MAIN in seen.predictions else ():
            self._offer_counts(MAIN, level, seen)
        accuracy = [figure for figure in rest if (figure.model, figure.name) == (MAIN, "accuracy")]
        self._offer(accuracy, others)
        self._offer([figure for figure in rest if figure not in accuracy], caution)
        for model, level in product(seen.predictions, self.levels) if counted else ():
            if model != MAIN:
                self._offer_counts(model, level, seen)
        return tuple(map(self._sheet, self._places))

    def _sheet(self, place: Place) -> Sheet:
        for name in wanted(self._material, self._detail, *place):
            missing = name not in self._figures[place] and name not in self._withheld[place]
            self._stops(UNDEFINED.check(missing, "A figure cannot be worked out.", rules.WITHHELD), place, name)
        return Sheet(
            model=place[0],
            level=place[1],
            figures=self._figures[place],
            tables=self._tables[place],
            bins=self._bins.get(place, ()),
            withheld=self._withheld[place],
        )

    def _stops(self, found: Sequence[Finding], place: Place, *names: Name) -> bool:
        for name in names if found else ():
            self._withheld[place][name] = found[0].rule
            self.findings.setdefault(found[0].rule, found[0])
        return bool(found)

    def _choose_levels(self) -> None:
        material = self._material
        for level, event in material.events.items():
            found = rules.enough_events(event.fewest, self._k)
            if not found:
                grown = self.sent.with_cuts(material, event)
                if len(grown.groups) > 2 and grown is not self.sent:
                    found = rules.counts_stay_apart(grown.groups, self._k)
                if not found and event.fewest:
                    self.sent = grown
                    self.levels.append(level)
            for model in material.predictions:
                counts = _COUNTS if self._detail == "full" and model < COUNTED_MODELS else ()
                self._stops(found, (model, level), *wanted(material, self._detail, model, level), *counts)

    def _may_be_offered(self, figure: Figure) -> bool:
        material, k, found = self._material, self._k, []
        if not material.events:
            found = rules.is_no_thin_number(material.outcomes, k)
        elif figure.name == "accuracy":
            found = rules.enough_events(min(material.event(one.classes).fewest for one in material.events.values()), k)
        elif figure.level is not None and figure.name in ("auc", "pr_auc", "slope"):
            event = material.events[figure.level]
            risks = material.risks(figure.model, event)
            scores = metrics.logit(risks) if figure.name == "slope" else metrics.share_below(risks, risks)
            found = rules.is_evenly_spread(scores, k)
            if figure.name == "slope" and found:  # honest logits have long tails, so nobody is accused of a query
                found = rules.singles_out_nobody(True)
            elif figure.name == "slope":
                # It contrasts higher risks with lower ones, and is far from a sum where either has few events.
                middle = float(np.average(scores, weights=risks * (1 - risks) + metrics.SUREST))
                found = rules.thick_sides(scores, event.flags, [middle], self.sent.floor.among(event.among))
        return not self._stops(found, (figure.model, figure.level), figure.name)

    def _has_aucs(self, difference: Figure) -> bool:
        withheld = self._withheld[difference.model, difference.level]
        if rule := withheld.get("auc") or self._withheld[MAIN, difference.level].get("auc"):
            withheld["difference"] = rule
        return not rule

    def _steps(self, figure: Figure) -> list[float]:
        """A figure that has left before leaves again just as it did, unless the full evaluation can refine it."""
        seed, steps = self.sent.seed(figure), rounding.steps_for(figure)
        if not (before := min((step for its, step in self.sent.figures if its == seed), default=0)):
            return steps
        return [*(step for step in steps if step < before and self._detail == "full"), before]

    def _offer(self, offered: Sequence[Figure], caution: float) -> None:
        """All at their finest step where that passes, as at most large sites. Otherwise half at a time."""
        ladders = [self._steps(figure) for figure in offered]
        if offered and all(ladders):
            finest = [(figure, steps[0]) for figure, steps in zip(offered, ladders, strict=True)]
            if not (tried := self._try(finest, self._cautions(caution)[0]))[1]:
                return self._accept(finest, tried[0])
        if len(offered) > 1:
            self._offer(offered[: len(offered) // 2], caution)
            self._offer(offered[len(offered) // 2 :], caution)
        elif offered:
            self._offer_one(offered[0], ladders[0], caution)

    def _offer_one(self, figure: Figure, steps: list[float], caution: float) -> None:
        place = (figure.model, figure.level)
        if self._stops(rules.singles_out_nobody(not steps), place, figure.name):
            return
        *finer, coarsest = steps or rounding.STEPS[-1:]
        best, found = self._try([(figure, coarsest)], caution)
        if self._stops(found, place, figure.name):
            return
        for strictness, step in list(product(self._cautions(caution), finer))[1:]:  # the first was tried
            if not (tried := self._try([(figure, step)], strictness))[1]:
                return self._accept([(figure, step)], tried[0])
        self._accept([(figure, coarsest)], best)

    def _cautions(self, caution: float) -> list[float]:
        """A stop rule needs a loss in every round, so a coarser one that leaves room is better than a finer one."""
        return [RESERVE, caution] if self._detail == "loss" else [caution]

    def _try(self, added: Sequence[Rounded], caution: float) -> tuple[Sent, list[Finding]]:
        grown = self.sent.with_figures(added)
        return grown, grown.check_figures(self.sent, self._material, added, caution)

    def _accept(self, added: Sequence[Rounded], grown: Sent) -> None:
        self.sent = grown
        for figure, step in added:
            sheet = self._figures[figure.model, figure.level]
            if not (exact := figure.estimate()):
                continue
            estimate = rounding.rounded(exact, step, grown.seed(figure))
            if figure.name == "difference":
                estimate = rounding.difference_of(self._figures[MAIN, figure.level]["auc"], sheet["auc"], estimate)
            sheet[figure.name] = estimate.within(*self._bounds(figure.name))

    def _bounds(self, name: FigureName) -> tuple[float, float]:
        if name in ("auc", "accuracy", "pr_auc", "brier") or (name == "mean_prediction" and self._material.events):
            return 0.0, 1.0
        return 0.0 if name in ("loss", "mse") else -np.inf, np.inf

    def _offer_counts(self, model: int, level: int, training: Material) -> None:
        place, event, k = (model, level), self._material.events[level], self._k
        every, counted = self._material.risks(model, event), int(event.among[: self._counted].sum())
        risks, flags = every[:counted], event.flags[:counted]
        floor = self.sent.floor.among(np.flatnonzero(event.among)[:counted])
        caution = SECOND if model == MAIN else LESSER
        taken: list[float] = []

        def nested(edges: list[float]) -> list[Finding]:
            found = rules.thick_sides(risks, flags, edges, floor)
            return found or rules.thick_intervals(risks, flags, [*taken, *edges], floor)

        def take(edges: list[float]) -> list[Finding]:
            if found := nested(edges):
                return found
            grown = self.sent.with_cuts(self._material, event, [every >= edge for edge in edges])
            if not (found := grown.check_cuts(self.sent, self._material, event, every, self._counted, caution)):
                self.sent = grown
                taken.extend(edges)
            return found

        thresholds: dict[Cut, float] = {"half": 0.5}
        seen = training.events[level]
        choices = cuts.spaced(theirs := training.risks(model, seen), k)
        reveals = "A threshold chosen from so few training patients would describe them."
        no_choice = rules.NO_THRESHOLD.check(seen.fewest < k or not choices.size, reveals, rules.WITHHELD)
        if not self._stops(no_choice, place, "youden") and choices.size:
            thresholds["youden"] = metrics.youden(theirs, seen.flags, choices)
        for name, threshold in thresholds.items():
            if not self._stops(take([threshold]), place, name):
                self._tables[place][name] = cuts.confusion(risks, flags, threshold)

        # The candidate edges ignore the outcomes: an edge just past the kth event would point at that patient.
        most = min(cuts.MOST_BINS, max(counted // k, 2))
        for groups in sorted({most, min(most, 4), 2}, reverse=True):
            edges: list[float] = []
            candidates = cuts.candidate_edges(risks, groups, taken)
            for edge in candidates:
                edges += [] if nested([*edges, edge]) else [edge]
            if not (found := take(edges or candidates[:1])):
                self._bins[place] = tuple(self._blurred(one, risks) for one in cuts.bins(risks, flags, edges))
                return
        self._stops(found, place, "bins")

    def _blurred(self, exact: Bin, risks: Array) -> Bin:
        """No patient moves a bin's mean risk by more than half a step."""
        inside = np.sort(risks[risks >= exact.start])[: exact.patients]
        finest = max(2 * np.ptp(inside) / len(inside), 0.001)
        step = next((step for step in rounding.STEPS if step >= finest), 1.0)
        risk = rounding.round_by_chance(exact.risk, step, rounding.fingerprint(self.sent.keys, inside.tobytes()))
        return exact.replace(risk=min(max(risk, exact.start), 1.0))
