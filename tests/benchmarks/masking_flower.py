"""The arithmetic of Flower's SecAgg+, from its own functions, in one process: no transport and no site that drops out.

    python masking_flower.py SITES NUMBERS NEIGHBOURS

It prints the wall and CPU seconds of the masks, and then those of sharing and recovering the secrets.
"""

import json
import os
import sys
import time
from contextlib import contextmanager

import numpy as np
from flwr.common.secure_aggregation import ndarrays_arithmetic as arithmetic
from flwr.common.secure_aggregation.crypto.shamir import combine_shares, create_shares
from flwr.common.secure_aggregation.crypto.symmetric_encryption import generate_shared_key
from flwr.common.secure_aggregation.quantization import dequantize, quantize
from flwr.common.secure_aggregation.secaggplus_utils import pseudo_rand_gen
from flwr.supercore.primitives.asymmetric import generate_key_pairs, private_key_to_bytes

CLIP, STEPS, MODULUS = 8.0, 2**22, 2**32  # Flower's defaults
spent = {"masks": np.zeros(2), "shares": np.zeros(2)}


@contextmanager
def counted_as(part):
    began = time.perf_counter(), time.process_time()
    yield
    spent[part] += np.subtract((time.perf_counter(), time.process_time()), began)


def main(sites, numbers, neighbours):
    values, shape = np.random.default_rng(0).uniform(-1, 1, (sites, numbers)), [(numbers,)]
    keys, seeds = [generate_key_pairs() for _ in range(sites)], [os.urandom(32) for _ in range(sites)]
    total = [np.zeros(numbers, np.int64)]
    for site in range(sites):
        others = {(site + step) % sites for step in range(-neighbours // 2, neighbours // 2 + 1)} - {site}
        with counted_as("shares"):
            threshold = len(others) // 2 + 1
            create_shares(private_key_to_bytes(keys[site][0]), threshold, len(others) + 1)
            seed = combine_shares(create_shares(seeds[site], threshold, len(others) + 1)[:threshold])
        with counted_as("masks"):
            sent = quantize([values[site]], CLIP, STEPS)
            sent = arithmetic.parameters_addition(sent, pseudo_rand_gen(seeds[site], MODULUS, shape))
            for other in others:
                mask = pseudo_rand_gen(generate_shared_key(keys[site][0], keys[other][1]), MODULUS, shape)
                apply = arithmetic.parameters_addition if site > other else arithmetic.parameters_subtraction
                sent = apply(sent, mask)
            total = arithmetic.parameters_addition(total, arithmetic.parameters_mod(sent, MODULUS))
            total = arithmetic.parameters_subtraction(total, pseudo_rand_gen(seed, MODULUS, shape))
    with counted_as("masks"):
        (opened,) = dequantize(arithmetic.parameters_mod(total, MODULUS), CLIP, STEPS)
    assert np.allclose(opened - (sites - 1) * CLIP, values.sum(axis=0), atol=0.01)
    print(json.dumps([seconds.tolist() for seconds in spent.values()]))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
