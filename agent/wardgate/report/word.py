"""Text, tables and figures as a Word document. The format is a few XML files and the pictures, in a zip."""

import io
import struct
import zipfile
from collections.abc import Callable, Iterable

from wardgate.blocks import Block, Figure, Table, Text
from wardgate.report.drawing.canvas import markup_text
from wardgate.report.drawing.figure import figure_svgs
from wardgate.report.page import numeric_columns, slices

_SCHEMAS = "http://schemas.openxmlformats.org"
_PACKAGE = {
    "[Content_Types].xml": f'<Types xmlns="{_SCHEMAS}/package/2006/content-types">'
    '<Default Extension="rels" ContentType="application/vnd.openxmlformats-package.relationships+xml"/>'
    '<Default Extension="png" ContentType="image/png"/>'
    '<Override PartName="/word/document.xml" '
    'ContentType="application/vnd.openxmlformats-officedocument.wordprocessingml.document.main+xml"/></Types>',
    "_rels/.rels": f'<Relationships xmlns="{_SCHEMAS}/package/2006/relationships"><Relationship Id="rId1" '
    f'Type="{_SCHEMAS}/officeDocument/2006/relationships/officeDocument" Target="word/document.xml"/></Relationships>',
}
_TEXT_WIDTH, _TEXT_HEIGHT = 9600, 12600  # twentieths of a point; the height leaves room for a legend
_EMU = 635  # a picture's units in one of those
PNG_SCALE = 3  # pixels of a picture for one of its SVG
ToPng = Callable[[str], bytes]  # from a sheet of SVG. It needs Qt: see wardgate.gui.pdf.
_PAGE = (
    '<w:sectPr><w:pgSz w:w="11906" w:h="16838"/><w:pgMar w:top="1134" w:right="1134" w:bottom="1134" w:left="1134" '
    'w:header="567" w:footer="567" w:gutter="0"/></w:sectPr>'
)
_RULE = 'w:val="single" w:sz="8" w:color="000000"'


def word_document(blocks: Iterable[Block], to_png: ToPng | None = None) -> bytes:
    """Without `to_png`, a figure is only its legend."""
    body: list[str] = []
    pictures: list[bytes] = []
    for block in blocks:
        if isinstance(block, Text):
            body.append(_paragraph(block.text, 22, bold=block.tone == "heading", after=160))
        elif isinstance(block, Table):
            body += map(_table, slices(block))
        else:
            body.append(_paragraph(block.title, 20, bold=True, after=80))
            for png in map(to_png, figure_svgs(block)) if to_png else ():
                pictures.append(png)
                body.append(_picture(len(pictures), png, block))
            body.append(_paragraph(block.caption, 16, after=240))
    links = "".join(
        f'<Relationship Id="picture{number}" Type="{_SCHEMAS}/officeDocument/2006/relationships/image" '
        f'Target="media/{number}.png"/>'
        for number in range(1, len(pictures) + 1)
    )
    parts = _PACKAGE | {
        "word/document.xml": f'<w:document xmlns:w="{_SCHEMAS}/wordprocessingml/2006/main">'
        f"<w:body>{''.join(body)}{_PAGE}</w:body></w:document>",
        "word/_rels/document.xml.rels": f'<Relationships xmlns="{_SCHEMAS}/package/2006/relationships">'
        f"{links}</Relationships>",
    }
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as package:
        for name, xml in parts.items():
            package.writestr(name, f'<?xml version="1.0" encoding="UTF-8" standalone="yes"?>{xml}')
        for number, png in enumerate(pictures, 1):
            package.writestr(f"word/media/{number}.png", png)
    return out.getvalue()


