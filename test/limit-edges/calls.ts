import { readFileSync } from "node:fs";
import { join } from "node:path";
import { WAIT_FOR_GO } from "../support/cells.ts";
import { containing, EXHAUSTED, INVALID, KB, MB, OK, several } from "./rig.ts";

const TEXTS = "| `code`, `stdin` | 4 Mi and 8 Mi characters |";
const NAMES = "| a session's name, an id, an idempotency key | 200 characters |";
const OUTPUT = "| output in a reply | 8 KB, or `max_output_kb` up to 1024 |";
const RESULT = "| the last expression's text | 1,000,000 characters |";
const PICTURES = "| pictures in a reply | 8, each at most 1280 pixels a side and 500,000 bytes |";

async function printed(bytes, rig, input) {
  const { stdout, output_truncated = false } = await rig.run(`print("x" * ${bytes}, end="")`, input);
  return { isWhole: stdout.length === bytes, output_truncated };
}

async function shown(characters, rig, language, code) {
  const { result } = await rig.run(code, { language, max_output_kb: 1024 });
  return { isWhole: result === "x".repeat(characters), gap: /\[\d+ characters not kept/.exec(result)?.[0] };
}

/** Shows black PNGs, one pixel high, which a private chunk pads to `bytes`. */
async function drawn(rig, { count = 1, width = 1, bytes = 1000 }) {
  const run = await rig.run(`import struct, zlib
def chunk(kind, data): return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
class Png:
    def _repr_png_(self):
        start = b"\\x89PNG\\r\\n\\x1a\\n" + chunk(b"IHDR", struct.pack(">IIBBBBB", ${width}, 1, 8, 0, 0, 0, 0))
        end = chunk(b"IDAT", zlib.compress(bytes(${width + 1}))) + chunk(b"IEND", b"")
        return start + chunk(b"paDd", bytes(${bytes} - len(start + end) - 12)) + end
for _ in range(${count}): display(Png())`);
  const sent = Buffer.from(run.images[0].data, "base64");
  const saved = readFileSync(join((await rig.session()).workdir, run.artifacts_created[0].path));
  return {
    sent: run.images.length,
    saved: run.artifacts_created.length,
    stderr: run.stderr,
    isAsSaved: sent.equals(saved),
    fits: sent.readUInt32BE(16) <= 1280 && sent.length <= 500_000,
  };
}

export const ON_CALLS = [
  {
    name: "characters of code",
    says: TEXTS,
    probe: (length, rig) => rig.run("\n42".padStart(length, "#")),
    under: [4 * MB, { result: "42" }],
    over: [4 * MB + 1, INVALID],
  },
  {
    name: "characters of stdin",
    says: TEXTS,
    probe: (length, rig) => rig.run("import sys; len(sys.stdin.read())", { stdin: "x".repeat(length) }),
    under: [8 * MB, { result: String(8 * MB) }],
    over: [8 * MB + 1, INVALID],
  },
  {
    name: "characters of a session's name",
    says: NAMES,
    probe: async (length, rig) => (await rig.agent()).call("session_start", { name: "n".repeat(length) }),
    under: [200, { name: "n".repeat(200) }],
    over: [201, INVALID],
  },
  {
    name: "characters of an id",
    says: NAMES,
    probe: (length, rig) => rig.call("session_inspect", { session_id: "i".repeat(length) }),
    under: [200, { code: "not_found" }],
    over: [201, INVALID],
  },
  {
    name: "characters of an idempotency key",
    says: NAMES,
    probe: (length, rig) => rig.run("1", { idempotency_key: "k".repeat(length) }),
    under: [200, OK],
    over: [201, INVALID],
  },
  {
    name: "unfinished runs",
    says: "| unfinished runs in one session, the running one among them | 200 |",
    async probe(count, rig) {
      const session = await rig.newSession();
      await session.begin(WAIT_FOR_GO);
      const runs = await Promise.all(several(count - 1, () => session.run("1", { background: true })));
      return { refused: runs.filter(({ ok }) => !ok) };
    },
    under: [200, { refused: [] }],
    over: [201, { refused: [EXHAUSTED] }],
  },
  {
    name: "bytes of output in a reply",
    says: OUTPUT,
    probe: printed,
    under: [8 * KB, { isWhole: true, output_truncated: false }],
    over: [8 * KB + 1, { isWhole: false, output_truncated: true }],
  },
  {
    name: "bytes of output in a reply that asks for more than the most",
    says: OUTPUT,
    probe: (bytes, rig) => printed(bytes, rig, { max_output_kb: 1025 }),
    under: [MB, { isWhole: true, output_truncated: false }],
    over: [MB + 1, { isWhole: false, output_truncated: true }],
  },
  ...Object.entries({
    python3: (length) => `type("Long", (), {"__repr__": lambda _: "x" * ${length}})()`,
    node: (length) => `({ [Symbol.for("nodejs.util.inspect.custom")]: () => "x".repeat(${length}) })`,
  }).map(([language, codeFor]) => ({
    name: `characters of the last expression in ${language}`,
    says: RESULT,
    probe: (length, rig) => shown(length, rig, language, codeFor(length)),
    under: [1_000_000, { isWhole: true }],
    over: [1_000_001, { gap: "[1 characters not kept" }],
  })),
  {
    name: "pictures in a reply",
    says: PICTURES,
    probe: (count, rig) => drawn(rig, { count }),
    under: [8, { sent: 8, saved: 8, stderr: "" }],
    over: [9, { sent: 8, saved: 9, stderr: containing("too many for one result: figures/figure-") }],
  },
  {
    name: "pixels of a picture's side in a reply",
    says: PICTURES,
    probe: (width, rig) => drawn(rig, { width }),
    under: [1280, { isAsSaved: true }],
    over: [1281, { isAsSaved: false, fits: true }],
  },
  {
    name: "bytes of a picture in a reply",
    says: PICTURES,
    probe: (bytes, rig) => drawn(rig, { bytes }),
    under: [500_000, { isAsSaved: true }],
    over: [500_001, { isAsSaved: false, fits: true }],
  },
];
