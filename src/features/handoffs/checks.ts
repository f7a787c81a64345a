import { shorten } from "../../core/text.ts";
import type { TreeState } from "../../device/git-facts.ts";
import { mask } from "../../infra/secrets/screen.ts";
import type { Observed } from "./shapes.ts";

export type Check = Omit<Observed["checks"][number], "stale">;

export const MOST_CHECKS = 10;
const LONGEST_COMMAND = 200;
const SEARCHED_CHARACTERS = 20_000;
const TOOLS = [
  /pytest|tox|nox|mypy|pyright|tsc|vitest|jest|eslint|rspec|phpunit|ctest|gradlew?|mvn|ninja|unittest/,
  /make(?! (?:sure|it|an?|the|this|clean)\b)/,
  /ruff\W{1,4}check|biome\W{1,4}(?:check|ci)|playwright\W{1,4}test|node\W{1,4}-test/,
  /(?:npm|pnpm|yarn|bun)\W{1,4}(?:run\W{1,4}(?:s\W{1,4})?)?(?:test|build|lint|check|typecheck)(?::[\w:-]{1,40})?/,
  /(?:cargo|go|dotnet|swift|bazel|mix|deno)\W{1,4}(?:test|build|check|clippy|vet)/,
];
// Where a command can start: a line, a shell operator, a runner, or a call that starts a process.
const STARTS = [
  /^|[;&!]| \|/,
  /\b(?:(?:uv|poetry|pipenv|pdm|hatch) run|npx|bunx|(?:npm|pnpm|bundle) exec) /,
  /python[\d.]{0,5} -m |executable\} -m |["']-m["'], ?["']/,
  /\b(?:run|call|check_call|check_output|Popen|system|getoutput)\(\s{0,20}\[?\s{0,20}f?["']/,
];
const BEFORE_TOOL =
  /[ \t]{0,20}(?:(?:\w{1,40}=\S{0,80}|time|env|timeout \w{1,6}) ){0,4}(?:[\w.]{0,40}\/){0,4}/;
const AFTER_TOOL = /(?![\w./(,:[-])(?! ?=| --(?:version|help))/;
const anyOf = (patterns: RegExp[]) => `(?:${patterns.map(({ source }) => source).join("|")})`;
const ANY_TOOL = new RegExp(anyOf(TOOLS));
const CHECK = new RegExp(
  `${anyOf(STARTS)}${BEFORE_TOOL.source}${anyOf(TOOLS)}${AFTER_TOOL.source}|\\b(?:pytest|unittest)\\.main\\(`,
  "m",
);

/** The line of a cell or a command that tests or builds something. */
export function checkCommandIn(code: string): string | undefined {
  const searched = code.slice(0, SEARCHED_CHARACTERS);
  // This quick test runs for every cell, and most code names no tool at all.
  if (!ANY_TOOL.test(searched)) return undefined;
  const text = searched.replaceAll("\\\n", "").replace(/^[ \t]{0,80}#.*/gm, "");
  const match = CHECK.exec(text);
  if (!match) return undefined;
  const start = text.lastIndexOf("\n", match.index) + 1;
  const end = text.indexOf("\n", match.index + match[0].length);
  const lines = text.slice(start, end < 0 ? undefined : end).split("\n");
  const line = lines.map((part) => part.trim()).join(" ");
  return shorten(mask(line.replaceAll("\0", "")), LONGEST_COMMAND);
}

/** The commands of a transcript that test or build. */
export function checksAmong(commands: { command: string; outcome: string; at: string }[]): Check[] {
  return commands.flatMap(({ command, outcome, at }) => {
    const check = outcome === "denied" ? undefined : checkCommandIn(command);
    return check
      ? [{ command: check, at, source: "transcript" as const, outcome: shellOutcome(command, outcome) }]
      : [];
  });
}

/** The latest run of each command, the newest first. */
export function latestChecks(checks: Check[]): Check[] {
  const oldestFirst = checks.toSorted((a, b) => a.at.localeCompare(b.at));
  const latest = new Map(oldestFirst.map((check) => [check.command, check]));
  return [...latest.values()].sort((a, b) => b.at.localeCompare(a.at)).slice(0, MOST_CHECKS);
}

/** A check's tool without the rest of its line, as in `npm test …`. */
export function toolOfCheck(command: string): string {
  const tool = ANY_TOOL.exec(command.slice(CHECK.exec(command)?.index))?.[0] ?? "";
  return tool === command ? tool : `${tool} …`;
}

/** After a pipe, a `;`, a `&` or another line, a shell's status is no longer the check's. */
function endsWithItsCheck(script: string): boolean {
  const lastLine = script.replaceAll("\\\n", "").trimEnd().split("\n").at(-1) ?? "";
  const lastCommand = lastLine.split(/[|;]|(?<![&>])&(?![&>])/).at(-1) ?? "";
  const isCut = lastLine.endsWith("…");
  return !isCut && checkCommandIn(lastLine) === checkCommandIn(script) && !!checkCommandIn(lastCommand);
}

/** The outcome of the check in a shell script, given the outcome of the whole. */
export function shellOutcome(script: string, outcome: string): string {
  if (outcome !== "ok" && outcome !== "failed") return outcome;
  if (!endsWithItsCheck(script)) return "unknown";
  return outcome === "ok" ? "passed" : "failed";
}

/** A cell's verdict is OK whatever a child process returns, unless the cell is a shell line or its code checks. */
export function runOutcome(
  verdict: string | null,
  command: string,
  run: { stderr: string; result?: string } | undefined,
): string {
  if (verdict === "running") return verdict;
  if (verdict === "CANCELLED" || verdict === "TLE") return "interrupted";
  if (verdict !== "OK") return verdict ? "failed" : "unknown";
  if (!run) return "unknown";
  const hasFailed = /^\[exit status -?\d+\]$/m.test(run.stderr);
  if (command.startsWith("!")) return shellOutcome(command, hasFailed ? "failed" : "ok");
  if (command.includes("|")) return "unknown";
  if (hasFailed) return "failed";
  const status = /returncode=(-?\d+)|^<ExitCode\.\w+: (\d+)>$|^(\d+)$/
    .exec(run.result ?? "")
    ?.slice(1)
    .find(Boolean);
  if (status) return status === "0" ? "passed" : "failed";
  return /check=True|check_(call|output)/.test(command) ? "passed" : "unknown";
}

/** Whether the files have changed since a check ran. Null when that cannot be told. */
export function isStale(at: string, tree: TreeState | undefined): boolean | null {
  const ranAt = Date.parse(at);
  if (!tree || Number.isNaN(ranAt)) return null;
  if (Math.floor(Math.max(tree.headMoved.atMs, tree.dirtiedAtMs)) > ranAt) return true;
  if (Math.floor(tree.resetAtMs) > ranAt) return null;
  return tree.headMoved.isExact && tree.dirty.length === tree.dirtyCount ? false : null;
}