def _picture(number: int, png: bytes, figure: Figure) -> str:
    """At the size of the exported PDF, or less where the page is too small."""
    width, height = struct.unpack(">II", png[16:24])
    scale = _EMU * min(12 / PNG_SCALE, _TEXT_WIDTH / width, _TEXT_HEIGHT / height)
    size, drawing = f'cx="{int(width * scale)}" cy="{int(height * scale)}"', f"{_SCHEMAS}/drawingml/2006"
    named = f'id="{number}" name="Picture {number}" descr="{markup_text(figure.title)}"'
    return (
        f'<w:p><w:r><w:drawing><wp:inline xmlns:wp="{drawing}/wordprocessingDrawing" xmlns:a="{drawing}/main" '
        f'xmlns:pic="{drawing}/picture" xmlns:r="{_SCHEMAS}/officeDocument/2006/relationships">'
        f'<wp:extent {size}/><wp:docPr {named}/><a:graphic><a:graphicData uri="{drawing}/picture"><pic:pic>'
        f"<pic:nvPicPr><pic:cNvPr {named}/><pic:cNvPicPr/></pic:nvPicPr>"
        f'<pic:blipFill><a:blip r:embed="picture{number}"/><a:stretch><a:fillRect/></a:stretch></pic:blipFill>'
        f'<pic:spPr><a:xfrm><a:off x="0" y="0"/><a:ext {size}/></a:xfrm><a:prstGeom prst="rect"/></pic:spPr>'
        "</pic:pic></a:graphicData></a:graphic></wp:inline></w:drawing></w:r></w:p>"
    )


def _paragraph(text: str, size: int = 18, *, bold: bool = False, right: bool = False, after: int = 30) -> str:
    """`size` is in half points. A bold paragraph heads the next, and stays with it."""
    layout = "<w:keepNext/>" * bold + f'<w:spacing w:before="30" w:after="{after}"/>' + '<w:jc w:val="right"/>' * right
    font = '<w:rFonts w:ascii="Arial" w:hAnsi="Arial"/>' + "<w:b/>" * bold + f'<w:sz w:val="{size}"/>'
    lines = "<w:br/>".join(f'<w:t xml:space="preserve">{markup_text(line)}</w:t>' for line in text.split("\n"))
    return f"<w:p><w:pPr>{layout}</w:pPr><w:r><w:rPr>{font}</w:rPr>{lines}</w:r></w:p>"


def _cell(paragraph: str, properties: str = "") -> str:
    return f"<w:tc><w:tcPr>{properties}</w:tcPr>{paragraph}</w:tc>"


def _table(table: Table) -> str:
    """Ruled as journals ask: above, below and under the header."""
    right, count = numeric_columns(table), len(table.columns)
    full = [row + ("",) * (count - len(row)) for row in table.rows]
    whole = [table.columns, *(row for row, given in zip(full, table.rows, strict=True) if len(given) > 1)]
    needs = [4 + min(max(len(row[column]) for row in whole), 30) for column in range(count)]
    grid = "".join(f'<w:gridCol w:w="{_TEXT_WIDTH * need // sum(needs)}"/>' for need in needs)
    underline = f"<w:tcBorders><w:bottom {_RULE}/></w:tcBorders>"
    header = "".join(_cell(_paragraph(n, bold=True, right=right[i]), underline) for i, n in enumerate(table.columns))
    rows = [f"<w:trPr><w:tblHeader/></w:trPr>{header}"] + [
        _cell(_paragraph(row[0], bold=True), f'<w:gridSpan w:val="{count}"/>')
        if len(given) == 1 < count
        else "".join(_cell(_paragraph(text, right=flush)) for text, flush in zip(row, right, strict=False))
        for row, given in zip(full, table.rows, strict=True)
    ]
    frame = f'<w:tblW w:w="5000" w:type="pct"/><w:tblBorders><w:top {_RULE}/><w:bottom {_RULE}/></w:tblBorders>'
    body = "".join(f"<w:tr>{row}</w:tr>" for row in rows)
    return (
        _paragraph(table.title, 20, bold=True, after=80)
        + f"<w:tbl><w:tblPr>{frame}</w:tblPr><w:tblGrid>{grid}</w:tblGrid>{body}</w:tbl>"
        + "".join(_paragraph(note, 16) for note in table.notes)
        + _paragraph("", after=160)
    )
