import { readFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, expect, test } from "vitest";
import { LIMITS } from "../scripts/limits.mjs";
import { localDevice } from "../src/runtime/local/local-device.ts";
import { loadSettings } from "../src/settings.ts";
import type { Session } from "./support/agent.ts";
import { needs } from "./support/programs.ts";
import { sharedWorld } from "./support/world.ts";

const SETUP = String.raw`
import os, signal, struct, subprocess, sys, threading, time, zlib
def rich(text=None, **forms):
    methods = {f"_repr_{name}_": lambda _, form=form, **__: form() if callable(form) else form for name, form in forms.items()}
    return type("Rich", (), {**methods, **({"__repr__": lambda _: text} if text else {})})()
def png(width):
    chunk = lambda kind, data: struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
    head = chunk(b"IHDR", struct.pack(">IIBBBBB", width, 1, 8, 0, 0, 0, 0))
    return rich(png=b"\x89PNG\r\n\x1a\n" + head + chunk(b"IDAT", zlib.compress(bytes(width + 1))) + chunk(b"IEND", b""))
`;

const shared = sharedWorld();
let session: Session;
beforeAll(async () => {
  session = await shared.agent.start();
  await session.value(SETUP);
});

const paths = (run) => run.artifacts_created?.map(({ path }) => path) ?? [];
const saved = (run) => readFileSync(join(session.workdir, paths(run)[0]), "utf8");
const widths = ({ images }) => images.map(({ data }) => Buffer.from(data, "base64").readUInt32BE(16));

async function outputsOf({ run_id }) {
  const { env, project } = shared.world;
  const device = localDevice(loadSettings({}, env, project));
  const { runs } = await device.readHistory(session.id, { runId: run_id, most: 1, withOutputs: true });
  return runs[0].outputs;
}

test("the history has both streams, every form of a display and the error, in order", async () => {
  const run = await session.run(`print("a"); print("b", file=sys.stderr); print("c")
display(rich("r", html=("<b>r</b>", {"isolated": True}), json=[float("inf")]), metadata={"mine": 1})
print("d", file=sys.stderr)
raise KeyError("k")`);
  expect(await outputsOf(run)).toEqual([
    { kind: "stream", name: "stdout", text: "a\n" },
    { kind: "stream", name: "stderr", text: "b\n" },
    { kind: "stream", name: "stdout", text: "c\n" },
    {
      kind: "display",
      data: { "text/plain": "r", "text/html": "<b>r</b>", "application/json": [null] },
      metadata: { "text/html": { isolated: true }, mine: 1 },
    },
    { kind: "stream", name: "stderr", text: "d\n" },
    { kind: "error", name: "KeyError", message: "'k'", traceback: run.stderr.slice("b\nd\n".length) },
  ]);
});

test.for([
  [
    "typescript",
    'const n: number = 1; throw new RangeError("no " + n)',
    { name: "RangeError", message: "no 1" },
  ],
  ["node", "throw { a: 1 }", { name: "Uncaught", message: "{ a: 1 }" }],
  ["node", "[1]", { kind: "result", data: { "text/plain": "[ 1 ]" } }],
])("the history has the ending of %s's %s", async ([language, code, ending]) => {
  const run = await session.run(`console.log("before"); ${code}`, { language });
  expect(await outputsOf(run)).toMatchObject([{ text: "before\n" }, ending]);
});

test.for([
  ["h = display(1, display_id=True); h.display(2)", ["2", "2"]],
  ["for i in range(5): clear_output(wait=True); display(i, -i)", ["4", "-4"]],
  ["for i in range(5): display(i); clear_output(wait=True)", ["0", "4"]],
  ["clear_output(); display(1, 2); clear_output(); display(3)", ["3"]],
])("the history has the last state of %s", async ([code, texts]) => {
  const run = await session.run(`from IPython.display import clear_output\n${code}`);
  expect((await outputsOf(run)).flatMap(({ data }) => data["text/plain"] ?? [])).toEqual(texts);
});

test.for([0, 1])("the history leaves a page to its file only when it is too long: %i over", async (over) => {
  const run = await session.run(`rich(html="<script>".ljust(${LIMITS.scriptedHtmlBytes + over}))`);
  const [{ data, metadata }] = await outputsOf(run);
  expect(["text/html" in data, metadata.sessionwell.file]).toEqual([!over, paths(run)[0]]);
});

