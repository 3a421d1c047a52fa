"""A page on the terminal, or in a file."""

import textwrap
from collections.abc import Iterable
from pathlib import Path

from wardgate.cli.output import heading, one_line, say, table
from wardgate.display.blocks import Block
from wardgate.papers import write_page
from wardgate.report.page import Page


def show_page(page: Page, out: Path | None = None) -> None:
    if out:
        say(f"Wrote {write_page(page, out)}.")
    else:
        heading(f"{page.kind}: {page.title}")
        show_blocks(page.blocks())
        say()


def show_blocks(blocks: Iterable[Block]) -> None:
    for block in blocks:
        if block.kind == "figure":
            _paragraph(f"(Figure: {block.title}. Use --out to see it.)")
        elif block.kind == "table":
            if block.title:
                _paragraph(f"{block.title}:")
            table(block.columns, block.rows)
            for note in block.notes:
                _paragraph(note)
        elif block.tone == "heading":
            heading(block.text)
        else:
            _paragraph(f"Problem: {block.text}" if block.tone == "problem" else block.text)


def _paragraph(text: str) -> None:
    """Indented, so that no study's text can pass for a line of Wardgate's own."""
    say(textwrap.fill(one_line(text), 110, initial_indent="  ", subsequent_indent="  ", break_long_words=False))
