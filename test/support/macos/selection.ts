/** What CI runs a second time, as on macOS: by file, a part of the name of each test or suite. "" is the whole file. */
export const ALSO_AS_ON_MACOS: Record<string, string[]> = {
  story: [""],
  "every-tool": ["Claude Code's session file"],
  files: ["artifacts_created", "links that lead out", "a long home behind a link"],
  "node-saving": ["take the names of Node's globals"],
  "shell-cells": ["the main script", "an error names bash", "a here-document", "temporary files"],
  "shell-state": ["comes back in a fork", "comes back with its descriptors"],
  view: ["shows the project without", "follows the person", "finds every kind", "has the base"],
  changes: ["every kind of change"],
  "undo-runs": ["an undo brings back three languages"],
  snapshots: ["files come back exactly", "too long for macOS"],
  hibernation: ["wakes at the next run", "a child of python3"],
  interrupts: ["spares a server", "from run_cancel"],
  survival: ["after the death of every process"],
  limits: ["one big file", "passes the limit at once"],
  "system-files": ["conda's Node starts", "a grant of the home folder", "the Python worker is a fork"],
};
