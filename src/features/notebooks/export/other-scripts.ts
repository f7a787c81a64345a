/** Writes a script for bash or for Node. Each has Python make the scratch copy and start the script again in it. */
import { shellWord } from "../../../core/text.ts";
import { firstCell, shellCell } from "../setup/first-cell.ts";
import { commented } from "./comments.ts";
import { type Document, heading } from "./document.ts";
import { repeatable } from "./javascript.ts";
import { type CodeStep, hereDocument, isCode } from "./steps.ts";

/** Imports are relative to the script, so the script moves into the copy too. */
const START_AGAIN = `
import os, shutil, sys
_script = shutil.copy(os.environ["EXPORT_SCRIPT"], ".export" + os.path.splitext(os.environ["EXPORT_SCRIPT"])[1])
sys.stdout.flush()
os.environ["EXPORT_INPUT"] = os.environ["TMPDIR"] + "/.input"
os.dup2(os.open(os.environ["EXPORT_INPUT"], os.O_RDONLY | os.O_CREAT), 0)
_command = [*_program, os.path.abspath(_script)]
os.execvpe(_command[0], _command, {**os.environ, "IN_SCRATCH_COPY": _command[-1]})`;

function setupOf({ places, mentions, inputs }: Document): string {
  return `_program = __import__("sys").argv[1:]\n${firstCell(places, mentions, inputs, false)}${START_AGAIN}`;
}

/** By the language's mark for a comment: the line that copies a file. */
const COPY = {
  "#": (paths: string[]) => `cp ${paths.map(shellWord).join(" ")}\n`,
  "//": (paths: string[]) =>
    `process.getBuiltinModule("node:fs").copyFileSync(...${JSON.stringify(paths)});\n`,
};

function* cellsOf(
  document: Document,
  languages: string[],
  mark: keyof typeof COPY,
  write: (step: CodeStep) => string,
) {
  for (const step of document.steps) {
    const { number, language, code } = step.run;
    const why = isCode(step) ? `it is in ${language}` : step.why;
    const isOurs = isCode(step) && languages.includes(step.language);
    const copies = isCode(step) ? step.copies.map(COPY[mark]).join("") : "";
    yield `\n${mark} Run ${number}\n${copies}${isOurs ? write(step) : commented(`It is not run here, because ${why}.\n${code}`, mark)}\n`;
  }
}

export const SHELL_LANGUAGES = ["bash"];
export const NODE_LANGUAGES = ["node", "typescript"];

export async function* shellScript(document: Document): AsyncGenerator<string> {
  yield `#!/usr/bin/env bash
${commented(heading(document), "#")}

if [ "\${IN_SCRATCH_COPY-}" != "$0" ]; then
  export EXPORT_SCRIPT="$(cd "$(dirname "$0")" && pwd)/$(basename "$0")"
  exec python3 -I - bash ${hereDocument(setupOf(document))}
  exit 1
fi

# Each cell has a bash of its own, so that its \`exit\` or \`set -e\` ends only that cell.
export SHELL_STATE="$TMPDIR/.shell"
cell() {
  cat >"$TMPDIR/.cell"
  printf %s "\${1-}" | bash -c ${shellWord(shellCell)} bash "$TMPDIR/.cell"
}
`;
  yield* cellsOf(document, SHELL_LANGUAGES, "#", ({ code, run, restarts, mayFail }) => {
    const [opening, ...rest] = hereDocument(code).split("\n");
    const call = [
      "cell",
      ...(run.stdin ? [shellWord(run.stdin)] : []),
      opening,
      mayFail ? "|| true" : "|| exit",
    ];
    return [...(restarts.includes("bash") ? ['rm -f "$SHELL_STATE"'] : []), call.join(" "), ...rest].join(
      "\n",
    );
  });
}

/** It is neither a module nor CommonJS, so it runs whatever the nearest package.json says. */
export async function* nodeScript(document: Document, keepsTypes: boolean): AsyncGenerator<string> {
  yield `#!/usr/bin/env node
${commented(heading(document), "//")}

if (process.env.IN_SCRATCH_COPY !== process.argv[1]) {
  const setup = ${JSON.stringify(setupOf(document))};
  const { status, error } = process
    .getBuiltinModule("node:child_process")
    .spawnSync("python3", ["-I", "-", process.execPath, ...process.execArgv], {
      input: setup,
      stdio: ["pipe", "inherit", "inherit"],
      env: { ...process.env, EXPORT_SCRIPT: process.argv[1] },
    });
  if (error) console.error("This script needs python3, to make its scratch copy:", error.message);
  process.exit(status ?? 1);
}
globalThis.require ??= process.getBuiltinModule("node:module").createRequire(process.argv[1]);
// Standard input is a file, to which each cell's input is added once the rest has been read away.
const giveInput = (text) => {
  const { appendFileSync, readFileSync } = process.getBuiltinModule("node:fs");
  readFileSync(0);
  appendFileSync(process.env.EXPORT_INPUT, text);
};
// In the session, process.exit ended only its cell.
const endScript = process.exit.bind(process);
process.exit = (code) => {
  throw Object.assign(new Error(\`The cell exited with \${code ?? 0}.\`), { isQuiet: !code });
};

(async () => {
`;
  yield* cellsOf(document, NODE_LANGUAGES, "//", (step) => {
    const mayThrow = step.mayFail || /\bprocess\.exit\b/.test(step.code);
    const given = step.run.stdin ? `giveInput(${JSON.stringify(step.run.stdin)});\n` : "";
    const code = given + repeatable(step, keepsTypes).replace(/(?<!;)\s*$/, "\n;");
    return mayThrow
      ? `try {\n${code}\n} catch (error) {\n  if (!error?.isQuiet) console.error(error);\n}`
      : code;
  });
  yield `\n})().then(() => setTimeout(endScript, 1000).unref(), (error) => (console.error(error), endScript(1)));\n`;
}
