import { quote } from "../core/text.ts";
import type { GitDevice } from "../device/git-facts.ts";
import type { Observation } from "./observer.ts";

const MOST_MENTIONS = 50;
const MARKS = "[\\s:=`'\"*(]{1,6}";
const HASH = "([0-9a-f]{7,40})(?![\\w-])";
const NAME = "([\\w][\\w./-]{0,200}[\\w]|\\w)";

const ANY_COMMIT = new RegExp(
  `\\b(?:commit(?:ted|s)?|HEAD|sha|revision)(?: (?:is|at|as|now|hash|in)){0,3}${MARKS}${HASH}`,
  "gi",
);
const PRESENT_COMMIT = new RegExp(
  `(?:\\bHEAD(?: (?:is|at|now|commit)){0,3}|\\b(?:current|latest|last|at|on) commit(?: is)?|\\bcommit\\**(?=:)|\\bcommit is|\\b(?:branch|on) \\S{1,200}(?: is)? (?:at|@))${MARKS}${HASH}`,
  "gi",
);
const PRESENT_BRANCH = [
  new RegExp(
    `(?:\\b(?:on|current|checked out)(?: the| git)? branch(?: is)?|(?<!(?:base|target|default|main|upstream|remote) )\\bbranch\\**(?=:)|\\bthe branch is)${MARKS}${NAME}`,
    "gi",
  ),
  new RegExp(`\\b(?:working|we are|we're|I am|I'm|currently) on the [\`'"]?${NAME}[\`'"]? branch\\b`, "gi"),
];
const ANY_BRANCH = /\bbranch (?:`([\w./-]{1,200})`|([\w.-]{1,100}\/[\w./-]{0,100}\w))/gi;
const WORKTREE = new RegExp(`\\bworktree(?: is| at)?${MARKS}(/[^\\s\`'",;)]{0,1000}[^\\s\`'",;).])`, "gi");
const PATH =
  /(?<![\w./:@~$-])((?:\.{0,2}\/)?(?:[\w@.-]{1,100}\/){1,20}[\w.-]{1,100}\.[a-z][a-z0-9]{0,7})(?![\w/])/gi;
const NOT_A_NAME =
  /^(none|null|unknown|n|no|not|detached|the|a|an|that|which|and|or|is|with|for|to|of|in|protection|clean|up|ahead|behind|dirty|pushed|named|called)$/i;
// A sentence like these speaks of what will be, or what was.
const NOT_THE_PRESENT =
  /\b(creat|add|writ|generat|new\b|renam|mov|delet|remov|missing|not exist|will\b|should\b|never\b|don't\b|do not\b|was\b|previous|earlier|merg|rebas|cherry)/i;
const NEXT_STEP =
  /\bnext\b|\bfirst (step|thing)|\b(start|begin|continue) (by|with)\b|\bto-?do\b|下一步|接下来|次の|다음|nächste|prochaine|siguiente|próxim|следующ/i;

/** Where a prompt contradicts what the server saw. They are hints from patterns, and never refuse. */
export async function warningsAbout(
  prompt: string,
  { tree, folders }: Observation,
  git: GitDevice,
): Promise<string[]> {
  const sentences = prompt.split(/\n|(?<=[.;!?])\s+/);
  const ofThePresent = sentences.filter((sentence) => !NOT_THE_PRESENT.test(sentence));
  const found = (where: string[], ...patterns: RegExp[]) => {
    const names = where.flatMap((sentence) =>
      patterns.flatMap((pattern) =>
        [...sentence.matchAll(pattern)].map((match) => match[1] ?? match[2] ?? ""),
      ),
    );
    return [...new Set(names)].filter((name) => !NOT_A_NAME.test(name)).slice(0, MOST_MENTIONS);
  };
  const mentions = {
    commits: tree ? found(sentences, ANY_COMMIT, PRESENT_COMMIT) : [],
    branches: tree ? found(ofThePresent, ANY_BRANCH) : [],
    // "github.com/a/b.git" is an address.
    paths:
      folders.length > 0
        ? found(ofThePresent, PATH).filter(
            (path) => !/^[\w-]+(\.[\w-]+)*\.(com|org|net|io|dev|ai|js)\//i.test(path),
          )
        : [],
  };
  const existing = await git.lookUp(tree?.worktree ?? null, folders, mentions);
  const absent = (kind: keyof typeof mentions) =>
    mentions[kind].filter((name) => !existing[kind].includes(name));
  const wrongHeads = found(ofThePresent, PRESENT_COMMIT).filter(
    (hash) => existing.commits.includes(hash) && !tree?.commit?.startsWith(hash.toLowerCase()),
  );
  const wrongBranches = tree
    ? found(ofThePresent, ...PRESENT_BRANCH).filter((name) => name !== tree.branch)
    : [];
  const wrongWorktrees = tree
    ? found(ofThePresent, WORKTREE).filter((path) => !folders.includes(path.replace(/\/$/, "")))
    : [];
  const head = tree?.commit?.slice(0, 12) ?? "not on any commit yet";
  return [
    ...absent("commits").map(
      (hash) => `The prompt names the commit ${hash}, which this repository does not have. HEAD is ${head}.`,
    ),
    ...wrongHeads.map((hash) => `The prompt gives ${hash} as the present commit, but HEAD is ${head}.`),
    ...wrongBranches.map(
      (name) =>
        `The prompt says the branch is ${name}, but ${tree?.branch ? `it is ${tree.branch}` : "HEAD is detached"}.`,
    ),
    ...absent("branches")
      .filter((name) => !wrongBranches.includes(name))
      .map((name) => `The prompt names the branch ${name}, which does not exist.`),
    ...wrongWorktrees.map(
      (path) => `The prompt says the worktree is ${quote(path)}, but it is ${tree?.worktree}.`,
    ),
    ...absent("paths").map((path) => `The prompt names the path ${path}, which does not exist.`),
    ...(NEXT_STEP.test(prompt) ? [] : ["The prompt seems to name no first next step."]),
  ];
}
