"""The older homes of what `IPython` and `IPython.display` have."""
