"""The way out of a site: terms, checking, review and release. Start at `gate.py`."""
