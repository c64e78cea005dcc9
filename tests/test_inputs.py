"""Files as people save them, as the inputs of `check` and `bench`."""

import sys
import wave
from pathlib import Path

import numpy as np
import pytest
import soundfile
from onnx.helper import make_node
from PIL import ExifTags, Image

from clproof.harness.core.errors import InputError
from clproof.harness.inputs.request import InputRequest, Preprocessing
from clproof.harness.inputs.samples import Samples
from clproof.reference import ModelError
from clproof.reference.loading import load
from support import model_of

PIXELS = np.random.default_rng(0).integers(0, 256, (6, 8, 3), np.uint8)
NCHW = PIXELS.transpose(2, 0, 1)[None]
TOKENS = {"ids": ("int64", ["batch", "length"]), "mask": ("int64", ["batch", "length"])}


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def samples(inputs, *files, shapes=(), dims=(), **stated):
    nodes = [make_node("Identity", [name], [f"{name}_out"]) for name in inputs]
    graph = load(model_of(nodes, inputs, [node.output[0] for node in nodes]))
    return Samples(graph, InputRequest(Path(), shapes, files, dims, Preprocessing(**stated)))


def read(file, shape, dtype="float32", **more):
    found = samples({"x": (dtype, shape)}, f"x={file}", **more)
    return found.first.arrays["x"], found.described()[0]


@pytest.mark.parametrize(
    ("shape", "stated", "due"),
    [
        ([1, 3, 6, 8], {}, NCHW / 255),
        (["n", 3, "h", "w"], {}, NCHW / 255),
        ([1, 6, 8, 3], {}, PIXELS[None] / 255),
        ([3, 6, 8], {}, NCHW[0] / 255),
        ([2, 6, 8, 3], {}, np.stack([PIXELS, PIXELS]) / 255),
        (["n", "a", "b", "c"], {"axes": "nhwc"}, PIXELS[None] / 255),
        ([1, 3, 6, 8], {"scale": 1, "mean": (127.5,), "std": (127.5,)}, NCHW / 127.5 - 1),
        (
            [1, 6, 8, 3],
            {"channels": "bgr", "mean": (0.1, 0.2, 0.3), "std": (0.5,)},
            (PIXELS[None, ..., ::-1] / 255 - [0.1, 0.2, 0.3]) * 2,
        ),
        ([1, 3, 6, 6], {"resize": "crop"}, NCHW[..., 1:7] / 255),
        ([1, 3, 8, 8], {"resize": "pad"}, np.pad(NCHW, [(0, 0), (0, 0), (1, 1), (0, 0)]) / 255),
    ],
)
def test_a_picture_is_prepared_as_stated(shape, stated, due):
    Image.fromarray(PIXELS).save("A.PNG")
    x, _ = read("A.PNG", shape, **stated)
    assert (x.dtype, x.shape) == (np.float32, due.shape)
    np.testing.assert_allclose(x, due, atol=1e-6)


def test_what_was_done_to_a_picture_is_said():
    Image.fromarray(PIXELS).save("a.png")
    x, said = read("a.png", [1, 3, 12, "w"], mean=(0.5,))
    assert x.shape == (1, 3, 12, 16)
    assert said == "input 'x': a.png: scaled to 12 high; RGB, NCHW; scale 1/255, mean 0.5, std 1"
    assert read("a.png", ["n", 3, "h", "w"], shapes=["1x3x5x5"])[0].shape == (1, 3, 5, 5)
    assert read("a.png", ["n", 3, "h", "w"], dims=["h=3"])[0].shape == (1, 3, 3, 4)


def test_pictures_as_cameras_and_editors_save_them():
    exif, grey = Image.Exif(), PIXELS[..., 0]
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(np.rot90(PIXELS)).save("turned.png", exif=exif)
    Image.fromarray(grey).save("grey.bmp")
    Image.fromarray(grey.astype(np.uint16) * 257).save("deep.png")
    alpha = np.full((6, 8, 1), 255, np.uint8)
    alpha[0] = 0
    Image.fromarray(np.dstack([PIXELS, alpha])).save("alpha.png")
    Image.fromarray(PIXELS).convert("CMYK").save("print.tif")
    Image.fromarray(PIXELS).save("really a png.jpg", "PNG")
    for file, due in {
        "turned.png": PIXELS,
        "grey.bmp": np.dstack([grey] * 3),
        "deep.png": np.dstack([grey] * 3),
        "alpha.png": np.where(alpha, PIXELS, 255),
        "print.tif": PIXELS,
        "really a png.jpg": PIXELS,
    }.items():
        np.testing.assert_array_equal(read(file, [1, 6, 8, 3], "uint8")[0][0], due, file)
    np.testing.assert_array_equal(read("grey.bmp", [1, 1, 6, 8], "int8")[0][0, 0], grey - 128.0)
    np.testing.assert_array_equal(read("alpha.png", [6, 8, 4], "uint8")[0][..., 3:], alpha)


