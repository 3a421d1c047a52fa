"""The figures of an evaluation. Each function yields nothing where there is nothing to draw."""

from collections.abc import Iterator, Sequence

from wardgate_gate.scoring.cuts import MOST_BINS
from wardgate_gate.scoring.figures import MAIN
from wardgate_gate.scoring.sheets import Estimate

from wardgate.blocks import Figure, Guide, Line, Mark, Panel, Points, Text
from wardgate.evaluation.collected import Evaluation
from wardgate.evaluation.combining import regrouped, wilson
from wardgate.evaluation.view import View, of_sites

MOST_CURVES = 4
MOST_NAMED_SITES = 40


def _ends(estimates: Sequence[Estimate]) -> tuple[tuple[float, ...], tuple[float, ...]]:
    return tuple(one.low for one in estimates), tuple(one.high for one in estimates)


def calibration_curves(view: View) -> Iterator[Figure | Text]:
    panels = []
    for heading, level, sites in view.sections():
        marks: list[Mark] = []
        top = 0.0
        for model, label in enumerate(view.evaluation.names[:MOST_CURVES]):
            sent = [sheet.bins for sheet in view.evaluation.sheets(model, level, sites).values() if sheet.bins]
            if bins := regrouped([one for its in sent for one in its], MOST_BINS):
                seen = [share for one in bins if (share := wilson(one.events, one.patients))]
                x, y = tuple(one.risk for one in bins), tuple(share.value for share in seen)
                label += of_sites(len(sent), sites, ", ")
                marks.append(Line(colour=model, x=x, y=y))
                marks.append(Points(label=label, colour=model, x=x, y=y, y_interval=_ends(seen)))
                top = max(top, *x, *_ends(seen)[1])
        if marks:
            limits = (0.0, min(1.0, top * 1.05))
            panels.append(
                Panel(
                    title=heading,
                    x_label="Predicted risk",
                    y_label="Share with the outcome",
                    x_limits=limits,
                    y_limits=limits,
                    marks=(Guide(axis="diagonal"), *marks),
                )
            )
    groups = "tenths of predicted risk" if view.exact else "the groups by predicted risk that the sites could release"
    caption = f"Points are {groups}, with 95% Wilson intervals."
    if panels:
        yield Figure(title=f"Calibration for {view.first.outcome}", panels=tuple(panels), caption=caption)
    elif view.models("bins", view.levels[0]):
        yield Text(text="Every site withheld its calibration curve.", tone="note")


def gains(evaluation: Evaluation, own: int, level: int | None) -> dict[str, Estimate]:
    """Each site's AUC with the main model less that with its own: without an interval, where that was withheld."""
    found = {}
    for site, sheet in evaluation.sheets(own, level).items():
        main = evaluation.sites[site].sheet(MAIN, level).figures.get("auc")
        if main and (its := sheet.figures.get("auc")):
            found[site] = sheet.figures.get("difference") or Estimate.around(round(main.value - its.value, 4))
    return dict(sorted(found.items(), key=lambda item: -item[1].value))


def gain_over_own(view: View, own: int) -> Iterator[Figure]:
    panels, names = [], view.evaluation.names
    for level in view.levels:
        if not (found := gains(view.evaluation, own, level)):
            continue
        values, named = tuple(one.value for one in found.values()), len(found) <= MOST_NAMED_SITES
        places, ends = tuple(map(float, range(len(found)))), _ends(list(found.values()))
        title = f"{view.label(level)} (higher at {sum(v > 0 for v in values)} of {len(found)} sites)"
        if named:
            marks = (Guide(axis="x"), Points(x=values, y=places, x_interval=ends))
            panels.append(Panel(title=title, x_label="Gain in AUC", y_ticks=tuple(found), marks=marks))
        else:
            marks = (Guide(axis="y"), Points(x=tuple(place + 1 for place in places), y=values, y_interval=ends))
            panels.append(Panel(title=title, x_label="Sites, by their gain", y_label="Gain in AUC", marks=marks))
    if panels:
        yield Figure(
            title="Each site's gain over its own model",
            panels=tuple(panels),
            caption=f"The AUC of {names[MAIN]} minus that of {names[own]}, on the site's held-out patients, with a "
            "paired 95% interval where the site could release one. Only sites that reported both AUCs are shown.",
        )
