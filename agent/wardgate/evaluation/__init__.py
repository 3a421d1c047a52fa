"""Evaluation, written once for every prediction method."""
