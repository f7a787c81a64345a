"""Older notebooks import the display classes from here."""

from ..display import *  # noqa: F403
