"""Which of an analysis's blocks open the report, which are its main results, and which go to the appendix."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from wardgate.blocks import Block, Figure, Table, Text

_MAX_ROWS, _MAX_COLUMNS = 6, 6  # of a table that may open the report unasked


@dataclass(frozen=True)
class Placed:
    """The finding is among the main blocks too, so that an analysis's section is complete by itself."""

    estimates: list[Block]
    figure: Figure | None
    main: list[Block]
    appendix: list[Block]


def is_problem(block: Block) -> bool:
    return isinstance(block, Text) and block.tone == "problem"


def place(blocks: Sequence[Block], sites: Collection[str]) -> Placed:
    """By each block's `place`. Results that mark nothing, such as older ones, are sorted by what they hold."""
    problems = [block for block in blocks if is_problem(block)]
    others = [block for block in blocks if not is_problem(block)]
    if all(block.place == "main" for block in blocks):
        others = _with_appendix(others, sites)
    main = [block for block in others if block.place != "appendix"]
    marked = [block for block in main if block.place == "finding"]
    return Placed(
        estimates=[block for block in marked if not isinstance(block, Figure)] or _likely_estimate(main),
        figure=next((block for block in (*marked, *main) if isinstance(block, Figure)), None),
        main=problems + _without_empty_headings(main),
        appendix=_under_their_headings(others),
    )


def _is_heading(block: Block) -> bool:
    return isinstance(block, Text) and block.tone == "heading"


def _without_empty_headings(blocks: list[Block]) -> list[Block]:
    following = [*blocks[1:], None]
    return [
        block
        for block, after in zip(blocks, following, strict=False)
        if not _is_heading(block) or (after and not _is_heading(after))
    ]


def _under_their_headings(blocks: list[Block]) -> list[Block]:
    """The appendix repeats a heading, which may say how its tables are to be read."""
    return _without_empty_headings([block for block in blocks if block.place == "appendix" or _is_heading(block)])


def _with_appendix(blocks: list[Block], sites: Collection[str]) -> list[Block]:
    """What goes site by site is detail, unless it is the first table or the first figure."""
    names = re.compile(rf"(?<!\w)(?:{'|'.join(map(re.escape, sorted(sites, key=len, reverse=True)))})(?!\w)")
    placed: list[Block] = []
    for block in blocks:
        is_first = all(earlier.kind != block.kind for earlier in placed)
        by_site = len(set(names.findall("\n".join(_labels(block))))) > 1
        placed.append(block.model_copy(update={"place": "appendix"}) if by_site and not is_first else block)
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
    if not (text := next((block for block in blocks if isinstance(block, Text) and block.tone == "plain"), None)):
        return []
    sentences = re.split(r"(?<=[a-z\d)]\.) (?=[A-Z])", text.text)
    return [Text(text=" ".join(sentences[: 2 if len(sentences[0]) < 80 else 1]))]
