"""What a result is shown as: text, tables and figures, as plain data that the report and the window both draw."""

from typing import Annotated, Literal

from pydantic import Field

from wardgate_gate.record import Record

Numbers = tuple[float, ...]


class Text(Record):
    """A problem goes above the results, and a note below them."""

    kind: Literal["text"] = "text"
    text: str
    tone: Literal["plain", "heading", "note", "problem"] = "plain"


class Table(Record):
    """A row with a single cell is a subheading."""

    kind: Literal["table"] = "table"
    title: str
    columns: tuple[str, ...]
    rows: tuple[tuple[str, ...], ...]
    notes: tuple[str, ...] = ()


class _Series(Record):
    label: str = ""
    colour: int | None = None  # a position in the palette; by default, one for each label
    x: Numbers
    y: Numbers


class Line(_Series):
    kind: Literal["line"] = "line"
    band: tuple[Numbers, Numbers] | None = None
    dashed: bool = False
    markers: bool = False


class Points(_Series):
    kind: Literal["points"] = "points"
    x_interval: tuple[Numbers, Numbers] | None = None
    y_interval: tuple[Numbers, Numbers] | None = None
    names: tuple[str, ...] = ()


class Steps(_Series):
    """A histogram: `x` holds the edges, one more than the heights."""

    kind: Literal["steps"] = "steps"
    filled: bool = False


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


class Boxes(Record):
    """Horizontal box plots at the positions `y`: low whisker, lower quartile, median, upper quartile, high whisker."""

    kind: Literal["boxes"] = "boxes"
    label: str = ""
    colour: int | None = None
    y: Numbers
    boxes: tuple[tuple[float, float, float, float, float], ...]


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
