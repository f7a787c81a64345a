import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, expect, test } from "vitest";
import type { Session } from "./support/agent.ts";
import { needs } from "./support/programs.ts";
import { sharedWorld } from "./support/world.ts";

const shared = sharedWorld();
let session: Session;
beforeAll(async () => {
  session = await shared.agent.start();
  await session.value("import ctypes, io, logging, os, sys, threading, time, warnings");
});

test.for([
  [
    "code, children, C and threads, in order",
    "print('a')\nos.system('echo b')\nctypes.CDLL(None).printf(b'c\\n')\nt = threading.Thread(target=print, args='d')\nt.start(); t.join()\nsys.stdout.buffer.write(b'e\\n')\nprint('f')",
    "a\nb\nc\nd\ne\nf\n",
  ],
  ["no ANSI codes", "print('\\x1b[31mred\\x1b[0m')", "red\n"],
  ["a bar's last state", "for i in range(101): print(f'\\r{i}%', end='')", "100%"],
  ["invalid UTF-8", "os.write(1, b'a\\xffb')", "a\ufffdb"],
  ["a lone surrogate", "print('a\\ud800')", "a\\ud800\n"],
  ["/dev/stdout", "with open('/dev/stdout', 'w') as f: f.write('a')", "a"],
])("%s", async ([, code, stdout]) => {
  expect(await session.run(code)).toMatchObject({ ok: true, stdout, stderr: "" });
});

test("a short result is small", async () => {
  expect(JSON.stringify(await session.run("print(42)")).length).toBeLessThan(300);
});

test("logging and warnings reach every cell", async () => {
  await session.value("logging.basicConfig(format='%(message)s')");
  for (const _ of [1, 2]) {
    const { stderr } = await session.run("warnings.warn('w')\nlogging.error('e')");
    expect(stderr).toMatch(/^<cell \d+>:1: UserWarning: w\n {2}warnings.warn\('w'\)\ne\n$/);
  }
});

test.for([
  "sys.stdout.close()",
  "os.close(1)",
  "del sys.stdout, sys.stdin",
  "sys.stdout = None",
  "sys.stdout = io.TextIOWrapper(sys.stdout.detach())",
])("printing works after %s", async (code) => {
  await session.value(code);
  const run = await session.run("print('back')");
  expect(run).toMatchObject({ ok: true, stdout: "back\n" });
  expect(run).not.toHaveProperty("recovered");
});

test("what a thread prints between runs comes with the next result, once", async () => {
  await session.value(
    "def late():\n  while not os.path.exists('go'): time.sleep(0.01)\n  print('late', flush=True)\n  open('done', 'w').close()\nthreading.Thread(target=late).start()",
  );
  writeFileSync(join(session.workdir, "go"), "");
  await expect.poll(() => existsSync(join(session.workdir, "done"))).toBe(true);
  expect((await session.run("print('next')")).stdout).toBe("late\nnext\n");
  expect((await session.run("pass")).stdout).toBe("");
});

test("long output keeps its start, its end and the traceback, and can be read whole", async () => {
  const run = await session.run("for i in range(30000): print(i, '€😀')\nprint('summary')\n1/0");
  expect(run.output_truncated).toBe(true);
  expect(run.stdout).toMatch(/^(\d+ €😀\n)+\[\d+ bytes left out.*\]\n(\d+ €😀\n)+summary\n$/u);
  expect(run.stderr).toMatch(/ZeroDivisionError: division by zero\n$/);
  let whole = "";
  for (let offset = 0; offset !== undefined; ) {
    const page = await shared.agent.call("run_inspect", { run_id: run.run_id, offset, max_output_kb: 50 });
    whole += page.stdout;
    offset = page.next_offset;
  }
  expect(whole).toBe(`${Array.from({ length: 30000 }, (_, i) => `${i} €😀\n`).join("")}summary\n`);
});

test("a huge value keeps its start and end", async () => {
  const { result } = await session.run("'a' + 'é' * 5_000_000 + 'z'");
  expect(result).toMatch(/^'aé{1000,2100}\n\[\d+ bytes left out.*\]\né{1000,2100}z'$/);
});

test("a repr with a lone surrogate", async () => {
  expect(await session.value("class S:\n  def __repr__(self): return 'a\\ud800'\nS()")).toBe("a\ufffd");
});

test("tqdm leaves each bar's last state, also when nested or written past", async (context) => {
  needs(context, "tqdm");
  await session.value(
    "from tqdm import tqdm\ndef bar(name, **more): return tqdm(range(3), name, mininterval=0, bar_format='{desc} {n}', **more)",
  );
  const stderrOf = async (code) => (await session.run(code)).stderr;
  expect(await stderrOf("for i in bar('a'): pass")).toBe("a 3\n");
  expect(await stderrOf("for i in bar('a', leave=False): pass")).toBe("");
  expect(
    await stderrOf(
      "for i in bar('a'):\n  for j in bar('b', leave=False):\n    for k in bar('c', leave=False): pass",
    ),
  ).toBe("a 3\n");
  expect(await stderrOf("for i in bar('a'):\n  for j in bar('b'): pass")).toBe("b 3\nb 3\nb 3\na 3\n");
  expect(await stderrOf("for i in bar('a'): tqdm.write(str(i), file=sys.stderr)")).toBe("0\n1\n2\na 3\n");
  expect(await session.run("for i in bar('a'): tqdm.write(str(i))")).toMatchObject({
    stdout: "0\n1\n2\n",
    stderr: "a 3\n",
  });
});
