import { DISK_FULL, errnoOf, messageOf, Refusal } from "../../core/errors.ts";
import { quote } from "../../core/text.ts";

/** Names the path in a system error, which would otherwise show a descriptor's number. */
export function explained(error: unknown, path: string, destination?: string): unknown {
  const errno = errnoOf(error);
  const shown = quote(path);
  const onward = destination ? ` to ${quote(destination)}` : "";
  if (error instanceof Refusal || !errno) return error;
  if (DISK_FULL.includes(errno))
    return new Refusal(
      "resource_exhausted",
      `The disk has no room for ${quote(destination ?? path)}.`,
      "Free some space.",
    );
  if (["EACCES", "EPERM", "EROFS"].includes(errno)) {
    return new Refusal(
      "permission_denied",
      `The system refused to copy ${shown}${onward} (${errno}).`,
      "Check that the source can be read, and the destination written.",
    );
  }
  if (["ENOENT", "ENOTDIR", "ELOOP", "EISDIR", "EEXIST", "ENXIO", "EINVAL"].includes(errno))
    return changedMeanwhile(path);
  const [reason] = messageOf(error).split(",");
  return new Refusal("validation", `${shown} cannot be copied${onward}: ${reason}.`, "Check both paths.");
}

export function changedMeanwhile(path: string): Refusal {
  return new Refusal(
    "conflict",
    `${quote(path)} changed during the copy.`,
    "Copy again when nothing is changing it.",
  );
}

export function isALink(path: string, remedy = "Name what it points to."): Refusal {
  return new Refusal("validation", `${quote(path)} is a link, and cp follows none.`, remedy);
}

export function notAFolder(path: string): Refusal {
  return new Refusal("validation", `${quote(path)} is not a folder.`, "Check the path.");
}
