"""One input of a model, and how numbers are brought into its type."""

from dataclasses import dataclass

import numpy as np

from clproof.harness.core.errors import InputError
from clproof.harness.inputs.request import Preprocessing
from clproof.reference.graph import InputType
from clproof.reference.quantisation import Quantisation
from clproof.reference.shapes import Array

OWN_SIZE = "at its own size"


@dataclass(frozen=True)
class Port:
    """`type` has the lengths that the user gave for open dimensions."""

    name: str
    type: InputType
    quantisation: Quantisation | None = None

    def converted(self, array: Array, steps: list[str]) -> Array:
        """Only floats are rounded. `steps` gains what was done."""
        dtype = self.type.dtype
        if array.dtype == dtype:
            return array
        if array.dtype.kind == "f" and self.quantisation:
            steps.append(f"quantised to {dtype} with the model's {self.quantisation}")
            return self.quantisation.quantised(array, dtype)
        with np.errstate(all="ignore"):
            result = array.astype(dtype)
        lost = np.isinf(result) & np.isfinite(array) if dtype.kind == "f" else result != array
        if lost.any():
            raise InputError(
                f"input {self.name!r} is {dtype}, which cannot hold the value {array[lost][0]}"
            )
        steps.append(f"{array.dtype.name} as {dtype}")
        return result

    def normalised(
        self, values: Array, stated: Preprocessing, usual_scale: float, steps: list[str]
    ) -> Array:
        """`values` has its channels last."""
        channels = values.shape[-1]
        for flag, numbers in (("--mean", stated.mean), ("--std", stated.std)):
            if len(numbers) not in (0, 1, channels):
                raise InputError(
                    f"{flag} has {len(numbers)} numbers, and input {self.name!r} takes "
                    f"{channels}, one for each channel"
                )
        scale = usual_scale if stated.scale is None else stated.scale
        mean, std = stated.mean or (0.0,), stated.std or (1.0,)
        with np.errstate(all="ignore"):
            result = ((values * np.float64(scale) - mean) / std).astype(np.float32)
        factor = f"1/{1 / scale:g}" if 0 < scale < 0.1 else f"{scale:g}"
        steps.append(
            f"scale {factor}, mean {_listed(mean)}, std {_listed(std)}"
            if stated.normalises or scale != 1
            else "from -1 to 1"
        )
        return self.converted(result, steps)


def _listed(numbers: tuple[float, ...]) -> str:
    return ",".join(f"{number:g}" for number in numbers)
