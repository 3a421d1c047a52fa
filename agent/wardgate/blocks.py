"""What a result is shown as: text, tables and figures, as plain data that the report and the window both draw."""

from collections.abc import Sized
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from wardgate_gate.record import Record

Numbers = tuple[float, ...]


def _same_length(*sequences: Sized) -> None:
    if len(set(map(len, sequences))) > 1:
        raise ValueError("a mark's values, intervals and names must be equally many")


class Text(Record):
    """A problem goes above the results, and a note below them."""

    kind: Literal["text"] = "text"
    text: str
    tone: Literal["plain", "heading", "note", "problem"] = "plain"


class Table(Record):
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

    def _beside_y(self) -> tuple[Sized, ...]:
        return (self.x,)

    @model_validator(mode="after")
    def _check(self) -> Self:
        _same_length(self.y, *self._beside_y())
        return self


class Line(_Series):
    kind: Literal["line"] = "line"
    band: tuple[Numbers, Numbers] | None = None
    dashed: bool = False
    markers: bool = False

    def _beside_y(self) -> tuple[Sized, ...]:
        return (self.x, *(self.band or ()))


class Points(_Series):
    kind: Literal["points"] = "points"
    x_interval: tuple[Numbers, Numbers] | None = None
    y_interval: tuple[Numbers, Numbers] | None = None
    names: tuple[str, ...] = ()

    def _beside_y(self) -> tuple[Sized, ...]:
        return (self.x, self.names or self.x, *(self.x_interval or ()), *(self.y_interval or ()))


class Steps(_Series):
    """A histogram: `x` holds the edges, one more than the heights."""

    kind: Literal["steps"] = "steps"
    filled: bool = False

    def _beside_y(self) -> tuple[Sized, ...]:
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
        _same_length(*self.values)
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
        _same_length(self.y, self.boxes)
        return self


class Stage(Record):
    text: str
    losses: tuple[str, ...] = ()  # on the way to the next stage


class Flow(Record):
    """An attrition diagram. It has its panel to itself."""

    kind: Literal["flow"] = "flow"
    stages: tuple[Stage, ...]


Mark = Annotated[Line | Points | Steps | Bars | Boxes | Guide | Heatmap | Flow, Field(discriminator="kind")]


class Panel(Record):
    """Tick names stand at 0, 1, 2, …; on the y axis they run from the top down."""

    title: str = ""
    x_label: str = ""
    y_label: str = ""
    x_ticks: tuple[str, ...] = ()
    y_ticks: tuple[str, ...] = ()
    x_limits: tuple[float, float] | None = None
    y_limits: tuple[float, float] | None = None
    marks: tuple[Mark, ...]


class Figure(Record):
    kind: Literal["figure"] = "figure"
    title: str
    panels: tuple[Panel, ...]
    caption: str = ""


Block = Annotated[Text | Table | Figure, Field(discriminator="kind")]
