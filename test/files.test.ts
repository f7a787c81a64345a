import { mkdirSync, readdirSync, readFileSync, rmSync, statSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { beforeAll, describe, expect, test } from "vitest";
import { Agent } from "./support/agent.ts";
import { newWorld, sharedWorld } from "./support/world.ts";

const PNG =
  "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";

const shared = sharedWorld();
let session: Awaited<ReturnType<typeof shared.agent.start>>;
let canary: string;
beforeAll(async () => {
  session = await shared.agent.start();
  canary = shared.world.write("outside/file", "canary");
  await session.value("import os");
});

const list = (path, more = {}) => session.call("session_files", { path, ...more });
const read = (path, more = {}) => session.call("session_read_file", { path, ...more });
const write = (path, content, more = {}) => session.call("session_write_file", { path, content, ...more });
const inWorkdir = (path) => join(session.workdir, path);

async function readPages(path, max_bytes) {
  const pages = [];
  for (let offset = 0; offset !== undefined; offset = pages.at(-1).next_offset)
    pages.push(await read(path, { offset, max_bytes }));
  return pages;
}

const joined = (pages) => Buffer.concat(pages.map(({ content, encoding }) => Buffer.from(content, encoding)));

describe("listing", () => {
  test("gives each entry's type and size, by name", async () => {
    await write("kinds/file", "héllo");
    await session.value('os.mkdir("kinds/dir"); os.mkfifo("kinds/pipe"); os.symlink("file", "kinds/link")');
    expect((await list("kinds")).files).toEqual([
      { path: "kinds/dir", type: "directory", size: 0 },
      { path: "kinds/file", type: "file", size: 6 },
      { path: "kinds/link", type: "symlink", size: 0 },
      { path: "kinds/pipe", type: "other", size: 0 },
    ]);
    expect(await list("missing")).toMatchObject({ code: "not_found" });
  });

  test("pages, also past names that are not ASCII", async () => {
    const names = ["a", "z", "é", "éé", "日本"];
    for (const name of names) await write(`paged/${name}`, "");
    const pages = [await list("paged", { page_size: 2 })];
    while (pages.at(-1).next_cursor)
      pages.push(await list("paged", { page_size: 2, cursor: pages.at(-1).next_cursor }));
    expect(pages.map(({ files }) => files.map(({ path }) => path.slice(6)))).toEqual([
      ["a", "z"],
      ["é", "éé"],
      ["日本"],
    ]);
  });
});

describe("reading and writing", () => {
  test("offsets", async () => {
    expect(await write("digits", "0123456789")).toMatchObject({ path: "digits", size: 10 });
    expect(await read("digits", { offset: 2, max_bytes: 3 })).toMatchObject({
      content: "234",
      encoding: "utf8",
      size: 10,
      truncated: true,
      next_offset: 5,
    });
    for (const offset of [10, 11, 99])
      expect(await read("digits", { offset })).toMatchObject({ content: "", truncated: false });
  });

  test.for([1, 2, 3, 5])("pages of %i bytes cut no character", async (bytes) => {
    const text = "a日é😀b😀";
    await write("text", text);
    const pages = await readPages("text", bytes);
    expect(pages.map(({ content }) => content).join("")).toBe(text);
  });

  test("an offset inside a character starts at the next", async () => {
    await write("text", "日本語");
    expect(await read("text", { offset: 1 })).toMatchObject({ content: "本語", encoding: "utf8" });
  });

  test("binary pages join up exactly, also where one looks like text", async () => {
    const bytes = Buffer.concat([
      Buffer.from(Array.from({ length: 256 }, (_, n) => n)),
      Buffer.from("80806162", "hex"),
    ]);
    await write("binary", bytes.toString("base64"), { encoding: "base64" });
    expect(readFileSync(inWorkdir("binary"))).toEqual(bytes);
    expect(joined(await readPages("binary", 64)).toString("hex")).toBe(bytes.toString("hex"));
    expect(await write("binary", "not base64!", { encoding: "base64" })).toMatchObject({
      code: "validation",
    });
  });

  test("a picture is known by its content", async () => {
    await write("picture.dat", PNG, { encoding: "base64" });
    await write("fake.png", "text");
    expect((await read("picture.dat", { as_image: true })).images).toEqual([
      { type: "image", mimeType: "image/png", data: PNG },
    ]);
    expect((await read("picture.dat")).note).toBe("This is a picture. Pass as_image=true to see it.");
    expect(await read("fake.png", { as_image: true })).toMatchObject({ code: "validation" });
  });

  test.for([" spaced ", "new\nline", "..dots", "-rf", "100%", "a\\b", "😀", "x".repeat(255)])(
    "the name %j",
    async (path) => {
      expect(await write(path, "content")).toMatchObject({ path });
      expect(readFileSync(inWorkdir(path), "utf8")).toBe("content");
      expect(await read(path)).toMatchObject({ path, content: "content" });
    },
  );

  test("a replaced file keeps its mode", async () => {
    writeFileSync(inWorkdir("script"), "old", { mode: 0o700 });
    await write("script", "new");
    expect(statSync(inWorkdir("script")).mode & 0o777).toBe(0o700);
  });

  test("a FIFO, a folder and an impossible name are refused", async () => {
    await session.value('os.mkfifo("fifo"); os.mkdir("folder")');
    for (const path of ["fifo", "fifo/below", "folder", ".", "nul\0", "x".repeat(256)])
      expect([(await read(path)).code, (await write(path, "")).code], path).toEqual([
        "validation",
        "validation",
      ]);
  });
});

describe("staying in the workdir", () => {
  test("paths and links that lead out are refused", async () => {
    symlinkSync(canary, inWorkdir("to-file"));
    symlinkSync(dirname(canary), inWorkdir("to-folder"));
    symlinkSync("..", inWorkdir("up"));
    symlinkSync("loop", inWorkdir("loop"));
    for (const path of [canary, "../session.json", "to-file", "to-folder/file", "up/session.json", "loop"]) {
      const codes = [await list(path), await read(path), await write(path, "x")].map(({ code }) => code);
      expect(codes, path).toEqual(Array(3).fill("permission_denied"));
    }
    expect(readFileSync(canary, "utf8")).toBe("canary");
  });

  test("paths and links that stay inside work", async () => {
    await write("real/file", "inside");
    symlinkSync("../real/file", inWorkdir("real/relative"));
    symlinkSync(inWorkdir("real"), inWorkdir("absolute"));
    for (const path of ["real/relative", "absolute/file", inWorkdir("real/file")])
      expect((await read(path)).content).toBe("inside");
  });

  test("while code swaps a folder for a link", async () => {
    await write("plain/file", "inside");
    const run_id = await session.begin(`import shutil
os.symlink("${dirname(canary)}", "link")
print("swapping")
while True:
    for name in "plain", "link":
        try: os.rename(name, "swapped"); os.rename("swapped", name)
        except OSError: shutil.rmtree("swapped", ignore_errors=True)`);
    const seen = new Set();
    for (let round = 0; round < 100; round++) {
      const replies = await Promise.all([read("swapped/file"), list("swapped"), write("swapped/new", "x")]);
      expect(JSON.stringify(replies)).not.toContain("canary");
      for (const { code } of replies) seen.add(code);
    }
    expect(await shared.agent.call("run_cancel", { run_id })).toMatchObject({ cancelled: true });
    expect(seen).not.toContain("internal");
    expect(readdirSync(dirname(canary))).toEqual(["file"]);
  });
});

describe("artifacts_created", () => {
  const touch = (paths) => `for path in ${paths}:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(path, "w") as file: file.write("abc")`;

  test("has new files in new folders, once, and not those that went again", async () => {
    const run = await session.run(`${touch('"new/a/b/kept", "new/gone"')}\nos.remove("new/gone")`);
    expect(run.artifacts_created).toEqual([{ path: "new/a/b/kept", size: 3 }]);
    expect(await session.run(touch('["new/a/b/kept"]'))).not.toHaveProperty("artifacts_created");
    expect((await session.run(touch('["new/a/b/next"]'))).artifacts_created).toEqual([
      { path: "new/a/b/next", size: 3 },
    ]);
  });

  test("has 20 of many files, and counts the rest", async () => {
    const run = await session.run(touch('[f"many/{n % 7}/{n}" for n in range(600)]'));
    expect([run.artifacts_created.length, run.artifacts_omitted]).toEqual([20, 580]);
  });

  test("leaves out what the caller writes, before or during the run", async () => {
    await write("callers/before", "x");
    const run_id = await session.begin(
      `import time\nprint("waiting")\nwhile not os.path.exists("during/go"): time.sleep(0.01)\n${touch('["callers/own"]')}`,
    );
    await write("during/go", "x");
    expect((await session.finish(run_id)).artifacts_created).toEqual([{ path: "callers/own", size: 3 }]);
  });

  test("leaves out the old files of a folder whose mode or time changes", async () => {
    await session.value(touch('["old/file"]'));
    expect(await session.run('os.chmod("old", 0o700); os.utime("old")')).not.toHaveProperty(
      "artifacts_created",
    );
  });

  test("follows a folder that is removed and made again", async () => {
    await session.value(touch('["again/file"]'));
    const run = await session.run(`import shutil; shutil.rmtree("again")\n${touch('["again/file"]')}`);
    expect(run.artifacts_created).toEqual([{ path: "again/file", size: 3 }]);
    expect((await session.run(touch('["again/next"]'))).artifacts_created).toEqual([
      { path: "again/next", size: 3 },
    ]);
  });

  test("does not look through a link", async () => {
    const run = await session.run(`os.symlink("${dirname(canary)}", "window")`);
    expect(run).not.toHaveProperty("artifacts_created");
  });
});

test("files and sockets work with a long home behind a link, once the server's own folder is gone", async () => {
  const world = newWorld();
  symlinkSync(world.root, join(world.root, "link"));
  const [start, home] = [join(world.root, "worktree"), join(world.root, "link", "long-".repeat(12))];
  mkdirSync(start);
  world.env.SESSIONWELL_HOME = home;
  const agent = await Agent.connect({ ...world.launch(["mcp"]), cwd: start }, {});
  world.agents.push(agent);
  await world.device?.serve({});
  rmSync(start, { recursive: true });
  const run = await (await agent.start()).run(`import multiprocessing
with multiprocessing.Manager() as manager, open("last", "w") as file: file.write(manager.list("a")[0])`);
  expect(run).toMatchObject({ stderr: "", artifacts_created: [{ path: "last", size: 1 }] });
});

describe("resources", () => {
  const uriOf = (path, { id } = session) => `sessionwell://session/${id}/files/${path}`;
  const readResource = (uri) => shared.agent.client.readResource({ uri });

  test("are listed, and read as text or bytes", async () => {
    const own = await shared.agent.start();
    mkdirSync(join(own.workdir, "sub"));
    writeFileSync(join(own.workdir, "a b#.csv"), "x,y\n");
    writeFileSync(join(own.workdir, "sub/dot.png"), PNG, "base64");
    const [table, picture] = [uriOf("a%20b%23.csv", own), uriOf("sub/dot.png", own)];
    const { resources } = await shared.agent.client.listResources();
    expect(resources.filter(({ uri }) => uri.includes(own.id))).toEqual([
      { uri: table, name: "a b#.csv", mimeType: "text/csv", size: 4 },
    ]);
    expect((await readResource(table)).contents).toEqual([
      { uri: table, mimeType: "text/csv", text: "x,y\n" },
    ]);
    expect((await readResource(picture)).contents).toEqual([
      { uri: picture, mimeType: "image/png", blob: PNG },
    ]);
    const { resourceTemplates } = await shared.agent.client.listResourceTemplates();
    expect(resourceTemplates.map(({ uriTemplate }) => uriTemplate)).toEqual([
      "sessionwell://session/{session_id}/files/{+path}",
    ]);
  });

  test("are refused when missing, outside or too large", async () => {
    writeFileSync(inWorkdir("large"), Buffer.alloc(4 * 2 ** 20));
    await expect(readResource(uriOf("missing"))).rejects.toThrow("not found");
    await expect(readResource(uriOf("..%2Fsession.json"))).rejects.toThrow("does not stay inside");
    await expect(readResource(uriOf("large"))).rejects.toThrow(
      "The file has 4 MB, and a resource at most 3 MB.",
    );
  });
});
