"""PEAL: a linear mixed model of visits within patients within sites, from sums over each site's patients."""

from wardgate.api import hookimpl
from wardgate_peal.method import Peal


@hookimpl
def wardgate_method() -> type[Peal]:
    return Peal
