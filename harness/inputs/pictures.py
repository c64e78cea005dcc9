"""Pictures as a model's input. Importing this needs the extra `images`."""

import warnings
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from clproof.harness.core.errors import InputError
from clproof.harness.inputs.port import OWN_SIZE, Port
from clproof.harness.inputs.request import Preprocessing
from clproof.reference.shapes import Array, format_shape, limited

_MODES = {1: "L", 3: "RGB", 4: "RGBA"}
_FORMATS = ("AVIF", "BMP", "GIF", "JPEG", "PNG", "PPM", "TIFF", "WEBP")
_FILTER = Image.Resampling.BILINEAR


def read_picture(path: Path, port: Port, stated: Preprocessing, steps: list[str]) -> Array:
    dims = port.type.dims or ()
    axes = _axes(port, stated)
    lengths = {axis: dim for axis, dim in zip(axes, dims, strict=False) if isinstance(dim, int)}
    channels = lengths.get("C", 3 if "C" in axes else 1)
    picture = _in_mode(_opened(path, steps), _MODES[channels], steps)
    picture = _resized(picture, lengths.get("W"), lengths.get("H"), stated, steps)
    pixels = np.asarray(picture).reshape(picture.height, picture.width, channels)
    if stated.channels == "bgr" and channels > 1:
        pixels = pixels[..., [2, 1, 0, 3][:channels]]
    order = (stated.channels or "rgb").upper() + "A" * (channels == 4)
    steps.append(f"{order if channels > 1 else 'grey'}, {axes}")
    values = _values(pixels, port, stated, steps)

    batch = lengths.get("N", 1)
    steps += [f"repeated for a batch of {batch}"] * (batch != 1)
    values = np.broadcast_to(values, limited((batch, *values.shape)))
    absent = [axis for axis in "NHWC" if axis not in axes]
    values = values.transpose(["NHWC".index(axis) for axis in (*absent, *axes)])
    return np.ascontiguousarray(values[(0,) * len(absent)])


def _axes(port: Port, stated: Preprocessing) -> str:
    dims = ("?",) * 4 if port.type.dims is None else port.type.dims
    shape = format_shape(dims)
    choices = {4: ["NCHW", "NHWC"], 3: ["CHW", "HWC"], 2: ["HW"]}.get(len(dims), [])
    if stated.axes and len(choices) == 2:
        choices = [axes for axes in choices if stated.axes.upper().endswith(axes)]
    if len(dims) == 2 and 1 not in dims:
        return "HW"
    at_channels = {axes: dims[axes.index("C")] for axes in choices if "C" in axes}
    fitting = [axes for axes, dim in at_channels.items() if dim in _MODES]
    fitting = fitting or [axes for axes, dim in at_channels.items() if isinstance(dim, str)]
    if not fitting:
        raise InputError(
            f"input {port.name!r} is {shape}, and a picture needs a height, a width and 1, 3 or 4 "
            f"channels{f' in the order {stated.axes}' if stated.axes else ''}"
        )
    # No picture is one pixel high, so a leading 1 is a batch.
    if len(fitting) > 1 and len(dims) == 3 and dims[0] == 1:
        return "CHW"
    if len(fitting) > 1:
        raise InputError(
            f"input {port.name!r} is {shape}, which does not tell where the channels are; "
            "give --axes nchw or --axes nhwc"
        )
    return fitting[0]


def _opened(path: Path, steps: list[str]) -> Image.Image:
    Image.init()
    with path.open("rb") as file, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        warnings.simplefilter("error", Image.DecompressionBombWarning)
        try:
            picture = Image.open(file, formats=[name for name in _FORMATS if name in Image.OPEN])
            picture.load()
            if picture.getexif().get(ExifTags.Base.Orientation, 1) in range(2, 9):
                steps.append("turned upright by its EXIF tag")
            steps += ["its first frame"] * (getattr(picture, "n_frames", 1) > 1)
            return ImageOps.exif_transpose(picture) or picture
        except (Image.DecompressionBombError, Image.DecompressionBombWarning):
            limit = f"{Image.MAX_IMAGE_PIXELS:,}"
            raise InputError(f"it is past the limit of {limit} pixels") from None
        except UnidentifiedImageError:
            raise InputError(f"it is no picture of these kinds: {', '.join(_FORMATS)}") from None
        except (OSError, SyntaxError, ValueError, EOFError) as error:
            raise InputError(f"the picture is damaged or cut short: {error}") from None


def _in_mode(picture: Image.Image, mode: str, steps: list[str]) -> Image.Image:
    if picture.mode.startswith(("I", "F")):
        # Pillow's own conversion would clip these at 255.
        deep = np.asarray(picture)
        if picture.mode == "F" or deep.min() < 0 or deep.max() > 65535:
            raise InputError("its pixels have 32 bits and no fixed range; save them as .npy")
        picture = Image.fromarray(np.rint(deep / 257).astype(np.uint8))
        steps.append("16 bits as 8")
    if picture.has_transparency_data and mode != "RGBA":
        picture = picture.convert("RGBA")
        steps += ["laid on white"] * bool(np.asarray(picture.getchannel("A")).min() < 255)
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture)
    return picture.convert(mode)


def _resized(
    picture: Image.Image,
    width: int | None,
    height: int | None,
    stated: Preprocessing,
    steps: list[str],
) -> Image.Image:
    """A side that the model leaves open keeps the picture's proportions."""
    if width is None and height is None:
        steps.append(OWN_SIZE)
        return picture
    if 0 in (width, height):
        raise InputError("a picture cannot have a side of 0")
    size = (
        width or max(1, round(picture.width * (height or 0) / picture.height)),
        height or max(1, round(picture.height * (width or 0) / picture.width)),
    )
    limited((*size, 4))
    if size == picture.size:
        return picture
    if not (width and height):
        steps.append(f"scaled to {width} wide" if width else f"scaled to {height} high")
        return picture.resize(size, _FILTER)
    to = f"to {width} wide and {height} high"
    if stated.resize == "crop":
        steps.append(f"scaled and cropped {to}")
        return ImageOps.fit(picture, size, _FILTER)
    if stated.resize == "pad":
        steps.append(f"scaled and padded with black {to}")
        return ImageOps.pad(picture, size, _FILTER)
    steps.append(f"stretched {to}")
    return picture.resize(size, _FILTER)


def _values(pixels: Array, port: Port, stated: Preprocessing, steps: list[str]) -> Array:
    dtype = port.type.dtype
    if dtype.kind != "f" and not stated.normalises:
        low = -128 if dtype == np.int8 else 0
        steps.append(f"pixels from {low} to {low + 255}")
        return port.converted(pixels.astype(np.int16) + low, [])
    if stated.scale is None and max((*stated.mean, *stated.std), default=0) > 1:
        raise InputError(
            "--mean or --std is over 1, but pixels are first scaled to lie from 0 to 1. "
            "Give --scale 1 if they are meant for pixels from 0 to 255, or else --scale 1/255"
        )
    return port.normalised(pixels, stated, 1 / 255, steps)
