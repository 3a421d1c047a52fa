"""An evaluation with nothing rounded or withheld: for a site's own screen, and for a rehearsal's pooled rows."""

import numpy as np

from wardgate_gate.findings import Rule
from wardgate_gate.scoring import cuts, metrics
from wardgate_gate.scoring.figures import figures, wanted
from wardgate_gate.scoring.material import Material
from wardgate_gate.scoring.sheets import Detail, Interval, Sheet

UNDEFINED = Rule("undefined", "passes", "the site's patients leave this figure undefined")


def exact_sheets(material: Material, training: Material | None, detail: Detail, interval: Interval) -> list[Sheet]:
    """`training` gives the Youden threshold."""
    levels = [level for level, event in material.events.items() if event.fewest]
    found = {(one.model, one.level, one.name): one.estimate() for one in figures(material, detail, interval, levels)}
    sheets = []
    for model in material.predictions:
        for level in (None, *material.events):
            names = wanted(material, detail, model, level)
            known = {name: estimate for name in names if (estimate := found.get((model, level, name)))}
            withheld = {name: UNDEFINED.name for name in names if name not in known}
            sheet = Sheet(model=model, level=level, figures=known).replace(withheld=withheld)
            if detail == "full" and level is not None and level in levels:
                sheet = _with_counts(sheet, level, material, training)
            sheets += [sheet] if names else []
    return sheets


def _with_counts(sheet: Sheet, level: int, material: Material, training: Material | None) -> Sheet:
    event = material.events[level]
    risks, thresholds = material.risks(sheet.model, event), {"half": 0.5}
    if training and (seen := training.events[level]).fewest:
        theirs = training.risks(sheet.model, seen)
        thresholds["youden"] = metrics.youden(theirs, seen.flags, np.unique(theirs))
    return sheet.replace(
        tables={name: cuts.confusion(risks, event.flags, threshold) for name, threshold in thresholds.items()},
        bins=cuts.bins(risks, event.flags, cuts.quantiles(risks, cuts.MOST_BINS)),
    )
