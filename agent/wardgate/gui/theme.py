"""Light and dark colours, with one accent. Green, amber and red only ever repeat what words already say."""

from pathlib import Path
from string import Template

from PySide6.QtGui import QColor, QPalette
from PySide6.QtWidgets import QApplication

HERE = Path(__file__).parent
ICON = HERE / "icons" / "wardgate.svg"
_COLOURS = {  # light, dark
    "ground": ("#f5f7f9", "#14191f"),
    "surface": ("#ffffff", "#1c232b"),
    "side": ("#eaeef2", "#0f1318"),
    "rule": ("#dbe1e7", "#2f3944"),
    "edge": ("#8793a0", "#667482"),
    "handle": ("#b3bdc7", "#4a5663"),
    "ink": ("#1c2530", "#e6ebf0"),
    "soft": ("#56616e", "#a2aebb"),
    "faint": ("#8b96a2", "#6b7885"),
    "accent": ("#0b5a8a", "#7dbdea"),
    "fill": ("#14689c", "#2473a8"),
    "pressed": ("#0b5480", "#1b5f8d"),
    "tint": ("#dfecf6", "#1d3447"),
    "good": ("#1b6b43", "#7fd1a3"),
    "good_tint": ("#e4f3ea", "#183126"),
    "warn": ("#855100", "#efbe6b"),
    "warn_tint": ("#fcf1dc", "#372c17"),
    "bad": ("#a82a22", "#f4a09a"),
    "bad_tint": ("#fbe9e7", "#3c2120"),
}
_Role = QPalette.ColorRole
_ROLES = {
    "ground": (_Role.Window,),
    "surface": (_Role.Base, _Role.Button, _Role.ToolTipBase, _Role.AlternateBase),
    "ink": (_Role.WindowText, _Role.Text, _Role.ButtonText, _Role.ToolTipText, _Role.HighlightedText),
    "soft": (_Role.PlaceholderText,),
    "tint": (_Role.Highlight,),
    "accent": (_Role.Link, _Role.Accent),
}
_in_use: dict[str, str] = {}


def colour(name: str) -> QColor:
    return QColor(_in_use[name])


def apply(application: QApplication, *, dark: bool) -> None:
    _in_use.update({name: pair[dark] for name, pair in _COLOURS.items()})
    palette, font = QPalette(colour("surface"), colour("ground")), application.font()
    for name, roles in _ROLES.items():
        for role in roles:
            palette.setColor(role, colour(name))
    # Sizes follow the system's, so that a person's larger text is kept.
    size = max(font.pointSizeF(), 10.5)
    font.setPointSizeF(size)
    sizes = {"small": 0.9, "large": 1.08, "heading": 1.2, "title": 1.65}
    sheet = Template((HERE / "theme.qss").read_text(encoding="utf-8")).substitute(
        _in_use, icons=ICON.parent.as_posix(), **{name: f"{size * times:.1f}pt" for name, times in sizes.items()}
    )
    application.setStyle("Fusion")
    application.setFont(font)
    application.setPalette(palette)
    application.setStyleSheet(sheet)