test.for([0, 1])("the history has a smaller picture only of one that is too large: %i over", async (over) => {
  const bytes = LIMITS.keptPictureBytes + over;
  const [{ data }] = await outputsOf(
    await session.run(`rich(png=png(1)._repr_png_().ljust(${bytes}, b"\\0"))`),
  );
  expect(Buffer.from(data["image/png"], "base64").length === bytes).toBe(!over);
});

test("displays stay in order with what the cell, its threads and its children print", async () => {
  const run = await session.run(`for i in range(100):
    print("a", i)
    display(i)
    if i % 25 == 0: subprocess.run(["echo", "child"])
    thread = threading.Thread(target=lambda: (display("t"), os.write(1, b"raw\\n")))
    thread.start(); thread.join()`);
  const step = (i) => `a ${i}\n${i}\n${i % 25 ? "" : "child\n"}'t'\nraw\n`;
  expect(run.stdout).toBe(Array.from({ length: 100 }, (_, i) => step(i)).join(""));
});

test("large displays from many threads and a forked child do not mix", async () => {
  const run = await session.run(`big = rich("big", html="x" * 300_000)
threads = [threading.Thread(target=lambda: [display(big) for _ in range(5)]) for _ in range(4)]
for thread in threads: thread.start()
for thread in threads: thread.join()
if not (child := os.fork()): display(big); os._exit(0)
os.waitpid(child, 0);`);
  expect(run).toMatchObject({ ok: true, stdout: "big\n".repeat(21) });
});

test("a task that displays between runs does not block a long cell", async () => {
  const busy = await shared.agent.start();
  await busy.value(`import asyncio
async def tick():
    while True: display({"text/x-big": "x" * 100_000, "text/plain": ""}, raw=True, display_id="t", update=True); await asyncio.sleep(0)
task = asyncio.create_task(tick())`);
  expect(await busy.value(`task.cancel() # ${"x".repeat(500_000)}`)).toBe("True");
});

test("a signal that cuts a display off costs no variables", async () => {
  const run = await session.run(
    `def ring(*_): raise TimeoutError
signal.signal(signal.SIGALRM, ring)
for delay in range(1, 30):
    try:
        signal.setitimer(signal.ITIMER_REAL, delay / 1000)
        while True: display({"text/plain": "", "text/x-big": "x" * 500_000}, raw=True)
    except TimeoutError: pass
signal.signal(signal.SIGALRM, signal.SIG_DFL)
"whole"`,
    { max_output_kb: 1 },
  );
  expect(run).toMatchObject({ ok: true, result: "'whole'" });
});

test.for([
  ['rich(html="<h1>Sales</h1><p>up  <b>3%</b> &amp; more</p><style>p {}</style>")', "Sales\nup 3% & more"],
  [
    'rich(html="<table><tr><th rowspan=2>k<th colspan=2>v<tr><td>1<td>2</table>")',
    "| k | v |  |\n|  | 1 | 2 |",
  ],
  ['rich("Own(1)", html="<b>1</b>")', "Own(1)"],
  ['rich(markdown="# Hi", html="<h1>Hi</h1>")', "# Hi"],
  ['rich(latex=("$x$", {"a": 1}))', "$x$"],
  ['rich(json={"é": [1, float("nan")]})', '{"é":[1,NaN]}'],
  ['rich(mimebundle={"text/plain": "plain", "text/html": "<i>x</i>"})', "plain"],
  ['rich(svg="<svg><text>a</text><text>b</text></svg>")', /^\[SVG saved as figures\/figure-\d+\.svg]\na, b$/],
  ["type(rich(html='x'))", "<class '__main__.Rich'>"],
])("the model reads %s as compact text", async ([code, text]) => {
  const expected = typeof text === "string" ? text : expect.stringMatching(text);
  expect(await session.run(code)).toMatchObject({ ok: true, result: expected, stderr: "" });
});

