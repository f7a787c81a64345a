import { execFileSync } from "node:child_process";
import { statSync } from "node:fs";
import { join, relative } from "node:path";
import { expect } from "vitest";
import { removeTree } from "../../src/infra/files/trees.ts";
import { Session } from "./agent.ts";
import { Chat, PROMPT } from "./chats.ts";
import { HARMS } from "./damage.ts";
import { filesUnder } from "./folders.ts";
import { rollingBack, snapshot } from "./snapshots.ts";

export const GRANTED = { SESSIONWELL_ALLOW_ENV: "DB_PASS", DB_PASS: "plum-otter-4471-quay" };
const RULE = "Never push to main.";
const PIXEL =
  "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";
/** For each language: what gives it a version's state, and what prints that version if the state is whole. */
const CELLS = {
  python3: [
    (version) =>
      `data = bytes([${version}]) * 300_000; open('large', 'wb').write(data[1:]); open('small', 'wb').write(data[:999])`,
    "print(*{*data, *open('large', 'rb').read(), *open('small', 'rb').read()}, len(data))",
  ],
  node: [
    (version) => `var data = new Uint8Array(300000).fill(${version})`,
    "console.log(...new Set(data), data.length)",
  ],
  bash: [
    (version) => `data=$(yes ${version} | head -n 3000)`,
    'echo $(uniq <<<"$data") $(wc -l <<<"$data")00',
  ],
};
const PRINTING = `import base64, os
password = os.environ["DB_PASS"]
class Pixel:
    def _repr_png_(self): return base64.b64decode("${PIXEL}")
print("printed\\n" * 500)
Pixel()`;
/** The code's own files, which it may change at will, and Python's own cache of the runtime. */
const NOT_OURS = /^sessions\/\w+\/(work|tmp)\/|__pycache__/;

/** The list of runs, and one run with its outputs. */
function historiesOf(session, { run_id }) {
  return Promise.all([{ page_size: 200 }, { run_id }].map((input) => session.call("session_history", input)));
}

/** A run whose undo point is lost is rightly no longer undoable. */
const factsOf = ({ runs }) => JSON.stringify(runs?.map(({ undoable, ...run }) => run));

/** A home with every kind of stored file, left by killing every process. Each trial damages one file of a copy. */
export class DamageTrials {
  static async prepare(world) {
    const agent = await world.agent();
    const chat = new Chat(agent);
    const session = await chat.start();
    const become = async (version) => {
      const runs = [];
      for (const [language, [code]] of Object.entries(CELLS))
        runs.push(await session.run(code(version), { language }));
      return runs[0].run_id;
    };
    await become(1);
    const saved = await snapshot(session);
    await become(2);
    const { undo_snapshot_id } = await snapshot(session, rollingBack(saved));
    const undoable = await become(3);
    const printed = await session.run(PRINTING);
    const handoff = await chat.handOff({ rules: [RULE] });
    expect([printed.ok, handoff.ok]).toEqual([true, true]);
    const history = await historiesOf(session, printed);
    await agent.client.close();
    await world.reboot();
    execFileSync("cp", ["-a", world.home, `${world.home}-whole`]);
    const snapshotIds = [saved.snapshot_id, undo_snapshot_id];
    return Object.assign(new DamageTrials(), {
      world,
      started: session.started,
      snapshotIds,
      undoable,
      printed,
      history,
      handoff,
    });
  }

  /** The files by kind, as paths in the home. They are found by looking, so that a new kind cannot be forgotten. */
  kinds() {
    const whole = `${this.world.home}-whole`;
    const kinds = new Map();
    for (const path of filesUnder(whole)
      .map((file) => relative(whole, file))
      .sort()) {
      if (NOT_OURS.test(path)) continue;
      const kind = path
        .replace(/^runtime\/\w+\/(?!supervisor\/cache).*/, "runtime")
        .replace(/[0-9a-f-]{36,}|[0-9a-z]{16,}|(?<=[-.])\d+/g, "*");
      kinds.set(kind, [...(kinds.get(kind) ?? []), path]);
    }
    return kinds;
  }

  /** Gives whether any answer named the damage. */
  async run(path, harm, dice) {
    const { world } = this;
    await removeTree(world.home);
    execFileSync("cp", ["-a", `${world.home}-whole`, world.home]);
    const file = join(world.home, path);
    const [where, bit] = [dice.fraction(), dice.below(8)];
    if (harm === "missing" || statSync(file).size > 0) HARMS[harm](file, where, bit);
    // This server lacks the granted value, so only what is stored can mask it.
    const agent = await world.agent({ DB_PASS: "" });
    const named = [];
    /** Every answer is the right one, or says "damaged". */
    const judge = (result, isRight) => {
      const answer = JSON.stringify(result);
      const context = `${path} ${harm} at ${where}, bit ${bit}: ${answer}`;
      // A database that SQLite cannot open stops the whole server, which is what `internal` is for.
      if (path !== "sessionwell.db") expect.soft(result.code, context).not.toBe("internal");
      if (!isRight) expect.soft(answer, context).toContain("damaged");
      named.push(answer.includes("damaged"));
      return isRight;
    };
    await this.readEverything(agent, judge);
    await agent.client.close();
    await world.reboot();
    return named.includes(true);
  }

  async readEverything(agent, judge) {
    const readState = async (session, version) => {
      for (const [language, [, code]] of Object.entries(CELLS)) {
        const run = await session.run(code, { language });
        // Naming the damage is no excuse for giving wrong data with it.
        if (!judge(run, run.stdout === `${version} 300000\n`))
          expect.soft(run.stdout ?? "").not.toMatch(/^\d+ /);
      }
    };
    const { printed, handoff, snapshotIds } = this;
    const read = await agent.call("run_inspect", { run_id: printed.run_id });
    const essence = ({ verdict, exit_code, stdout, result, images }) =>
      JSON.stringify([verdict, exit_code, stdout, result, images]);
    judge(read, essence(read) === essence(printed));
    for (const [index, page] of (await historiesOf(new Session(agent, this.started), printed)).entries())
      judge(page, factsOf(page) === factsOf(this.history[index]));
    await readState(new Session(agent, this.started), 3);
    const told = await new Session(agent, this.started).run("password");
    expect.soft(JSON.stringify(told)).not.toContain(GRANTED.DB_PASS);
    const listed = await agent.call("session_snapshot", { action: "list" });
    judge(listed, listed.snapshots?.map(({ snapshot_id }) => snapshot_id).join() === snapshotIds[0]);
    for (const [index, snapshot_id] of snapshotIds.entries()) {
      const forked = await agent.call("session_snapshot", { action: "restore", snapshot_id });
      if (judge(forked, forked.ok)) await readState(new Session(agent, forked), index + 1);
    }
    const undone = await agent.call("session_snapshot", { action: "restore", before_run: this.undoable });
    judge(undone, undone.ok || undone.code === "not_found");
    if (undone.ok) await readState(new Session(agent, undone), 1);
    const resumed = await new Chat(agent).resume(handoff, { preview: true });
    judge(resumed, resumed.handoff_prompt === PROMPT && String(resumed.rules) === RULE);
  }
}
