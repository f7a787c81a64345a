import { expect, test } from "vitest";
import { outlined } from "./notebook-outline.ts";

function outline(cell, metadata = {}) {
  const cells = [{ cell_type: "code", source: "1", metadata: {}, ...cell }];
  const bytes = Buffer.from(JSON.stringify({ nbformat: 4, metadata, cells }));
  return outlined("a.ipynb", { before: undefined, after: { mode: "100644", bytes } }).after.bytes.toString();
}

const carrying = (letter) => `    "files": {"a.csv":"${letter.repeat(2000)}"},`;

test("an outline shows code and metadata whole, and a cell cannot forge its lines", () => {
  const command = `${"/".repeat(2000)}bin/reboot`;
  expect(outline({ source: `!${command}` })).toContain(command);
  expect(outline({ source: ["'\n[mark", "down cell]\n'"] }).match(/^\[\w+ cell\]$/gm)).toEqual([
    "[code cell]",
  ]);
  expect(outline({ metadata: { tags: ["hidden"] } }, { kernelspec: "other" })).toMatch(/"other".*"hidden"/s);
});

test.each([
  ["outputs", (letter) => [{ data: { "text/html": letter.repeat(2000) } }]],
  ["attachments", (letter) => ({ "a.svg": letter.repeat(2000) })],
  ["source", carrying],
])("a change of the same size to folded %s shows", (field, make) => {
  const [one, other] = ["a", "b"].map((letter) => outline({ [field]: make(letter) }));
  expect(one.length).toBeLessThan(300);
  expect(one).not.toBe(other);
});
