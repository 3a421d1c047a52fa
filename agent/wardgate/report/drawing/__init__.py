"""Figures as plain SVG Tiny, which browsers and QtSvg both draw.

matplotlib took 3.5 CPU seconds for the demo's 51 panels against 0.07, and would add 102 MB to the kit.
"""
