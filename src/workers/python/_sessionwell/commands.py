"""The worker that keeps nothing: compiles a whole program in a private folder, and runs it."""

from __future__ import annotations

import os
import shutil
import signal
import subprocess
import tempfile
from typing import TYPE_CHECKING, Any

from .channel import LineReader, decode_request, send_reply
from .environment import take_grant
from .limits import NEARLY_FULL, limit_behind, peak_bytes_of
from .streams import Streams, warn

if TYPE_CHECKING:
    from .protocol import Channel, Config, ProgramRequest, RunReply


class Commands:
    def __init__(self, config: Config, requests: LineReader) -> None:
        self.config = config
        self.requests = requests
        self.streams = Streams()
        # C's stdio holds output back from a pipe, and a crash or a timeout would lose it.
        self.unbuffered = ["stdbuf", "-oL"] if shutil.which("stdbuf") else []

    def run(self, request: ProgramRequest) -> RunReply:
        self.streams.set_input(request.get("stdin"))
        try:
            build = tempfile.mkdtemp(prefix="build-")
            try:
                return self.build_and_run(request, build)
            finally:
                shutil.rmtree(build, ignore_errors=True)
        except OSError as error:
            warn(f"[sessionwell] The program could not be started: {error}\n")
            return {"exitCode": 1, "limit": limit_behind(error)}

    def build_and_run(self, request: ProgramRequest, build: str) -> RunReply:
        for name, text in request["files"].items():
            with open(os.path.join(build, name), "w", encoding="utf-8", errors="replace") as source:
                source.write(text)
        if request.get("compile"):
            reply = self.execute(request["compile"], None, cwd=build, stdin=subprocess.DEVNULL, stdout=2)
            if reply["exitCode"] != 0:
                if reply.get("limit") or self.requests.has_input():
                    return reply
                warn("[sessionwell] Compile error: the program was not run.\n")
                return {"exitCode": 1, "isCompileError": True}
        command = [word.replace("$BUILD", build) for word in request["run"]]
        return self.execute(
            [*self.unbuffered, *command], request.get("memoryBytes"), cwd=self.config["workdir"]
        )

    def execute(self, command: list[str], run_bytes: int | None, **options: Any) -> RunReply:
        if self.requests.has_input():
            return {"exitCode": 1}  # The run was interrupted before the program began.
        child = subprocess.Popen(command, **options)
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = code = os.waitstatus_to_exitcode(status)
        peak, session_bytes = peak_bytes_of(usage), self.config["memoryBytes"]
        if code < 0 and not self.requests.has_input():
            warn(f"[sessionwell] The program was ended by signal {-code}: {signal.strsignal(-code)}.\n")
        reply: RunReply = {"exitCode": code if code >= 0 else 128 - code}
        if (run_bytes and peak > run_bytes) or (
            code and session_bytes and peak > NEARLY_FULL * session_bytes
        ):
            reply["limit"] = "memory"
        elif code == -signal.SIGXFSZ:
            reply["limit"] = "disk"
        return reply


def main(config: Config, _programs: object, channel: Channel) -> None:
    requests, replies, _ = channel
    # SIGINT gets a handler that does nothing, because children would inherit an ignored signal.
    signal.signal(signal.SIGINT, lambda *_: None)
    lines = LineReader(requests)
    commands = Commands(config, lines)
    while (line := lines.read_line()) is not None:
        request = decode_request(line)
        if request["op"] == "runProgram":
            send_reply(replies, request, commands.run(request))
        elif request["op"] == "grant":
            take_grant(request)
