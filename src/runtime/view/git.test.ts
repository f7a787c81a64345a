import { execFileSync } from "node:child_process";
import { mkdirSync, mkdtempSync, readdirSync, realpathSync, rmSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { needs } from "../../../test/support/programs.ts";
import { ViewGit } from "./git.ts";
import { hasOwnRefs, isUnchangedGit } from "./git-private.ts";

const NOTHING = { linked: [], leftOut: [] };
const FIRST = `git init -qb main repo && cd repo && mkdir -p app/lib && echo a > app/a.txt && echo b > app/lib/b.txt
  echo top > top.txt && git add . && git commit -qm First`;

/** A real repository, made by `script`, and a workdir that is a plain copy of `shown`. */
function scene(context, script: string, shown = "repo") {
  needs(context, "git");
  const root = realpathSync(mkdtempSync(join(tmpdir(), "view-git-")));
  onTestFinished(() => rmSync(root, { recursive: true }));
  const [project, workdir, userHome] = [shown, "work", "user"].map((name) => join(root, name));
  mkdirSync(userHome);
  const shell = (cwd: string, HOME: string) => (code: string) =>
    execFileSync("bash", ["-ec", code], {
      cwd,
      env: { PATH: process.env.PATH, HOME },
      stdio: "pipe",
    }).toString();
  shell(
    root,
    userHome,
  )(`git config --global user.name 'Zoë "Z" Li'; git config --global user.email z@example.com
    git config --global protocol.file.allow always; ${script}`);
  const real = shell(project, userHome);
  const copy = () => real(`mkdir -p ${workdir}; tar c --exclude=.git . | tar x -C ${workdir}`);
  copy();
  const git = new ViewGit({ project, workdir, userHome, privateFolders: [] });
  return { git, project, workdir, real, copy, view: shell(workdir, "/nowhere") };
}

const LOOK =
  "git status --porcelain --branch; git log --all --format='%H %d'; git diff HEAD; git describe --always";

test.for([
  ["plain", `${FIRST}; git tag -am One v1; echo c > app/a.txt; echo n > new; git add new; echo u > 'ü x'`],
  ["with no commit", "git init -qb main repo; cd repo; echo a > a; git add a; echo b > b"],
  ["detached and packed", `${FIRST}; git branch a/b; git gc -q; git checkout -q --detach`],
  ["with index version 4", `${FIRST}; git update-index --index-version 4; echo n > n; git add -N n`],
  ["with a split index", `${FIRST}; git update-index --split-index; echo c > top.txt; git add top.txt`],
  ["sparse", `${FIRST}; git sparse-checkout set --sparse-index other`],
  ["of SHA-256", FIRST.replace("init", "init --object-format=sha256")],
  [
    "shallow",
    `${FIRST}; git commit -q --allow-empty -m Two; cd ..; git clone -q --depth 1 file://$PWD/repo s`,
    "s",
  ],
  ["a linked worktree", `${FIRST}; git worktree add -q ../linked; echo c > ../linked/top.txt`, "linked"],
  [
    "a submodule",
    `${FIRST}; cd ..; git init -q outer; cd outer; git submodule -q add ../repo part`,
    "outer/part",
  ],
  [
    "with a submodule",
    `${FIRST}; cd ..; git init -q outer; cd outer; git submodule -q add ../repo part; git commit -qm O; echo c > part/top.txt`,
    "outer",
  ],
  [
    "with rules outside .gitignore",
    `${FIRST}; echo a.tmp >> .git/info/exclude; mkdir -p ~/.config/git; echo .idea > ~/.config/git/ignore; touch a.tmp .idea`,
  ],
])("git sees the same as in a repository that is %s", async ([name, script, shown], context) => {
  const { git, real, view, workdir } = scene(context, script, shown);
  expect(await git.sync(NOTHING)).toEqual([]);
  const look = name === "with no commit" ? "git status --porcelain --branch" : LOOK;
  expect(view(look)).toBe(real(look));
  expect([git.takeRefChange(), isUnchangedGit(workdir, ".git"), hasOwnRefs(workdir)]).toEqual([
    false,
    true,
    false,
  ]);
  view("echo z > z; git add z; git commit -qm Mine");
  expect(view("git log -1 --format=%an")).toBe('Zoë "Z" Li\n');
  expect([git.takeRefChange(), isUnchangedGit(workdir, ".git"), hasOwnRefs(workdir)]).toEqual([
    true,
    false,
    true,
  ]);
  expect(real("git log --all --format=%s")).not.toContain("Mine");
});

test("a subfolder is the top of its repository, with the same commits", async (context) => {
  const script = `${FIRST}; printf '*.log\n/*/out/\n/top.txt\n**/lib/x\n' > .gitignore; echo a2 >> app/a.txt
    git add .; git commit -qm Second; mkdir app/out; touch app/{a.log,out/o,top.txt,lib/x}`;
  const { git, real, view } = scene(context, script, "repo/app");
  await git.sync(NOTHING);
  for (const look of ["git status --short", "git blame a.txt | cut -c1-8", "git log --format=%H -- lib"])
    expect(view(look)).toBe(real(look));
  view("git checkout -qb fix; echo a3 >> a.txt; git stash -q; git stash pop -q; git commit -qam Fix");
  expect(view("git diff --name-status HEAD~2; git checkout -q main~; cat a.txt; ls")).toBe(
    "M\ta.txt\na\na.log\na.txt\nlib\nout\ntop.txt\n",
  );
});

test("what is linked or left out is never a change, until it is a copy", async (context) => {
  const { git, view, project, workdir } = scene(
    context,
    `${FIRST}; echo k > .env; git add .; git commit -qm E; echo > 'a [b]'`,
  );
  const linked = ["top.txt", "app/lib", "a [b]"];
  view("rm -r .env top.txt app/lib 'a [b]'");
  for (const path of linked) symlinkSync(join(project, path), join(workdir, path));
  const notCopied = { linked, leftOut: [".env"] };
  await git.sync(notCopied);
  expect(view("git status --porcelain; git diff HEAD")).toBe("");
  const commit = "echo c > app/a.txt; git stash -q; git stash pop -q; git add -A; git commit -qam Mine";
  expect(view(`${commit}; git show --format= --name-status; git reset -q --hard HEAD~`)).toBe(
    "M\tapp/a.txt\n",
  );
  view("git read-tree HEAD");
  await git.sync(notCopied);
  expect(view("git status --porcelain; rm top.txt; echo longer > top.txt")).toBe("");
  await git.sync({ ...notCopied, linked: linked.slice(1) });
  expect(view("git status --porcelain")).toBe(" M top.txt\n");
});

test("it follows the person until the session changes it, and says so once", async (context) => {
  const { git, real, view, copy, workdir } = scene(context, FIRST);
  await git.sync(NOTHING);
  for (const step of [
    "git checkout -qb next",
    "echo c > top.txt; git add .",
    "git commit -qm Two",
    "git branch a/b",
  ]) {
    view("touch top.txt; git status");
    real(step);
    copy();
    expect(await git.sync(NOTHING)).toEqual([]);
    expect(view(LOOK)).toBe(real(LOOK));
  }
  rmSync(join(workdir, ".git"), { recursive: true });
  await git.sync(NOTHING);
  view("echo mine > mine; git add mine");
  expect(git.takeRefChange()).toBe(false);
  expect(await git.sync(NOTHING)).toEqual([]);
  real("git commit -q --allow-empty -m Three");
  expect(await git.sync(NOTHING)).toEqual([expect.stringContaining("does not follow")]);
  real("git commit -q --allow-empty -m Four");
  expect(await git.sync(NOTHING)).toEqual([]);
  expect(view("git status --porcelain; git reset -q")).toBe("A  mine\n");
  await git.sync(NOTHING);
  expect(view("git log -1 --format=%s")).toBe("Four\n");
});

test("no login, hook or file that the repository names comes along, and no link is written through", async (context) => {
  const script = `${FIRST}; echo hunter2 > ~/key; git config core.excludesFile ~/key; ln -sf ~/key .git/info/exclude
    git remote add origin https://me:hunter2@example.com/a; git config branch.main.remote https://hunter2@example.com
    git config http.extraHeader hunter2; echo hunter2 > .git/hooks/pre-commit; ln -s ~/key .git/refs/heads/k`;
  const { git, view, real, workdir } = scene(context, script);
  await git.sync(NOTHING);
  expect(view("grep -rl hunter2 .git || true")).toBe("");
  view("mkdir ../outside; rm -r .git/objects; ln -s ../../outside .git/objects");
  real("git branch other");
  expect(await git.sync(NOTHING)).toEqual([expect.stringContaining("could not be brought up to date")]);
  expect(readdirSync(join(workdir, "../outside"))).toEqual([]);
});
