"""The sandbox's first process: starts, signals and kills workers, and relays what they say.

The supervisor sends lines of `VERB WORKER PAYLOAD`, and gets `KIND WORKER LENGTH` lines, each
followed by that many bytes.
"""

from __future__ import annotations

import fcntl
import os
import resource
import select
import signal
import sys
from contextlib import suppress
from importlib import import_module

from . import environment, fresh_start, processes
from .channel import READ_SIZE, RECEIPT, WANTS_RECEIPT, LineReader, decode, write_all
from .process_table import process_table

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .protocol import Channel, Config, WorkerStart

FROM_SUPERVISOR = 0
TO_SUPERVISOR = 1
# This unused limit holds the number by which the supervisor knows this session's processes.
RLIMIT_LOCKS = 10
# A longer TMPDIR would not fit in sockaddr_un with the names that multiprocessing puts under TMPDIR.
LONGEST_TEMP_PATH = 70
QUICK_REPLY_MS = 2
# Where a worker that is a program of its own reads requests, writes replies and reads receipts.
COMMAND_CHANNEL = (3, 4, 5)


class WorkerProcess:
    def __init__(self, name: str, pid: int, requests: int, replies: int, receipts: int) -> None:
        self.name = name
        self.pid = pid
        self.requests = requests
        self.replies = replies
        self.receipts = receipts
        self.fds = (requests, replies, receipts)
        self.request_began = (0, 0)
        self.reply_poller = select.poll()
        self.reply_poller.register(replies, select.POLLIN)


