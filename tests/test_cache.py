"""The store, the program cache and PoCL's own folder."""

import errno
import os
import tempfile
import warnings
from dataclasses import replace
from pathlib import Path

import pytest

from clproof.engine import DeviceError
from clproof.engine.devices.discovery import survey
from clproof.engine.launch.runtime import Runtime, opened
from clproof.engine.opencl import programs
from clproof.engine.preferences import count_up
from clproof.engine.support import cache
from clproof.engine.support.cache import Store, driver_cache, share_driver_caches
from clproof.harness.cases.smoke import SmokeCase
from support import plant

COUNTED = [1, 2, 3, 4, 5, 6, 7, 8]


def _builds(folder, device=None):
    runtime = Runtime(device, folder)
    assert count_up(runtime) == COUNTED
    return runtime.programs.builds.from_source, runtime.programs.builds.from_cache


def test_any_damage_makes_an_entry_absent(tmp_path):
    store = Store(tmp_path, "things", 1)
    store.put("key", b"some data")
    (path,) = store.folder.iterdir()
    whole = path.read_bytes()
    assert store.get("key") == b"some data"
    flipped = [whole[:i] + bytes([whole[i] ^ 1]) + whole[i + 1 :] for i in range(len(whole))]
    for damaged in [*flipped, *(whole[:i] for i in range(len(whole))), whole + b"\0"]:
        path.write_bytes(damaged)
        assert store.get("key") is None
    store.put("other", b"other data")
    next(other for other in store.folder.iterdir() if other != path).replace(path)
    assert store.get("key") is None


def test_another_format_is_neither_read_nor_replaced(tmp_path):
    old, new = Store(tmp_path, "things", 1), Store(tmp_path, "things", 2)
    old.put("key", b"old")
    assert new.get("key") is None
    new.put("key", b"new")
    assert (old.get("key"), new.get("key")) == (b"old", b"new")


def test_the_least_recently_used_go_first_and_other_peoples_files_stay(tmp_path):
    store = Store(tmp_path, "things", 1, max_bytes=3500)
    for age, key in enumerate("abc"):
        store.put(key, bytes(1000))
        os.utime(store._path(key), (age, age))
    for name in ("notes.txt", "x.things.00.partial"):
        (store.folder / name).write_bytes(bytes(9000))
        os.utime(store.folder / name, (0, 0))
    store.get("a")
    store.put("d", bytes(1000))
    assert [key for key in "abcd" if store.get(key)] == ["a", "c", "d"]
    assert [path.name for path in store.folder.iterdir() if path.suffix != ".things"] == [
        "notes.txt"
    ]


def test_a_full_disk_costs_one_warning_and_leaves_no_scrap(tmp_path, monkeypatch):
    write = Path.write_bytes

    def fill_up(path, content):
        if not path.is_relative_to(tmp_path):
            return write(path, content)
        path.touch()
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(Path, "write_bytes", fill_up)
    with warnings.catch_warnings(record=True, action="always") as caught:
        assert [_builds(tmp_path), _builds(tmp_path)] == [(1, 0), (1, 0)]
    assert ["No space left" in str(warning.message) for warning in caught] == [True]
    assert not list(tmp_path.glob("*/*"))


def test_without_a_temporary_folder_memory_is_used_or_the_cause_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "gone"))
    monkeypatch.setattr(cache, "_IN_MEMORY", str(tmp_path / "memory"))
    monkeypatch.setenv("CLPROOF_PROBE_TIMEOUT", "61")
    with pytest.raises(DeviceError, match="Name a writable folder in TMPDIR"):
        survey()
    (tmp_path / "memory").mkdir()
    assert survey().devices


def test_a_tilde_is_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("CLPROOF_CACHE_DIR", "~/kept")
    assert cache.cache_dir() == tmp_path / "kept"


def test_the_key_holds_the_source_and_the_driver(tmp_path, monkeypatch):
    assert [_builds(tmp_path), _builds(tmp_path)] == [(1, 0), (0, 1)]
    assert _builds(tmp_path, replace(opened(None), version="OpenCL 1.2 PoCL, updated")) == (1, 0)
    overlay = plant(tmp_path / "kernels", "device", "kernel void", "kernel  void")
    monkeypatch.setenv("CLPROOF_KERNEL_DIR", str(overlay))
    assert _builds(tmp_path) == (1, 0)
    runtime = Runtime(None, tmp_path)
    runtime.kernel("device", "count_up", {"ANOTHER_OPTION": 1})
    assert runtime.programs.builds.from_source == 1


def test_a_binary_that_the_driver_refuses_is_replaced(tmp_path, monkeypatch):
    put = Store.put
    with monkeypatch.context() as patch:
        patch.setattr(Store, "put", lambda store, key, data: put(store, key, b"no binary" * 99))
        _builds(tmp_path)
    assert [_builds(tmp_path), _builds(tmp_path)] == [(1, 0), (0, 1)]


def test_on_pocl_a_binary_holds_only_the_kernel_that_is_used(tmp_path):
    Runtime(None, tmp_path).kernel("limits", "touch", {"ARGUMENT_WORDS": 4})
    (entry,) = tmp_path.glob("programs/*")
    assert (b"/touch/" in entry.read_bytes(), b"/mirror_group/" in entry.read_bytes()) == (
        True,
        False,
    )
    assert entry.read_bytes().startswith(b"clproof programs %d\n" % programs.FORMAT)


def test_conformance_cases_go_through_the_compiler(supervisor, tmp_path, monkeypatch):
    monkeypatch.setenv("CLPROOF_CACHE_DIR", str(tmp_path))
    assert not supervisor.run(SmokeCase()).failures
    assert not (tmp_path / "programs").exists()


@pytest.mark.parametrize("mishap", ["none", "damaged", "killed", "outgrown"])
def test_pocls_folder_is_kept_only_as_it_was_left(tmp_path, monkeypatch, mishap):
    monkeypatch.setenv("CLPROOF_CACHE_DIR", str(tmp_path))
    if mishap == "outgrown":
        monkeypatch.setattr(cache, "_MAX_BYTES", 5)
    with driver_cache() as folder, driver_cache() as other:
        assert folder != other
        (folder / "kernel.so").write_text("whole file")
    if mishap == "damaged":
        (folder / "kernel.so").write_text("whole")
    elif mishap == "killed":
        folder.with_suffix(".seal").unlink()
    with driver_cache() as again:
        assert (again, (again / "kernel.so").exists()) == (folder, mishap == "none")


def test_pocls_folders_get_each_others_programs_but_the_least_used(tmp_path, monkeypatch):
    def built(folder, program, when):
        (path := folder / "AB" / program / "k" / "k.so").parent.mkdir(parents=True)
        path.write_text("10 letters")
        os.utime(path, (when, when))

    monkeypatch.setenv("CLPROOF_CACHE_DIR", str(tmp_path))
    with driver_cache() as first, driver_cache() as second, driver_cache() as killed:
        built(first, "old", 1)
        built(first, "one", 2)
        built(second, "two", 3)
        built(killed, "torn", 4)
    killed.with_suffix(".seal").unlink()
    monkeypatch.setattr(cache, "_MAX_BYTES", 50)
    share_driver_caches(3)
    with driver_cache() as first, driver_cache() as second, driver_cache() as third:
        for folder in (first, second, third):
            assert {path.parts[-3] for path in folder.rglob("k.so")} == {"one", "two"}
