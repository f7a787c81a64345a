"""Saves a session's variables to one file, and loads them in another process.

A saved file names the functions that rebuild its values, so their modules and names are part of the format.
"""

from .ambient import Ambient, prepare
from .scope import Scope, Stalled, Unreadable

__all__ = ["Ambient", "Scope", "Stalled", "Unreadable", "prepare"]