test("a long table is cut to its ends", async () => {
  const { result } = await session.run('rich(html="<table>" + "".join(f"<tr><td>{i}" for i in range(500)))');
  expect(result).toMatch(/^\| 0 \|\n.* 14 \|\n\| \.\.\. \|\n\| 485 .* 499 \|\n\[500 rows x 1 columns/s);
});

test.for([
  ["fails", "lambda: 1 / 0", "ZeroDivisionError"],
  ["exits", "sys.exit", "SystemExit"],
  ["gives no text", "7", "it is a int"],
  ["hangs", "lambda: time.sleep(600)", "took over"],
  ["gives too much", '"x" * 9_000_000', "not kept in the history"],
])("a display method that %s does not cost the cell", async ([, form, why]) => {
  const run = await session.run(`rich("Own", html=${form})`);
  expect(run).toMatchObject({ ok: true, result: "Own", stderr: expect.stringContaining(why) });
});

test("a value can show itself", async () => {
  const run = await session.run("class Self:\n  def _ipython_display_(self): display(1, 2)\nSelf()");
  expect([run.stdout, run.result]).toEqual(["1\n2\n", undefined]);
});

test("of a display that a loop updates, the model reads the first states and the last", async () => {
  const run = await session.run("h = display('start', display_id=True)\nfor i in range(500): h.update(i)");
  expect(run.stdout).toBe("'start'\n0\n499\n");
  expect((await session.run("h.update('later')")).stdout).toBe("'later'\n");
});

test("an animation leaves its last frame, and one file", async () => {
  const run = await session.run(`from IPython.display import clear_output
for width in range(1, 30): clear_output(wait=True); display(png(width))`);
  expect([widths(run), paths(run).length, run.stderr]).toEqual([[29], 1, ""]);
});

test("a picture and an update can be read while the run goes on", async () => {
  const run_id = await session.begin(`display(png(7)); h = display(0, display_id=True)
for i in range(1, 10): h.update(i)
while not os.path.exists("go"): time.sleep(0.01)`);
  const inspect = () => shared.agent.call("run_inspect", { run_id });
  await expect.poll(async () => (await inspect()).stdout).toMatch(/9\n$/);
  expect(widths(await inspect())).toEqual([7]);
  await session.call("session_write_file", { path: "go", content: "" });
  await session.finish(run_id);
});

test("HTML with a script becomes a file", async () => {
  const run = await session.run('rich(html="<div id=c></div><script>draw()</script>")');
  expect(run.result).toBe(`[interactive chart saved as ${paths(run)[0]}]`);
  expect(saved(run)).toBe("<div id=c></div><script>draw()</script>");
});

test.for(["figure.show()", "figure", "display(figure)"])(
  "plotly's %s is a page that needs no network",
  async (code, context) => {
    needs(context, "plotly");
    const run = await session.run(
      `import plotly.graph_objects as go\nfigure = go.Figure(go.Bar(y=[1, 2]))\n${code}`,
    );
    expect(`${run.stdout}${run.result ?? ""}${run.stderr}`.trim()).toBe(
      `[interactive chart saved as ${paths(run)[0]}]`,
    );
    expect(saved(run).length).toBeGreaterThan(1_000_000);
    expect(saved(run)).not.toMatch(/<script[^>]* src=/);
    const outputs = await outputsOf(run);
    expect(outputs[0].data["application/vnd.plotly.v1+json"].data).toMatchObject([{ y: [1, 2] }]);
    expect(JSON.stringify(outputs).length).toBeLessThan(50_000);
  },
);

test("a DataFrame's HTML is in the history", async (context) => {
  needs(context, "pandas");
  const run = await session.run("import pandas as pd\npd.DataFrame({'a': [1]})");
  const data = { "text/plain": run.result, "text/html": expect.stringContaining("<td>1</td>") };
  expect([run.result, await outputsOf(run)]).toEqual(["   a\n0  1", [{ kind: "result", data }]]);
});

test("a Styler is a small table", async (context) => {
  needs(context, "pandas");
  needs(context, "jinja2");
  const code =
    "import pandas as pd\npd.DataFrame({'a': [1.5, 2]}).style.format('{:.0%}').set_caption('Share')";
  expect(await session.value(code)).toBe("Share\n|  | a |\n| 0 | 150% |\n| 1 | 200% |");
});

test("IPython.display works where IPython is not installed", async () => {
  const bare = await shared.agent.start();
  const run = await bare.run(`import sys
sys.path[:] = [path for path in sys.path if not path.endswith("-packages")]
json = 'mine'
from IPython.display import *
import IPython
assert "stand_in" in IPython.__file__ and json == 'mine'
page = HTML("<p>one</p>")
display(page, Markdown("**two**"), Math("x"), JSON({"a": 1}))
display_html("<p>raw</p>", raw=True)
for _ in ProgressBar(3): pass`);
  expect(run).toMatchObject({
    stdout: 'one\n**two**\n$\\displaystyle x$\n{"a":1}\nraw\n[0/3]\n[1/3]\n[3/3]\n',
    stderr: "",
  });
});
