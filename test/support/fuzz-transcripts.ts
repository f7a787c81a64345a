/** What holds for every agent's transcripts, whatever their lines. */
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { SegmentReader } from "../../src/features/watch/reading/reader.ts";
import { scratchFolder } from "./folders.ts";
import { runs } from "./fuzz.ts";

const SECRET = "a1B2c3".repeat(6);
/** A piece of text that must be masked. */
export const CREDENTIAL = ` ${["gh", "p_", SECRET].join("")} `;

/** Gives a function that reads lines as one transcript. `fields` are the file's, as the agent's layout gives them. */
export function transcriptReader(agent, fields) {
  const [path, reader] = [join(scratchFolder(), `${fields.name}.jsonl`), new SegmentReader()];
  return (lines, from) => {
    const bytes = Buffer.from(lines.map((line) => `${line}\n`).join(""));
    writeFileSync(path, bytes);
    const file = { agent: agent.name, path, isAgents: false, size: bytes.length, ...fields };
    const { segment, failure } = reader.read({ file, from });
    expect(failure).toBeUndefined();
    expect(segment.bookmark.offset).toBe(bytes.length);
    agent.endOf(file);
    const [items, responses] = [segment.items, segment.responses].map((text) => JSON.parse(text));
    return { ...segment, items, responses, summary: segment.bookmark.summary };
  };
}

/** `ending` is lines whose last is the prompt "the end". */
export function testAnyLines(newReader, lines, ending) {
  test("no line stops the reading, and what is kept is masked, storable, and rightly dated and counted", () => {
    const read = newReader();
    const property = fc.property(lines, (lines) => {
      const { items, summary, responses } = read([...lines, ...ending]);
      expect(items.at(-1)[3]).toBe("the end");
      const texts = [];
      JSON.stringify([items, summary, responses], (_, value) =>
        typeof value === "string" ? texts.push(value) : value,
      );
      expect(
        texts.filter((text) => text.includes(SECRET) || text.includes("\0") || !text.isWellFormed()),
      ).toEqual([]);
      const times = [
        summary.startedAt,
        summary.lastAt,
        summary.cutOff?.resetsAt,
        ...items.map((item) => item[2]),
      ];
      for (const at of times.filter(Boolean)) expect(new Date(at).toJSON()).toBe(at);
      const counts = responses.flatMap((response) => response.slice(1, 5));
      expect(counts.filter((count) => !Number.isSafeInteger(count) || count < 0)).toEqual([]);
    });
    fc.assert(property, runs(150));
  });

  test("reading on from a bookmark gives the summary that reading it whole gives", () => {
    const read = newReader();
    const property = fc.property(lines, lines, (first, second) => {
      const stored = JSON.parse(JSON.stringify(read(first).bookmark));
      expect(read([...first, ...second], stored).summary).toEqual(read([...first, ...second]).summary);
    });
    fc.assert(property, runs(40));
  });
}
