"""Wardgate: hospitals run a study together without sharing patients."""

__version__ = "0.1.0"
