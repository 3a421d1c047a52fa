"""Wardgate: hospitals run a study together without sharing patients."""

__version__ = "0.2.0"
