/** What is special about where Sessionwell runs and keeps its files. */
import { existsSync } from "node:fs";
import { isOnLocalDisk } from "../../core/file-systems.ts";
import { ignoresCase } from "../../core/letter-case.ts";
import type { Settings } from "../../core/settings/settings.ts";
import { isWsl } from "../../core/wsl.ts";
import { elsewhereNote } from "../../infra/home/machines.ts";
import { isInContainer } from "../../runtime/sandbox/back-ends/bubblewrap.ts";
import type { Finding } from "./finding.ts";

export function describePlaces(settings: Settings): Finding {
  const { namedHome, project } = settings;
  const isShared = existsSync(namedHome) && !isOnLocalDisk(namedHome);
  const facts = [
    isWsl() && "This is WSL's kernel.",
    isInContainer() && "This is a container.",
    isShared && "The home is not on a local disk, so saving is slower.",
    elsewhereNote(settings),
    project && !isOnLocalDisk(project) && "The project is not on a local disk, so each run looks through it.",
    project && ignoresCase(project) && "The project's file system ignores case.",
  ];
  const detail = facts.filter(Boolean).join(" ") || "One machine, with local disks.";
  if (!isShared) return { status: "ok", detail };
  return {
    status: "warn",
    detail,
    remedy: "If a local disk keeps your files, set SESSIONWELL_HOME to a folder on it.",
  };
}
