"""The time to write large reports."""

import numpy as np

from tests.agent.report.helpers import make_results, make_site
from tests.benchmarks import timing
from wardgate.display.blocks import Figure, Heatmap, Panel, Steps, Table
from wardgate.report.html import render_report


def histograms(count, rng):
    def panel():
        marks = (Steps(label=f"site {n}", x=tuple(range(33)), y=tuple(rng.random(32))) for n in range(5))
        return Panel(x_label="a number", y_label="% of patients", marks=tuple(marks))

    return Figure(title="Histograms", panels=tuple(panel() for _ in range(count)))


def main():
    rng = np.random.default_rng(0)
    names = tuple(f"hospital {number}" for number in range(466))
    grid = Heatmap(values=tuple(map(tuple, rng.random((466, 466)).tolist())))
    wide = Table(title="Cohort", columns=("", *names), rows=(("a level", *["123 (45.6%)"] * 466),) * 80)
    heatmap = Figure(title="Distances", panels=(Panel(x_ticks=names, y_ticks=names, marks=(grid,)),))
    cases = {
        "5 sites, 426 panels": (5, (histograms(426, rng),)),
        "466 sites, a table and a heatmap of them all": (466, (wide, heatmap)),
    }
    for case, (sites, blocks) in cases.items():
        results = make_results(dict.fromkeys(names[:sites], make_site()), blocks=blocks)
        cost, page = timing.timed(render_report, results)
        timing.show(f"Report of {len(page) / 1e6:.1f} MB: {case}", cost)
