import { mkdirSync, mkdtempSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { MB } from "../../src/core/text.ts";
import { HistoryWriter } from "../../src/runtime/history/history-writer.ts";
import { prepareRollBack } from "../../src/runtime/history/saved-history.ts";
import { outputLogsIn } from "../../src/runtime/output/output-logs.ts";
import { OutputStore } from "../../src/runtime/output/output-store.ts";
import { scratchFolder } from "../support/folders.ts";
import { runs } from "../support/fuzz.ts";
import { OK, read, runOf } from "../support/histories.ts";

test("an imported history with any value in any field can be read, and rolled back to", async () => {
  const root = scratchFolder();
  const model = scratchFolder();
  const output = new OutputStore(model, MB);
  const shown = { kind: "display", data: { "text/plain": "a", "text/html": "<a>" } };
  for (const isUpdate of [false, true]) output.addRich(shown, { text: "a" }, { id: "one", isUpdate });
  const writer = new HistoryWriter(model);
  const blocked = { what: "a", remedy: "b" };
  writer.add(
    { ...runOf(1), by: { via: "mcp", conversation: "c" } },
    { ...OK, ...output.take(), blocked, files: ["a"] },
  );
  writer.mark([writer.add(runOf(2))], "lost");
  const linesOf = (name) =>
    readFileSync(join(model, name, "0"), "utf8")
      .trim()
      .split("\n");
  const odd = fc.oneof(
    fc.constantFrom(null, -1, 2 ** 50, 1e300, 0.5, "length", [], [null], {}),
    fc.jsonValue({ maxDepth: 2 }),
  );

  function altered(line, pick, value) {
    let count = 0;
    const { checked, crc32, ...entry } = JSON.parse(line);
    return JSON.stringify(entry, (_, field) => (count++ === pick ? value : field));
  }

  const property = fc.asyncProperty(fc.nat(2), fc.nat(30), odd, async (at, pick, value) => {
    const [saved, folder] = [0, 1].map(() => mkdtempSync(join(root, "case-")));
    for (const name of ["runs", "output", "pictures"]) {
      mkdirSync(join(saved, name));
      writeFileSync(join(saved, name, "0"), readFileSync(join(model, name, "0")));
    }
    const lines = linesOf("runs").map((line, index) => (index === at ? altered(line, pick, value) : line));
    writeFileSync(join(saved, "runs/0"), `${lines.join("\n")}\n`);
    const own = new HistoryWriter(folder);
    for (const { places, mark } of prepareRollBack(own, outputLogsIn(folder), saved, undefined))
      own.mark(places, mark);
    const queries = [{}, { withOutputs: false, withLastWords: true }];
    for (const page of await Promise.all(
      queries.flatMap((query) => [read(saved, undefined, query), read(folder, own.places, query)]),
    ))
      for (const run of page.runs)
        expect(run).toMatchObject({ code: expect.any(String), number: expect.any(Number) });
  });
  await fc.assert(property, runs(100));
});
