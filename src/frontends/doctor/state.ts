/** Tries each language that keeps state, a save and restore, and the project view. */
import { existsSync, readFileSync } from "node:fs";
import { quote } from "../../core/text.ts";
import { type Check, check, type Finding, hasFailed, notChecked } from "./finding.ts";
import { failure, type Session, type Trial } from "./trial.ts";

const SHOWN = "42 tea kept";

/** Each `define` makes a function, a list and one more kind of value, from which `show` prints `SHOWN`. */
const CELLS = {
  python3: {
    define: "def twice(n): return 2 * n\nitems = ['tea']\ntable = {'state': 'kept'}",
    show: "print(twice(21), items[0], table['state'])",
    version: "import sys; print('Python', sys.version.split()[0])",
  },
  node: {
    define: "const twice = (n) => 2 * n, items = ['tea'], table = new Map([['state', 'kept']])",
    show: "console.log(twice(21), items[0], table.get('state'))",
    version: "console.log('Node', process.version)",
  },
  typescript: {
    define: "enum State { kept }; const half = (n: number) => n / 2, names: string[] = ['tea']",
    show: "console.log(half(84), names[0] as string, State[0])",
    version: "console.log('TypeScript')",
  },
  bash: {
    define: "twice() { echo $((2 * $1)); }; n=21; items=(tea); export STATE=kept",
    show: `echo "$(twice $n) $items $(printenv STATE)"`,
    version: 'echo "bash $BASH_VERSION"',
  },
};
type Language = keyof typeof CELLS;
const LANGUAGES = Object.keys(CELLS) as Language[];

// `node` and `python` name the checks of the programs themselves.
const NAMES = { python3: "run_python", node: "run_node", typescript: "run_typescript", bash: "run_bash" };
export const STATE_CHECKS = [...Object.values(NAMES), "restore", "view"];

const PROJECT_FILE = "project/notes.txt";
const REAL = "real";

export async function checkState(trial: Trial): Promise<Check[]> {
  trial.write(PROJECT_FILE, REAL);
  const session = await trial.call<Session>("session_start");
  const languages: Check[] = [];
  for (const language of LANGUAGES)
    languages.push(await check(NAMES[language], () => checkLanguage(trial, session, language)));
  const working = LANGUAGES.filter((_, index) => !hasFailed(languages[index] as Check));
  if (!working.includes("python3"))
    return [...languages, ...notChecked(["restore", "view"], "Python does not run.")];
  const view = await check("view", () => checkView(trial, session));
  return [...languages, await check("restore", () => checkRestore(trial, session, working)), view];
}

/** For `setup`, which should not keep the person waiting. */
export async function checkFirstRun(trial: Trial): Promise<Finding> {
  const session = await trial.call<Session>("session_start");
  return checkLanguage(trial, session, "python3");
}

async function checkLanguage(trial: Trial, session: Session, language: Language): Promise<Finding> {
  const { version, define } = CELLS[language];
  const title = await trial.print(session, `${version}\n${define}`, language);
  await requireVariables(trial, session, language);
  return { status: "ok", detail: `${title} keeps its variables from run to run.` };
}

async function requireVariables(trial: Trial, session: Session, language: Language): Promise<void> {
  const shown = await trial.print(session, CELLS[language].show, language);
  if (shown !== SHOWN) throw failure(`The variables print as ${quote(shown)}, and not as ${quote(SHOWN)}.`);
}

/** The snapshot is restored as a fork, whose workers can have the variables from nowhere else. */
async function checkRestore(trial: Trial, { session_id }: Session, languages: Language[]): Promise<Finding> {
  const { snapshot_id } = await trial.call("session_snapshot", { session_id });
  const fork = await trial.call<Session>("session_snapshot", { action: "restore", snapshot_id });
  const faults: string[] = [];
  for (const language of languages)
    await requireVariables(trial, fork, language).catch(({ message }) =>
      faults.push(`${language}: ${message}`),
    );
  if (faults.length > 0) throw failure(faults.join("\n"));
  const detail = `A snapshot brought back the variables of ${languages.join(", ")}.`;
  const untried = LANGUAGES.filter((language) => !languages.includes(language));
  return untried.length === 0
    ? { status: "ok", detail }
    : { status: "warn", detail: `${detail} Not checked: ${untried.join(", ")}.` };
}

async function checkView(trial: Trial, session: Session): Promise<Finding> {
  const expectText = async (wanted: string, what: string, code: string) => {
    const found = await trial.print(session, `from pathlib import Path\n${code}`);
    if (found !== wanted) throw failure(`${what} reads as ${quote(found)}, and not as ${quote(wanted)}.`);
  };
  const show = (name: string) => `print(Path('${name}').read_text())`;
  await expectText(REAL, "The project's file", show("notes.txt"));
  const write = "for name in ('notes.txt', 'new.txt'): Path(name).write_text('private')";
  await expectText("private", "A file that code wrote", `${write}\n${show("notes.txt")}`);
  if (readFileSync(trial.at(PROJECT_FILE), "utf8") !== REAL || existsSync(trial.at("project/new.txt")))
    throw failure("A write in the workdir changed the real project.");
  return {
    status: "ok",
    detail: "Code read a project's file and changed its own copy. The real one is as it was.",
  };
}
