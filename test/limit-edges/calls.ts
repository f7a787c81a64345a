import { readFileSync } from "node:fs";
import { join } from "node:path";
import { LIMITS } from "../../scripts/limits.mjs";
import { WAIT_FOR_GO } from "../support/cells.ts";
import { containing, EXHAUSTED, INVALID, KB, OK, several } from "./rig.ts";

async function printed(bytes, rig, input) {
  const { stdout, output_truncated = false } = await rig.run(`print("x" * ${bytes}, end="")`, input);
  return { isWhole: stdout.length === bytes, output_truncated };
}

async function shown(characters, rig, language, code) {
  const { result } = await rig.run(code, { language, max_output_kb: LIMITS.replyKb.most });
  return { isWhole: result === "x".repeat(characters), gap: /\[\d+ characters not kept/.exec(result)?.[0] };
}

/** Whether `Out` still has the result of the first of these cells. */
async function keptInOut(rig, cells) {
  await rig.run("first = len(In)");
  for (const cell of cells) await rig.run(cell);
  return rig.run("first in Out");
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
    fits: sent.readUInt32BE(16) <= LIMITS.pictureSide && sent.length <= LIMITS.pictureBytes,
  };
}

async function inHistory(rig, code, input = () => ({})) {
  const { run_id } = await rig.run(code);
  return (await rig.session()).call("session_history", { page_size: 1, ...input(run_id) });
}

export const ON_CALLS = [
  {
    name: "characters of code in a list of the history",
    async probe(length, rig) {
      const [run] = (await inHistory(rig, "#".repeat(length))).runs;
      return { isCut: run.code_truncated === true, length: run.code.length };
    },
    under: [LIMITS.historyCodeCharacters, { isCut: false, length: LIMITS.historyCodeCharacters }],
    over: [LIMITS.historyCodeCharacters + 1, { isCut: true, length: LIMITS.historyCodeCharacters }],
  },
  {
    name: "characters of a run's outputs on a page of the history",
    probe: (length, rig) => inHistory(rig, `print("x" * ${length}, end="")`, (run_id) => ({ run_id })),
    under: [LIMITS.historyRunPage.model, { next_cursor: null }],
    over: [LIMITS.historyRunPage.model + 1, { note: containing("There is more") }],
  },
  {
    name: "characters of a search in the history",
    probe: (length, rig) => inHistory(rig, "1", () => ({ query: "x".repeat(length) })),
    under: [LIMITS.historyQueryCharacters, OK],
    over: [LIMITS.historyQueryCharacters + 1, INVALID],
  },
  {
    name: "characters of code",
    probe: (length, rig) => rig.run("\n42".padStart(length, "#")),
    under: [LIMITS.codeCharacters, { result: "42" }],
    over: [LIMITS.codeCharacters + 1, INVALID],
  },
  {
    name: "characters of stdin",
    probe: (length, rig) => rig.run("import sys; len(sys.stdin.read())", { stdin: "x".repeat(length) }),
    under: [LIMITS.stdinCharacters, { result: String(LIMITS.stdinCharacters) }],
    over: [LIMITS.stdinCharacters + 1, INVALID],
  },
  {
    name: "characters of a session's name",
    probe: async (length, rig) => (await rig.agent()).call("session_start", { name: "n".repeat(length) }),
    under: [LIMITS.nameCharacters, { name: "n".repeat(LIMITS.nameCharacters) }],
    over: [LIMITS.nameCharacters + 1, INVALID],
  },
  {
    name: "characters of an id",
    probe: (length, rig) => rig.call("session_inspect", { session_id: "i".repeat(length) }),
    under: [LIMITS.idCharacters, { code: "not_found" }],
    over: [LIMITS.idCharacters + 1, INVALID],
  },
  {
    name: "characters of an idempotency key",
    probe: (length, rig) => rig.run("1", { idempotency_key: "k".repeat(length) }),
    under: [LIMITS.idCharacters, OK],
    over: [LIMITS.idCharacters + 1, INVALID],
  },
  {
    name: "unfinished runs",
    async probe(count, rig) {
      const session = await rig.newSession();
      await session.begin(WAIT_FOR_GO);
      const runs = await Promise.all(several(count - 1, () => session.run("1", { background: true })));
      return { refused: runs.filter(({ ok }) => !ok) };
    },
    under: [LIMITS.unfinishedRuns, { refused: [] }],
    over: [LIMITS.unfinishedRuns + 1, { refused: [EXHAUSTED] }],
  },
  {
    name: "bytes of output in a reply",
    probe: printed,
    under: [LIMITS.replyKb.usual * KB, { isWhole: true, output_truncated: false }],
    over: [LIMITS.replyKb.usual * KB + 1, { isWhole: false, output_truncated: true }],
  },
  {
    name: "bytes of output in a reply that asks for more than the most",
    probe: (bytes, rig) => printed(bytes, rig, { max_output_kb: LIMITS.replyKb.most + 1 }),
    under: [LIMITS.replyKb.most * KB, { isWhole: true, output_truncated: false }],
    over: [LIMITS.replyKb.most * KB + 1, { isWhole: false, output_truncated: true }],
  },
  ...Object.entries({
    python3: (length) => `type("Long", (), {"__repr__": lambda _: "x" * ${length}})()`,
    node: (length) => `({ [Symbol.for("nodejs.util.inspect.custom")]: () => "x".repeat(${length}) })`,
  }).map(([language, codeFor]) => ({
    name: `characters of the last expression in ${language}`,
    probe: (length, rig) => shown(length, rig, language, codeFor(length)),
    under: [LIMITS.resultCharacters, { isWhole: true }],
    over: [LIMITS.resultCharacters + 1, { gap: "[1 characters not kept" }],
  })),
  {
    name: "items of a result in Out",
    probe: (length, rig) => keptInOut(rig, [`'x' * ${length}`]),
    under: [LIMITS.keptResultItems, { result: "True" }],
    over: [LIMITS.keptResultItems + 1, { result: "False" }],
  },
  {
    name: "results in Out",
    probe: (count, rig) => keptInOut(rig, Array(count).fill("1")),
    under: [LIMITS.keptResults, { result: "True" }],
    over: [LIMITS.keptResults + 1, { result: "False" }],
  },
  {
    name: "pictures in a reply",
    probe: (count, rig) => drawn(rig, { count }),
    under: [LIMITS.pictures, { sent: LIMITS.pictures, saved: LIMITS.pictures, stderr: "" }],
    over: [
      LIMITS.pictures + 1,
      {
        sent: LIMITS.pictures,
        saved: LIMITS.pictures + 1,
        stderr: containing("too many for one result: figures/figure-"),
      },
    ],
  },
  {
    name: "pixels of a picture's side in a reply",
    probe: (width, rig) => drawn(rig, { width }),
    under: [LIMITS.pictureSide, { isAsSaved: true }],
    over: [LIMITS.pictureSide + 1, { isAsSaved: false, fits: true }],
  },
  {
    name: "bytes of a picture in a reply",
    probe: (bytes, rig) => drawn(rig, { bytes }),
    under: [LIMITS.pictureBytes, { isAsSaved: true }],
    over: [LIMITS.pictureBytes + 1, { isAsSaved: false, fits: true }],
  },
];
