import type { Device } from "../../../device/device.ts";
import { noSuchRun } from "../../../device/missing.ts";
import { shownOf } from "../export/shown.ts";
import type { Shown } from "../export/shown-forms.ts";
import type { CellOutputs } from "./shapes.ts";

const PIECE_CHARACTERS = 10_000;
const LAST_PIECES = 3;

/** A run's first `most` pieces of output, and its last few, since a result or an error comes at the end. */
export async function readOutputs(
  device: Device,
  { session_id, run_id, most }: { session_id: string; run_id: string; most: number },
): Promise<CellOutputs> {
  const query = { runId: run_id, most: 1, withOutputs: true, soFar: true };
  const [run] = (await device.readHistory(session_id, query)).runs;
  if (!run) throw noSuchRun(run_id);
  const pieces = (run.outputs ?? [])
    .map(shownOf)
    .filter(({ form, text }) => form !== "text" || text)
    .flatMap(piecesOf);
  const isCut = pieces.length > most + LAST_PIECES;
  return {
    outputs: joined(isCut ? pieces.slice(0, most) : pieces),
    ending: isCut ? joined(pieces.slice(-LAST_PIECES)) : undefined,
    outputs_dropped: run.outputs_dropped,
    is_withheld: !run.outputs,
  };
}

interface Piece {
  of: Shown;
  text: string;
}

function piecesOf(shown: Shown): Piece[] {
  if (shown.form !== "text") return [{ of: shown, text: shown.text }];
  const pieces: Piece[] = [];
  for (let start = 0; start < shown.text.length; ) {
    const part = shown.text.slice(start, start + PIECE_CHARACTERS);
    const text = part.slice(0, part.lastIndexOf("\n") + 1) || part;
    pieces.push({ of: shown, text });
    start += text.length;
  }
  return pieces;
}

function joined(pieces: Piece[]): Shown[] {
  const texts = new Map<Shown, string>();
  for (const { of, text } of pieces) texts.set(of, (texts.get(of) ?? "") + text);
  return [...texts].map(([shown, text]) => ({ ...shown, text }));
}
