"""The FedMann recipe in Flower: the peer for `fedavg_speed`. It runs in Flower's own environment.

A server and one process a site talk over 127.0.0.1 only. There is no gate, encryption or report.

    python fedavg_flower.py DATA.csv SITE_COLUMN OUTCOME ROUNDS PREDICTOR ...
"""

import os
import socket
import subprocess
import sys

# Flower reads these when it is imported.
os.environ |= {"FLWR_TELEMETRY_ENABLED": "0", "FLWR_DISABLE_UPDATE_CHECK": "1", "no_grpc_proxy": "127.0.0.1"}
EPOCHS, BATCH, RATE, DECAY, TEST = 10, 64, 0.01, 0.001, 0.2


def client(address, site, data, site_column, outcome, _rounds, *predictors):
    import flwr
    import numpy as np
    import pandas as pd
    import torch

    torch.set_num_threads(1)  # the sites share the cores, and this is the fastest at these sizes
    table = pd.read_csv(data)
    numbers = table[list(predictors)].select_dtypes("number")
    x = pd.get_dummies(table[list(predictors)], drop_first=True).astype(float)
    x[numbers.columns] = ((numbers - numbers.mean()) / numbers.std()).fillna(0)
    here = (table[site_column] == site).to_numpy()
    x, y = (torch.tensor(part[here].to_numpy(np.float32)) for part in (x, table[[outcome]]))
    test = torch.from_numpy(np.random.default_rng(0).random(len(y)) < TEST)
    model, loss = torch.nn.Linear(x.shape[1], 1), torch.nn.BCEWithLogitsLoss()

    def load(weights):
        model.load_state_dict(dict(zip(model.state_dict(), map(torch.tensor, weights), strict=True)))

    class Site(flwr.client.NumPyClient):
        def get_parameters(self, config):
            return [one.numpy() for one in model.state_dict().values()]

        def fit(self, parameters, config):
            load(parameters)
            optimiser, inputs, targets = (
                torch.optim.Adam(model.parameters(), RATE, weight_decay=DECAY),
                x[~test],
                y[~test],
            )
            for _ in range(EPOCHS):
                for batch in torch.randperm(len(targets)).split(BATCH):
                    optimiser.zero_grad()
                    loss(model(inputs[batch]), targets[batch]).backward()
                    optimiser.step()
            return self.get_parameters(config), len(targets), {}

        def evaluate(self, parameters, config):
            load(parameters)
            with torch.no_grad():
                return float(loss(model(x[test]), y[test])), int(test.sum()), {}

    flwr.client.start_client(server_address=address, client=Site().to_client(), insecure=True)


def server(data, site_column, _outcome, rounds, *_predictors):
    import csv
    from pathlib import Path

    import flwr

    with Path(data).open(encoding="utf-8") as file:
        sites = {row[site_column] for row in csv.DictReader(file)}
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    clients = [subprocess.Popen([sys.executable, __file__, "--client", address, one, *sys.argv[1:]]) for one in sites]
    everyone = dict.fromkeys(("min_fit_clients", "min_evaluate_clients", "min_available_clients"), len(sites))
    history = flwr.server.start_server(
        server_address=address,
        config=flwr.server.ServerConfig(num_rounds=int(rounds)),
        strategy=flwr.server.strategy.FedAvg(**everyone, accept_failures=False),
    )
    assert not any([one.wait() for one in clients]) and len(history.losses_distributed) == int(rounds)  # noqa: C419
    print(f"Flower {flwr.__version__}: a test loss of {history.losses_distributed[-1][1]:.3f} after {rounds} rounds")


if __name__ == "__main__":
    client(*sys.argv[2:]) if sys.argv[1] == "--client" else server(*sys.argv[1:])
