"""Regression with confidence intervals."""

from wardgate import api
from wardgate_regression.method import Regression


@api.hookimpl
def wardgate_method() -> type[Regression]:
    return Regression
