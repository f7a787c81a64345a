import { mkdirSync, readdirSync, readFileSync, realpathSync, symlinkSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { attempt, Refusal } from "../../src/core/errors.ts";
import { pathsInCode, pathsInMessage } from "../../src/runtime/blame/path-mentions.ts";
import { listFiles, readFilePart, writeWholeFile } from "../../src/runtime/files/workdir-files.ts";
import { fromTarPath, toTarPath } from "../../src/snapshots/archive.ts";
import { scratchFolder } from "../support/folders.ts";
import { promptly, pumped, runs, soup } from "../support/fuzz.ts";

/** A workdir full of links, beside a folder whose name begins as its own does. Each file holds its real path. */
function newMaze() {
  const root = scratchFolder();
  const [workdir, outside] = [join(root, "work"), join(root, "work-not")];
  for (const folder of [workdir, outside, join(workdir, "a"), join(workdir, "a/a")]) {
    mkdirSync(folder);
    writeFileSync(join(folder, "file"), join(folder, "file"));
  }
  const inward = {
    in: join(workdir, "a"),
    down: "a/a/",
    here: ".",
    alias: "file",
    dangling: "new",
    loop: "loop",
  };
  const outward = {
    up: "..",
    out: outside,
    around: `${workdir}/../work-not`,
    leak: "../work-not/file",
    plant: "../new",
  };
  const links = Object.entries({ ...inward, ...outward });
  for (const [name, target] of links)
    for (const at of ["", "a"]) symlinkSync(target, join(workdir, at, name));
  const odd = [
    "..",
    ".",
    "",
    "work",
    "work-not",
    "\0",
    "\ud800",
    "é",
    "\\",
    "n".repeat(256),
    "a/".repeat(2100),
  ];
  const name = fc.oneof(
    fc.constantFrom(...links.map(([name]) => name)),
    fc.constantFrom("a", "file"),
    fc.constantFrom(...odd),
  );
  const paths = fc
    .tuple(
      fc.constantFrom("", "", "", `${workdir}/`, `${root}/`),
      fc.array(name, { maxLength: 4 }),
      fc.constantFrom("", "/file"),
    )
    .map(([start, names, end]) => start + (names.join("/") + end).replace(/^\/+/, ""));
  return { root, workdir, outside, paths };
}

async function unlessRefused(work) {
  try {
    return await work();
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
  }
}

test("a path reaches the file that the kernel would reach, and never one outside the workdir", async () => {
  const { root, workdir, outside, paths } = newMaze();
  const descriptors = readdirSync("/dev/fd").length;
  const property = fc.asyncProperty(paths, fc.boolean(), async (path, writes) => {
    const real = () => attempt(() => realpathSync.native(resolve(workdir, path)));
    const written =
      writes && (await unlessRefused(() => writeWholeFile(workdir, path, Buffer.from("new"), () => {})));
    if (written) {
      expect(readFileSync(real(), "utf8")).toBe("new");
      writeFileSync(real(), real());
    }
    const part = await unlessRefused(() => readFilePart(workdir, path, 0, 9999));
    const listed = await unlessRefused(() => listFiles(workdir, path, undefined, 5));
    if (part) expect(`${Buffer.from(part.base64, "base64")}`).toBe(real());
    if (part || listed || written) expect(`${real()}/`.slice(0, workdir.length + 1)).toBe(`${workdir}/`);
    if (/^((in|here)\/)*(alias|file)$/.test(path)) expect(part).toBeDefined();
    expect([readdirSync(root).sort(), readdirSync(outside)]).toEqual([["work", "work-not"], ["file"]]);
  });
  await fc.assert(property, runs(300));
  expect(readFileSync(join(outside, "file"), "utf8")).toBe(join(outside, "file"));
  // The process has other descriptors that come and go. A leak would be hundreds.
  expect(readdirSync("/dev/fd").length).toBeLessThan(descriptors + 10);
});

test("any bytes in a name come back from an archive as they were", () => {
  const pieces = ["/", "\n", "a", "\xff", "\xc3\xa9", "\xc3", "\xef\x9c\xaf", "\xed\xa0\x80", "\xef\xbb\xbf"];
  const property = fc.property(fc.array(fc.constantFrom(...pieces)), (parts) => {
    const stored = Buffer.from(toTarPath(parts.join(""))).toString();
    expect([fromTarPath(stored), stored.includes("\n")]).toEqual([parts.join(""), false]);
  });
  fc.assert(property, runs(200));
});

test("looking for paths in code and messages ends promptly, with a few short ones", () => {
  const pieces = [
    "'",
    '"',
    "/",
    "~",
    "$HOME",
    ": ",
    " ",
    "\\ ",
    "*",
    "join(",
    '", "',
    "\n",
    "#",
    "a",
    "\0",
    "file:",
  ];
  const property = fc.property(fc.oneof(soup(pieces), pumped(pieces, 50_000)), (text) => {
    for (const found of promptly(() => [pathsInCode(`${text}`, "/p"), pathsInMessage(`${text}`)])) {
      expect(found.length).toBeLessThanOrEqual(50);
      expect(found.filter((path) => !path || path.length > 4096 || path.includes("\0"))).toEqual([]);
    }
  });
  fc.assert(property, runs(30));
});
