import { quote } from "../../core/text.ts";
import type { GitDevice } from "../../device/git-facts.ts";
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
  `(?:\\bHEAD(?: (?:is|at|now|commit)){0,3}|\\b(?:current|latest|last|at|on) commit(?: is)?|\\bcommit\\**(?=:)|\\bcommit is|(?:\\bbranch\\**:\\**|^\\W{0,4}branch|\\bon(?: branch)?) \\S{1,200} (?:at|@))${MARKS}${HASH}`,
  "gi",
);
const PRESENT_BRANCH = [
  new RegExp(
    `(?:\\b(?:on|current|checked out)(?: the| git)? branch(?: is)?|(?<!(?:base|target|default|main|upstream|remote) )\\bbranch\\**(?=:)|\\bthe branch is)${MARKS}${NAME}`,
    "gi",
  ),
  new RegExp(`\\b(?:working|we are|we're|I am|I'm|currently) on the [\`'"]?${NAME}[\`'"]? branch\\b`, "gi"),
  // "Branch fix/a, commit…" says where the work is, and "Branch fix/a holds…" does not.
  new RegExp(`^\\W{0,4}branch [\`'"]?${NAME}[\`'"]?(?=\\.?$|[,;]| at | @ | \\()`, "gi"),
];
const ANY_BRANCH = /\bbranch (?:`([\w./-]{1,200})`|([\w.-]{1,100}\/[\w./-]{0,100}\w))/gi;
const WORKTREE = new RegExp(`\\bworktree(?: is| at)?${MARKS}(/[^\\s\`'",;)]{0,1000}[^\\s\`'",;).])`, "gi");
const PATH =
  /(?<![\w\u00c0-\u052f./:@~$-])((?:\.{0,2}\/)?(?:[\w@.-]{1,100}\/){1,20}[\w.-]{1,100}\.[a-z][a-z0-9]{0,7})(?![\w/])/gi;
