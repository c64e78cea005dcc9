"""A forked child has all that a spawned one has."""

import os
import resource
import signal
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import psutil
import pytest

from clproof.engine.support.child_process import Child, Died, Hung
from clproof.engine.support.fork_server import Template

TEMPLATE = Template("clproof.engine.support.child_process")
HOLDS_THE_LOCK = "__import__('ctypes').PyDLL(None).sleep(600)"


def _forked(environment=(), shared=()):
    return Child(dict(environment), shared, TEMPLATE)


def _value(child, expression, patience=60):
    request = partial(eval, expression)
    return child.ask(request, lambda waited: waited > patience)


def _os(child, call):
    return _value(child, f"__import__('os').{call}")


def _server_of(child):
    return psutil.Process(_os(child, "getpid()")).parent().parent()


def test_it_has_the_present_environment_folder_and_descriptors(tmp_path, monkeypatch):
    monkeypatch.setenv("CLPROOF_FIRST", "1")
    with _forked() as first:
        server = _server_of(first)
    monkeypatch.delenv("CLPROOF_FIRST")
    monkeypatch.chdir(tmp_path)
    with tempfile.TemporaryFile() as file, _forked({"POCL_X": "2"}, [file.fileno()]) as child:
        assert _server_of(child) == server
        assert server.num_threads() == 1
        due = {**os.environ, "POCL_X": "2", "TMPDIR": tempfile.gettempdir()}
        assert _os(child, "environ.copy()") == due
        assert Path(_os(child, "getcwd()")) == tmp_path
        assert _os(child, "getsid(0)") == _os(child, "getpid()")
        _os(child, f"write({file.fileno()}, b'shared')")
        assert os.pread(file.fileno(), 9, 0) == b"shared"
        # The three standard ones, its channel, its lifeline and that file.
        assert psutil.Process(_os(child, "getpid()")).num_fds() == 6
        _os(child, "write(2, b'printed')")
        assert child.output() == "printed"


@pytest.mark.parametrize(
    ("call", "how"), [("kill(0, 11)", "SIGSEGV"), ("_exit(3)", "exit status 3")]
)
def test_its_end_is_a_reply(call, how):
    with _forked() as child:
        assert _os(child, call) == Died(how)


def test_what_is_read_at_the_start_gets_another_server_and_older_children_live_on(tmp_path):
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    with _forked() as older:
        with _forked({"PYTHONPATH": str(tmp_path)}) as child:
            assert str(tmp_path) in _value(child, "__import__('sys').path")
        resource.setrlimit(resource.RLIMIT_NOFILE, (limits[0] - 1, limits[1]))
        try:
            child = _forked({"PYTHONPATH": str(tmp_path)})
        finally:
            resource.setrlimit(resource.RLIMIT_NOFILE, limits)
        with child:
            theirs = psutil.Process(_os(child, "getpid()")).rlimit(psutil.RLIMIT_NOFILE)
            assert theirs[0] == limits[0] - 1
        assert _value(older, "1 + 1") == 2


def test_a_preloaded_library_or_a_lost_server_means_a_spawned_child():
    with _forked() as child:
        (server := _server_of(child)).kill()
        while server.status() != psutil.STATUS_ZOMBIE:
            pass
    for environment in ({}, {"LD_PRELOAD": "libm.so.6"}):
        with _forked(environment) as child:
            assert _os(child, "getppid()") == os.getpid()


def test_the_server_of_cases_has_one_thread_and_no_driver(supervisor):
    supervisor.device  # noqa: B018
    child = supervisor._running[0]
    server = _server_of(child)
    libraries = [each.path for each in server.memory_maps()]
    assert (server.num_threads(), [path for path in libraries if "libpocl" in path]) == (1, [])
    assert any("libpocl" in x.path for x in psutil.Process(_os(child, "getpid()")).memory_maps())


def test_a_hung_one_and_its_server_die_with_a_parent_that_is_killed():
    script = f"""
from functools import partial
from clproof.engine.support.child_process import Child, Template
child = Child({{}}, (), {TEMPLATE})
print(child.ask(partial(eval, {HOLDS_THE_LOCK!r}), lambda waited: True), flush=True)
input()
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], text=True, **pipes) as parent:
        assert parent.stdout.readline().startswith(Hung.__name__)
        family = psutil.Process(parent.pid).children(recursive=True)
        parent.send_signal(signal.SIGKILL)
    assert len(family) == 3
    alive = psutil.wait_procs(family, 10)[1]
    assert [each for each in alive if each.status() != psutil.STATUS_ZOMBIE] == []
