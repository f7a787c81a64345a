import { shorten } from "../core/text.ts";
import type { TreeState } from "../device/git-facts.ts";
import { mask } from "../secrets/screen.ts";

const LONGEST_COMMAND = 200;
const SEARCHED_CHARACTERS = 20_000;
const TOOLS = [
  /pytest|tox|nox|mypy|pyright|tsc|vitest|jest|eslint|rspec|phpunit|ctest|gradlew?|mvn|make|ninja/,
  /ruff\W{1,4}check|biome\W{1,4}(?:check|ci)|-m\W{1,4}unittest|unittest\.main|playwright\W{1,4}test|node\W{1,4}-test/,
  /(?:npm|pnpm|yarn|bun)\W{1,4}(?:run\W{1,4}(?:s\W{1,4})?)?(?:test|build|lint|check|typecheck)/,
  /(?:cargo|go|dotnet|swift|bazel|mix|deno)\W{1,4}(?:test|build|check|clippy|vet)/,
];
// Where a command can start: a line, a shell operator, a runner, or the first string of a call.
const START =
  /(?:^|[;&|!]|\brun |\bnpx |\bexec |-m\W{1,4}|[([]f?["'])[ \t]{0,20}(?:\w{1,40}=\S{0,80} ){0,4}(?:python3? )?(?:[\w.]{0,40}\/){0,4}/;
const CHECK = new RegExp(
  `${START.source}(?:${TOOLS.map(({ source }) => source).join("|")})(?:\\.main\\(|(?![\\w./(-])(?! ?=))`,
  "m",
);

/** The line of a cell or a command that tests or builds something. */
export function checkCommandIn(code: string): string | undefined {
  const match = CHECK.exec(code.slice(0, SEARCHED_CHARACTERS));
  if (!match) return undefined;
  const line =
    code.slice(code.lastIndexOf("\n", match.index) + 1, SEARCHED_CHARACTERS).split("\n", 1)[0] ?? "";
  return shorten(mask(line.trim().replaceAll("\0", "")), LONGEST_COMMAND);
}

/** Null when that cannot be told. */
export function isStale(at: string, tree: TreeState | undefined): boolean | null {
  const ranAt = Date.parse(at);
  if (!tree || Number.isNaN(ranAt)) return null;
  if (Math.floor(Math.max(tree.headMoved.atMs, tree.dirtiedAtMs)) > ranAt) return true;
  return tree.headMoved.isExact && tree.dirty.length === tree.dirtyCount ? false : null;
}
