/** Random edits on both sides, with crashes and swaps, against a model of what a view should hold. */
import {
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  realpathSync,
  renameSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { SessionFolder } from "../src/runtime/files/session-folder.ts";
import { ProjectScan } from "../src/runtime/project/project-scan.ts";
import { DiskMeter } from "../src/runtime/supervisor/disk-meter.ts";
import { Departures } from "../src/runtime/view/departures.ts";
import { Ledger } from "../src/runtime/view/ledger.ts";
import { listChanges } from "../src/runtime/view/list-changes.ts";
import { markSwapped } from "../src/runtime/view/stored-view.ts";
import { View } from "../src/runtime/view/view.ts";
import { Dice } from "./support/kill-dice.ts";

const FOLDERS = ["a", "b", "a/c", "b/c"];
const PATHS = ["", ...FOLDERS].flatMap((folder) => ["x", "y"].map((name) => join(folder, name)));
const SEEDS = Number(process.env.SESSIONWELL_TEST_VIEW_SEEDS ?? 5);

function filesIn(root: string): Record<string, string> {
  const paths = readdirSync(root, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile());
  const pairs = paths.map(({ parentPath, name }) => join(parentPath, name));
  return Object.fromEntries(pairs.map((path) => [path.slice(root.length + 1), readFileSync(path, "utf8")]));
}

test.each(Array.from({ length: SEEDS }, (_, index) => index + 1))(
  "a view agrees with its model, seed %i",
  async (seed) => {
    const dice = new Dice(seed);
    const roll = (sides: number) => dice.below(sides);
    const pick = (items) => dice.pick(items);
    const root = realpathSync(mkdtempSync(join(tmpdir(), "sw-unit-")));
    const project = join(root, "project");
    const folder = new SessionFolder(join(root, "home/sessions/one"));
    for (const path of [project, folder.workdir, folder.temp]) mkdirSync(path, { recursive: true });
    const edit = (side: string) => {
      const [kind, path] = [roll(10), join(side, pick(PATHS))];
      const [from, to] = [join(side, pick(FOLDERS.slice(0, 2))), join(side, pick(FOLDERS.slice(0, 2)))];
      if (kind < 6) {
        mkdirSync(dirname(path), { recursive: true });
        writeFileSync(path, String(roll(4)));
      } else if (kind < 8) rmSync(path, { force: true });
      else if (kind < 9) rmSync(join(side, pick(FOLDERS)), { recursive: true, force: true });
      else if (existsSync(from) && !existsSync(to)) renameSync(from, to);
    };
    let running: { view: View; disk: DiskMeter; scan: ProjectScan };
    const end = () => {
      running.scan.close();
      running.disk.watchers.workdir?.close();
      running.disk.watchers.temp.close();
      clearTimeout(running.view.timer);
    };
    const start = () => {
      const [scan, disk] = [new ProjectScan(project, []), new DiskMeter(folder, { bytes: 2 ** 30 })];
      const view = new View({ userHome: root, privateFolders: [] }, folder, scan, disk, () => ({
        read: [],
        write: [],
      }));
      disk.shown = view;
      disk.watch(() => {});
      running = { view, disk, scan };
    };
    onTestFinished(() => {
      end();
      rmSync(root, { recursive: true });
    });
    /** Makes one of the next steps of `work` fail, and starts afresh from the disk. */
    const crashIn = async (work: () => Promise<unknown>) => {
      const [owner, method] = pick([
        [Ledger, "set"],
        [Ledger, "delete"],
        [Ledger, "save"],
        [Departures, "save"],
      ]);
      const original = owner.prototype[method];
      let left = roll(3);
      const spy = vi.spyOn(owner.prototype, method).mockImplementation(function (...args) {
        if (left-- <= 0) throw new Error("crash");
        return original.apply(this, args);
      });
      await work().catch((error) => expect(error.message).toBe("crash"));
      spy.mockRestore();
      end();
      start();
    };

    for (let count = 0; count < 12; count++) edit(project);
    start();
    const base: Record<string, string | undefined> = {};
    let held: Record<string, string | undefined> = {};
    const sync = async () => {
      await running.view.sync();
      const theirs = filesIn(project);
      for (const path of PATHS)
        if (held[path] === base[path] || held[path] === theirs[path]) held[path] = base[path] = theirs[path];
    };
    for (let round = 0; round < 25; round++) {
      if (roll(4) === 0) await crashIn(() => running.view.sync());
      await sync();
      expect(filesIn(folder.workdir), `round ${round}`).toEqual(held);

      for (let count = roll(4); count > 0; count--) edit(folder.workdir);
      held = filesIn(folder.workdir);
      running.view.noteRun();
      await running.disk.catchUp();
      if (roll(5) === 0) await crashIn(() => running.view.takeChanged());
      await running.view.takeChanged();
      const expected = PATHS.filter((path) => held[path] !== base[path]).sort();
      const changes = await listChanges(folder, project);
      expect(
        changes.map(({ path, now }) => [path, now && String(now.read())]),
        `round ${round}`,
      ).toEqual(expected.map((path) => [path, held[path]]));
      // A base is unknown only if the project had moved on before the session changed the file again.
      for (const change of changes)
        if (change.base !== "unknown")
          expect(change.base && String(change.base.read())).toBe(base[change.path]);

      if (roll(6) === 0) {
        // As a restore does: the copies go, and on another machine the ledger too.
        await sync();
        await running.view.settle();
        end();
        for (const path of PATHS) if (running.view.shownAt(path)) rmSync(join(folder.workdir, path));
        if (roll(2) === 0) rmSync(folder.ledger);
        markSwapped(folder);
        start();
      }
      for (let count = roll(4); count > 0; count--) edit(project);
    }
  },
);