def test_a_quantised_input_takes_real_numbers():
    steps = {"scale": np.float32(1 / 128), "zero": np.int8(0)}
    nodes = [make_node("DequantizeLinear", ["x", *steps], ["y"])]
    graph = load(model_of(nodes, {"x": ("int8", [1, 6, 8, 3])}, ["y"], steps))
    Image.fromarray(PIXELS).save("a.png")
    stated = Preprocessing(scale=1, mean=(128,), std=(128,))
    found = Samples(graph, InputRequest(Path(), files=["a.png"], preprocessing=stated))
    np.testing.assert_array_equal(found.first.arrays["x"][0], PIXELS - 128.0)


def _tone(rate, seconds=0.1):
    return 0.5 * np.sin(2 * np.pi * 440 * np.arange(round(rate * seconds)) / rate)


@pytest.mark.parametrize(
    ("file", "rate", "subtype", "channels"),
    [
        ("a.wav", 16000, "PCM_16", 1),
        ("A.WAV", 44100, "PCM_24", 2),
        ("a.wav", 8000, "PCM_U8", 1),
        ("a.wav", 48000, "FLOAT", 6),
        ("a.flac", 22050, "PCM_16", 2),
    ],
)
def test_sound_as_recorders_save_it(file, rate, subtype, channels):
    gains = np.linspace(0.5, 1.5, channels) if channels > 1 else [1]
    soundfile.write(file, _tone(rate)[:, None] * gains, rate, subtype)
    x, said = read(file, ["batch", "time"])
    assert x.shape == (1, 1600)
    np.testing.assert_allclose(x[0, 100:-100], _tone(16000)[100:-100], atol=0.02)
    assert ("resampled" in said, "mixed" in said) == (rate != 16000, channels > 1)


def test_sound_takes_the_inputs_shape():
    pcm = np.arange(20, dtype="<i2").reshape(10, 2) * 100
    with wave.open("a.wav", "wb") as file:
        file.setparams((2, 2, 8000, 0, "NONE", ""))
        file.writeframes(pcm.tobytes())
    mono = pcm.mean(1)
    for shape, due in [
        ([1, 2, "t"], pcm.T[None]),
        (["n", "t", 2], pcm[None]),
        (["n", 4], mono[None, :4]),
        ([1, 1, 12], np.pad(mono, (0, 2))[None, None]),
        (["t"], mono),
    ]:
        x, _ = read("a.wav", shape, "int16", sample_rate=8000)
        assert (x.shape, x.tolist()) == (due.shape, due.tolist())
    assert "only its first 4 samples" in read("a.wav", [1, 4], sample_rate=8000)[1]


@pytest.mark.parametrize(
    ("saved", "dtype"), [("f8", "f4"), (">f4", "f4"), ("i4", "i8"), ("i8", "i4"), ("f8", "i8")]
)
def test_an_array_is_converted_if_its_values_allow(saved, dtype):
    np.save("a.npy", np.asfortranarray(np.arange(6).reshape(2, 3).astype(saved)))
    Path("a.npy").rename("a.NPY")
    x, _ = read("a.NPY", ["n", 2, 3], dtype)
    assert (x.dtype, x.tolist()) == (dtype, [[[0, 1, 2], [3, 4, 5]]])


def test_a_folder_of_archives_gives_all_inputs_in_counting_order():
    Path("in/more").mkdir(parents=True)
    for name, length in (("s10", 3), ("s2", 5), ("more/s1", 4)):
        np.savez(f"in/{name}.npz", ids=np.full((1, length), length, np.int32), label=0)
    for litter in (".DS_Store", "._s2.npz", "Thumbs.db", "labels.txt"):
        Path("in", litter).write_text("no sample")
    found = samples(TOKENS, "in")
    ordinary = list(found.all(1 << 20, edges=False))
    assert [sample.name for sample in ordinary] == ["in/more/s1.npz", "in/s2.npz", "in/s10.npz"]
    assert [sample.feeds["mask"].shape for sample in ordinary] == [(1, 4), (1, 5), (1, 3)]
    assert found.left_out == [Path("in/labels.txt")]


def test_folders_go_together_by_name():
    for folder in TOKENS:
        Path(folder).mkdir()
        for n in (1, 2):
            np.save(f"{folder}/{n}.npy", np.full((1, 1), n))
    found = samples(TOKENS, "ids=ids", "mask=mask").all(1 << 20)
    assert [[x.item() for x in sample.feeds.values()] for sample in found] == [[1, 1], [2, 2]]
    Path("mask/2.npy").rename("mask/3.npy")
    with pytest.raises(InputError, match="only one has '2'"):
        samples(TOKENS, "ids=ids", "mask=mask")


