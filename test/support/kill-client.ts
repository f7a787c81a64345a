import { existsSync, mkdirSync, readdirSync, readFileSync, renameSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect } from "vitest";
import { OUR_PREFIX } from "../../src/infra/files/folder.ts";
import { CarefulCaller, MOST_ATTEMPTS } from "./kill-caller.ts";
import { CODE_OF_RUN } from "./kill-code.ts";
import { PERSONS, PROJECT_FILES, SessionModel } from "./kill-model.ts";
import { persistently } from "./retries.ts";
import { rollingBack } from "./snapshots.ts";

// `recovered` names only the last 20 lost runs.
const RUNS_PER_SESSION = 12;
const CHECKPOINT_BEGINS_MS = 500;
const QUIET_SECOND_MS = 1050;
const LANGUAGES = Object.keys(CODE_OF_RUN);
/** A client's sessions take these in turn. */
const MIXES = [LANGUAGES, ...LANGUAGES.map((language) => [language])];
const WEIGHTS = {
  run: 8,
  write: 3,
  editProject: 2,
  save: 2,
  rollBack: 1,
  undo: 1,
  undoRun: 2,
  rest: 1,
  handOff: 1,
  fork: 1,
  exportToWorkdir: 1,
  exportNotebook: 1,
  exportArchive: 1,
  startAfresh: 1,
};
const ACTIONS = Object.entries(WEIGHTS).flatMap(([action, weight]) => Array(weight).fill(action));

/** Works in three languages on the project that all such clients share, and never applies. */
export class CarefulClient extends CarefulCaller {
  acknowledgedRuns = [];
  /** The prompts, by id. */
  handoffs = new Map();

  constructor(name, firstMix, shared) {
    super(name, shared, shared.world.project);
    Object.assign(this, { nextMix: firstMix, evidence: shared.evidence });
    this.editProject();
  }

  act() {
    return this[this.session.runCount < RUNS_PER_SESSION ? this.dice.pick(ACTIONS) : "startAfresh"]();
  }

  async run(language = this.dice.pick(this.session.languages)) {
    const name = this.newName();
    const gone = this.dice.below(4) === 0 ? this.dice.pick(PROJECT_FILES) : "absent";
    const code = CODE_OF_RUN[language](name, this.evidence, gone);
    const run = await this.change(`run ${language}`, "execute_code", { code, language });
    this.session.ran(name, language, run, { code, gone, persons: this.persons });
    if (run.ok) this.acknowledgedRuns.push(name);
    return run.ok;
  }

  async runEach() {
    for (const language of this.session.languages)
      await persistently(MOST_ATTEMPTS, () => this.run(language));
    const input = { session_id: this.session.id, page_size: 200 };
    this.session.checkHistory(await this.call("read the history", "session_history", input));
    this.checkProject();
    this.session.checkChanges(await this.call("look", "session_changes", { session_id: this.session.id }));
  }

  /** Only the person has changed the real project. */
  checkProject() {
    const names = readdirSync(this.project).filter((name) => !name.startsWith(PERSONS));
    const read = (name) => readFileSync(join(this.project, name), "utf8");
    expect([names, names.map(read)], "the real project").toEqual([PROJECT_FILES, PROJECT_FILES]);
    expect(read(this.persons.path), "the person's real file").toBe(this.persons.content);
  }

  /** Replaces a file of the real project, as an editor does. Every client's next run brings it in. */
  editProject() {
    const [path, content] = [PERSONS + this.name, this.newName().repeat(2 ** this.dice.below(15))];
    renameSync(this.world.write(path, content), join(this.world.project, path));
    this.persons = { path, content };
  }

  async write() {
    const path = this.dice.pick(["a.txt", "b.txt", "c.txt"]);
    const content = this.newName().repeat(2 ** this.dice.below(17));
    await this.change("write", "session_write_file", { path, content });
    this.session.wrote(path, content);
  }

  async save() {
    this.session.saved(await this.change("save", "session_snapshot", {}));
  }

  async rollBack(snapshot = this.dice.pick(this.session.snapshots)) {
    if (!snapshot) return;
    const restored = await this.change("roll back", "session_snapshot", rollingBack(snapshot));
    this.session.restored(snapshot, restored);
    return restored;
  }

  /** The files come back as they were, whatever was killed on the way. A kill may cost variables, which is said. */
  async undo() {
    const { files, variables, skipped } = this.session;
    const rolled = await this.rollBack();
    if (!rolled) return;
    const undo = rollingBack({ snapshot_id: rolled.undo_snapshot_id });
    this.session.undid(
      { files, variables, skipped },
      rolled,
      await this.change("undo", "session_snapshot", undo),
    );
  }

