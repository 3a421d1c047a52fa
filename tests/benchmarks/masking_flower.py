"""One round of Flower's SecAgg+, by its own workflow and client mod. Messages are handed over within one process.

    python masking_flower.py SITES NUMBERS NEIGHBOURS

It prints the round's wall and CPU seconds.
"""

import json
import os
import sys
import time
from copy import deepcopy
from types import SimpleNamespace

os.environ.update(FLWR_TELEMETRY_ENABLED="0", FLWR_DISABLE_UPDATE_CHECK="1", FLWR_LOG_LEVEL="ERROR")

import numpy as np
from flwr.app import ConfigRecord, Context, RecordDict
from flwr.client import ClientApp, NumPyClient
from flwr.client.mod import secaggplus_mod
from flwr.common import ndarrays_to_parameters
from flwr.compat.common.recorddict_compat import parameters_to_arrayrecord
from flwr.server import LegacyContext
from flwr.server.workflow import SecAggPlusWorkflow
from flwr.server.workflow.constant import MAIN_CONFIGS_RECORD, MAIN_PARAMS_RECORD, Key
from flwr.supercore.task_identity import TaskIdentity


class Site(NumPyClient):
    def __init__(self, values):
        self.values = values

    def fit(self, parameters, config):
        return [self.values], 1, {}


def clocks():
    return np.array([time.perf_counter(), time.process_time()])


def context_of(node):
    return Context(run_id=1, node_id=node, node_config={}, state=RecordDict(), run_config={})


def main(sites, numbers, neighbours):
    TaskIdentity.run_id = TaskIdentity.node_id = TaskIdentity.task_id = 1
    values = dict(enumerate(np.random.default_rng(0).uniform(-1, 1, (sites, numbers)), 1))
    app = ClientApp(client_fn=lambda context: Site(values[context.node_id]).to_client(), mods=[secaggplus_mod])
    contexts, uncharged = {node: context_of(node) for node in values}, np.zeros(2)

    def send_and_receive(messages, timeout):
        began = clocks()
        messages = list(map(deepcopy, messages))  # as transport would, and it is not charged
        uncharged[:] += clocks() - began
        return [app(message, contexts[message.metadata.dst_node_id]) for message in messages]

    server = LegacyContext(context_of(0))
    for node in values:
        server.client_manager.register(SimpleNamespace(cid=str(node), node_id=node))
    server.state[MAIN_CONFIGS_RECORD] = ConfigRecord({Key.CURRENT_ROUND: 1})
    server.state[MAIN_PARAMS_RECORD] = parameters_to_arrayrecord(ndarrays_to_parameters([np.zeros(1)]), True)
    shares = min(neighbours + 1, sites)
    workflow = SecAggPlusWorkflow(num_shares=shares, reconstruction_threshold=shares // 2 + 1, max_weight=1)

    began = clocks()
    workflow(SimpleNamespace(send_and_receive=send_and_receive), server)
    seconds = clocks() - began - uncharged
    (mean,) = server.state[MAIN_PARAMS_RECORD].to_numpy_ndarrays()
    assert np.allclose(mean, np.mean(list(values.values()), axis=0), atol=1e-3)
    print(json.dumps(seconds.tolist()))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
