"""Turns values into MIME bundles for the history, and bundles into what the model reads."""

from . import charts, formats, pictures, publisher

__all__ = ["charts", "formats", "pictures", "publisher"]
