import { expect, test } from "vitest";
import { warningsAbout } from "./warnings.ts";

const HEAD = "3f9c2ab71d0e4c55aa10";
const tree = { worktree: "/w/shop", branch: "feat/add-cart", commit: HEAD, dirty: [{ path: "src/gone.ts" }] };
const git = {
  lookUp: async (_worktree, _folders, { commits, branches, paths }) => ({
    commits: commits.filter((name) => [HEAD, "b41d7e0"].some((hash) => hash.startsWith(name))),
    branches: branches.filter((name) => ["main", tree.branch].includes(name)),
    paths: paths.filter((name) => name.endsWith("src/cart.ts")),
  }),
};
const about = (prompt) => warningsAbout(prompt, { tree, folders: [tree.worktree] }, git);
const warnings = (text) => about(`${text}\nNext: run the tests.`);

test.each([
  "**Branch:** `feat/add-cart`\n**Commit:** `3f9c2ab`\n**Worktree:** /w/shop",
  "The branch is ready. The branch is 3 commits ahead. The branch is up-to-date.",
  "We worked on branch coverage, and on branch naming rules.",
  "Production is deployed at commit b41d7e0. Base commit: b41d7e0",
  "Tests last passed at commit b41d7e0. Note that branch main is at b41d7e0.",
  "Branch main is at b41d7e0. Branch `main` holds the first attempt.",
  "The parser is pinned to upstream commit 9e8d7c6.",
  "Never commit on branch main. Base branch: main",
  "Dirty: src/cart.ts, src/gone.ts",
  "Implement src/tax.ts. docs/tax.md has to be created.",
  "GET /api/v1/cart.json reads /etc/shop/shop.conf on the server.",
  "See github.com/ada/shop.git, package.json/tsconfig.json and données/ventes.csv.",
  "The other worktree at /w/hotfix is Ada's.",
])("no warning for %j", async (text) => expect(await warnings(text)).toEqual([]));

const branchIs = (name) => `The prompt says the branch is ${name}, but it is feat/add-cart.`;
const noPath = (path) => `The prompt names the path ${path}, which does not exist.`;
const oldHead = "The prompt gives b41d7e0 as the present commit, but HEAD is 3f9c2ab71d0e.";

test.each([
  ["We are on branch feat/add-login.", branchIs("feat/add-login")],
  ["On branch main, where I added the new tests.", branchIs("main")],
  ["Branch fix/tax, commit 3f9c2ab.", branchIs("fix/tax")],
  ["- Branch: develop", branchIs("develop")],
  ["The branch is main.", branchIs("main")],
  ["See branch `fix/merge-bug`.", "The prompt names the branch fix/merge-bug, which does not exist."],
  ["HEAD is b41d7e0, which adds the new cart.", oldHead],
  ["Branch: feat/add-cart at b41d7e0", oldHead],
  [
    "Done in commit 1234567.",
    "The prompt names the commit 1234567, which this repository does not have. HEAD is 3f9c2ab71d0e.",
  ],
  ["The bug is in src/writer.ts.", noPath("src/writer.ts")],
  ["I added /w/shop/src/tax.ts.", noPath("/w/shop/src/tax.ts")],
  ["Worktree: /w/other", 'The prompt says the worktree is "/w/other", but it is /w/shop.'],
])("a warning for %j", async (text, warning) => expect(await warnings(text)).toEqual([warning]));

test.each(["a/", "a.", " ", "on ", "branch ", "commit ", "`", "-", "a", "worktree "])(
  "a flood of %j ends, and lacks only a next step",
  async (piece) => {
    expect(await about(piece.repeat(32_000 / piece.length))).toEqual([
      "The prompt seems to name no first next step.",
    ]);
  },
);
