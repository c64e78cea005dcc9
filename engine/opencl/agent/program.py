"""The agent's source as one file, which a pack holds as its runner."""

import re
from functools import cache
from importlib.resources import files

from clproof.engine.devices.hardware import VENDORS
from clproof.engine.opencl.agent.opening import opening_source
from clproof.engine.opencl.agent.protocol import GREETING
from clproof.engine.opencl.agent.table import dispatch, table
from clproof.engine.opencl.c_support import support_for
from clproof.engine.support.c_programs import CProgram

_HELPERS = '#include "helpers.h"'


@cache
def agent() -> CProgram:
    libraries = ", ".join(f'"{name}"' for vendor in VENDORS for name in vendor.libraries)
    made = {
        "records.h": (files("clproof.engine.opencl") / "records.h").read_text("utf-8"),
        "opening.h": opening_source(),
        "libraries.h": f"#define VENDORS_LIBRARIES {libraries}\n{_shipped('libraries.h')}",
        "serving.h": f'#define GREETING "{GREETING.decode().strip()}\\n"\n{_shipped("serving.h")}',
        "table.h": table(),
        "dispatch.h": dispatch(),
        "helpers.h": _HELPERS,
    }

    def whole(text: str) -> str:
        return re.sub(r'^#include "(.+)"$', included, text, flags=re.MULTILINE)

    def included(line: re.Match[str]) -> str:
        return made[line[1]] if line[1] in made else whole(_shipped(line[1]))

    code = whole(_shipped("main.c"))
    source = code.replace(_HELPERS, support_for(code))
    return CProgram("clproof-agent", source, ("-O2", "-ldl", "-lm"))


def _shipped(name: str) -> str:
    return (files(__package__) / name).read_text("utf-8")
