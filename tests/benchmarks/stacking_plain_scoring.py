"""Score a CSV file with saved LightGBM models, and write the risks: the peer for `stacking_speed.scoring`.

python -m tests.benchmarks.stacking_plain_scoring MODELS.json PATIENTS.csv RISKS.csv
"""

import json
import sys
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd

from tests.benchmarks.stacking_network import NUMBERS, PREDICTORS


def main(models, data, out):
    saved = json.loads(Path(models).read_bytes())
    x = pd.read_csv(data, engine="pyarrow", usecols=PREDICTORS)[PREDICTORS].to_numpy(np.float32)
    # The trees were grown on 32 equal steps from −4 to 4, and on the rarer level of each flag.
    x[:, :NUMBERS] = np.minimum(np.floor(4 * x[:, :NUMBERS]) + 16, 31)
    x[:, NUMBERS:] = x[:, NUMBERS:] == saved["rarer"]
    x = np.ascontiguousarray(x)
    logits = np.mean([lightgbm.Booster(model_str=text).predict(x, raw_score=True) for text in saved["trees"]], axis=0)
    risks = 1 / (1 + np.exp(-logits))
    pd.DataFrame({"p_no": 1 - risks, "p_yes": risks}).to_csv(out, index=False)


if __name__ == "__main__":
    main(*sys.argv[1:])
