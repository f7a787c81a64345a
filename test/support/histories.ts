import { ValueMask } from "../../src/infra/masking/value-mask.ts";
import { readHistory } from "../../src/runtime/history/history-reader.ts";

export const OK = { verdict: "OK", duration_ms: 1 };
export const runOf = (number, code = `run ${number}`) => ({
  id: `run_${String(number).padStart(32, "0")}`,
  number,
  language: "python3",
  code,
  submittedAt: "2026-01-01T00:00:00.000Z",
});

export function read(folder, places, query = {}) {
  const source = { folder, places, mask: new ValueMask(), journalRuns: [] };
  return readHistory(source, { most: 200, withOutputs: true, ...query });
}
