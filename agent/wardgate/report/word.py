"""Text, tables and figures as a Word document: a few XML files and the pictures, in a zip (ECMA-376).

Lengths are in twips, which are twentieths of a point.
"""

import io
import struct
import zipfile
from collections.abc import Callable, Iterable, Sequence

from wardgate.display.blocks import Block, Table, Text
from wardgate.report.drawing.canvas import markup_text
from wardgate.report.drawing.figure import figure_svgs
from wardgate.report.page import Page, numeric_columns, slices

PNG_SCALE = 3  # pixels of a picture for one of its SVG
ToPng = Callable[[str], bytes]  # from a sheet of SVG. It needs Qt: see wardgate.gui.pdf.

_SCHEMAS = "http://schemas.openxmlformats.org"
_RELATIONSHIPS = f"{_SCHEMAS}/officeDocument/2006/relationships"
_NAMESPACE = f'xmlns:w="{_SCHEMAS}/wordprocessingml/2006/main"'
_WORD_TYPE = "application/vnd.openxmlformats-officedocument.wordprocessingml"
_CONTENT_TYPES = (
    f'<Types xmlns="{_SCHEMAS}/package/2006/content-types">'
    '<Default Extension="rels" ContentType="application/vnd.openxmlformats-package.relationships+xml"/>'
    '<Default Extension="png" ContentType="image/png"/>'
    f'<Override PartName="/word/document.xml" ContentType="{_WORD_TYPE}.document.main+xml"/>'
    f'<Override PartName="/word/styles.xml" ContentType="{_WORD_TYPE}.styles+xml"/></Types>'
)
_A4 = (
    '<w:sectPr><w:pgSz w:w="11906" w:h="16838"/><w:pgMar w:top="1134" w:right="1134" w:bottom="1134" w:left="1134" '
    'w:header="567" w:footer="567" w:gutter="0"/></w:sectPr>'
)
_TEXT_WIDTH, _TEXT_HEIGHT = 9600, 12600  # the height leaves room for a legend
_TWIPS_PER_SVG_PIXEL, _EMUS_PER_TWIP = 12, 635
_MAX_ROWS_UNBROKEN = 25  # a longer table may run over a page's end
_RULE = 'w:val="single" w:sz="8" w:color="000000"'
_FLUSH_RIGHT, _INDENTED = '<w:jc w:val="right"/>', '<w:ind w:left="170"/>'
# Each style's points, its space before and after, and whether it heads what follows: it is then bold and stays with it.
_STYLES = {
    "Normal": (11, 0, 160, False),
    "Title": (16, 0, 160, True),
    "heading 1": (14, 360, 120, True),
    "heading 2": (11, 200, 60, True),
    "caption": (10, 280, 80, True),
    "Note": (8, 30, 30, False),
    "Table Text": (9, 30, 30, False),
    "Table Heading": (9, 30, 30, True),
}
_STYLE_OF_TONE = {"plain": "Normal", "heading": "heading 2", "note": "Note", "problem": "Normal"}


def word_document(blocks: Iterable[Block], to_png: ToPng | None = None) -> bytes:
    """Without `to_png`, a figure is only its legend."""
    pictures: list[bytes] = []
    return _package([_block(block, to_png, pictures) for block in blocks], pictures)


def page_document(page: Page, to_png: ToPng | None = None) -> bytes:
    pictures: list[bytes] = []
    facts = ". ".join([page.kind, *(f"{name}: {value}" for name, value in page.facts)])
    body = [_paragraph(page.title, "Title"), page.lead and _paragraph(page.lead), _paragraph(f"{facts}.", "Table Text")]
    for section in page.sections:
        if section.blocks:
            body.append(_paragraph(section.title, "heading 1"))
            body += [_block(block, to_png, pictures) for block in section.blocks]
    return _package(body, pictures)


def _block(block: Block, to_png: ToPng | None, pictures: list[bytes]) -> str:
    """A figure adds its sheets to `pictures`."""
    if isinstance(block, Text):
        text = f"Caution. {block.text}" if block.tone == "problem" else block.text
        return _paragraph(text, _STYLE_OF_TONE[block.tone])
    if isinstance(block, Table):
        return "".join(map(_table, slices(block)))
    xml = _paragraph(block.title, "caption")
    for png in map(to_png, figure_svgs(block)) if to_png else ():
        pictures.append(png)
        xml += _picture(len(pictures), png, block.title)
    return xml + _paragraph(block.caption, "Note")


def _package(body: Sequence[str], pictures: Sequence[bytes]) -> bytes:
    media = {f"media/{number}.png": png for number, png in enumerate(pictures, 1)}
    # The pictures come first, so that the n-th has the id rIdn.
    links = [*(("image", path) for path in media), ("styles", "styles.xml")]
    parts = {
        "[Content_Types].xml": _CONTENT_TYPES,
        "_rels/.rels": _relationships([("officeDocument", "word/document.xml")]),
        "word/_rels/document.xml.rels": _relationships(links),
        "word/styles.xml": f"<w:styles {_NAMESPACE}>{''.join(map(_style, _STYLES))}</w:styles>",
        "word/document.xml": f"<w:document {_NAMESPACE}><w:body>{''.join(body)}{_A4}</w:body></w:document>",
    }
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as package:
        for path, xml in parts.items():
            package.writestr(path, f'<?xml version="1.0" encoding="UTF-8" standalone="yes"?>{xml}')
        for path, png in media.items():
            package.writestr(f"word/{path}", png)
    return out.getvalue()


