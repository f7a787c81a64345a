import fc from "fast-check";
import { expect, test } from "vitest";
import { scratchFolder } from "../../../test/support/folders.ts";
import { OK, read, runOf } from "../../../test/support/histories.ts";
import { MB } from "../../core/text.ts";
import { KEPT_TEXT_BYTES, outputLogsIn } from "../output/output-logs.ts";
import { OutputStore } from "../output/output-store.ts";
import { HistoryWriter } from "./history-writer.ts";
import { prepareRollBack } from "./saved-history.ts";

test("whenever the disk fills up, every run is written once there is room", async () => {
  const property = fc.asyncProperty(
    fc.array(fc.boolean(), { size: "max", maxLength: 40 }),
    async (failures) => {
      const folder = scratchFolder();
      const writer = new HistoryWriter(folder, (write) => {
        if (failures.shift()) throw Object.assign(new Error("full"), { code: "ENOSPC" });
        return write();
      });
      const runs = [1, 2, 3, 4].map((number) => runOf(number));
      for (const run of runs) {
        writer.change(() => writer.add(run));
        writer.change(() => writer.end(run.id, OK));
      }
      writer.change(() => writer.mark([1, 2], "undone"));
      failures.length = 0;
      const page = await read(folder, writer.places);
      expect(page.runs.map(({ number, verdict, fate }) => `${number} ${verdict} ${fate}`)).toEqual([
        "4 OK undefined",
        "3 OK undone",
        "2 OK undone",
        "1 OK undefined",
      ]);
      expect(page).toEqual(await read(folder, undefined));
    },
  );
  await fc.assert(property, { seed: 1, numRuns: 60 });
});

test("any run is found by its id among thousands, and long code spans the log's files", async () => {
  const folder = scratchFolder();
  const writer = new HistoryWriter(folder);
  const long = runOf(1, "é".repeat(3 * MB));
  writer.add(long, OK);
  for (let number = 2; number <= 5000; number++) writer.add(runOf(number), OK);
  for (const run of [long, ...[2, 2048, 2952, 2953, 5000].map((number) => runOf(number))]) {
    const { runs } = await read(folder, writer.places, { runId: run.id });
    expect(runs.map(({ code }) => code === run.code)).toEqual([true]);
  }
  expect(new HistoryWriter(folder).index.count).toBe(5000);
});

test("the oldest outputs go, and their code stays", async () => {
  const folder = scratchFolder();
  const writer = new HistoryWriter(folder);
  const print = (number, size) => {
    const output = new OutputStore(folder, MB);
    output.resume({ text: size, rich: 0 });
    output.receive("stdout", Buffer.from(`printed by ${number}\n`));
    writer.add(runOf(number), { ...OK, ...output.take() });
  };
  print(1, 0);
  print(2, KEPT_TEXT_BYTES + 1);
  const { runs } = await read(folder, writer.places);
  expect(runs).toMatchObject([
    { outputs: [{ text: "printed by 2\n" }], outputs_dropped: undefined },
    { code: "run 1", outputs: [], outputs_dropped: true },
  ]);
});

test("a run that is queued during a roll-back comes after the runs that the snapshot brings", async () => {
  const [folder, saved] = [scratchFolder(), scratchFolder()];
  new HistoryWriter(saved).add(runOf(7, "brought"), OK);
  const writer = new HistoryWriter(folder);
  writer.add(runOf(1, "own"), OK);
  writer.add(runOf(2, "queued"));
  const story = async () =>
    (await read(folder, writer.places)).runs
      .reverse()
      .map(({ code, fate, verdict }) => [code, fate ?? verdict]);
  const markings = prepareRollBack(writer, outputLogsIn(folder), saved, undefined);
  expect(await story()).toEqual([
    ["own", "OK"],
    ["queued", null],
  ]);
  for (const { places, mark } of markings) writer.mark(places, mark);
  writer.end(runOf(2).id, OK);
  expect(await story()).toEqual([
    ["own", "undone"],
    ["brought", "OK"],
    ["queued", "OK"],
  ]);
});
