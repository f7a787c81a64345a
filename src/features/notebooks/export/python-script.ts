/** Writes a script for plain Python. Its `# %%` lines make cells in most editors. */
import { firstCell, pythonText } from "../setup/first-cell.ts";
import { commented } from "./comments.ts";
import { type Document, heading } from "./document.ts";
import { preparation } from "./ipynb.ts";
import { forNodeRepl } from "./javascript.ts";
import { forPlainPython } from "./magics.ts";
import { type CodeStep, isCode } from "./steps.ts";

/** These cannot stand in the middle of a script. */
const NEEDS_ITS_OWN_CELL = /\bawait\b|\basync (for|with)\b|\b__future__\b|^(?:[ \t]*\n)*[ \t]+[^\s#]|\0/;
/** `_` where it is read, and not where it is a name to throw away. */
const LAST_RESULT = /(?:^|[=([] ?)_(?=[.[)]| ?[-+*/]|$)(?!\)[ ]*(?:in\b|=))/m;

export async function* pythonScript(document: Document): AsyncGenerator<string> {
  const { places, mentions, inputs } = document;
  // The first two lines are ours, since Python would take an encoding from them.
  yield `#!/usr/bin/env python3\n#\n${commented(heading(document), "#")}\n\n`;
  yield `# %%\n${firstCell(places, mentions, inputs)}\n`;
  const readsResults = document.runs.some(
    ({ language, code }) => language === "python3" && LAST_RESULT.test(code),
  );
  for (const step of document.steps) {
    const { number, code } = step.run;
    if (isCode(step))
      yield `\n# %% Run ${number}\n${[preparation(step), statements(step, readsResults)].join("\n").trim()}\n`;
    else
      yield `\n# %% Run ${number}\n${commented(`It is not run here, because ${step.why}.\n${code}`, "#")}\n`;
  }
}

/** The Python call that does what a `%%bash` or `%%node` cell does. */
export function asCall(step: CodeStep): string {
  if (step.language === "bash") return `_session.bash(${pythonText(step.code)})`;
  return `_session.node(${pythonText(forNodeRepl(step))})`;
}

function statements(step: CodeStep, keepsResult: boolean): string {
  const hasFailed = step.run.verdict !== "OK" || step.mayLack;
  if (step.language !== "python3") {
    const call = asCall(step);
    return hasFailed
      ? `try:\n    ${call}\nexcept Exception:\n    pass  # It failed in the session too.`
      : call;
  }
  const code = forPlainPython(step.code);
  if (!step.mayFail && !keepsResult && !NEEDS_ITS_OWN_CELL.test(code)) return code;
  return `_session.python(${pythonText(code)}${hasFailed ? ", may_fail=True" : ""})`;
}
