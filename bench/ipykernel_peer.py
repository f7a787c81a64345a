"""Times ipykernel through jupyter_client, with no sandbox and no MCP. One request a line."""

from __future__ import annotations

import json
import subprocess
import sys
import time
from typing import Any

import ipykernel
from jupyter_client.manager import start_new_kernel


def run_ms(client: Any) -> float:
    printed: list[str] = []
    began = time.perf_counter()
    client.execute_interactive(
        "print(42)", output_hook=lambda message: printed.append(message["content"].get("text", ""))
    )
    took = (time.perf_counter() - began) * 1000
    assert "".join(printed) == "42\n"
    return took


def start() -> tuple[Any, Any, float]:
    began = time.perf_counter()
    manager, client = start_new_kernel(stderr=subprocess.DEVNULL)
    run_ms(client)
    return manager, client, (time.perf_counter() - began) * 1000


def stop(manager: Any, client: Any) -> None:
    client.stop_channels()
    manager.shutdown_kernel(now=True)


def main() -> None:
    warm_manager, warm_client, _ = start()
    idle: list[tuple[Any, Any, float]] = []
    for line in sys.stdin:
        verb, *count = line.split()
        answer: object = ipykernel.__version__
        if verb == "start":
            idle.append(start())
            answer = idle[-1][2]
        elif verb == "pids":
            answer = [manager.provisioner.pid for manager, _, _ in idle]
        elif verb == "warm":
            answer = [run_ms(warm_client) for _ in range(int(count[0]))]
        print(json.dumps(answer), flush=True)
    for manager, client, _ in idle:
        stop(manager, client)
    stop(warm_manager, warm_client)


main()
