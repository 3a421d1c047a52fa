"""From the gate's outputs to tallies. No count under k is kept as a number."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from wardgate.display.wording import in_order
from wardgate.methods.contract import Replies
from wardgate.study.design import Design
from wardgate.summaries.asking import SIZE, slot_name
from wardgate.summaries.denoising import denoised
from wardgate.summaries.tally import Spread, Summary, Tally
from wardgate_gate.arrays import Array
from wardgate_gate.cohort.criteria import PARTS
from wardgate_gate.cohort.frozen import Unit
from wardgate_gate.errors import Refusal
from wardgate_gate.policy import Policy
from wardgate_gate.protection.blocks import COUNT_SD
from wardgate_gate.protection.minimum_cell import MAX_MARGIN, join_bars
from wardgate_gate.release.reply import AnalysisReply
from wardgate_gate.statistics.counts import CountsOutput
from wardgate_gate.statistics.flow import FlowOutput
from wardgate_gate.statistics.moments import MomentsOutput
from wardgate_gate.variables import Category, Number

Size = tuple[int, float]  # a count, or 0 where it is small, and the variance of its noise


class _Row:
    """One row of a tally, with its fields. Everything is hidden until it is `put`."""

    def __init__(self, codes: int) -> None:
        self.group, self.counts, self.small = np.arange(codes), np.zeros(codes, int), np.ones(codes, int)
        self.variances, self.moments = np.zeros(codes), np.zeros(5)  # the moments as in `Spread`

    def put(self, codes: Sequence[int], count: float, variance: float, is_small: bool) -> None:
        first = min(codes)
        for code in codes:
            self.group[code], self.small[code] = first, 0
        self.counts[first] = 0 if is_small else round(count)
        self.small[first], self.variances[first] = is_small, variance


@dataclass(frozen=True)
class _Source:
    """One site's outputs, or the network's totals."""

    who: str
    outputs: Mapping[str, object]
    unit: Unit
    total: bool

    def find(self, name: str, by: str | None) -> tuple[CountsOutput | None, MomentsOutput | None]:
        counts, moments = (
            self.outputs.get(slot_name(kind, name, self.unit, by, total=self.total)) for kind in ("counts", "moments")
        )
        return (
            counts if isinstance(counts, CountsOutput) else None,
            moments if isinstance(moments, MomentsOutput) else None,
        )

    def released(self, name: str, by: str | None = None) -> list[CountsOutput | MomentsOutput]:
        return [output for output in self.find(name, by) if output]

    def row(self, name: str, variable: Number | Category, by: str | None = None, level: int = 0) -> _Row:
        """A variable's figures: among everyone, or among those who have this level of `by`."""
        row = _Row(variable.missing_code + 1)
        table, moments = self.find(name, by)
        if moments and not moments.mean.hidden[level]:
            mean, variance = moments.mean, moments.variance
            figures = (moments.counts.values[:, 0], mean.values, variance.values, mean.variances, variance.variances)
            row.moments = np.array([figure[level] for figure in figures])
        if table:
            self._check_levels(table, name, variable)
            arrays = (table.table.values, table.own_variances, table.small | table.table.hidden, table.table.hidden)
            values, variances, small, hidden = (array[level] if by else array for array in arrays)
            if isinstance(variable, Number) and (by or self.total):
                k = max(output.figures.k for output in self.released(name, by))
                _put_histogram(row, variable, values[:-1], variances[:-1], hidden[:-1], k)
            else:
                for cell in zip(table.groups[-1], values, variances, small, strict=True):
                    row.put(*cell)
        if moments:  # unlike the histogram's, this count of missing values can be exact
            counts, is_small = moments.counts, moments.small[level, 1] or moments.counts.hidden[level, 1]
            row.put((variable.missing_code,), counts.values[level, 1], counts.variances[level, 1], is_small)
        return row

    def _check_levels(self, table: CountsOutput, name: str, variable: Number | Category) -> None:
        groups = table.groups[-1]
        has_each_code_once = sorted(chain(*groups)) == list(range(variable.missing_code + 1))
        if table.variables[-1] != name or not has_each_code_once or not all(groups):
            raise Refusal(
                f"The counts of {name} from {self.who} do not fit the study's levels. "
                "Check that the site runs the same version of Wardgate."
            )

    def size(self, rows: Mapping[str, _Row]) -> Size:
        """Everyone, where that count was sent. Otherwise the sum of the counts of the variable that hides least."""
        flow, training = self.outputs.get(SIZE), -len(PARTS)  # the parts come last in a flow
        if self.unit == "patients" and isinstance(flow, FlowOutput) and not flow.table.hidden[training]:
            return round(flow.table.values[training]), flow.table.variances[training]
        candidates = []  # each is the groups that it leaves out, the variance of its noise, and the count
        for name, row in rows.items():
            table, moments = self.find(name, None)
            output = moments or table
            # In a balanced total, the count of everyone is sent in the place of the largest level's.
            everyone = output.balance[-1] if output and output.balance else None
            if output and everyone is not None:
                count = round(output.figures.values[everyone])
                candidates.append((-1, output.figures.variances[everyone], count if count >= output.figures.k else 0))
            elif moments and row.moments[0]:
                candidates.append((0, moments.counts.variances.sum(), round(row.moments[0]) + row.counts[-1]))
            elif row.counts.any():
                candidates.append((row.small[:-1].sum(), row.variances.sum(), row.counts.sum()))
        _, variance, count = min(candidates, default=(0, 0.0, 0))
        return count, variance


