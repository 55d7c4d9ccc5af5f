"""What every rule runs: `python -I -S client.py SETTINGS LOG BENCHMARK OUTPUT...`.

It asks the run's fork server for the job, and waits for its exit status. Without a server, as on a
cluster node, it becomes the job itself. It imports only the standard library, so it starts quickly.
"""

import json
import os
import socket
import sys

#: The environment variable with the path of the server's socket.
SOCKET_VARIABLE = "TRIGDESIGN_JOB_SERVER"
#: The interpreter's arguments that run a job. -P keeps users' files from shadowing libraries.
JOB_ARGUMENTS = ("-P", "-m", "trigdesign.study.execution.run_job")


def connect_to_server() -> socket.socket | None:
    """Return a connection to the fork server, or None if it cannot run this job."""
    # The server's libraries were loaded for one thread.
    if SOCKET_VARIABLE not in os.environ or os.getenv("OMP_NUM_THREADS", "1") != "1":
        return None
    connection = socket.socket(socket.AF_UNIX)
    if connection.connect_ex(os.environ[SOCKET_VARIABLE]):
        connection.close()
        return None
    return connection


def main() -> None:
    """Run the job, and exit with its status."""
    connection = connect_to_server()
    if connection is None:
        os.execv(sys.executable, [sys.executable, *JOB_ARGUMENTS, *sys.argv[1:]])
    # The settings come first, by themselves, since the server needs only those to route the job.
    socket.send_fds(connection, [os.fsencode(sys.argv[1])], [0, 1, 2])
    if connection.recv(1):  # The job's process is ready.
        message = {"arguments": sys.argv[1:], "environment": dict(os.environ)}
        connection.sendall(json.dumps(message).encode() + b"\n")
    status = connection.recv(1)
    if not status:
        sys.exit(f"trigdesign: error: the process for {sys.argv[4]} crashed or was killed")
    sys.exit(status[0])


if __name__ == "__main__":
    main()