def test_named_dimensions():
    assert samples(TOKENS, dims=["batch=2", "length = 7"]).first.shapes == dict.fromkeys(
        TOKENS, (2, 7)
    )
    assert samples(TOKENS, shapes=["ids=2x7"]).first.shapes["mask"] == (2, 7)
    np.save("a.npy", np.ones((1, 5), int))
    for files, dims, message in [
        ([], [], "--dim batch=1 --dim length=16"),
        ([], ["size=2"], "no named dimension 'size'; its named dimensions: 'batch', 'length'"),
        ([], ["batch=-1"], "takes a whole number"),
        (["ids=a.npy"], ["length=7"], r"has shape 1x5; the model expects \?x7"),
    ]:
        with pytest.raises((InputError, ModelError), match=message):
            samples(TOKENS, *files, dims=dims)


def test_only_what_is_made_up_gets_edge_inputs():
    np.save("a.npy", np.full(3, 7, np.float32))
    inputs = {"x": ("float32", [3]), "state": ("float32", [2]), "mask": ("int64", [1, 4])}
    _, silence, faint, flat, padded = samples(inputs, "x=a.npy").all(1 << 20)
    assert (silence.feeds["state"].tolist(), flat.feeds["state"].tolist()) == ([0, 0], [1, 1])
    assert 0 < abs(faint.feeds["state"]).max() < 1e-3
    assert padded.feeds["mask"].tolist() == [[1, 1, 0, 0]]
    assert all(each.feeds["x"].tolist() == [7] * 3 for each in (silence, faint, flat, padded))


@pytest.mark.parametrize(
    ("file", "shape", "stated", "message"),
    [
        ("a.png", [1, 5, 6, 8], {}, "needs a height, a width and 1, 3 or 4 channels"),
        ("a.png", ["n", "a", "b", "c"], {}, "give --axes"),
        ("a.png", [1, 3, 6, 8], {"mean": (123.7,)}, "Give --scale 1"),
        ("a.png", [1, 3, 6, 8], {"mean": (0.1, 0.2)}, "--mean has 2 numbers"),
        ("a.png", [1, 3, 6, 8], {"sample_rate": 8000}, "--sample-rate is for .* sound"),
        ("short.png", [1, 3, 6, 8], {}, "short.png: the picture is damaged or cut short"),
        ("text.png", [1, 3, 6, 8], {}, "it is no picture"),
        ("text.heic", [1, 3, 6, 8], {}, "save it as PNG or JPEG"),
        ("text.wav", [1, "t"], {}, "cannot be read as sound"),
        ("none.wav", [1, "t"], {}, "it holds no sound"),
        ("none.wav", [1, 80, "t"], {}, "no waveform"),
        ("text.npz", [1], {}, "not a whole .npz file"),
        ("two.npz", [1], {}, "no array 'x'; its arrays: 'a', 'b'"),
        ("nhwc.npy", [1, 3, 6, 8], {}, r"Save x.transpose\(0, 3, 1, 2\)"),
        ("nhwc.npy", [1, 6, 8, 3], {"std": (2,)}, "--std is for .* picture or sound"),
        ("empty", [1], {}, "holds no samples"),
    ],
)
def test_a_file_that_cannot_be_used_gets_its_cause(file, shape, stated, message):
    Image.fromarray(PIXELS).save("a.png")
    Path("short.png").write_bytes(Path("a.png").read_bytes()[:100])
    for suffix in ("png", "heic", "wav", "npz"):
        Path(f"text.{suffix}").write_text("some text")
    soundfile.write("none.wav", np.zeros(0), 16000)
    np.savez("two.npz", a=[1], b=[2])
    np.save("nhwc.npy", PIXELS[None])
    Path("empty").mkdir()
    with pytest.raises(InputError, match=message):
        read(file, shape, **stated)


def test_small_files_that_hold_too_much_are_refused(monkeypatch):
    Image.new("1", (10_000, 10_000)).save("huge.png")
    with pytest.raises(InputError, match=r"past the limit of .* pixels"):
        read("huge.png", [1, 3, 6, 8])
    soundfile.write("slow.wav", np.zeros(10_000), 1)
    with pytest.raises(InputError, match=r"past the limit of .* samples"):
        read("slow.wav", [1, "t"])
    np.savez_compressed("zeros.npz", x=np.zeros(1 << 18))
    monkeypatch.setattr("clproof.harness.inputs.arrays.available_bytes", lambda: 1 << 20)
    with pytest.raises(InputError, match="over a quarter of"):
        read("zeros.npz", ["n"])


def test_pictures_name_their_extra(monkeypatch):
    Image.fromarray(PIXELS).save("a.png")
    monkeypatch.delitem(sys.modules, "clproof.harness.inputs.pictures", raising=False)
    monkeypatch.setitem(sys.modules, "PIL", None)
    with pytest.raises(InputError, match=r"clproof\[images\]"):
        read("a.png", [1, 3, 6, 8])
