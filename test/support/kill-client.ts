import { renameSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect } from "vitest";
import { CODE_OF_RUN } from "./kill-code.ts";
import { Dice } from "./kill-dice.ts";
import { PERSONS, PROJECT_FILES, SessionModel } from "./kill-model.ts";
import { isFinal, persistently } from "./retries.ts";
import { rollingBack } from "./snapshots.ts";

const MOST_ATTEMPTS = 30;
const WORTH_RETRYING = ["worker_failure", "timeout"];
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
  startAfresh: 1,
};
const ACTIONS = Object.entries(WEIGHTS).flatMap(([action, weight]) => Array(weight).fill(action));

/** A client with a server of its own. It repeats each call, with the same key, until it has an answer. */
export class CarefulClient {
  acknowledgedRuns = [];
  /** The prompts, by id. */
  handoffs = new Map();
  restoredSnapshots = 0;
  undoneRuns = 0;
  /** The calls and their results, for the report of a failure. */
  history = [];
  named = 0;

  constructor(name, firstMix, { world, killer, seed, evidence }) {
    Object.assign(this, {
      name,
      nextMix: firstMix,
      world,
      killer,
      evidence,
      dice: new Dice(`${seed} ${name}`),
    });
  }

  async work() {
    try {
      this.editProject();
      await this.newChat();
      await this.start();
      while (!this.killer.isDone)
        await this[this.session.runCount < RUNS_PER_SESSION ? this.dice.pick(ACTIONS) : "startAfresh"]();
      await this.stop();
    } catch (error) {
      this.killer.wanted = 0;
      console.error(`The last calls of ${this.name}:\n${this.history.slice(-12).join("\n")}`);
      throw error;
    }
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
    this.session.checkChanges(await this.call("look", "session_changes", { session_id: this.session.id }));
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
    this.undoneRuns++;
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

  async fork() {
    const snapshot = this.dice.pick(this.session.snapshots);
    if (!snapshot) return;
    const input = { action: "restore", snapshot_id: snapshot.snapshot_id, idempotency_key: this.newName() };
    const forked = await this.call("fork", "session_snapshot", input);
    await this.stop();
    this.session = new SessionModel(forked, this.session.languages);
    this.session.runs = new Map(snapshot.runs);
    this.session.restored(snapshot, forked);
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
      this.restoredSnapshots++;
    }
    await this.change("stop", "session_stop", {});
  }

  async newChat() {
    this.conversationId = undefined;
    this.conversationId = (await this.call("look", "get_ai_session_status")).ai_session_id;
  }

  change(activity, tool, input) {
    return this.call(activity, tool, {
      ...input,
      session_id: this.session.id,
      idempotency_key: this.newName(),
    });
  }

  async call(activity, tool, input = {}) {
    this.isRetrying = false;
    return persistently(MOST_ATTEMPTS, async () => {
      this.agent ??= await this.world.agent();
      const { agent, conversationId: conversation_id } = this;
      const ask = () => agent.call(tool, { ...input, conversation_id });
      const result = await (activity === "look" ? ask() : this.killer.during(activity, this, ask)).catch(
        (error) => {
          if (this.agent === agent) throw error;
        },
      );
      this.history.push(`${activity} ${input.idempotency_key}: ${JSON.stringify(result) ?? "no answer"}`);
      this.isRetrying = true;
      return isFinal(result, WORTH_RETRYING) && result;
    });
  }

  newName() {
    return `${this.name}_${++this.named}`;
  }
}

function idsOf(snapshots) {
  return snapshots.map(({ snapshot_id }) => snapshot_id).sort();
}
