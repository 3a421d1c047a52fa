"""Federated averaging, coordinated by hand."""

from wardgate.api import hookimpl
from wardgate_fedavg.method import FedAvg


@hookimpl
def wardgate_method() -> type[FedAvg]:
    return FedAvg
