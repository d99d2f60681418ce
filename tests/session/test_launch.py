"""Both ways of starting a worker give it its own session, and none of the parent's other files."""

import os
import sys

import psutil
import pytest

from evaltui.session.launch import SpawnedProcess, launch, worker_environment
from evaltui.worker.protocol import Ready, decode_event

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="other systems always use subprocess")


def cannot_spawn(*args, **kwargs):
    raise NotImplementedError("posix_spawn: setsid unavailable on this platform")


@pytest.mark.parametrize("can_spawn", [True, False])
def test_a_worker_is_cut_off_from_the_parent(can_spawn, monkeypatch, tmp_path):
    if not can_spawn:
        monkeypatch.setattr(os, "posix_spawn", cannot_spawn)
    with open(tmp_path / "inherited", "w") as inherited:
        os.set_inheritable(inherited.fileno(), True)
        connection = launch(worker_environment())
    process = connection.process
    try:
        with open(connection.events, "rb") as events:
            assert decode_event(events.readline()) == Ready(process.pid, can_fork=True)
        assert can_spawn or not isinstance(process, SpawnedProcess)
        assert os.getsid(process.pid) == process.pid
        assert inherited.name not in [file.path for file in psutil.Process(process.pid).open_files()]
    finally:
        process.kill()
        exit_code = process.wait()
        connection.close()
        os.close(connection.output)
    assert exit_code == -9
