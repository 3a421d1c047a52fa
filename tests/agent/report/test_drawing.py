import re
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError
from PySide6.QtGui import QImage, QPainter
from PySide6.QtSvg import QSvgRenderer

from wardgate.display.blocks import AtRisk, Bars, Boxes, Figure, Guide, Heatmap, Line, Panel, Points, Steps
from wardgate.report.drawing.axes import Frame, Scale, round_ticks
from wardgate.report.drawing.figure import figure_svgs
from wardgate.report.drawing.styles import PALETTE


def sheets(*marks, **panel):
    return figure_svgs(Figure(title="t", panels=(Panel(marks=marks, **panel),)))


def elements(svg, tag):
    return list(ElementTree.fromstring(svg).iter(f"{{http://www.w3.org/2000/svg}}{tag}"))


def reader(svg, axis):
    """From a position back to a value, by the printed ticks alone, as someone with a ruler would."""
    anchor, baseline = ("middle", 0) if axis == "x" else ("end", 4)
    ticks = [text for text in elements(svg, "text") if text.get("text-anchor") == anchor]
    positions = [float(text.get(axis)) - baseline for text in ticks]
    return np.poly1d(np.polyfit(positions, [float(text.text.replace("−", "-")) for text in ticks], 1))


def test_points_read_back_from_the_axes():
    x, y = (-3.0, 0.4, 12.0), (0.011, 0.052, 0.03)
    (svg,) = sheets(Points(x=x, y=y))
    circles = elements(svg, "circle")
    assert [reader(svg, "x")(float(one.get("cx"))) for one in circles] == pytest.approx(x, abs=0.01)
    assert [reader(svg, "y")(float(one.get("cy"))) for one in circles] == pytest.approx(y, abs=1e-4)


@pytest.mark.parametrize(
    ("mark", "ends"),
    [
        (Bars(x=(7, -2), y=(0, 1)), [0, 7, -2, 0]),
        (Boxes(y=(0, 1), boxes=((0, 1, 2, 4, 9), (2, 3, 5, 6, 7))), [1, 4, 3, 6]),
    ],
)
def test_bars_and_boxes_read_back_from_the_top_down(mark, ends):
    (svg,) = sheets(mark, y_ticks=("first", "second"))
    boxes = sorted(elements(svg, "rect")[1:], key=lambda box: float(box.get("y")))
    edges = [float(box.get("x")) + side * float(box.get("width")) for box in boxes for side in (0, 1)]
    assert reader(svg, "x")(edges) == pytest.approx(ends, abs=0.01)


def test_qt_paints_each_heatmap_cell_under_its_names(qapp):
    (svg,) = sheets(Heatmap(values=((0, 0, 1), (0, None, 0))), x_ticks=("a", "b", "c"), y_ticks=("p", "q"))
    renderer = QSvgRenderer(svg.encode())
    image = QImage(renderer.defaultSize(), QImage.Format.Format_RGB32)
    with QPainter(image) as painter:
        renderer.render(painter)
    at = {text.text: text for text in elements(svg, "text")}
    light = {
        row + column: image.pixelColor(int(float(at[column].get("x"))) + 24, int(float(at[row].get("y")))).lightness()
        for row in "pq"
        for column in "abc"
    }
    assert light["pc"] < 80 < 220 < light["pa"] == light["qc"] < light["qb"] == 255


def test_a_line_is_cut_where_it_crosses_the_limits():
    frame = Frame(Scale((0, 10), 0, 100), Scale((0, 10), 0, 100))
    assert frame.path([(0, 0), (4, 20), (6, 20), (10, 0)]) == "M0.0 0.0L20.0 100.0M80.0 100.0L100.0 0.0"


@given(st.floats(-1e6, 1e6), st.floats(1e-4, 1e6), st.integers(2, 10))
def test_ticks_say_the_value_at_which_they_stand(low, span, most):
    ticks = round_ticks((low, low + span), most)
    assert len(ticks) <= most + 1
    for value, text in ticks:
        assert float(text.replace("−", "-").replace(",", "")) == pytest.approx(value, abs=span / 1000)


@settings(max_examples=60)
@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), max_size=4).map(tuple), st.text(max_size=300))
def test_any_numbers_and_text_give_valid_svg(qapp, numbers, text):
    text = text.encode(errors="replace").decode()
    marks = (
        Line(label=text, x=numbers, y=numbers[::-1], band=(numbers, numbers)),
        Points(x=numbers, y=numbers, names=(text,) * len(numbers), x_interval=(numbers, numbers[::-1])),
        Steps(x=(0, *numbers), y=numbers, filled=True),
        Bars(x=numbers, y=numbers),
        Guide(axis="diagonal"),
        Heatmap(values=(numbers,), label=text),
    )
    panels = [Panel(title=text, x_label=text, y_label=text, marks=(mark,)) for mark in marks]
    panels += [Panel(marks=marks[:4], x_log=True, y_ticks=(text,), y_notes=(text,), y_notes_title=text)]
    panels += [Panel(marks=marks[:1], at_risk=AtRisk(times=numbers, rows=((text, (text,) * len(numbers)),)))]
    panels += [Panel(marks=marks[:4], x_ticks=(text,) * 3, y_ticks=(text,)), Panel(marks=(), x_limits=(1, 1))]
    for svg in figure_svgs(Figure(title=text, panels=tuple(panels))):
        assert QSvgRenderer(svg.encode()).isValid()
        assert not any(re.search("nan|inf", path.get("d")) for path in elements(svg, "path"))


