"""The sites' Scores for one slot, as the coordinator holds them."""

from collections.abc import Iterable, Mapping, Sequence
from math import sqrt

import numpy as np
from wardgate_gate.scoring.sheets import Estimate, FigureName, Name, ScoresOutput, Sheet

from wardgate.evaluation.combining import network_auc, random_effects, rates
from wardgate.evaluation.wording import NONE, TITLES, WITHHELD, show
from wardgate.report.wording import MOST_NAMES, grouped, listed, sentence
from wardgate_gate.findings import reason_for
from wardgate_gate.plan import Slot
from wardgate_gate.record import Record
from wardgate_gate.release.reply import AnalysisReply

Sites = Iterable[str] | None


def slot(purpose: str, variables: Iterable[str], *, size: int = 1, exchanges: Iterable[int] | None = None) -> Slot:
    """Room for Scores of up to `size` models. A site that cannot send them still takes part in the rest."""
    when = None if exchanges is None else tuple(exchanges)
    names = tuple(dict.fromkeys(variables))
    return Slot(kind="scores", purpose=purpose, variables=names, size=size, exchanges=when, required=False)


class Evaluation(Record):
    """Where a method takes a `level`, None is the first that is scored. `sites` of None are all."""

    names: tuple[str, ...] = ()  # of the models, by position
    sites: dict[str, ScoresOutput] = {}
    withheld: dict[str, str] = {}  # site → the rule that stopped all its figures

    def sheets(self, model: int, level: int | None, sites: Sites = None) -> dict[str, Sheet]:
        """Here, and in `figure`, a level of None is the outcome as a whole."""
        chosen = self.sites if sites is None else sites
        return {site: self.sites[site].sheet(model, level) for site in chosen if site in self.sites}

    def figure(self, name: FigureName, model: int, level: int | None, sites: Sites = None) -> Estimate | None:
        """Over the sites that reported it. A number's error is the root mean square, in the number's own units."""
        found = self._reported(name, model, level, sites)
        if not found:
            return None
        estimates, outputs = list(found.values()), [self.sites[site] for site in found]
        if name in ("auc", "difference", "intercept", "slope"):
            return (network_auc if name == "auc" else random_effects)(estimates)
        sizes = [max(one.patients if level is None else one.at_risk.get(level, 0), 1) for one in outputs]
        mean = float(np.average([one.value for one in estimates], weights=sizes))
        step = float(np.linalg.norm(np.multiply(sizes, [one.step for one in estimates]))) / sum(sizes)
        if (scaling := outputs[0].scaling) and name == "mse":
            low, middle, high = [scaling[1] * sqrt(max(mean + side * step / 2, 0)) for side in (-1, 0, 1)]
            mean, step = middle, high - low
        elif scaling and name != "loss":
            mean, step = scaling[0] + scaling[1] * mean, scaling[1] * step
        return Estimate.around(mean).replace(step=round(step, 6))

    def _reported(self, name: FigureName, model: int, level: int | None, sites: Sites) -> dict[str, Estimate]:
        return {
            site: estimate
            for site, sheet in self.sheets(model, level, sites).items()
            if (estimate := (name == "accuracy" and _accuracy(self.sites[site], model)) or sheet.figures.get(name))
        }

    def loss(self, model: int = 0, sites: Sites = None) -> float | None:
        """Compare two of these only over the same sites: see `reporting`."""
        found = self.figure("loss", model, None, sites)
        return found.value if found else None

    def auc(self, model: int = 0, level: int | None = None, sites: Sites = None) -> Estimate | None:
        return self.figure("auc", model, self._level(level), sites)

    def site_auc(self, site: str, model: int = 0, level: int | None = None) -> Estimate | None:
        return self.auc(model, level, [site])

    def reporting(self, name: FigureName, model: int = 0, level: int | None = None, sites: Sites = None) -> list[str]:
        return list(self._reported(name, model, level, sites))

    def cell(self, site: str, model: int = 0, level: int | None = None) -> str:
        """The AUC, or for a number the error, for a table."""
        level = self._level(level)
        return self.shown("mse" if level is None else "auc", model, level, [site])

    def shown(self, name: FigureName, model: int, level: int | None, sites: Sequence[str]) -> str:
        found = self.figure(name, model, level, sites)
        return show(found) if found else self.absent(name, model, level, sites)

    def absent(self, name: Name, model: int, level: int | None, sites: Sequence[str]) -> str:
        """What stands for a figure that none of these sites sent."""
        rules = {sheet.withheld.get(name) for sheet in self.sheets(model, level, sites).values()} - {None}
        if rules == {"undefined"}:
            return "undefined"
        return WITHHELD if rules or not self.withheld.keys().isdisjoint(sites) else NONE

    def omissions(self, figures: Iterable[Name] | None = None) -> list[tuple[str, list[str], str]]:
        """What was withheld, by which sites and why: one entry for each rule, however many sites there are."""
        wanted = list(TITLES if figures is None else figures)
        whole = grouped((rule, site) for site, rule in self.withheld.items())
        single = grouped(
            (rule, (name, site))
            for site, output in self.sites.items()
            for sheet in output.sheets
            for name, rule in sheet.withheld.items()
            if name in wanted
        )
        found = [("every figure", sites, reason_for(rule)) for rule, sites in whole.items()]
        for rule, cases in sorted(single.items()):
            names, sites = {name for name, _ in cases}, sorted({site for _, site in cases})
            found.append((listed(TITLES[name] for name in wanted if name in names), sites, reason_for(rule)))
        return found

    def reasons(self, figures: Iterable[Name] | None = None) -> tuple[str, ...]:
        """The omissions, as notes for a table."""
        return tuple(
            f"{sentence(what)}: withheld at {listed(sites, MOST_NAMES)}, because {why}."
            for what, sites, why in self.omissions(figures)
        )

    def _level(self, level: int | None) -> int | None:
        if level is not None:
            return level
        first = next((output for output in self.sites.values() if output.sheets), None)
        return min((sheet.level for sheet in first.sheets if sheet.level is not None), default=None) if first else None


def _accuracy(output: ScoresOutput, model: int) -> Estimate | None:
    """With two levels, the table at 0.5 gives it without rounding."""
    levels = [sheet for sheet in output.sheets if sheet.model == model and sheet.level is not None]
    if len(levels) != 1 or output.baseline or "half" not in levels[0].tables:
        return None
    return rates([levels[0].tables["half"]])["accuracy"]


def collect(replies: Mapping[str, AnalysisReply], slot: str, names: Sequence[str]) -> Evaluation:
    """`names` labels the models' positions."""
    sent = {
        site: output for site, reply in replies.items() if isinstance(output := reply.outputs.get(slot), ScoresOutput)
    }
    stopped = {
        site: rule
        for site, reply in replies.items()
        if site not in sent and (rule := reply.withheld.get(slot) or reply.sits_out)
    }
    return Evaluation(names=tuple(names), sites=sent, withheld=stopped)
