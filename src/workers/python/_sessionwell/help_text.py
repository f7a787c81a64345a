"""What `name?` and `name??` print."""

from __future__ import annotations


def show_help(value: object, name: str, *, with_source: bool) -> None:
    help(value)