def _relationships(links: Sequence[tuple[str, str]]) -> str:
    entries = "".join(
        f'<Relationship Id="rId{number}" Type="{_RELATIONSHIPS}/{kind}" Target="{target}"/>'
        for number, (kind, target) in enumerate(links, 1)
    )
    return f'<Relationships xmlns="{_SCHEMAS}/package/2006/relationships">{entries}</Relationships>'


def _style_id(name: str) -> str:
    return name.title().replace(" ", "")


def _style(name: str) -> str:
    points, before, after, is_heading = _STYLES[name]
    keep, bold = ("<w:keepNext/>", "<w:b/>") if is_heading else ("", "")
    default = ' w:default="1"' if name == "Normal" else ""
    return (
        f'<w:style w:type="paragraph"{default} w:styleId="{_style_id(name)}"><w:name w:val="{name}"/>'
        f'<w:pPr>{keep}<w:spacing w:before="{before}" w:after="{after}"/></w:pPr>'
        f'<w:rPr><w:rFonts w:ascii="Arial" w:hAnsi="Arial"/>{bold}<w:sz w:val="{2 * points}"/></w:rPr></w:style>'
    )


def _paragraph(text: str, style: str = "Normal", layout: str = "") -> str:
    lines = "<w:br/>".join(f'<w:t xml:space="preserve">{markup_text(line)}</w:t>' for line in text.split("\n"))
    return f'<w:p><w:pPr><w:pStyle w:val="{_style_id(style)}"/>{layout}</w:pPr><w:r>{lines}</w:r></w:p>'


def _picture(number: int, png: bytes, title: str) -> str:
    """At the size of the exported PDF, or less where the page is too small."""
    width, height = struct.unpack(">II", png[16:24])  # from the PNG's header
    scale = _EMUS_PER_TWIP * min(_TWIPS_PER_SVG_PIXEL / PNG_SCALE, _TEXT_WIDTH / width, _TEXT_HEIGHT / height)
    size, drawing = f'cx="{int(width * scale)}" cy="{int(height * scale)}"', f"{_SCHEMAS}/drawingml/2006"
    named = f'id="{number}" name="Picture {number}" descr="{markup_text(title)}"'
    return (
        f'<w:p><w:pPr><w:keepNext/></w:pPr><w:r><w:drawing><wp:inline xmlns:wp="{drawing}/wordprocessingDrawing" '
        f'xmlns:a="{drawing}/main" xmlns:pic="{drawing}/picture" xmlns:r="{_RELATIONSHIPS}">'
        f'<wp:extent {size}/><wp:docPr {named}/><a:graphic><a:graphicData uri="{drawing}/picture"><pic:pic>'
        f"<pic:nvPicPr><pic:cNvPr {named}/><pic:cNvPicPr/></pic:nvPicPr>"
        f'<pic:blipFill><a:blip r:embed="rId{number}"/><a:stretch><a:fillRect/></a:stretch></pic:blipFill>'
        f'<pic:spPr><a:xfrm><a:off x="0" y="0"/><a:ext {size}/></a:xfrm><a:prstGeom prst="rect"/></pic:spPr>'
        "</pic:pic></a:graphicData></a:graphic></wp:inline></w:drawing></w:r></w:p>"
    )


def _table(table: Table) -> str:
    """Ruled as journals ask: above, below and under the header."""
    frame = f'<w:tblW w:w="5000" w:type="pct"/><w:tblBorders><w:top {_RULE}/><w:bottom {_RULE}/></w:tblBorders>'
    grid = "".join(f'<w:gridCol w:w="{width}"/>' for width in _column_widths(table))
    return (
        _paragraph(table.title, "caption")
        + f"<w:tbl><w:tblPr>{frame}</w:tblPr><w:tblGrid>{grid}</w:tblGrid>{''.join(_rows(table))}</w:tbl>"
        + "".join(_paragraph(note, "Note") for note in (*table.notes, ""))
    )


def _column_widths(table: Table) -> list[int]:
    rows = [table.columns, *(row for row in table.rows if len(row) > 1)]
    longest = [max(len(row[column]) for row in rows if column < len(row)) for column in range(len(table.columns))]
    needs = [4 + min(characters, 32) for characters in longest]
    return [_TEXT_WIDTH * need // sum(needs) for need in needs]


def _rows(table: Table) -> list[str]:
    count = len(table.columns)
    keep = "<w:keepNext/>" if len(table.rows) <= _MAX_ROWS_UNBROKEN else ""
    layouts = [keep + _FLUSH_RIGHT if is_numeric else keep for is_numeric in numeric_columns(table)]
    header = _cells(table.columns, "Table Heading", layouts, f"<w:tcBorders><w:bottom {_RULE}/></w:tcBorders>")
    rows = [f"<w:trPr><w:tblHeader/></w:trPr>{header}"]
    for row in table.rows:
        if len(row) == 1 and count > 1:
            rows.append(_cells(row, "Table Heading", [""], f'<w:gridSpan w:val="{count}"/>'))
            layouts[0] = keep + _INDENTED  # for the rows under a subheading
        else:
            rows.append(_cells(row + ("",) * (count - len(row)), "Table Text", layouts))
    return [f"<w:tr>{row}</w:tr>" for row in rows]


def _cells(texts: Sequence[str], style: str, layouts: Sequence[str], properties: str = "") -> str:
    paragraphs = (_paragraph(text, style, layout) for text, layout in zip(texts, layouts, strict=False))
    return "".join(f"<w:tc><w:tcPr>{properties}</w:tcPr>{paragraph}</w:tc>" for paragraph in paragraphs)
