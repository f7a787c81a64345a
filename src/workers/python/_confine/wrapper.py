"""Starts the command confined, and stays as its parent and broker until it ends.

Yama lets a process read the memory of its descendants only, so the broker must be the parent. The command is
in a Landlock domain within the broker's own, and so cannot trace it or open its memory or descriptors.
"""

from __future__ import annotations

import os
import resource
import select
import signal
import socket
import struct
import sys
from collections.abc import Callable

from . import landlock, seccomp
from .kernel import ARCHITECTURE, call
from .landlock import Settings

PR_SET_PDEATHSIG, PR_SET_CHILD_SUBREAPER = 1, 36
ENDING_SIGNALS = {signal.SIGTERM, signal.SIGINT, signal.SIGHUP}
NOT_STARTED = 126


def main(arguments: list[str]) -> None:
    if arguments == ["support"]:
        report_support()
        os._exit(0)
    end = arguments.index("--")
    settings, command = Settings(arguments[:end]), arguments[end + 1 :]
    if not settings.abi:
        sys.exit("This kernel does not offer Landlock.")
    code = run(settings, lambda: os.execvp(command[0], command))
    os._exit(code if code >= 0 else 128 - code)


def report_support() -> None:
    def use_broker() -> None:
        socket.socket(socket.AF_UNIX)
        try:
            os.chmod("/proc/self/absent", 0)
        except FileNotFoundError:
            os._exit(0)

    abi = landlock.abi()
    report = os.dup(1)
    has_filter = bool(abi and ARCHITECTURE)
    if has_filter:
        # The broker is imported now, while its bytecode can still be written.
        from . import broker  # noqa: F401
    has_broker = has_filter and run(Settings(["broker"]), use_broker) == 0
    os.write(report, f'{{"abi":{abi},"filter":{has_filter},"broker":{has_broker}}}'.lower().encode())


def run(settings: Settings, action: Callable[[], object]) -> int:
    """Gives the exit code of `action`, or the negative of the signal that ended it."""
    landlock.restrict(
        settings, [("read", "/"), *(rule for rule in settings.rules if "write" in rule[0])], is_broker=True
    )
    landlock.drop_capabilities()
    call("prctl", PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    ours, theirs = socket.socketpair()
    # These signals are held back until the parent can act on them.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGCHLD, *ENDING_SIGNALS})
    parent, child = os.getpid(), os.fork()
    if child == 0:
        try:
            confine(settings, parent, theirs)
            for number in (signal.SIGPIPE, signal.SIGXFSZ):
                signal.signal(number, signal.SIG_DFL)
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            action()
        except OSError as error:
            os.write(2, f"The command did not start under Landlock: {error}\n".encode())
        finally:
            os._exit(NOT_STARTED)
    theirs.close()
    # The broker is imported only now, so that its loading overlaps with the command's own start.
    from .broker import Broker
    from .processes import end_all

    broker = Broker(settings)
    try:
        step_aside()
        return wait_for(child, receive_listener(ours), broker.serve_one)
    finally:
        end_all()
        broker.ipc.remove_all()


def confine(settings: Settings, parent: int, channel: socket.socket) -> None:
    os.setsid()
    call("prctl", PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
    if os.getppid() != parent:
        os._exit(NOT_STARTED)
    landlock.restrict(settings, settings.rules)
    if ARCHITECTURE:
        listener = seccomp.install(settings)
        if settings.broker:
            channel.sendmsg([b"."], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, struct.pack("i", listener))])
            os.close(listener)
    channel.close()


def step_aside() -> None:
    """Leaves the input, the output and the folder to the command."""
    nothing = os.open(os.devnull, os.O_RDONLY)
    for fd in (0, 1):
        os.dup2(nothing, fd)
    os.chdir("/")
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


def receive_listener(channel: socket.socket) -> int | None:
    _, passed, _, _ = channel.recvmsg(1, socket.CMSG_LEN(4))
    return int(struct.unpack("i", passed[0][2])[0]) if passed else None


def wait_for(child: int, listener: int | None, serve: Callable[[int], None]) -> int:
    signals, wakeup = os.pipe2(os.O_NONBLOCK)
    signal.set_wakeup_fd(wakeup, warn_on_full_buffer=False)
    for number in (signal.SIGCHLD, *ENDING_SIGNALS):
        signal.signal(number, lambda *_: None)
    poller = select.poll()
    for fd in (signals,) if listener is None else (signals, listener):
        poller.register(fd, select.POLLIN)
    while True:
        # Signals come only during the wait, so that none interrupts a call that the broker makes for code.
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGCHLD, *ENDING_SIGNALS})
        ready = poller.poll()
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGCHLD, *ENDING_SIGNALS})
        for fd, events in ready:
            if fd == signals:
                for received in ENDING_SIGNALS.intersection(os.read(signals, 4096)):
                    return -received
                while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                    if ended[0] == child:
                        return os.waitstatus_to_exitcode(ended[1])
            elif events & select.POLLIN:
                serve(fd)
            else:
                poller.unregister(fd)
