"""Skip, with the reason, what a device cannot run at all."""

import pytest

from clproof.engine.errors import DeviceLimitError
from clproof.engine.options import Options
from clproof.harness.prover import Prover


def skip_if_lacking(prover: Prover, precision: str, layout: str) -> None:
    try:
        Options(precision, layout).check_claims(prover.device)
    except DeviceLimitError as lack:
        pytest.skip(str(lack))
