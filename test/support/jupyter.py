"""Validates a notebook, runs it in a real kernel, and prints what each exported run gave, as JSON."""

import json
import sys
import warnings

import nbclient
import nbformat

warnings.simplefilter("error", nbformat.warnings.MissingIDFieldWarning)
notebook = nbformat.read(sys.argv[1], as_version=nbformat.NO_CONVERT)
nbformat.validate(notebook)
nbclient.NotebookClient(notebook, timeout=120, startup_timeout=120).execute()


def text_of(output):
    return (
        output.get("text")
        or output.get("ename")
        or " ".join(output.get("data", {}).get("text/plain", "").split())
    )


cells = [cell for cell in notebook.cells if "sessionwell" in cell.metadata]
print(json.dumps(["".join(map(text_of, cell.outputs)).strip() for cell in cells]))
