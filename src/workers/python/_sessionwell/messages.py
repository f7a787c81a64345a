"""JSON, straight from the C code under the `json` module, which a cell may have patched or never need."""

from __future__ import annotations

from types import SimpleNamespace

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    Message = dict[str, Any]


def refuse(value: object) -> None:
    raise TypeError(f"{type(value).__name__} is not JSON")


def find_codec() -> tuple[Callable[..., Any], Callable[..., Any]]:
    native: Any
    try:
        native = __import__("_json")
        hooks = {"object_hook": None, "object_pairs_hook": None, "array_hook": None}
        numbers = {"parse_float": float, "parse_int": int, "parse_constant": float}
        return (
            native.make_scanner(SimpleNamespace(strict=True, **hooks, **numbers)),
            native.make_encoder(
                None, refuse, native.encode_basestring_ascii, None, ":", ",", False, False, True
            ),
        )
    except (ImportError, AttributeError, TypeError):
        import json  # PyPy, or a CPython whose C code takes other arguments.

        return json.JSONDecoder().raw_decode, json.JSONEncoder(separators=(",", ":")).iterencode


scan, write = find_codec()


def decode(line: bytes) -> Message:
    message: Message = scan(line.decode(), 0)[0]
    return message


def encode(message: Message) -> bytes:
    return "".join(write(message, 0)).encode() + b"\n"