def test_466_rows_continue_on_page_sized_sheets_with_one_scale():
    names = tuple(f"site {number}" for number in range(466))
    drawn = sheets(Points(x=tuple(range(466)), y=tuple(range(466))), y_ticks=names)
    assert all(float(ElementTree.fromstring(svg).get("height")) < 1150 for svg in drawn)
    assert [text.text for svg in drawn for text in elements(svg, "text") if "site" in text.text] == list(names)
    values = [reader(drawn[0], "x")(float(one.get("cx"))) for svg in drawn for one in elements(svg, "circle")]
    assert values == pytest.approx(range(466), abs=0.1)


def test_a_label_keeps_its_colour_across_panels():
    first, second = (Points(label=label, x=(1,), y=(1,)) for label in "ab")
    (svg,) = figure_svgs(Figure(title="t", panels=(Panel(marks=(first, second)), Panel(marks=(second,)))))
    assert (svg.count(PALETTE[0]), svg.count(PALETTE[1])) == (2, 3)  # once more in the legend


def test_panels_that_share_no_label_each_get_their_own_legend():
    panels = tuple(Panel(title=f"By {name}", marks=(Line(label=name, x=(0, 1), y=(0, 1)),)) for name in ("age", "sex"))
    (svg,) = figure_svgs(Figure(title="t", panels=panels))
    words = [text.text for text in elements(svg, "text") if text.text[0].isalpha()]
    assert words == ["By age", "age", "By sex", "sex"]


def test_too_many_series_are_not_given_colours_that_repeat():
    (svg,) = sheets(*(Line(label=f"site {number}", x=(0, 1), y=(0, number)) for number in range(40)))
    assert "40 others, too many to name" in svg
    assert PALETTE[0] not in svg


@pytest.mark.parametrize(
    "make",
    [
        lambda: Line(x=(1, 2), y=(1, 2), band=((1,), (2,))),
        lambda: Points(x=(1, 2), y=(1, 2), names=("one",)),
        lambda: Steps(x=(1, 2), y=(1, 2)),
        lambda: Boxes(y=(0,), boxes=()),
        lambda: Heatmap(values=((1, 2), (3,))),
    ],
)
def test_a_mark_that_does_not_line_up_is_refused_where_it_is_made(make):
    with pytest.raises(ValidationError, match="equally many"):
        make()


def test_ratios_read_back_from_a_log_axis():
    ratios = (0.25, 1.42, 8.0)
    points = Points(x=ratios, y=(0, 1, 2), x_interval=((0.1, 1.1, 3), (0.6, 1.8, 21)))
    (svg,) = sheets(points, Guide(axis="x", at=1), x_log=True, y_ticks=tuple("abc"), y_notes=tuple("pqr"))
    ticks = {float(text.text): float(text.get("x")) for text in elements(svg, "text") if text.text[0].isdigit()}
    read = np.poly1d(np.polyfit(list(ticks.values()), np.log(list(ticks)), 1))
    circles = elements(svg, "circle")
    assert 1 in ticks
    assert np.exp([read(float(circle.get("cx"))) for circle in circles]) == pytest.approx(ratios, rel=1e-3)
    notes = [float(text.get("y")) - 4 for text in elements(svg, "text") if text.text in "pqr"]
    assert notes == pytest.approx([float(circle.get("cy")) for circle in circles])


def test_a_survival_curve_passes_above_their_numbers_at_risk():
    curve = Line(label="All", x=(0, 6, 12), y=(1, 0.9, 0.7))
    (svg,) = sheets(curve, at_risk=AtRisk(times=(0, 6, 12), rows=(("All", ("240", "198", "151")),)))
    at = {text.text: float(text.get("x")) for text in elements(svg, "text")}
    assert [at["240"], at["198"], at["151"]] == [at["0"], at["6"], at["12"]]
    path = max((path.get("d") for path in elements(svg, "path") if path.get("stroke") == PALETTE[0]), key=len)
    x, y = np.array(re.findall(r"([\d.]+) ([\d.]+)", path), dtype=float).T
    assert x == pytest.approx([at["0"], at["6"], at["12"]], abs=0.1)
    assert reader(svg, "y")(y) == pytest.approx([1, 0.9, 0.7], abs=1e-3)


def test_newer_fields_stay_out_of_the_json_at_their_defaults():
    figure = Figure(title="t", panels=(Panel(marks=(Line(x=(), y=()),)),))
    assert not re.search("place|x_log|y_notes|at_risk", figure.to_bytes().decode())
    assert Figure.from_bytes(figure.replace(place="finding").to_bytes()).place == "finding"


def test_a_long_row_name_takes_two_lines_and_loses_nothing():
    name = "Synthetic Riverside University Hospitals Trust"
    (svg,) = sheets(Points(x=(1, 2), y=(0, 1)), y_ticks=(name, "North"))
    lines = [text.text for text in elements(svg, "text") if text.text[0].isalpha()]
    assert len(lines) == 3 and " ".join(lines) == f"{name} North"
