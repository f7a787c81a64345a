import { once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { expect, test } from "vitest";
import { NOTEBOOK_BYTES, readNotebook, requireReadableSize } from "../src/features/notebooks/run/reader.ts";
import { sharedWorld } from "./support/world.ts";

const shared = sharedWorld();
const code = (source, ...tags) => ({ cell_type: "code", source, metadata: { tags } });
const notebook = (cells, metadata = {}) => JSON.stringify({ nbformat: 4, metadata, cells }, null, 1);
const CLEAN = notebook([{ cell_type: "raw", source: "!" }, code("é = 1\né"), code([])]);

test.each([
  ["a byte order mark", `\ufeff${CLEAN}`],
  ["CRLF", CLEAN.replaceAll("\n", "\r\n").replaceAll("\\n", "\\r\\n")],
  ["UTF-16", Buffer.from(`\ufeff${CLEAN}`, "utf16le")],
  [
    "a list of lines",
    notebook([{ cell_type: "markdown" }, code(["é = 1\n", "é"])], { kernelspec: { name: "my-env" } }),
  ],
  [
    "nbformat 3",
    JSON.stringify({
      nbformat: 3,
      worksheets: [{ cells: [{ cell_type: "heading" }, { cell_type: "code", input: ["é = 1", "é"] }] }],
    }),
  ],
])("a notebook with %s reads as a clean one", (_, content) => {
  expect(readNotebook("n", Buffer.from(content))).toEqual({
    language: "python3",
    cells: [{ position: 2, code: "é = 1\né", mayFail: false }],
    skipped: 0,
  });
});

test.each([
  ["merge conflict, from line 2", CLEAN.replace("\n", "\n<<<<<<< HEAD\n")],
  ["merge conflict in cell 1", notebook([code("<<<<<<< a\n1\n=======\n2\n>>>>>>> b")])],
  ["cut short", CLEAN.slice(0, 50)],
  ["is empty", ""],
  ["Git LFS", "version https://git-lfs.github.com/spec/v1\n"],
  ["nbformat 5", '{"nbformat": 5}'],
  ['kernel "R"', notebook([], { kernelspec: { language: "R" } })],
  ["UTF-8", Buffer.from(CLEAN, "latin1")],
])("a refusal says: %s", (cause, content) => {
  expect(() => readNotebook("n", Buffer.from(content))).toThrow(cause);
});

test("a notebook may be as large as its limit", () => {
  expect(() => requireReadableSize("n", NOTEBOOK_BYTES)).not.toThrow();
  expect(() => requireReadableSize("n", NOTEBOOK_BYTES + 1)).toThrow("the most for a notebook");
});

test("a notebook finds its data and modules, stops at its first error, and its session stays", async () => {
  const { world } = shared;
  world.write("elsewhere/data/sales 1.csv", "7");
  world.write("elsewhere/nb/tools.py", "import more\n");
  world.write("elsewhere/nb/more.py", "RATE = int(open('rate.txt').read())\n");
  const rate = world.write("elsewhere/nb/rate.txt", "6");
  for (const name of ["diary.txt", ".env"]) world.write(`elsewhere/nb/${name}`, "private");
  const cells = [
    code(
      "import tools\nx = tools.more.RATE * int(open('../data/sales 1.csv').read())\nopen('rate.txt', 'w'); '.env'",
    ),
    code("x = 0", "skip-execution"),
    code("1 / 0", "raises-exception"),
    { cell_type: "markdown", source: "# Then" },
    code("missing_name"),
    code("x = 0"),
  ];
  const file = world.write("elsewhere/nb/sales.ipynb", notebook(cells));
  const { status, stderr } = await world.cli(["notebook", "run", file]);
  expect(stderr).toContain("Stopped at cell 5 (RTE): missing_name");
  expect(stderr).toContain(".env was not copied in");
  expect(status).toBe(1);
  expect((await world.cli(["exec", "-s", "sales", "x"])).stdout).toBe("42\n");
  expect(readFileSync(rate, "utf8")).toBe("6");
  const [{ workdir }] = (await world.json("ls")).sessions;
  expect(["rate.txt", "diary.txt", ".env"].filter((name) => existsSync(join(workdir, "nb", name)))).toEqual([
    "rate.txt",
  ]);

  const again = world.write(
    "project/nb/sales.ipynb",
    notebook([code("grep 7 ../data/n.csv && rm ../data/n.csv")], { kernelspec: { language: "bash" } }),
  );
  const data = world.write("project/data/n.csv", "7");
  expect(await world.json("notebook", "run", again)).toMatchObject({ ok: true, name: "sales-2", ran: 1 });
  expect(existsSync(data)).toBe(true);
});

test("Ctrl-C interrupts the cell, and runs no further one", async () => {
  const { world } = shared;
  const cells = [
    code("import time; x = 1; print('started'); time.sleep(600)", "raises-exception"),
    code("x = 2"),
  ];
  const child = world.spawn(["notebook", "run", world.write("project/slow.ipynb", notebook(cells))]);
  const said = text(child.stderr);
  await once(child.stdout, "data");
  child.kill("SIGINT");
  expect(await once(child, "close")).toEqual([1, null]);
  expect(await said).toContain("Stopped at cell 1 (CANCELLED)");
  expect((await world.cli(["exec", "-s", "slow", "x"])).stdout).toBe("1\n");
});
