/** Guards the file tools of a session that has been granted a variable's value. */
import { Refusal } from "../../core/errors.ts";
import { MB, quote } from "../../core/text.ts";
import { pacer } from "../../core/timing.ts";
import { maskedNamesIn, maskOf } from "../../infra/masking/masks.ts";
import { ValueMask } from "../../infra/masking/value-mask.ts";
import { type FileBytes, readFileBytes } from "../files/workdir-files.ts";

const SEARCH_BYTES = MB;

/** Refuses to write a mask over the real value, as an agent that reads a file, edits it and writes it back would. */
export async function refuseMaskOverValue(
  workdir: string,
  given: string,
  base64: string,
  mask: ValueMask,
): Promise<void> {
  if (mask.finder.isEmpty) return;
  const names = maskedNamesIn(Buffer.from(base64, "base64").toString("latin1"));
  const { finder } = new ValueMask().load(
    mask.finder.fingerprints.filter(({ name }) => names.includes(name)),
  );
  const pace = pacer();
  for (let offset = 0, size = finder.isEmpty ? 0 : 1; offset < size; offset += SEARCH_BYTES) {
    const part = existingBytes(workdir, given, offset, SEARCH_BYTES + finder.longest);
    if (!part) return;
    size = part.size;
    const name = finder.find(part.bytes)[0]?.name;
    if (name) {
      throw new Refusal(
        "validation",
        `${quote(mask.text(part.path))} holds the value of ${name}, and this would put ${maskOf(name)} in its place. Nothing was written.`,
        "Change the file with execute_code, which reads it unmasked.",
      );
    }
    await pace();
  }
}

/** A listing shows a file's name masked, and no file has that name. */
export function refuseMaskedPath(given: string, mask: ValueMask): void {
  const name = maskedNamesIn(given).find((one) =>
    mask.finder.fingerprints.some((known) => known.name === one),
  );
  if (!name) return;
  throw new Refusal(
    "validation",
    `${maskOf(name)} in ${quote(given)} stands for the value of ${name}, and is not the file's real name.`,
    "Rename or open the file with execute_code.",
  );
}

/** Gives undefined for a bad path, since the write itself then says what is wrong. */
function existingBytes(...part: Parameters<typeof readFileBytes>): FileBytes | undefined {
  try {
    return readFileBytes(...part);
  } catch (error) {
    if (error instanceof Refusal) return undefined;
    throw error;
  }
}
