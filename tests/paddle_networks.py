"""Have Paddle save whole networks and run them, as `paddle_exports.py` does for ops.

python paddle_networks.py FOLDER [NAME...]        architectures, with random weights
python paddle_networks.py FOLDER FILE.pdmodel     a published model, also saved as .json
"""

import shutil
import sys
from pathlib import Path

import numpy as np
import paddle
from paddle import inference, nn
from paddle.static import InputSpec
from paddle_exports import translate

_VISION = "mobilenet_v3_small shufflenet_v2_x0_25 squeezenet1_1 resnet18"


class Transformer(nn.Layer):
    def __init__(self):
        super().__init__()
        self.words, self.places = nn.Embedding(50, 32, padding_idx=0), nn.Embedding(64, 32)
        self.layers = nn.Transformer(32, 4, 2, 2, 64, activation="gelu")

    def forward(self, ids):
        length = paddle.shape(ids)[1]
        x = self.words(ids) + self.places(paddle.arange(length))
        padding = (ids == 0).astype("float32").unsqueeze([1, 2]) * -1e4
        causal = paddle.triu(paddle.full([length, length], -1e4), 1)
        y = self.layers(x, x, padding, causal, padding)
        return paddle.matmul(y, self.words.weight, transpose_y=True)


class Decoder(nn.Layer):
    """Python's loops, branches and lists, with variables that only a branch or a loop assigns."""

    def __init__(self):
        super().__init__()
        self.cell, self.head = nn.GRUCell(4, 8), nn.Linear(8, 4)

    def forward(self, x):
        state, steps = paddle.zeros([paddle.shape(x)[0], 8]), []
        for at in range(paddle.shape(x)[1]):
            output, state = self.cell(x[:, at], state)
            scores = self.head(output)
            best = scores.argmax(1) if scores.sum() > 0 else scores.argmin(1)
            steps.append(scores + nn.functional.one_hot(best, 4))
            if at > 3:
                break
        return paddle.stack(steps, 1), scores, best


def record(program, inputs):
    """With Paddle Inference, which users deploy with. The inputs come in its order."""
    config = inference.Config(str(program), str(program.with_suffix(".pdiparams")))
    config.switch_ir_optim(False)
    config.disable_glog_info()
    if hasattr(config, "disable_mkldnn"):
        config.disable_mkldnn()
    predictor = inference.create_predictor(config)
    names = predictor.get_input_names()
    inputs = inputs if isinstance(inputs, dict) else dict(zip(names, inputs, strict=True))
    for name in names:
        predictor.get_input_handle(name).copy_from_cpu(inputs[name])
    predictor.run()
    outputs = {name: predictor.get_output_handle(name) for name in predictor.get_output_names()}
    arrays = {f"in:{name}": inputs[name] for name in names}
    arrays |= {f"out:{name}": y.copy_to_cpu() for name, y in outputs.items()}
    np.savez(program.with_suffix(".npz"), **arrays)


def export(prefix, network, x, shape):
    # With the initial statistics, a deep network's outputs all but vanish.
    for layer in network.sublayers():
        layer._momentum = 0.0
    network(paddle.to_tensor(x))
    network.eval()
    paddle.jit.save(network, str(prefix), [InputSpec(shape, x.dtype.name, "x")])
    record(Path(f"{prefix}.{'json' if paddle.__version__ >= '3' else 'pdmodel'}"), [x])


def resave(folder, published):
    """Its input is the .npy of the same name."""
    name, x = published.stem, np.load(published.with_suffix(".npy"))
    for suffix in (".pdmodel", ".pdiparams"):
        shutil.copy(published.with_suffix(suffix), folder / "pdmodel")
    translate(published, folder / "json" / name)
    for form in ("pdmodel", "json"):
        record(folder / form / f"{name}.{form}", [x])


def main(folder, *names):
    paddle.seed(0)
    random = np.random.default_rng(0)
    for name in names or [*_VISION.split(), "transformer", "decoder"]:
        if name.endswith(".pdmodel"):
            resave(Path(folder), Path(name))
        elif name == "decoder":
            x = random.standard_normal((2, 7, 4), np.float32)
            export(Path(folder, name), Decoder(), x, [-1, -1, 4])
        elif name == "transformer":
            export(Path(folder, name), Transformer(), random.integers(0, 50, (2, 19)), [-1, -1])
        else:
            x = random.standard_normal((2, 3, 96, 96), np.float32)
            export(Path(folder, name), getattr(paddle.vision.models, name)(), x, [-1, 3, 96, 96])


if __name__ == "__main__":
    main(*sys.argv[1:])
