/** Which changes never reach the project, whatever git's rules say. */
import { join, posix } from "node:path";
import { canonical, isWithin } from "../../core/paths.ts";
import { formatBytes } from "../../core/text.ts";
import type { SessionRecord } from "../../device/device.ts";
import { readableName } from "../../infra/files/folder.ts";
import type { ValueMask } from "../../infra/masking/value-mask.ts";
import { isSecretFile, isSecretPath, secretContentOf } from "../../infra/secrets/secret-files.ts";
import type { Change } from "../view/list-changes.ts";
import { LARGEST_CHANGE_BYTES } from "./real-project.ts";
import type { Version } from "./versions.ts";

const LARGEST_KEY_BYTES = 65_536;
/** The spellings that a file system of macOS or Windows takes for `.git`. */
const GIT_FOLDER = /(^|[/\\])(\.git|git~1)[. ]*($|[/\\:])/;

/** A name as a file system that ignores case may read it. */
function folded(path: string): string {
  return path
    .replaceAll(/\p{Default_Ignorable_Code_Point}/gu, "")
    .normalize("NFKC")
    .toLowerCase();
}

export class HeldBack {
  private readonly closedFolders: string[];

  constructor(
    private readonly project: string,
    { privateFolders }: SessionRecord,
    private readonly mask: ValueMask,
  ) {
    const inside = privateFolders.map(canonical).filter((folder) => !isWithin(project, folder));
    this.closedFolders = inside.map(folded);
  }

  reasonFor({ path, base, now }: Change): string | undefined {
    const text = readableName(path);
    const reason = this.reasonForPath(text);
    if (reason) return reason;
    if (Math.max(now?.size ?? 0, (base !== "unknown" && base?.size) || 0) > LARGEST_CHANGE_BYTES)
      return `it is over ${formatBytes(LARGEST_CHANGE_BYTES)}`;
    if (now?.type === "link") return this.reasonForLink(text, now.read().toString());
    const key = secretContentOf(posix.basename(text));
    if (!key || !now || now.size > LARGEST_KEY_BYTES) return undefined;
    return key.test(now.read().toString("latin1")) ? "it holds a key or a login" : undefined;
  }

  private reasonForPath(path: string): string | undefined {
    if (GIT_FOLDER.test(folded(path))) return "it belongs to git";
    if (this.mask.text(path) !== path) return "its name holds a granted value";
    const real = join(this.project, path);
    if (isSecretPath(path) || isSecretPath(folded(path))) return "it has a secret's name";
    const isClosed = this.closedFolders.some((folder) => isWithin(folded(real), folder));
    return isClosed || isSecretFile(real, posix.basename(path)) ? "the sandbox hides that path" : undefined;
  }

  private reasonForLink(path: string, target: string): string | undefined {
    const reached = posix.join(posix.dirname(path), target);
    // After a name, ".." may go anywhere, since that name may be a link.
    const isPlain =
      !target.startsWith("/") && !/(^|\/)\.\.(\/|$)/.test(target.replace(/^(\.\.?(\/|$))+/, ""));
    if (!isPlain || /^\.\.(\/|$)/.test(reached)) return "it is a link that may lead out of the project";
    return this.reasonForPath(reached) && "it is a link to something hidden";
  }
}

/** A value on a line that the project's file had already is not the session's doing. */
export function addsGrantedValue(mask: ValueMask, before?: Version, after?: Version): string | undefined {
  if (!after || mask.finder.isEmpty) return undefined;
  const { bytes } = after;
  const added = mask.finder.find(bytes).find(({ start, end }) => {
    const lineEnd = bytes.indexOf("\n", end);
    const lines = bytes.subarray(bytes.lastIndexOf("\n", start) + 1, lineEnd < 0 ? undefined : lineEnd);
    return !before?.bytes.includes(lines);
  });
  return added && `it holds the value of ${added.name}`;
}
