"""Carrying bundles by stick, shared folder or email. Nothing here opens a connection."""
