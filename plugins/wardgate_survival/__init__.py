"""Survival curves, the log-rank test and Cox regression, from the network's totals."""

from wardgate import api
from wardgate_survival.method import Survival


@api.hookimpl
def wardgate_method() -> type[Survival]:
    return Survival
