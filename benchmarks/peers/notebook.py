"""The usual notebook: pandas, `apply` and scikit-learn, on Car-Hacking files.

python -m benchmarks.peers.notebook MODEL OUT FILE...
"""

import pickle
import sys
from pathlib import Path

import pandas as pd

FIELDS = ["id", *(f"byte{i}" for i in range(8))]

model, out, *paths = sys.argv[1:]
forest = pickle.loads(Path(model).read_bytes()).set_params(n_jobs=-1)
names = ["time", "id", "dlc", *FIELDS[1:], "flag"]
frames = pd.concat(pd.read_csv(path, names=names, dtype=str) for path in paths)
for field in FIELDS:
    frames[field] = frames[field].fillna("0").apply(lambda x: 0 if x in "RT" else int(x, 16))
probabilities = forest.predict_proba(frames[FIELDS].to_numpy())
verdicts = pd.DataFrame({"label": probabilities.argmax(axis=1), "score": 1 - probabilities[:, 0]})
verdicts.to_csv(out, index_label="record")
