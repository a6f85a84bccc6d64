"""Saves `iris/` anew, and what it predicts. Run it with the packages of iris/requirements.txt.

The data are R. A. Fisher's irises (1936), as scikit-learn ships them.
"""

import importlib.metadata
import json
import os
import shutil
from pathlib import Path

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"

import mlflow.sklearn
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression

HERE = Path(__file__).parent
# Left to itself, MLflow names the whole of `mlflow`, which is several times as much to install.
PACKAGES = ("mlflow-skinny", "scikit-learn", "skops", "pandas")

flowers, kinds = load_iris(return_X_y=True, as_frame=True)
model = LogisticRegression(max_iter=500).fit(flowers, kinds)
sample = flowers.iloc[::25]
shutil.rmtree(HERE / "iris", ignore_errors=True)
mlflow.sklearn.save_model(
    model,
    HERE / "iris",
    signature=mlflow.models.infer_signature(sample, model.predict(sample)),
    pip_requirements=[f"{name}=={importlib.metadata.version(name)}" for name in PACKAGES],
)
expected = {"rows": sample.to_dict("records"), "predictions": model.predict(sample).tolist()}
(HERE / "expected.json").write_text(json.dumps(expected) + "\n")
