/** Holds two rules that the import graph cannot show, by reading the source. */
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { confines, SANDBOX_NAMES } from "../src/core/settings/settings.ts";

const SOURCE = join(import.meta.dirname, "../src");
const COMMENT = /^\s*(\/\/|\/?\*)/;

const lines = readdirSync(SOURCE, { recursive: true })
  .filter((file) => file.endsWith(".ts") && !file.endsWith(".test.ts"))
  .flatMap((file) =>
    readFileSync(join(SOURCE, file), "utf8")
      .split("\n")
      .map((text) => ({ file, text })),
  )
  .filter(({ text }) => !COMMENT.test(text));

/** Each line that matches, outside the folders that are `allowed` to. */
const linesWith = (pattern, ...allowed) =>
  lines
    .filter(({ file, text }) => pattern.test(text) && !allowed.some((folder) => file.startsWith(folder)))
    .map(({ file, text }) => `${file}: ${text.trim()}`);

// A path below /proc, or the folder itself as an argument or a constant. A list of paths to mount or to refuse,
// and a sentence for the person, only name the folder.
const USES_PROC = /["'`]\/proc\/|(\(|= |^\s*)["'`]\/proc["'`]/;
const RUNS_PS = /["'`]([\w/]*\/)?(ps|pgrep|pkill|lsof)["'` ]/;

test("outside the sandbox, only the process table reads /proc or runs ps", () => {
  expect(linesWith(RUNS_PS, "workers/", "infra/processes/ps")).toEqual([]);
  // A path through one's own descriptor stands in for `openat`, and tells nothing of any process.
  expect(linesWith(USES_PROC, "workers/", "infra/processes/proc.ts")).toEqual([
    expect.stringMatching(/^core\/paths\.ts: return `\/proc\/self\/fd\/\$\{fd\}`;$/),
  ]);
  expect([
    linesWith(RUNS_PS, "workers/").length,
    linesWith(USES_PROC, "workers/", "core/").length,
  ]).not.toContain(0);
});

test("only the list of settings spells a back end's name, so no other file can compare one", () => {
  const named = new RegExp(`["'](${SANDBOX_NAMES.filter(confines).join("|")})["']|sandbox [!=]== "none"`);
  expect(linesWith(named, "runtime/sandbox/back-ends/")).toEqual([
    expect.stringContaining("const SANDBOX_NAMES ="),
  ]);
});
