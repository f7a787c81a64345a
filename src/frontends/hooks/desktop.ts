import { basename } from "node:path";
import { ownEnvironment } from "../../core/supplied.ts";
import type { Wait } from "../../features/conversations/hook-files.ts";
import { describeWait } from "../../features/watch/rows/activity.ts";
import { safeLine } from "../../features/watch/transcripts/words.ts";

// The texts are arguments, and never part of the script.
const APPLESCRIPT = [
  "on run argv",
  "display notification (item 2 of argv) with title (item 1 of argv)",
  "end run",
];

export function showNotice(wait: Wait, cwd: string | undefined): void {
  const title = `Claude Code is waiting${cwd ? ` in ${safeLine(basename(cwd), 60)}` : ""}`;
  const body = describeWait(wait);
  const [program, args] =
    process.platform === "darwin"
      ? ["osascript", [...APPLESCRIPT.flatMap((line) => ["-e", line]), title, body]]
      : ["notify-send", ["--app-name=Sessionwell", "--", title, withoutMarkup(body)]];
  // node:child_process is loaded here, so that no other event pays for it.
  const { spawn } = process.getBuiltinModule("node:child_process");
  spawn(program, args, { env: ownEnvironment(), detached: true, stdio: "ignore" })
    .on("error", () => {})
    .unref();
}

/** notify-send reads backslash escapes in a body, and the desktop reads tags. */
function withoutMarkup(text: string): string {
  return text
    .replaceAll("\\", "\\\\")
    .replaceAll("&", "&amp;")
    .replaceAll("<", "&lt;")
    .replaceAll(">", "&gt;");
}
