import { Refusal } from "../core/errors.ts";
import { KB, quote } from "../core/text.ts";
import { pacer } from "../core/timing.ts";
import { readableName } from "../infra/files/folder.ts";
import { ValueMask } from "../infra/masking/value-mask.ts";
import { findPrivateKeys } from "../infra/secrets/private-keys.ts";
import type { Finding } from "../infra/secrets/rule.ts";
import { findTokens } from "../infra/secrets/tokens.ts";
import { findUrlSecrets } from "../infra/secrets/urls.ts";
import type { Opened } from "./disk-store.ts";
import type { Entry } from "./entries.ts";
import { asCodeSees, HISTORY, isCodes, VARIABLES, VIEW } from "./layout.ts";
import { LARGEST_LIST, PIECE_LIST, piecesIn } from "./pieces.ts";

const WIDEST_CHARACTER = 4;
/** Holds a long token or a private key that two chunks share. */
const CREDENTIAL_BYTES = 16 * KB;
/** The rules that know a secret by its form. The others go by names, and would refuse most code that logs in anywhere. */
const CREDENTIAL_RULES = [findPrivateKeys, findTokens, findUrlSecrets];
const JSON_ESCAPE = /\\(?:["\\bfnrt]|u00[01][\da-f])/g;

/** An export leaves the machine, so it takes a secret along only when the person says so. */
export async function refuseSecrets(snapshot: Opened): Promise<void> {
  const mask = new ValueMask().load(snapshot.record.fingerprints ?? []);
  await refuseGrantedValues(snapshot, mask);
  await refuseSecretsInHistory(snapshot, mask);
}

/** Each log is read as one text, since its files end anywhere. */
async function refuseSecretsInHistory({ entries, reader }: Opened, { finder }: ValueMask): Promise<void> {
  const pace = pacer();
  const numberOf = ({ path }: Entry) => Number(path.split("/").at(-1));
  for (const log of ["runs", "output", "pictures"]) {
    // What a display says is in the text log too, and its scripts and base 64 would raise false alarms.
    const rules = log === "pictures" ? [] : CREDENTIAL_RULES;
    if (rules.length === 0 && finder.isEmpty) continue;
    const files = entries.filter(({ path }) => path.startsWith(`${HISTORY}/${log}/`));
    let overlap = "";
    for (const entry of files.sort((a, b) => numberOf(a) - numberOf(b))) {
      for (const chunk of entry.type === "file" ? reader.chunksOf(entry) : []) {
        const stored = overlap + chunk.toString("latin1");
        const text = log === "output" ? stored : stored.replace(JSON_ESCAPE, (one) => JSON.parse(`"${one}"`));
        const [value] = finder.find(Buffer.from(text, "latin1"));
        if (value) throw inHistory(`the value of ${value.name}, in a run from before it was granted`);
        const found: Finding[] = [];
        for (const rule of rules) rule(text, found);
        if (found[0])
          throw inHistory(
            `a credential (${found[0].kind}), in ${log === "runs" ? "the code" : "the output"} of a run`,
          );
        overlap = stored.slice(-Math.max(CREDENTIAL_BYTES, 2 * finder.longest));
        await pace();
      }
    }
  }
}

function inHistory(what: string): Refusal {
  return new Refusal(
    "permission_denied",
    `The export would hold ${what}. Nothing was written.`,
    "A session's history cannot be edited. Pass --with-secrets to export it all the same, or copy files out with `sessionwell cp`.",
  );
}

async function refuseGrantedValues({ entries, reader }: Opened, mask: ValueMask): Promise<void> {
  const { finder } = mask;
  if (finder.isEmpty) return;
  const check = (bytes: Buffer, entry: Entry) => {
    const [found] = finder.find(bytes);
    if (found) throw holdsValue(found.name, mask.text(readableName(entry.path)));
  };
  const pace = pacer();
  const byPath = new Map(entries.map((entry) => [entry.path, entry]));
  const screened = new Set<Entry>();
  /** The files are read as one text. */
  async function screen(files: Entry[]): Promise<void> {
    let overlap: Buffer = Buffer.of();
    for (const entry of files) {
      screened.add(entry);
      for (const chunk of entry.type === "file" ? reader.chunksOf(entry) : []) {
        const bytes = Buffer.concat([overlap, chunk]);
        check(bytes, entry);
        if (bytes.includes(0)) check(withoutZeros(bytes), entry);
        overlap = bytes.subarray(-WIDEST_CHARACTER * finder.longest);
        await pace();
      }
    }
  }
  // A value may lie across two pieces of a checkpoint.
  for (const entry of entries) {
    const [top, language, name] = entry.path.split("/");
    if (top !== VARIABLES || name !== PIECE_LIST || entry.type !== "file" || entry.size > LARGEST_LIST)
      continue;
    const pieces = piecesIn(Buffer.concat([...reader.chunksOf(entry)]).toString("latin1"));
    await screen(pieces.flatMap((piece) => byPath.get(`${top}/${language}/${piece.name}`) ?? []));
  }
  for (const entry of entries) {
    if (entry.path.startsWith(HISTORY)) continue;
    const name = isCodes(entry.path) ? asCodeSees(entry.path) : "";
    check(Buffer.from(`${name}\n${"target" in entry ? entry.target : ""}`, "latin1"), entry);
    if (!screened.has(entry)) await screen([entry]);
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
  if (path.startsWith(`${VIEW}/`)) {
    return new Refusal(
      "permission_denied",
      `The export would hold the value of ${name}, in the project's version of a file that the session changed or deleted. Nothing was written.`,
      "Undo that change and save again, or pass --with-secrets to export it all the same.",
    );
  }
  const place = isCodes(path) ? `the file ${quote(asCodeSees(path))}` : `a ${path.split("/")[1]} variable`;
  return new Refusal(
    "permission_denied",
    `The export would hold the value of ${name}, in ${place}. Nothing was written.`,
    "Delete that and save again, or pass --with-secrets to export it all the same.",
  );
}