  /** A kill may cost a run its undo point. If the history says that it has one, the undo must be exact. */
  async undoRun() {
    await this.killer.during("take an undo point", this, () => sleep(QUIET_SECOND_MS));
    const files = new Map(this.session.files);
    await this.run();
    const [before_run, { name }] = [...this.session.runs].at(-1);
    const query = { session_id: this.session.id, run_id: before_run };
    if (!(await this.call("look", "session_history", query)).runs[0].undoable) return;
    const input = { action: "restore", before_run, replace: true };
    this.session.undidRun(name, files, await this.change("undo a run", "session_snapshot", input));
    this.count("undone runs");
  }

  /** Long enough for a checkpoint, and a kill may fall in it. */
  async rest() {
    await sleep(CHECKPOINT_BEGINS_MS);
    await this.killer.during("rest", this, () => sleep(300));
  }

  async handOff() {
    const { ai_session_id, action_id, task_count } = await this.call("look", "get_ai_session_status");
    const handoff_prompt = `Carry on from ${this.newName()}.`;
    const input = { ai_session_id, action_id, task_count, handoff_prompt };
    const { handoff_id } = await this.call("hand off", "session_handoff", input);
    this.handoffs.set(handoff_id, handoff_prompt);
    await this.newChat();
    const resumed = await this.call("resume", "session_resume", {
      handoff_id,
      idempotency_key: this.newName(),
    });
    expect(resumed).toMatchObject({ handoff_prompt, sessions: [{ session_id: this.session.id }] });
  }

  async fork(snapshot = this.dice.pick(this.session.snapshots)) {
    if (!snapshot) return;
    const input = { action: "restore", snapshot_id: snapshot.snapshot_id, idempotency_key: this.newName() };
    const forked = await this.call("fork", "session_snapshot", input);
    await this.stop();
    this.session = new SessionModel(forked, this.session.languages);
    this.session.runs = new Map(snapshot.runs);
    this.session.restored(snapshot, forked);
  }

  async exportToWorkdir() {
    if (this.session.variables.size === 0) return;
    const path = `${this.newName()}.ipynb`;
    const file = join(this.world.home, "sessions", this.session.id, "work", path);
    const check = () => existsSync(file) && this.session.checkNotebook(readFileSync(file, "utf8"));
    const input = { session_id: this.session.id, path, overwrite: true };
    await this.call("export to the workdir", "session_export", input, check);
    this.session.wrote(path, readFileSync(file));
    this.count("notebooks");
  }

  async exportNotebook() {
    if (this.session.variables.size === 0) return;
    const file = await this.exportTo("export a notebook", "out.ipynb", "notebook", "export", this.session.id);
    this.session.checkNotebook(readFileSync(file, "utf8"));
    this.count("notebooks");
  }

  /** The client goes on in a fork of what the archive holds, so the model checks all of it. */
  async exportArchive() {
    if (this.session.snapshots.length === 0) await this.save();
    const snapshot = this.dice.pick(this.session.snapshots);
    const file = await this.exportTo("export an archive", "out.tar", "export", snapshot.snapshot_id);
    const { snapshot_id, error } = await this.world.json("import", file);
    expect(error, "the archive's import").toBeUndefined();
    await this.fork({ ...snapshot, snapshot_id });
    await this.runEach();
    const input = { action: "delete", snapshot_id, idempotency_key: this.newName() };
    await this.call("look", "session_snapshot", input);
    this.count("archives");
  }

  /** Stops at the first attempt that is acknowledged or leaves a file of that name, which must then be whole. */
  async exportTo(activity, name, ...args) {
    const folder = join(this.world.root, "exports", this.newName());
    mkdirSync(folder, { recursive: true });
    const file = join(folder, name);
    await persistently(
      MOST_ATTEMPTS,
      async () => (await this.command(activity, ...args, file)) || existsSync(file),
    );
    const isDraft = (one) => one.startsWith(OUR_PREFIX) || one.endsWith(".draft");
    expect(
      readdirSync(folder).filter((one) => !isDraft(one)),
      "what the export left",
    ).toEqual([name]);
    return file;
  }

  async startAfresh() {
    await this.stop();
    await this.start();
  }

  async start() {
    const languages = MIXES[this.nextMix++ % MIXES.length];
    const input = { language: languages[0], idempotency_key: this.newName() };
    this.session = new SessionModel(await this.call("start", "session_start", input), languages);
  }

  /** First checks the session as it is, and then each of its snapshots. */
  async stop() {
    await this.runEach();
    const { id: session_id, snapshots } = this.session;
    const listed = await this.call("look", "session_snapshot", {
      action: "list",
      session_id,
      page_size: 200,
    });
    expect(idsOf(listed.snapshots), "the listed snapshots").toEqual(idsOf(snapshots));
    for (const snapshot of snapshots) {
      await persistently(MOST_ATTEMPTS, async () => {
        await this.rollBack(snapshot);
        await this.runEach();
        return this.session.skipped.size === 0;
      });
      this.count("snapshots");
    }
    await this.change("stop", "session_stop", {});
  }
}

function idsOf(snapshots) {
  return snapshots.map(({ snapshot_id }) => snapshot_id).sort();
}
