"""Figures as plain SVG Tiny, which browsers and QtSvg both draw."""
