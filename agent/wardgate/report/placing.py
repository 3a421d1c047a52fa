"""Which of an analysis's blocks open the report, which are its main results, and which go to the appendix."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from wardgate.display.blocks import Block, Figure, Table, Text

_MAX_ROWS, _MAX_COLUMNS = 6, 6  # of a table that may open the report unasked
_SHORT_SENTENCE = 80  # characters


@dataclass(frozen=True)
class Placed:
    """`estimates` and `figure` open the report. They are in `main` too, so that a section is complete by itself."""

    estimates: list[Block]
    figure: Figure | None
    main: list[Block]
    appendix: list[Block]


def place(blocks: Sequence[Block], sites: Collection[str]) -> Placed:
    """By each block's `place`. Results that mark nothing, such as older ones, are sorted by what they hold."""
    problems = [block for block in blocks if _has_tone(block, "problem")]
    others = [block for block in blocks if not _has_tone(block, "problem")]
    if all(block.place == "main" for block in others):
        others = _with_appendix(others, sites)
    main = [block for block in others if block.place != "appendix"]
    marked = [block for block in main if block.place == "finding"]
    # The appendix repeats a heading, which may say how the tables under it are to be read.
    appendix = [block for block in others if block.place == "appendix" or _has_tone(block, "heading")]
    return Placed(
        estimates=[block for block in marked if not isinstance(block, Figure)] or _likely_estimate(main),
        figure=next((block for block in (*marked, *main) if isinstance(block, Figure)), None),
        main=problems + _without_empty_headings(main),
        appendix=_without_empty_headings(appendix),
    )


def _has_tone(block: Block, tone: str) -> bool:
    return isinstance(block, Text) and block.tone == tone


def _without_empty_headings(blocks: list[Block]) -> list[Block]:
    kept: list[Block] = []
    for block in reversed(blocks):
        heads_nothing = not kept or _has_tone(kept[-1], "heading")
        if not (_has_tone(block, "heading") and heads_nothing):
            kept.append(block)
    return kept[::-1]


def _with_appendix(blocks: list[Block], sites: Collection[str]) -> list[Block]:
    """What goes site by site is detail, unless it is the first table or the first figure."""
    longest_first = "|".join(map(re.escape, sorted(sites, key=len, reverse=True)))
    site_name = re.compile(rf"(?<!\w)(?:{longest_first})(?!\w)")
    placed: list[Block] = []
    for block in blocks:
        is_first = all(earlier.kind != block.kind for earlier in placed)
        is_by_site = len(set(site_name.findall("\n".join(_labels(block))))) > 1
        placed.append(block.model_copy(update={"place": "appendix"}) if is_by_site and not is_first else block)
    return placed


def _labels(block: Block) -> list[str]:
    if isinstance(block, Table):
        return [*block.columns, *(cell for row in block.rows for cell in row[:2])]
    if isinstance(block, Figure):
        return [name for panel in block.panels for name in (*panel.x_ticks, *panel.y_ticks)]
    return []


def _likely_estimate(blocks: list[Block]) -> list[Block]:
    """The first table, if it is small and stands before any figure, or else the opening sentence."""
    first = next((block for block in blocks if not isinstance(block, Text)), None)
    if isinstance(first, Table) and len(first.rows) <= _MAX_ROWS and len(first.columns) <= _MAX_COLUMNS:
        return [first.replace(notes=())]
    paragraphs = [block.text for block in blocks if isinstance(block, Text) and block.tone == "plain"]
    if not paragraphs:
        return []
    sentences = re.split(r"(?<=[a-z\d)]\.) (?=[A-Z])", paragraphs[0])
    count = 2 if len(sentences[0]) < _SHORT_SENTENCE else 1
    return [Text(text=" ".join(sentences[:count]))]
