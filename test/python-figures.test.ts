import { readFileSync } from "node:fs";
import { join } from "node:path";
import { beforeEach, expect, test } from "vitest";
import type { Session } from "./support/agent.ts";
import { needs } from "./support/programs.ts";
import { sharedWorld } from "./support/world.ts";

const shared = sharedWorld();
const SETUP = `
import io, sys, numpy as np, matplotlib.pyplot as plt
from PIL import Image
class Png:
    def __init__(self, image):
        image.save(buffer := io.BytesIO(), "PNG")
        self.data = buffer.getvalue()
    def _repr_png_(self): return self.data
    def __repr__(self): return "Png"
def noise(*shape): return Image.fromarray(np.random.default_rng(1).integers(0, 256, shape, "uint8"))
plt.rcParams["figure.figsize"] = (2, 1)
`;
let session: Session;
beforeEach(async (context) => {
  needs(context, "matplotlib");
  if (session) return;
  session = await shared.agent.start();
  await session.value(SETUP);
});

const sizeOf = (png) => [png.readUInt32BE(16), png.readUInt32BE(20)];
const sent = ({ images }) => Buffer.from(images[0].data, "base64");
const saved = ({ artifacts_created }) => readFileSync(join(session.workdir, artifacts_created[0].path));

test.for([
  ["an open figure", "plt.plot([1, 2])", 1],
  ["plt.show", "plt.plot([1]); plt.show(); plt.plot([2]); plt.show()", 2],
  ["a figure as the value", "fig, ax = plt.subplots()\nfig", 1],
  ["shown and then the value", "fig, ax = plt.subplots(1, 2, layout='constrained')\nplt.show()\nfig", 1],
  ["changed after it was shown", "fig, ax = plt.subplots()\nfig.show()\nax.set_title('t')\nfig", 2],
  ["a grid that holds its figure", "class Grid:\n  figure, axes = plt.subplots(2, 2)\nGrid()", 1],
  ["a displayed figure", "plt.plot([1]); display(plt.gcf())", 1],
  ["an empty figure", "plt.figure();", 0],
  ["a closed figure", "plt.plot([1]); plt.close()", 0],
  ["two equal pictures", "display(Png(noise(2, 2)), Png(noise(2, 2)))", 2],
])("%s comes back once", async ([, code, count]) => {
  const run = await session.run(code);
  expect(run).toMatchObject({ ok: true, stdout: "", stderr: "" });
  expect([run.images.length, run.artifacts_created?.length ?? 0]).toEqual([count, count]);
  expect((await session.run("print(1)")).images).toEqual([]);
});

test("a displayed figure stays open, as in a notebook", async () => {
  const run = await session.run("plt.plot([1]); display(plt.gcf()); plt.plot([2]); len(plt.gca().lines)");
  expect([run.result, run.images.length]).toEqual(["2", 2]);
});

test("a JPEG comes back as one, and a large one is scaled down", async () => {
  const run = await session.run(`for side in (9, 2000):
    noise(3, side, 3).save(buffer := io.BytesIO(), "JPEG")
    display({"image/jpeg": buffer.getvalue()}, raw=True)`);
  expect(run.images[0]).toMatchObject({ mimeType: "image/jpeg" });
  expect(sizeOf(Buffer.from(run.images[1].data, "base64"))).toEqual([1280, 2]);
});

test("a big figure is sent bounded, and saved whole", async () => {
  const run = await session.run("plt.figure(figsize=(40, 10)).add_axes((0, 0, 1, 1)).axis('off');");
  expect([sizeOf(sent(run)), sizeOf(saved(run))]).toEqual([
    [1280, 325],
    [4020, 1020],
  ]);
});

test("a picture that compresses badly is bounded in bytes", async () => {
  const run = await session.run("Png(noise(900, 900, 3))");
  expect(run.images[0].mimeType).toBe("image/jpeg");
  expect(sent(run).length).toBeLessThanOrEqual(500_000);
  expect(sizeOf(saved(run))).toEqual([900, 900]);
});

test.for(["RGB", "RGBA", "L", "P", "1"])(
  "without Pillow, a large %s picture keeps every other pixel",
  async (mode) => {
    await session.value(
      `image = noise(40, 2000, 3).convert("${mode}")\npng = Png(image)\npil, sys.modules["PIL"] = sys.modules["PIL"], None`,
    );
    const run = await session.run("png");
    await session.value('sys.modules["PIL"] = pil');
    await session.call("session_write_file", {
      path: "sent.png",
      content: run.images[0].data,
      encoding: "base64",
    });
    const same =
      "np.array_equal(Image.open('sent.png').convert('RGBA'), np.array(image.convert('RGBA'))[::2, ::2])";
    expect(await session.value(same)).toBe("True");
  },
);

test("a figure that cannot be drawn costs no other", async () => {
  const run = await session.run("plt.title(r'$\\nope$')\nplt.figure()\nplt.plot([1]);");
  expect([run.verdict, run.images.length]).toEqual(["RTE", 1]);
  expect(run.stderr).toContain("Unknown symbol: \\nope");
  expect(await session.run("1")).toMatchObject({ ok: true, stderr: "" });
});

test("a PNG representation that fails leaves the text", async () => {
  expect(
    await session.run("class Bad(int):\n  def _repr_png_(self): raise OSError('no dot')\nBad(3)"),
  ).toMatchObject({
    ok: true,
    result: "3",
    stderr: "[picture not drawn: OSError: no dot]\n",
  });
});

test("pandas shows a table and a chart, and leaves no other file", async (context) => {
  needs(context, "pandas");
  const run = await session.run(
    "import pandas as pd\ndf = pd.DataFrame({'a': [1, 2]})\ndf.plot()\ndf.head()",
  );
  expect(run).toMatchObject({ stderr: "", result: "   a\n0  1\n1  2", artifacts_created: [{}] });
  expect(sent(run)).toEqual(saved(run));
});

test("IPython's display shows pictures and text", async (context) => {
  needs(context, "IPython");
  const run = await session.run(
    "import IPython.display as d\nd.display(d.Image(Png(noise(3, 5)).data), d.Markdown('# Hi'))",
  );
  expect(run).toMatchObject({ ok: true, stdout: "# Hi\n", stderr: "" });
  expect(sizeOf(sent(run))).toEqual([5, 3]);
});
