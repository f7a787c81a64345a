import { Refusal } from "../core/errors.ts";
import { quote } from "../core/text.ts";
import { pacer } from "../core/timing.ts";
import { readableName } from "../infra/files/folder.ts";
import { ValueMask } from "../infra/masking/value-mask.ts";
import type { Opened } from "./disk-store.ts";
import type { Entry } from "./entries.ts";
import { FILES, HISTORY } from "./layout.ts";

const WIDEST_CHARACTER = 4;

/** An export leaves the machine, so it takes a granted value along only when the person says so. */
export async function refuseGrantedValues({ record, entries, reader }: Opened): Promise<void> {
  const mask = new ValueMask().load(record.fingerprints ?? []);
  const { finder } = mask;
  if (finder.isEmpty) return;
  const check = (bytes: Buffer, entry: Entry) => {
    const [found] = finder.find(bytes);
    if (found) throw holdsValue(found.name, mask.text(readableName(entry.path)));
  };
  const pace = pacer();
  for (const entry of entries) {
    const name = entry.path.startsWith(FILES) ? entry.path.slice(FILES.length) : "";
    check(Buffer.from(`${name}\n${"target" in entry ? entry.target : ""}`, "latin1"), entry);
    if (entry.type !== "file") continue;
    let overlap: Buffer = Buffer.of();
    for (const chunk of reader.chunksOf(entry)) {
      const bytes = Buffer.concat([overlap, chunk]);
      check(bytes, entry);
      if (bytes.includes(0)) check(withoutZeros(bytes), entry);
      overlap = bytes.subarray(-WIDEST_CHARACTER * finder.longest);
      await pace();
    }
  }
}

/** JavaScript and NumPy keep text in two or four bytes a character. */
function withoutZeros(bytes: Buffer): Buffer {
  const narrow = Buffer.allocUnsafe(bytes.length);
  let length = 0;
  for (let at = 0; at < bytes.length; at++) if (bytes[at] !== 0) narrow[length++] = bytes[at] as number;
  return narrow.subarray(0, length);
}

function holdsValue(name: string, path: string): Refusal {
  const [top, language, ...rest] = path.split("/");
  if (top === HISTORY) {
    return new Refusal(
      "permission_denied",
      `The export would hold the value of ${name}, in a run from before it was granted. Nothing was written.`,
      "Pass --with-secrets to export it all the same, or use `sessionwell notebook export`, which masks it.",
    );
  }
  const place = top === FILES ? `the file ${quote([language, ...rest].join("/"))}` : `a ${language} variable`;
  return new Refusal(
    "permission_denied",
    `The export would hold the value of ${name}, in ${place}. Nothing was written.`,
    "Delete that and save again, or pass --with-secrets to export it all the same.",
  );
}
