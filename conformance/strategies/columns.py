"""Col2Im, with blocks that overlap, leave gaps and reach into the padding."""

from dataclasses import replace
from math import prod

import numpy as np

from clproof.conformance.strategies.drawing import Call, Drawer, OpStrategy
from clproof.conformance.strategies.window import draw_image, draw_window
from clproof.reference.window import Window


def col2im(d: Drawer) -> Call:
    drawn = replace(draw_window(d), auto_pad="NOTSET")
    image, attributes = draw_image(d, drawn, 256), drawn.attributes() | {"auto_pad": None}
    given = {name: value for name, value in attributes.items() if value}
    blocks = prod(Window.over(image, drawn.kernel, **given).positions)
    x = d.tensor((d.length_or_zero(2), d.length(3) * prod(drawn.kernel), blocks))
    return Call([x, np.array(image, np.int64), np.array(drawn.kernel, np.int64)], given)


STRATEGIES = {"Col2Im": OpStrategy(col2im, examples=40)}
