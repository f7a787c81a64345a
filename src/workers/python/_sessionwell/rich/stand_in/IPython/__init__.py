"""Stands in for IPython where it is not installed, as far as showing values goes."""

from . import display
from .core.getipython import get_ipython

__all__ = ["display", "get_ipython"]
# matplotlib reads the version of any IPython that has been imported.
version_info = (9, 0, 0, "")
__version__ = "9.0.0"
