"""Regression with confidence intervals."""
