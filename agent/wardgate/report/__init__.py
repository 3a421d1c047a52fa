"""Pages, figures and exports. Everything is first said as blocks, which each view then draws.

- A `Page` of blocks comes from `html.report_page`, `html.local_page`, `release.review_page`, `release.release_page`,
  `invitation.invitation_page` or `invitation.ethics_page`. `page.render_page` writes it as HTML.
- `drawing.figure.figure_svgs` draws a `Figure` as sheets of SVG.
- `exports.export_for_paper` writes the files for a paper. Pass it `wardgate.gui.pdf.svgs_to_pdf`, and
  `to_png=wardgate.gui.pdf.svg_to_png` for pictures in Word.
"""
