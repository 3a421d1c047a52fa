"""A file for each screen. Each loads what it shows on the worker's thread, and then builds its widgets."""