// Text that only looks like a path: "github.com/a/b.git" is an address, and "a.json/b.json" is two files.
const NOT_A_PATH = /^[\w.-]+\.[a-z]{2,5}\//i;
const NOT_A_NAME = /^(none|null|unknown|n\/a|and\/or|head|detached|protection|coverage|up-to-date|[\d.]+)$/i;
// Words like these speak of what will be, or what was.
const NOT_THE_PRESENT =
  /\b(?:(?:create|add|write|written|generate|new|put|save|implement|extract|split|open|push to|missing|yet|will|would|should|must|never|don't|do not|not exist|no longer|was|were|old|be \w+ed)\b|renam|mov|delet|remov|previous|earlier|merg|rebas|cherry)/i;
// Words like these speak of another checkout than this one.
const NOT_HERE =
  /\b(?:deploy|prod|staging|releas|base|branched|fork|origin|upstream|remote|other|another|sibling|pass|fail|green|broke|introduc|start|since|fixed|pushed|landed)/i;
const OTHER_REPOSITORY = /\b(?:upstream|pinned|vendor|submodule|dependency|image|checksum|their)/i;
const NEARBY_CHARACTERS = 200;
const NEXT_STEP =
  /\bnext\b|\bfirst (step|thing)|\b(start|begin|continue) (by|with)\b|\bto-?do\b|下一步|接下来|次の|다음|nächste|prochaine|siguiente|próxim|следующ/i;

interface Mention {
  name: string;
  /** The matched words, and what follows them. */
  phrase: string;
  after: string;
  /** The plain words before the mention in its clause, and those all around it in its sentence. */
  lead: string;
  around: string;
}

/** Leaves out names and paths: the "add" of "feature/add-login" says nothing about time. */
function plainWords(text: string): string {
  return text
    .split(/\s+/)
    .filter((word) => !/`|\w[./_-]\w/.test(word))
    .join(" ");
}

function mentionsIn(sentences: string[], ...patterns: RegExp[]): Mention[] {
  const matches = patterns.flatMap((pattern) =>
    sentences.flatMap((sentence) => [...sentence.matchAll(pattern)]),
  );
  return matches
    .map(({ 0: phrase, 1: first, 2: second, index, input }) => {
      const before = input.slice(Math.max(0, index - NEARBY_CHARACTERS), index);
      const after = input.slice(index + phrase.length, index + phrase.length + NEARBY_CHARACTERS);
      const lead = plainWords(before.split(",").at(-1) ?? "");
      return { name: first ?? second ?? "", phrase, after, lead, around: plainWords(`${before} ${after}`) };
    })
    .filter(({ name }) => !NOT_A_NAME.test(name) || /^\d{7}/.test(name));
}

function namesOf(mentions: Mention[]): string[] {
  return [...new Set(mentions.map(({ name }) => name))].slice(0, MOST_MENTIONS);
}

function isHereAndNow({ lead }: Mention): boolean {
  return !NOT_THE_PRESENT.test(lead) && !NOT_HERE.test(lead);
}

/** Tells "on branch develop." from "the branch is ready" and "on branch naming rules". */
function readsAsAName({ name, phrase, after }: Mention): boolean {
  if (/[/_\d-]/.test(name) || /^[`'"]/.test(after)) return true;
  if (/branch$/i.test(phrase)) return /^(main|master|develop)$/.test(name);
  return (
    !/^the branch is|^\W*branch [a-z]/i.test(phrase) && /^(?:$|[.,;)*]| (?:at|@|with|and|in|\())/.test(after)
  );
}

/**
 * Warns where a prompt contradicts what the server saw. Warnings are hints from patterns, and never refuse a
 * handoff.
 */
export async function warningsAbout(
  prompt: string,
  { tree, folders }: Pick<Observation, "tree" | "folders">,
  git: Pick<GitDevice, "lookUp">,
): Promise<string[]> {
  const sentences = prompt.split(/\n|(?<=[.;!?])\s+/);
  const ofGit = (...patterns: RegExp[]) => (tree ? mentionsIn(sentences, ...patterns) : []);
  const isInAFolder = (path: string) => folders.some((folder) => `${path}/`.startsWith(`${folder}/`));
  const claimedBranches = ofGit(...PRESENT_BRANCH).filter(isHereAndNow);
  const namedBranches = namesOf(ofGit(ANY_BRANCH).filter(({ around }) => !NOT_THE_PRESENT.test(around)));
  const branches = [...namedBranches, ...namesOf(claimedBranches)];
  // A deleted file is still dirty, and an absolute path elsewhere may be another machine's or a URL's.
  const canBeChecked = ({ name, around }: Mention) =>
    !NOT_THE_PRESENT.test(around) &&
    !NOT_A_PATH.test(name) &&
    (!name.startsWith("/") || isInAFolder(name)) &&
    name !== tree?.branch;
  const isDirty = (name: string) => tree?.dirty.some(({ path }) => path === name);
  const mentions = {
    commits: namesOf(ofGit(ANY_COMMIT, PRESENT_COMMIT).filter(({ lead }) => !OTHER_REPOSITORY.test(lead))),
    branches,
    paths:
      folders.length > 0
        ? namesOf(mentionsIn(sentences, PATH).filter(canBeChecked)).filter(
            (name) => !branches.includes(name) && !isDirty(name),
          )
        : [],
  };
  const existing = await git.lookUp(tree?.worktree ?? null, folders, mentions);
  const absent = (kind: keyof typeof mentions) =>
    [...new Set(mentions[kind])].filter((name) => !existing[kind].includes(name));
  const wrongHeads = namesOf(ofGit(PRESENT_COMMIT).filter(isHereAndNow)).filter(
    (hash) => existing.commits.includes(hash) && !tree?.commit?.startsWith(hash.toLowerCase()),
  );
  const wrongBranches = namesOf(
    claimedBranches.filter((mention) => existing.branches.includes(mention.name) || readsAsAName(mention)),
  ).filter((name) => name !== tree?.branch);
  const wrongWorktrees = namesOf(ofGit(WORKTREE).filter(isHereAndNow)).filter(
    (path) => !folders.includes(path.replace(/\/$/, "")),
  );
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
      .filter(
        (name) => namedBranches.includes(name) && name !== tree?.branch && !wrongBranches.includes(name),
      )
      .map((name) => `The prompt names the branch ${name}, which does not exist.`),
    ...wrongWorktrees.map(
      (path) => `The prompt says the worktree is ${quote(path)}, but it is ${tree?.worktree}.`,
    ),
    ...absent("paths").map((path) => `The prompt names the path ${path}, which does not exist.`),
    ...(NEXT_STEP.test(prompt) ? [] : ["The prompt seems to name no first next step."]),
  ];
}
