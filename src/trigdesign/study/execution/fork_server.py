"""A fork server, so that a run imports each library once instead of once per job.

There are three levels. The server imports the libraries that every stage needs. For each kind of
job it forks a template, which imports that stage. The template forks a process for each job. So a
job still has a process of its own: its crash affects no other, and its loaded modules are exactly
its dependencies.

The functions here return only in a new job's process. In the server and the templates they exit.
"""

import fcntl
import gc
import json
import os
import select
import signal
import socket
import sys
from collections.abc import Callable, Hashable, Iterable
from contextlib import suppress
from functools import partial
from typing import NamedTuple, NoReturn

_MAX_MESSAGE_BYTES = 4096
# The client's connection, followed by its standard input, output and error.
_DESCRIPTOR_COUNT = 4
# A job is short, and Matplotlib makes many cycles, so it collects them less often than by default.
_GC_THRESHOLD = 50_000


class ForkedJob(NamedTuple):
    """A job in the process that was forked for it."""

    arguments: list[str]
    #: To the client, which waits for one byte with the exit status.
    connection: socket.socket


def serve_jobs(
    listener: socket.socket,
    get_template_key: Callable[[str], Hashable],
    prepare_template: Callable[[str], None],
) -> ForkedJob:
    """Accept jobs until standard input ends.

    Both functions take the path of a job's settings file. Jobs with the same `get_template_key`
    share a template, which calls `prepare_template` for the first of them.
    """
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for Snakemake and the jobs.
    channels: dict[Hashable, socket.socket] = {}
    while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
        connection, _ = listener.accept()
        try:
            message, streams, _, _ = socket.recv_fds(connection, _MAX_MESSAGE_BYTES, 3)
            settings_file = os.fsdecode(message)
            key = get_template_key(settings_file)
        except OSError, ValueError:  # The client has gone, or will report the closed connection.
            connection.close()
            continue
        descriptors = [connection.detach(), *streams]
        if key not in channels:
            channels[key], template_channel = socket.socketpair(type=socket.SOCK_SEQPACKET)
            if os.fork() == 0:
                for inherited_socket in (listener, *channels.values()):
                    inherited_socket.close()
                _close_descriptors(descriptors)
                return _run_template(template_channel, partial(prepare_template, settings_file))
            template_channel.close()
        try:
            if streams:  # A request without them only prepares the template.
                socket.send_fds(channels[key], [message], descriptors)
        except OSError:  # The template was killed, so the next job of its kind gets a new one.
            channels.pop(key).close()
        _close_descriptors(descriptors)
    for channel in channels.values():
        channel.close()
    _exit_after_children()


def _run_template(channel: socket.socket, prepare: Callable[[], None]) -> ForkedJob:
    """Prepare this process, and fork it for each job that arrives on `channel`."""
    with suppress(Exception):  # Each job meets the error again, and reports it in its own log.
        prepare()
    gc.freeze()  # A collection in a job would otherwise copy every page that holds an object.
    while descriptors := socket.recv_fds(channel, _MAX_MESSAGE_BYTES, _DESCRIPTOR_COUNT)[1]:
        if os.fork() == 0:
            channel.close()
            return _start_job(descriptors)
        _close_descriptors(descriptors)
        with suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
    _exit_after_children()


def _start_job(descriptors: list[int]) -> ForkedJob:
    """Give this process the streams and the environment of the client."""
    connection_descriptor, *streams = descriptors
    for number, descriptor in enumerate(streams):
        os.dup2(descriptor, number)
    _close_descriptors(streams)
    connection = socket.socket(fileno=connection_descriptor)
    connection.set_inheritable(False)
    try:
        connection.sendall(b"\0")
        with connection.makefile("rb") as reader:
            message = json.loads(reader.readline())
    except OSError, ValueError:  # The client was killed while it waited.
        os._exit(1)
    os.environ.clear()
    os.environ.update(message["environment"])
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # If the client is killed, its socket closes, and the resulting SIGIO ends this process too.
    fcntl.fcntl(connection, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(connection, fcntl.F_SETFL, os.O_ASYNC)
    gc.set_threshold(_GC_THRESHOLD)
    gc.enable()
    return ForkedJob(message["arguments"], connection)


def report_exit_status(job: ForkedJob, status: int) -> None:
    """Send the job's exit status to its client."""
    signal.signal(signal.SIGIO, signal.SIG_IGN)
    job.connection.sendall(bytes([status]))


def _close_descriptors(descriptors: Iterable[int]) -> None:
    for descriptor in descriptors:
        os.close(descriptor)


def _exit_after_children() -> NoReturn:
    """Wait for every child, so that their CPU time is accounted to the run, and exit."""
    with suppress(ChildProcessError):
        while True:
            os.wait()
    os._exit(0)
