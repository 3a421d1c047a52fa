"""What a result is shown as: text, tables and figures, as plain data that the report and the window both draw."""

from collections.abc import Sized
from operator import not_
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from wardgate_gate.record import Record

Numbers = tuple[float, ...]
Place = Literal["finding", "main", "appendix"]


def _check_same_length(*sequences: Sized) -> None:
    if len(set(map(len, sequences))) > 1:
        raise ValueError("a mark's values, intervals and names must be equally many")


class _Block(Record):
    """`place` says where in a report the block stands.

    An analysis marks one `Figure`, and a sentence with its main estimate and interval, as "finding": the report opens
    with them. A small `Table` may be marked too, and is shown where there is room. A problem that is marked stands
    above all else. Rosters, pairs of sites and withheld items are "appendix", which is folded away at the end.
    """

    place: Place = Field("main", exclude_if=lambda place: place == "main")


class Text(_Block):
    """A problem goes above the results, and a note below them."""

    kind: Literal["text"] = "text"
    text: str
    tone: Literal["plain", "heading", "note", "problem"] = "plain"


class Table(_Block):
    """A row with a single cell is a subheading. A cell whose first line ends in a colon folds under that line."""

    kind: Literal["table"] = "table"
    title: str
    columns: Annotated[tuple[str, ...], Field(min_length=1)]
    rows: tuple[tuple[str, ...], ...]
    notes: tuple[str, ...] = ()


class _Series(Record):
    label: str = ""
    colour: int | None = None  # a position in the palette; -1 is grey; by default, one for each label
    x: Numbers
    y: Numbers

    def _paired_with_y(self) -> tuple[Sized, ...]:
        """All that must be as long as `y`."""
        return (self.x,)

    @model_validator(mode="after")
    def _check(self) -> Self:
        _check_same_length(self.y, *self._paired_with_y())
        return self


class Line(_Series):
    kind: Literal["line"] = "line"
    band: tuple[Numbers, Numbers] | None = None
    dashed: bool = False
    markers: bool = False

    def _paired_with_y(self) -> tuple[Sized, ...]:
        return (self.x, *(self.band or ()))


class Points(_Series):
    kind: Literal["points"] = "points"
    x_interval: tuple[Numbers, Numbers] | None = None
    y_interval: tuple[Numbers, Numbers] | None = None
    names: tuple[str, ...] = ()

    def _paired_with_y(self) -> tuple[Sized, ...]:
        return (self.x, self.names or self.x, *(self.x_interval or ()), *(self.y_interval or ()))


class Steps(_Series):
    """A histogram: `x` holds the edges, one more than the heights."""

    kind: Literal["steps"] = "steps"
    filled: bool = False

    def _paired_with_y(self) -> tuple[Sized, ...]:
        return (self.x[1:],)


class Bars(_Series):
    """Horizontal bars of length `x` at the positions `y`."""

    kind: Literal["bars"] = "bars"


class Guide(Record):
    kind: Literal["guide"] = "guide"
    axis: Literal["x", "y", "diagonal"]
    at: float = 0


class Heatmap(Record):
    """Its rows and columns take the panel's tick names."""

    kind: Literal["heatmap"] = "heatmap"
    values: tuple[tuple[float | None, ...], ...]
    label: str = ""
    limits: tuple[float, float] | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        _check_same_length(*self.values)
        return self


class Boxes(Record):
    """Horizontal box plots at the positions `y`: low whisker, lower quartile, median, upper quartile, high whisker."""

    kind: Literal["boxes"] = "boxes"
    label: str = ""
    colour: int | None = None
    y: Numbers
    boxes: tuple[tuple[float, float, float, float, float], ...]

    @model_validator(mode="after")
    def _check(self) -> Self:
        _check_same_length(self.y, self.boxes)
        return self


class FlowBox(Record):
    text: str
    losses: tuple[str, ...] = ()  # on the way to the next stage


class Flow(Record):
    """An attrition diagram. It has its panel to itself."""

    kind: Literal["flow"] = "flow"
    stages: tuple[FlowBox, ...]


Mark = Annotated[Line | Points | Steps | Bars | Boxes | Guide | Heatmap | Flow, Field(discriminator="kind")]


class AtRisk(Record):
    """Numbers at risk: for each curve's label, one text for each of `times`, which become the x axis's ticks."""

    title: str = "Number at risk"
    times: Numbers
    rows: tuple[tuple[str, tuple[str, ...]], ...]

    @model_validator(mode="after")
    def _check(self) -> Self:
        _check_same_length(self.times, *(counts for _, counts in self.rows))
        return self


class Panel(Record):
    """Tick names stand at 0, 1, 2, …; on the y axis they run from the top down.

    `y_notes` stand to the right of the named rows, one for each, under the heading `y_notes_title`.
    With `x_log`, values stay in their own units, and one that is not positive lies off the left edge.
    """

    title: str = ""
    x_label: str = ""
    y_label: str = ""
    x_ticks: tuple[str, ...] = ()
    y_ticks: tuple[str, ...] = ()
    x_limits: tuple[float, float] | None = None
    y_limits: tuple[float, float] | None = None
    x_log: bool = Field(False, exclude_if=not_)
    y_notes: tuple[str, ...] = Field((), exclude_if=not_)
    y_notes_title: str = Field("", exclude_if=not_)
    at_risk: AtRisk | None = Field(None, exclude_if=not_)
    marks: tuple[Mark, ...]

    @model_validator(mode="after")
    def _check(self) -> Self:
        _check_same_length(self.y_ticks, self.y_notes or self.y_ticks)
        return self


class Figure(_Block):
    """One or more panels under a title.

    A forest plot of ratios. A row without a point, such as a reference level, still has its name and note. An
    interval that runs past `x_limits` ends in an arrow.

        Panel(
            x_label="Odds ratio (95% CI)", x_log=True,
            y_ticks=("Age, per 10 years", "Male"),
            y_notes=("1.42 (1.10 to 1.83)", "0.80 (0.55 to 1.16)"), y_notes_title="OR (95% CI)",
            marks=(Guide(axis="x", at=1), Points(x=(1.42, 0.8), y=(0, 1), x_interval=((1.1, 0.55), (1.83, 1.16)))),
        )

    Survival curves with confidence bands, and the numbers at risk under the time axis. A row takes the colour of
    the curve with its label.

        Panel(
            x_label="Months", y_label="Survival", y_limits=(0, 1),
            marks=(Line(label="Treated", x=(0, 6, 12), y=(1, 0.9, 0.8), band=(lows, highs)),),
            at_risk=AtRisk(times=(0, 6, 12), rows=(("Treated", ("240", "198", "151")),)),
        )
    """

    kind: Literal["figure"] = "figure"
    title: str
    panels: tuple[Panel, ...]
    caption: str = ""


Block = Annotated[Text | Table | Figure, Field(discriminator="kind")]
