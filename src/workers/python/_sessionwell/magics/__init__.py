"""IPython's `%magics`, `!commands` and `get_ipython()`. Nothing here loads until a cell needs it."""
