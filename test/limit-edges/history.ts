import { LIMITS } from "../../scripts/limits.mjs";
import { outputLogsIn } from "../../src/runtime/output/output-logs.ts";
import { OutputStore } from "../../src/runtime/output/output-store.ts";
import { scratchFolder } from "../support/folders.ts";
import { KB } from "./rig.ts";

const SEGMENT_BYTES = 16 * KB * KB;

export const ON_THE_HISTORY = [
  {
    name: "bytes of one run's displays",
    probe(bytes) {
      const store = new OutputStore(scratchFolder(), KB);
      const show = (length) =>
        store.addRich({ kind: "display", data: { "text/html": "x".repeat(length) } }, {});
      show(0);
      const emptyLine = store.logs.rich.size;
      show(bytes - 2 * emptyLine);
      const { stderr } = store.read(store.take().output, { mostBytes: KB }).text;
      return { isKept: store.logs.rich.size === bytes, isTold: stderr.includes("keep only their text") };
    },
    under: [LIMITS.richBytesPerRun, { isKept: true, isTold: false }],
    over: [LIMITS.richBytesPerRun + 1, { isKept: false, isTold: true }],
  },
  {
    // Whole files go, so up to one more than the limit stays.
    name: "bytes of a session's displays",
    probe(bytes) {
      const { rich } = outputLogsIn(scratchFolder());
      const oldest = rich.append(Buffer.from("x"));
      const filler = Buffer.alloc(SEGMENT_BYTES);
      while (rich.size < bytes) rich.append(filler.subarray(0, bytes - rich.size));
      return { isKept: rich.read(oldest) !== undefined, hasExpired: rich.hasExpired(oldest) };
    },
    under: [LIMITS.keptRichBytes + SEGMENT_BYTES, { isKept: true, hasExpired: false }],
    over: [LIMITS.keptRichBytes + SEGMENT_BYTES + 1, { isKept: false, hasExpired: true }],
  },
  {
    name: "characters of a run's files for a model",
    async probe(characters, rig) {
      const session = await rig.newSession();
      // Each name takes 100 characters with its quotes and comma, and the first takes the rest.
      const lengths = `[97 + ${characters % 100}] + [97] * ${Math.floor(characters / 100) - 1}`;
      const { run_id } = await session.run(
        `for n, size in enumerate(${lengths}): open(str(n).zfill(size), "w").close()`,
      );
      const { note = "" } = await session.call("session_history", { run_id });
      return { note };
    },
    under: [LIMITS.historyFileCharacters, { note: "" }],
    over: [LIMITS.historyFileCharacters + 1, { note: "files leaves out at least 1 name." }],
  },
  {
    name: "names of the files that a run created",
    async probe(count, rig) {
      const session = await rig.newSession();
      const { run_id } = await session.run(`for n in range(${count}): open(f"f{n}", "w").close()`);
      const { runs } = await (await rig.home()).json("history", session.id, "--run", run_id);
      return { named: runs[0].files.length };
    },
    under: [LIMITS.historyFiles, { named: LIMITS.historyFiles }],
    over: [LIMITS.historyFiles + 1, { named: LIMITS.historyFiles }],
  },
];
