"""Federated model stacking, from sums alone."""

from wardgate.api import hookimpl
from wardgate_stacking.method import Stacking


@hookimpl
def wardgate_method() -> type[Stacking]:
    return Stacking
