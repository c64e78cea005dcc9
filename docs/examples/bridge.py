"""An engine behind clproof's file protocol: `--engine exec:'python bridge.py'`.

For your own engine, change the lines that name onnxruntime.
"""

import json
import sys
from pathlib import Path

import numpy as np
import onnxruntime


def respond(folder, request):
    if request["action"] == "describe":
        return {"version": f"bridge to onnxruntime {onnxruntime.__version__}"}
    feeds = {name: np.load(folder / file) for name, file in request["inputs"].items()}
    try:
        session = onnxruntime.InferenceSession(folder / request["model"])
        results = session.run(list(request["outputs"]), feeds)
    except Exception as error:
        return {"unsupported": str(error)}
    for file, array in zip(request["outputs"].values(), results, strict=True):
        np.save(folder / file, array)
    return {"launches": 0}


folder = Path(sys.argv[-1])
request = json.loads((folder / "request.json").read_text(encoding="utf-8"))
(folder / "response.json").write_text(json.dumps({"protocol": 1, **respond(folder, request)}))