def _put_histogram(row: _Row, variable: Number, values: Array, variances: Array, hidden: Array, k: int) -> None:
    """Its bars arrive one by one, with noise. Take out what noise can be, and join them until each has k."""
    if not row.moments[0]:
        return
    noise = np.where(hidden, COUNT_SD**2, variances)
    most = values + hidden * (k + MAX_MARGIN / 2)
    counts = denoised(np.array(variable.edges), values, most, noise, Spread(*row.moments))
    counts = np.diff(np.round(counts.cumsum()), prepend=0)
    for run in join_bars(counts, k):
        bars = list(run)
        # The noise in a nearly empty bar has been taken out.
        row.put(run, counts[bars].sum(), np.minimum(noise, counts)[bars].sum(), counts[bars].sum() < k)


def _tally(variable: Number | Category, rows: Sequence[_Row], sizes: Sequence[Size], **fields: int) -> Tally:
    def stacked(field: str, kind: type, width: int = variable.missing_code + 1) -> Array:
        return np.array([getattr(row, field) for row in rows], kind).reshape(len(rows), width)

    n, mean, variance, mean_noise, variance_noise = stacked("moments", float, 5).T
    return Tally(
        variable=variable,
        group=stacked("group", int),
        counts=stacked("counts", int),
        small=stacked("small", int),
        variances=stacked("variances", float),
        size=np.array([size for size, _ in sizes], int),
        size_noise=np.array([noise for _, noise in sizes], float),
        n=n.round().astype(int),
        mean=mean,
        sd=np.sqrt(variance),
        mean_noise=mean_noise,
        variance_noise=variance_noise,
        **fields,
    )


def _tallies(
    design: Design, sources: Sequence[_Source], names: Sequence[str], by: str | None = None, level: int = 0
) -> dict[str, Tally]:
    rows = [{name: source.row(name, design.variables[name], by, level) for name in names} for source in sources]
    outputs = [output for source in sources for name in names for output in source.released(name, by)]
    if by:
        sizes = [_group_size(source, by, design.variables[by], level) for source in sources]
        outputs += [output for source in sources for output in source.released(by)]
    else:
        sizes = [source.size(by_name) for source, by_name in zip(sources, rows, strict=True)]
    k = max((output.figures.k for output in outputs), default=Policy().k)
    max_rows = max((output.max_rows for output in outputs), default=1)
    return {
        name: _tally(design.variables[name], [by_name[name] for by_name in rows], sizes, k=k, max_rows=max_rows)
        for name in names
    }


def _group_size(source: _Source, by: str, variable: Number | Category, level: int) -> Size:
    row = source.row(by, variable)
    stands_alone = np.count_nonzero(row.group == level) == 1
    return (row.counts[level], row.variances[level]) if stands_alone else (0, 0.0)


def _by_site(
    replies: Mapping[str, AnalysisReply], names: Sequence[str], unit: Unit, *, total: bool = False
) -> list[_Source]:
    sources = [_Source(site, replies[site].outputs, unit, total) for site in in_order(replies)]
    return [source for source in sources if any(source.released(name) for name in names)]


def gather(
    design: Design, replies: Mapping[str, AnalysisReply], names: Iterable[str], unit: Unit = "patients"
) -> Summary:
    """The figures by site. A site that released none of them is not in the summary."""
    names = tuple(names)
    sources = _by_site(replies, names, unit)
    return Summary(unit=unit, sites=tuple(source.who for source in sources), tallies=_tallies(design, sources, names))


def with_totals(summary: Summary, design: Design, replies: Replies) -> Summary:
    """Add the network's totals, from the slots made with `total=True`. A variable without one stays as it is."""
    source = _Source("the network", replies.totals, summary.unit, total=True)
    names = [name for name in summary.names if source.released(name)]
    if not design.members or not names:
        return summary
    covered = set(chain.from_iterable(replies.covered.values()))
    return summary.replace(network=_tallies(design, [source], names), covered=tuple(in_order(covered)))


def gather_groups(
    design: Design, replies: Replies, names: Sequence[str], unit: Unit, by: str, *, total: bool
) -> list[Summary]:
    """A summary for each level of `by`, and a last for those who lack it. The counts of `by` itself must be there."""
    levels = range(design.variables[by].missing_code + 1)
    if total and design.members:
        network = [_Source("the network", replies.totals, unit, total)]
        return [
            Summary(unit=unit, sites=(), tallies={}, network=_tallies(design, network, names, by, level))
            for level in levels
        ]
    sources = _by_site(replies, (by, *names), unit, total=total)
    sites = tuple(source.who for source in sources)
    return [Summary(unit=unit, sites=sites, tallies=_tallies(design, sources, names, by, level)) for level in levels]
