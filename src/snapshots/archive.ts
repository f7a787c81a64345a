/** A snapshot as one tar file: `snapshot.json`, then the workdir under `files/`, the checkpoints under `variables/`, `history/` and `view/`. */
import { isUtf8 } from "node:buffer";
import { type RawName, rawName, readableName } from "../infra/files/folder.ts";
import type { Entry } from "./entries.ts";

export const DESCRIPTION = "snapshot.json";

export const TAR_TYPES = {
  file: "File",
  folder: "Directory",
  symlink: "SymbolicLink",
  hardlink: "Link",
} as const satisfies Record<Entry["type"], string>;

// The tar library takes names as text, and drops those with a line break. Private-use characters stand in.
const STAND_INS = 0xf700;
const HAS_STAND_IN = /[\uf700-\uf7ff]/;

export function toTarPath(path: RawName): string {
  const convert = (name: RawName) => {
    const isText =
      isUtf8(Buffer.from(name, "latin1")) && !HAS_STAND_IN.test(readableName(name)) && !name.includes("\n");
    return isText
      ? readableName(name)
      : name.replaceAll(/[\n\x80-\xff]/g, (byte) => String.fromCharCode(STAND_INS + byte.charCodeAt(0)));
  };
  return path.split("/").map(convert).join("/");
}

export function fromTarPath(path: string): RawName {
  return path
    .split(/([\uf700-\uf7ff])/)
    .map((part) =>
      HAS_STAND_IN.test(part) ? String.fromCharCode(part.charCodeAt(0) - STAND_INS) : rawName(part),
    )
    .join("");
}
