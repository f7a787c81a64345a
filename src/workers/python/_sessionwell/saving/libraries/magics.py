"""What the magics remember."""

from __future__ import annotations

from ...magics import saved

SETTINGS = {"the magics' settings": lambda _: saved.settings()}
