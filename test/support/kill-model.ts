import { hash } from "node:crypto";
import { expect } from "vitest";
import { OUR_PREFIX } from "../../src/infra/files/folder.ts";

export const CUT_OFF =
  /ended by SIGKILL|ended with its whole sandbox|processes ended (during|before) this run/;

/** What the project has at the start. Sessions overwrite the first two, and delete any. */
export const PROJECT_FILES = ["a.txt", "b.txt", "d.txt", "e.txt", "f.txt"];
/** Begins the name of the project's file that one client edits, as the person. No session changes it. */
export const PERSONS = "edited-by-";

/** What a session must hold, going only by what its client was told. */
export class SessionModel {
  /** By name: its language, and the id of the run that made it, where that was in this session. */
  variables = new Map();
  /** Variables that a result has named as skipped. They may come back with the same checkpoint. */
  skipped = new Set();
  /** By path: a hash, or null for the file of a run that was cut off, which may be in any state. */
  files = new Map(PROJECT_FILES.map((path) => [path, hash("sha1", path)]));
  /** By id: each run that was answered, here or in the snapshot that the session began as. */
  runs = new Map();
  snapshots = [];
  runCount = 0;

  constructor({ session_id, sandbox }, languages) {
    this.languages = languages;
    this.id = session_id;
    this.sandbox = sandbox;
  }

  wrote(path, content) {
    this.files.set(path, hash("sha1", content));
  }

  /** `persons` is the path and the content of the file that this session's client edits in the project. */
  ran(name, language, run, { code, gone, persons }) {
    this.runCount++;
    this.runs.set(run.run_id, { name, code, isOk: run.ok });
    const { lost_runs = [], skipped_variables = [] } = run.recovered ?? {};
    for (const [variable, { runId }] of this.variables)
      if (lost_runs.includes(runId)) this.variables.delete(variable);
    for (const variable of skipped_variables) this.skipped.add(variable.name);
    if (!run.ok) {
      expect(run.stderr, "only a kill makes a run fail").toMatch(CUT_OFF);
      this.files.set(name, null);
      if (this.files.has(gone)) this.files.set(gone, null);
      return;
    }
    const [variables, files] = JSON.parse(run.stdout);
    expect(this.unskipped(variables), `the variables of ${language}`).toEqual(this.namesIn(language));
    expect(this.settled(files), "the files").toEqual(this.settled(this.files));
    expect(files, "the person's file").toContainEqual([persons.path, hash("sha1", persons.content)]);
    this.files.delete(gone);
    this.variables.set(name, { language, runId: run.run_id });
    this.wrote(name, name);
  }

  saved({ snapshot_id, variables, note }) {
    const [files, runs] = [new Map(this.files), new Map(this.runs)];
    this.snapshots.push({ snapshot_id, variables: this.keptOf(variables, note), files, runs });
  }

  /** Call it when every language has just run. A kill since then may have lost runs that nobody was told of yet. */
  checkHistory({ runs, note }) {
    expect(note, "the history's note").toBeUndefined();
    const idsOf = (list) => list.map(({ run_id }) => run_id);
    expect(idsOf(runs).reverse(), "the history").toEqual([...this.runs.keys()]);
    for (const { run_id, code, verdict, fate } of runs) {
      const { name, isOk, ...known } = this.runs.get(run_id);
      expect(code, `the code of ${name}`).toBe(known.code);
      if (isOk && !fate) expect(verdict, `the verdict of ${name}`).toBe("OK");
      if (this.variables.has(name)) expect(fate, `the fate of ${name}`).not.toBe("undone");
      else if (isOk && this.skipped.size === 0) expect(fate, `the fate of ${name}`).toBeDefined();
    }
  }

  /** A notebook has the run of every variable that the session holds. */
  checkNotebook(text) {
    expect(() => JSON.parse(text), "the notebook is whole").not.toThrow();
    const code = JSON.parse(text)
      .cells.flatMap(({ source }) => source)
      .join("");
    const lacking = [...this.variables.keys()].filter((name) => !new RegExp(`\\b${name}\\b`).test(code));
    expect(lacking, "the runs that the notebook lacks").toEqual([]);
  }

  /** No kill may turn a copy into a change, or a missing copy into a deletion. */
  checkChanges({ changes }) {
    const expected = [...new Set([...PROJECT_FILES, ...this.files.keys()])].flatMap((path) => {
      if (!this.files.has(path)) return [[path, "deleted"]];
      if (!PROJECT_FILES.includes(path)) return [[path, "added"]];
      return this.files.get(path) === hash("sha1", path) ? [] : [[path, "modified"]];
    });
    const sure = (list) => Object.fromEntries(list.filter(([path]) => this.files.get(path) !== null));
    expect(sure(changes.map(({ path, kind }) => [path, kind])), "the changes").toEqual(sure(expected));
  }

  /** `before` is what the session held when it was rolled back. */
  undid(before, rolled, undone) {
    this.variables = before.variables;
    this.skipped = new Set([...before.skipped, ...undone.skipped_variables.map(({ name }) => name)]);
    this.restored({ variables: this.keptOf(undone.variables, rolled.note), files: before.files }, undone);
  }

  /** `files` are those from before the run of that name. */
  undidRun(name, files, undone) {
    this.variables.delete(name);
    for (const skipped of undone.skipped_variables) this.skipped.add(skipped.name);
    this.restored({ variables: this.keptOf(undone.variables, undone.note), files }, undone);
  }

  /** A snapshot may lack only the variables that its note accounts for. */
  keptOf(variables, note) {
    for (const language of this.languages) {
      const lacking = Number(
        new RegExp(`The ${language} worker .*?lack the last (\\d+) run`).exec(note)?.[1] ?? 0,
      );
      const missing = this.namesIn(language).filter((name) => !variables.includes(name));
      expect(
        missing.length,
        `the snapshot lacks ${missing} of ${language}, and its note is: ${note}`,
      ).toBeLessThanOrEqual(lacking);
    }
    expect([...this.variables.keys()]).toEqual(expect.arrayContaining(variables));
    return variables.map((name) => [name, { language: this.variables.get(name).language }]);
  }

  restored({ variables, files }, { skipped_variables }) {
    this.variables = new Map(variables);
    this.skipped = new Set(skipped_variables.map(({ name }) => name));
    this.files = new Map(files);
  }

  namesIn(language) {
    return this.unskipped(this.variables.keys()).filter(
      (name) => this.variables.get(name).language === language,
    );
  }

  unskipped(names) {
    return [...names].filter((name) => !this.skipped.has(name)).sort();
  }

  /** The draft of a write that was cut off stays until its session goes. */
  settled(files) {
    return Object.fromEntries(
      [...files].filter(
        ([path]) =>
          this.files.get(path) !== null && ![OUR_PREFIX, PERSONS].some((prefix) => path.startsWith(prefix)),
      ),
    );
  }
}
