"""Starting the fork server from Snakemake's main process, and stopping it when that exits."""

import atexit
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import suppress

from trigdesign.study.execution.client import JOB_ARGUMENTS, SOCKET_VARIABLE
from trigdesign.study.jobs.specification import JobSpec, get_template_key

# Snakemake sets these to a job's number of threads, but libraries read them when they are loaded.
_THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "GOTO_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "NUMEXPR_NUM_THREADS",
)
# After an interrupt, jobs have this long to end before their server is killed.
_SHUTDOWN_TIMEOUT_SECONDS = 10


class JobServerLauncher:
    """The owner of a run's fork server, which it starts when a job first needs it."""

    def __init__(self) -> None:
        self._prepared_keys: set[tuple[str, str | None]] = set()
        os.environ.pop(SOCKET_VARIABLE, None)  # A cluster job inherits that of its submitter.

    def prepare_job(self, job: JobSpec) -> None:
        """Have the server import what `job` needs, while the jobs before it still run."""
        if sys.platform != "linux":  # Elsewhere, system libraries do not survive a fork.
            return
        if not self._prepared_keys:
            self._start_server()
        key = get_template_key(job.request)
        if key not in self._prepared_keys:
            self._prepared_keys.add(key)
            with socket.socket(socket.AF_UNIX) as connection, suppress(OSError, KeyError):
                connection.connect(os.environ[SOCKET_VARIABLE])
                connection.sendall(os.fsencode(job.settings_file))

    def _start_server(self) -> None:
        with socket.socket(socket.AF_UNIX) as listener:
            # Only this user can enter the directory, so no other can have a job run.
            directory = tempfile.mkdtemp(prefix="trigdesign-")
            atexit.register(shutil.rmtree, directory, ignore_errors=True)
            socket_path = os.path.join(directory, "socket")  # noqa: PTH118
            try:
                listener.bind(socket_path)
            except OSError:  # The path of TMPDIR is too long for a socket, so jobs start directly.
                return
            listener.listen(socket.SOMAXCONN)
            # The server exits at the end of its input, so also if this process is killed.
            server = subprocess.Popen(
                [sys.executable, *JOB_ARGUMENTS, "--serve", str(listener.fileno())],
                stdin=subprocess.PIPE,
                pass_fds=[listener.fileno()],
                env=os.environ | dict.fromkeys(_THREAD_VARIABLES, "1"),
            )
        atexit.register(_stop_server, server)
        os.environ[SOCKET_VARIABLE] = socket_path


def _stop_server(server: subprocess.Popen[bytes]) -> None:
    try:
        server.communicate(timeout=_SHUTDOWN_TIMEOUT_SECONDS)
    except subprocess.TimeoutExpired:
        server.kill()
