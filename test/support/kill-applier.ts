import { readFileSync, renameSync } from "node:fs";
import { basename, join, relative } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { expect } from "vitest";
import { OUR_PREFIX } from "../../src/infra/files/folder.ts";
import { filesUnder } from "./folders.ts";
import { CarefulCaller, MOST_ATTEMPTS } from "./kill-caller.ts";
import { CUT_OFF } from "./kill-model.ts";
import { persistently } from "./retries.ts";

/** The session edits a file's top line, and the person its bottom line, so an apply merges them. */
const SHARED = ["one.txt", "two.txt", "src/three.txt", "src/four.txt"];
/** Only the session edits these, and it also deletes and adds them. */
const PASSING = ["five.txt", "src/six.txt", "new/seven.txt", "new/deep/eight.txt"];
const MIDDLE = "middle\n".repeat(50);
const NO_BOTTOM = "bottom";
const UNTOLD = "could not be told";

const textOf = ({ top, bottom }) => `${top}\n${MIDDLE}${bottom}\n`;
const textsOf = (files) => Object.fromEntries([...files].map(([path, lines]) => [path, textOf(lines)]));

const READ_TOPS = `
import json, pathlib
print(json.dumps({str(path): path.read_text().split()[0] for path in pathlib.Path().rglob("*.txt")}))`;

/** It can be run again after a kill at any point. A top of "" deletes the file. */
const editing = (tops) => `
import os, pathlib
for name, top in ${JSON.stringify(tops)}.items():
    path = pathlib.Path(name)
    if not top:
        path.unlink(missing_ok=True)
        continue
    path.parent.mkdir(parents=True, exist_ok=True)
    rest = path.read_text().split("\\n", 1)[1] if path.exists() else ${JSON.stringify(`${MIDDLE}${NO_BOTTOM}\n`)}
    pathlib.Path("draft").write_text(top + "\\n" + rest)
    os.replace("draft", path)`;

/** An agent and a person on a project of their own. The person edits it, applies, and takes applies back. */
export class ApplyingClient extends CarefulCaller {
  /** What the real project must hold: each file's top and bottom lines, by path. */
  real = new Map();

  constructor(name, shared) {
    super(name, shared, join(shared.world.root, `project-${name}`));
    for (const path of SHARED) this.editProject(path);
  }

  async act() {
    await this.edit();
    this.editProject(this.dice.pick(SHARED));
    const before = this.real;
    const applied = [...this.tops].map(([path, top]) => [
      path,
      { top, bottom: before.get(path)?.bottom ?? NO_BOTTOM },
    ]);
    const result = await this.move("apply", new Map(applied), "apply", this.session.id, "--yes");
    if (result?.apply_id && this.dice.below(2) === 0)
      await this.move("take an apply back", before, "apply", "--undo", result.apply_id);
  }

  editProject(path) {
    const lines = { top: this.real.get(path)?.top ?? "top", bottom: this.newName() };
    const file = join(this.project, path);
    if (this.real.has(path)) renameSync(this.world.write(this.newName(), textOf(lines)), file);
    else this.world.write(relative(this.world.root, file), textOf(lines));
    this.real.set(path, lines);
  }

  async edit() {
    const tops = { [this.dice.pick(SHARED)]: this.newName() };
    for (const path of [...SHARED, ...PASSING].filter(() => this.dice.below(3) > 0))
      tops[path] = PASSING.includes(path) && this.dice.below(2) === 0 ? "" : this.newName();
    await this.run(editing(tops));
    for (const [path, top] of Object.entries(tops))
      if (top) this.tops.set(path, top);
      else this.tops.delete(path);
  }

  /** Runs a command that makes the project `wanted`, wholly or not at all. Either way the session keeps its work. */
  async move(activity, wanted, ...args) {
    expect(this.readProject(), "the project, which only an apply changes").toEqual(textsOf(this.real));
    const result = await this.command(activity, ...args);
    const said = [result?.note];
    if (result) {
      expect(result.ok, JSON.stringify(result)).not.toBe(false);
      this.count(`acknowledged: ${activity}`);
    } else said.push(await this.mend(activity, [this.real, wanted].map(textsOf)));
    const isMoved = result || isDeepStrictEqual(this.readProject(), textsOf(wanted));
    if (isMoved) this.real = wanted;
    expect(this.readProject(), `the project after "${activity}"`).toEqual(textsOf(this.real));
    const isUntold = said.join().includes(UNTOLD);
    if (!isUntold) await this.checkView();
    // The session may not know of a whole apply that was cut off, and its next edit of a merged file would conflict.
    if (!isUntold && (result || !isMoved)) return result;
    await this.stop();
    await this.start();
  }

  /** Gives what the next command said. `sides` are the project's texts before and after. */
  async mend(activity, sides) {
    const found = this.readProject({ withDrafts: false });
    for (const path of [...SHARED, ...PASSING])
      expect(
        sides.map((side) => side[path]),
        `${path}, after a kill`,
      ).toContain(found[path]);
    const isHalfway = () => !sides.some((side) => isDeepStrictEqual(this.readProject(), side));
    this.count(`${isHalfway() ? "cut halfway" : "cut before or after"}: ${activity}`);
    // The agent knows of no crash, and goes on.
    if (this.dice.below(3) > 0) await this.run("pass");
    return persistently(MOST_ATTEMPTS, async () => {
      const mustSay = isHalfway();
      const result = await this.command("mend an apply", "diff", this.session.id);
      if (result && mustSay) expect(result.stderr).toContain("was cut off, and has been taken back");
      return result && `${result.stderr}\n`;
    });
  }

  async checkView() {
    const tops = JSON.parse((await this.run(READ_TOPS)).stdout);
    expect(tops, "the session's files").toEqual(Object.fromEntries(this.tops));
    const { changes } = await this.call("look", "session_changes", { session_id: this.session.id });
    const own = [...SHARED, ...PASSING].filter((path) => this.tops.get(path) !== this.real.get(path)?.top);
    expect(
      changes.map(({ path }) => path),
      "the session's changes",
    ).toEqual(expect.arrayContaining(own));
  }

  readProject({ withDrafts = true } = {}) {
    const files = filesUnder(this.project).filter(
      (file) => withDrafts || !basename(file).startsWith(OUR_PREFIX),
    );
    return Object.fromEntries(
      files.map((file) => [relative(this.project, file), readFileSync(file, "utf8")]),
    );
  }

  /** Its runs are spared, so that its share of the kills falls on the applies. */
  async run(code) {
    const run = await this.change("look", "execute_code", { code });
    if (run.ok) return run;
    expect(run.stderr, "only a kill makes a run fail").toMatch(CUT_OFF);
    return this.run(code);
  }

  async start() {
    const { session_id, sandbox } = await this.call("start", "session_start", {
      idempotency_key: this.newName(),
    });
    this.session = { id: session_id, sandbox };
    /** What the session must hold: each file's top line, by path. */
    this.tops = new Map([...this.real].map(([path, { top }]) => [path, top]));
  }

  stop() {
    return this.change("stop", "session_stop", {});
  }
}
