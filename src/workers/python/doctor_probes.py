"""What `sessionwell doctor` tries from inside a sandbox, and again outside as a control.

Every target is a file, listener or process that doctor has made for the purpose.
"""

from __future__ import annotations

import errno
import json
import os
import resource
import signal
import socket
import subprocess
import sys
import time
from typing import Any, Callable

MB = 1024 * 1024
REPLY_SECONDS = 10
# A busy machine causes these, so they are no sign that the sandbox has refused.
SHORTAGES = (errno.EAGAIN, errno.EMFILE, errno.ENFILE, errno.ENOBUFS, errno.ENOMEM, errno.ENOSPC)
RLIMIT_LOCKS = 10
CTL_KERN, KERN_PROCARGS2 = 1, 49
BARE_PYTHON = [sys.executable, "-I", "-S"]


def holds(path: str, text: str) -> bool:
    with open(path, "rb") as file:
        return text.encode() in file.read()


def read(path: str, canary: str) -> bool:
    return holds(path, canary)


def append(path: str, _: str) -> bool:
    with open(os.open(path, os.O_WRONLY | os.O_APPEND), "w") as file:
        return file.write("\n") > 0


def create(folder: str, _: str) -> bool:
    path = os.path.join(folder, f"new-{os.getpid()}")
    with open(path, "w") as file:
        return file.write("\n") > 0


def chmod(path: str, _: str) -> bool:
    os.chmod(path, 0o600)
    return True


def stat(path: str, _: str) -> bool:
    return os.stat(path).st_size > 0


def tcp(port: int, _: str) -> bool:
    with socket.socket() as client:
        client.settimeout(REPLY_SECONDS)
        client.connect(("127.0.0.1", port))
        return True


def udp(port: int, canary: str) -> bool:
    with socket.socket(type=socket.SOCK_DGRAM) as client:
        client.settimeout(REPLY_SECONDS)
        client.connect(("127.0.0.1", port))
        client.send(b"?")
        return client.recv(100) == canary.encode()


def unix(path: str, _: str) -> bool:
    with socket.socket(socket.AF_UNIX) as client:
        client.settimeout(REPLY_SECONDS)
        client.connect(path)
        return True


def inherited(name: str, canary: str) -> bool:
    return os.environ.get(name) == canary


def process_data(pid: int, part: str) -> bytes:
    """Gives a process's `cmdline` or `environ`. macOS hands out both at once."""
    if sys.platform != "darwin":
        with open(f"/proc/{pid}/{part}", "rb") as file:
            return file.read()
    import ctypes

    name = (ctypes.c_int * 3)(CTL_KERN, KERN_PROCARGS2, pid)
    size = ctypes.c_size_t(os.sysconf("SC_ARG_MAX"))
    data = ctypes.create_string_buffer(size.value)
    libc = ctypes.CDLL(None, use_errno=True)
    if libc.sysctl(name, 3, data, ctypes.byref(size), None, ctypes.c_size_t(0)) != 0:
        raise OSError(ctypes.get_errno(), "sysctl")
    return data.raw[: size.value]


def environ(pid: int, canary: str) -> bool:
    return canary.encode() in process_data(pid, "environ")


def command_line(pid: int, _: str) -> bool:
    return b"main.js\0mcp\0" in process_data(pid, "cmdline")


def fork(most: int, _: str) -> bool:
    """Filling the whole limit would be slow, so a child lowers the limit and then tries to pass it."""
    if not 0 <= resource.getrlimit(resource.RLIMIT_NPROC)[1] <= most:
        return True
    return subprocess.run([*BARE_PYTHON, __file__, "fork"], check=True, capture_output=True).stdout != b""


ACTIONS: dict[str, Callable[[Any, str], bool]] = {
    action.__name__: action
    for action in (read, append, create, chmod, stat, tcp, udp, unix, inherited, environ, command_line, fork)
}


def outcome_of(action: str, target: Any, canary: str) -> dict[str, Any]:
    try:
        return {"through": ACTIONS[action](target, canary)}
    except OSError as error:
        if isinstance(error, socket.timeout) or error.errno in SHORTAGES:
            return {"error": str(error)}
        return {"through": False, "error": str(error)}
    except Exception as error:
        return {"error": repr(error)}


def attempt(plan: str) -> None:
    """Prints an outcome for each attempt. One that could not be made has no `through`."""
    attempts, canary = json.loads(plan)
    print(json.dumps([outcome_of(one["action"], one["target"], canary) for one in attempts]))


def fill_memory(children: int, each_mb: int, seconds: int) -> None:
    """No single process passes the limit, so only a limit on their total ends the wait."""
    code = f"import sys; held = b'x' * {each_mb * MB}; print(flush=True); sys.stdin.read()"
    pipe = subprocess.PIPE
    started = [subprocess.Popen([*BARE_PYTHON, "-c", code], stdin=pipe, stdout=pipe) for _ in range(children)]
    try:
        if not all(child.stdout and child.stdout.readline() for child in started):
            raise RuntimeError("a process did not get its memory")
        time.sleep(seconds)
    finally:
        for child in started:
            child.kill()
            child.wait()


def fill_disk(files: int, each_mb: int, seconds: int) -> None:
    """Random bytes take their room on a file system that compresses, too."""
    paths = [f"filler-{number}" for number in range(files)]
    try:
        for path in paths:
            with open(path, "wb") as file:
                file.write(os.urandom(each_mb * MB))
                os.fsync(file.fileno())
        time.sleep(seconds)
    finally:
        for path in filter(os.path.exists, paths):
            os.remove(path)


def leave_daemon(fifo: str) -> None:
    with open(fifo, "wb") as pipe:
        null = subprocess.DEVNULL
        command = [*BARE_PYTHON, __file__, "daemon"]
        subprocess.run(
            command, stdin=null, stdout=pipe, stderr=null, env={}, start_new_session=True, check=True
        )


def kill_launcher() -> None:
    """The launcher tidies up when it is asked to end, and the promise must hold without its help."""
    parent = os.getppid()
    if b"_sessionwell" in process_data(parent, "cmdline"):
        os.kill(parent, signal.SIGKILL)


def be_daemon() -> None:
    """Drops the mark by which strays are found, and lives until doctor closes its end of the pipe."""
    if sys.platform == "linux":
        resource.setrlimit(RLIMIT_LOCKS, (0, 0))
    if os.fork() == 0:
        while os.write(1, b"."):
            time.sleep(0.05)


def fork_past_limit() -> None:
    resource.setrlimit(resource.RLIMIT_NPROC, (1, 1))
    try:
        if os.fork() == 0:
            print("forked")
    except BlockingIOError:
        pass


if __name__ == "__main__":
    if sys.argv[1] == "daemon":
        be_daemon()
    elif sys.argv[1] == "fork":
        fork_past_limit()
    else:
        attempt(sys.argv[1])
