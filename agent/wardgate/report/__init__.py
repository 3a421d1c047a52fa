"""Pages, figures and exports. Everything is first said as blocks, which each view then draws."""
