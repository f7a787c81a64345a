"""Tells libraries that they run in no IPython."""


def get_ipython() -> None:
    return None