class Launcher:
    def __init__(self, config: Config, commands: LineReader) -> None:
        self.config = config
        self.commands = commands
        self.workers: dict[str, WorkerProcess] = {}
        self.frames: list[bytes] = []
        # Real pipes, unlike the sockets that Node hands out, can be reopened as /dev/stdout.
        self.outputs = {"stdout": os.pipe(), "stderr": os.pipe()}
        self.child_exited, self.wakeup = os.pipe()
        os.set_blocking(self.wakeup, False)
        signal.set_wakeup_fd(self.wakeup, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        self.poller = select.poll()
        self.poller.register(FROM_SUPERVISOR, select.POLLIN)
        for fd in (self.child_exited, *(read_end for read_end, _ in self.outputs.values())):
            self.listen(fd)

    def listen(self, fd: int) -> None:
        os.set_blocking(fd, False)
        self.poller.register(fd, select.POLLIN)

    def stop_listening(self, process: WorkerProcess) -> None:
        with suppress(KeyError):
            self.poller.unregister(process.replies)

    def serve(self) -> None:
        self.emit("ready", "-", b"")
        while True:
            while (line := self.commands.take_line()) is not None:
                self.handle_line(line)
            self.send_frames()
            ready = dict(self.poller.poll())
            if FROM_SUPERVISOR in ready and not self.commands.fill():
                return
            for process in self.workers.values():
                if process.replies in ready:
                    self.relay_replies(process)
            self.relay_output(ready)
            if self.child_exited in ready:
                self.reap()

    def send_frames(self) -> None:
        if self.frames:
            write_all(TO_SUPERVISOR, b"".join(self.frames))
            self.frames.clear()

    def handle_line(self, line: bytes) -> None:
        verb, raw_name, payload = line.split(b" ", 2)
        name = raw_name.decode()
        if verb == b"start":
            self.start(name)
            return
        if verb == b"grant":
            self.take_grant(payload)
            return
        process = self.workers.get(name)
        if process is None:
            return
        if verb == b"request":
            process.request_began = process_table.now()
            self.tell(process, payload)
            # Most cells end at once. Their output and reply then cost one wake-up, not one per write.
            if not self.commands.has_input() and process.reply_poller.poll(QUICK_REPLY_MS):
                self.relay_replies(process)
        elif verb == b"kill":
            processes.kill_worker(process.pid)
        elif self.config["workers"][name]["interruptedBy"] == "worker":
            self.tell(process, b'{"op":"%s"}' % verb)
        else:
            # The line covers a signal that lands before the worker has begun the request.
            self.tell(process, b'{"op":"interrupt"}')
            for_children = signal.SIGKILL if verb == b"insist" else signal.SIGINT
            processes.interrupt(process.pid, process.request_began, for_children)

    def take_grant(self, payload: bytes) -> None:
        news = decode(payload)
        os.environ.update(news["variables"])
        environment.link_into_home(news["homeLinks"])
        for process in self.workers.values():
            self.tell(process, payload)

    def tell(self, process: WorkerProcess, message: bytes) -> None:
        rest = memoryview(message + b"\n")
        # A worker that is gone is reported when it is reaped.
        with suppress(BrokenPipeError):
            while rest:
                try:
                    rest = rest[os.write(process.requests, rest) :]
                except BlockingIOError:
                    # A task that displays between runs waits for its receipt, and the worker with it.
                    if not select.select([], [process.requests], [], QUICK_REPLY_MS / 1000)[1]:
                        self.relay_replies(process)
                        self.send_frames()

    def start(self, name: str) -> None:
        how = self.config["workers"][name]
        requests, requests_end = os.pipe()
        replies_end, replies = os.pipe()
        receipts, receipts_end = os.pipe()
        pid = os.fork()
        if pid == 0:
            try:
                for fd in (requests_end, replies_end, receipts_end):
                    os.close(fd)
                self.become_worker(how)
                serve_as(how, self.config, (requests, replies, receipts))
            finally:
                os._exit(1)
        for fd in (requests, replies, receipts):
            os.close(fd)
        for fd in (requests_end, receipts_end):
            os.set_blocking(fd, False)
        self.workers[name] = WorkerProcess(name, pid, requests_end, replies_end, receipts_end)
        self.listen(replies_end)

    def become_worker(self, how: WorkerStart) -> None:
        os.setpgid(0, 0)
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        nothing = os.open(os.devnull, os.O_RDONLY)
        os.dup2(nothing, 0)
        os.dup2(self.outputs["stdout"][1], 1)
        os.dup2(self.outputs["stderr"][1], 2)
        inherited = [nothing, self.child_exited, self.wakeup]
        inherited += [fd for pipe in self.outputs.values() for fd in pipe]
        inherited += [fd for other in self.workers.values() for fd in other.fds]
        for fd in inherited:
            os.close(fd)
        os.chdir(self.config["workdir"])
        for limit, value in self.config["rlimits"].items():
            reserved = how.get("reservedBytes", 0) if limit == "RLIMIT_DATA" else 0
            lower_limit(getattr(resource, limit), value + reserved)

    def relay_replies(self, process: WorkerProcess) -> None:
        data = read_available(process.replies)
        # Whatever was printed before this reply is in the pipes by now, and must arrive first.
        self.relay_output(dict(self.poller.poll(0)))
        if data:
            if lines := data.replace(WANTS_RECEIPT, b""):
                self.emit("reply", process.name, lines)
            if WANTS_RECEIPT in data:
                with suppress(BrokenPipeError, BlockingIOError):
                    os.write(process.receipts, RECEIPT)
        elif data is not None:
            self.stop_listening(process)

    def relay_output(self, ready: dict[int, int]) -> None:
        for stream, (read_end, _) in self.outputs.items():
            if read_end in ready and (data := read_available(read_end)):
                self.emit(stream, "-", data)

    def reap(self) -> None:
        read_available(self.child_exited)
        for pid, status in processes.reap_children():
            for process in [known for known in self.workers.values() if known.pid == pid]:
                self.relay_replies(process)
                self.stop_listening(process)
                for fd in process.fds:
                    os.close(fd)
                del self.workers[process.name]
                processes.kill_worker(pid)
                self.emit("exit", process.name, b"%d" % os.waitstatus_to_exitcode(status))

    def emit(self, kind: str, name: str, payload: bytes) -> None:
        self.frames += (f"{kind} {name} {len(payload)}\n".encode(), payload)


def serve_as(how: WorkerStart, config: Config, channel: Channel) -> None:
    if command := how.get("command"):
        # The descriptors move out of the way first, since one may have the number that another needs.
        moved = [fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, 10) for fd in channel]
        for fd, target in zip(moved, COMMAND_CHANNEL):
            os.dup2(fd, target)
        os.execv(command[0], command)
    if how.get("startsFresh"):
        fresh_start.replace_process(how, config, channel)
    # The module is imported after the fork, so that the launcher holds no copy of what a worker imports.
    import_module(f".{how['module']}", __package__).main(config, how.get("programs", {}), channel)


def read_available(fd: int) -> bytes | None:
    try:
        return os.read(fd, READ_SIZE)
    except BlockingIOError:
        return None


def lower_limit(which: int, value: int) -> None:
    hard = resource.getrlimit(which)[1]
    value = value if hard == resource.RLIM_INFINITY else min(value, hard)
    resource.setrlimit(which, (value, value))


def shorten_temp_path() -> None:
    # The launcher stands in the temp folder for as long as the sandbox lives.
    if len(os.environ["TMPDIR"]) > LONGEST_TEMP_PATH and (alias := process_table.short_path_to_cwd()):
        os.environ["TMPDIR"] = alias


def main() -> None:
    commands = LineReader(FROM_SUPERVISOR)
    config: Config = decode(commands.read_line() or b"{}")
    if sys.platform == "linux" and config["mark"]:
        lower_limit(RLIMIT_LOCKS, config["mark"])
    if os.getpid() != 1:
        process_table.adopt_orphans()
    for name in config["ownVariables"]:
        os.environ.pop(name, None)
    environment.link_into_home(config["homeLinks"])
    shorten_temp_path()
    environment.prepare_environment(config["workdir"], config["project"])
    launcher = Launcher(config, commands)
    try:
        launcher.serve()
    finally:
        # When process 1 ends, the kernel kills its whole namespace. Any other launcher must do that itself.
        if os.getpid() != 1:
            processes.kill_descendants([process.pid for process in launcher.workers.values()])
    os._exit(0)
