import { mkdirSync, mkdtempSync, realpathSync, rmSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { Supplied } from "../../../core/supplied.ts";
import { readablePaths } from "../../python/readable-paths.ts";
import { TrustedPythons } from "../../python/trusted-pythons.ts";
import { effectiveRules, NO_SECRETS, policyOf, ruleOver } from "./policy.ts";
import { folded } from "./secret-search.ts";

const rules = (...lines) => lines.map((line) => line.split(" ")).map(([access, path]) => ({ path, access }));

test("parents come first, and the first rule for a path wins", () => {
  expect(effectiveRules(rules("write /a/b/c", "hidden_folder /a/b", "read /a", "hidden_folder /a"))).toEqual(
    rules("read /a", "hidden_folder /a/b", "write /a/b/c"),
  );
});

test("rules that change nothing are dropped, and a shared prefix is no parent", () => {
  expect(effectiveRules(rules("write /a", "read /a/b", "hidden_file /ab/c", "read /ab2"))).toEqual(
    rules("write /a", "read /ab2"),
  );
});

test("with too many secrets, the folder that has the most is closed whole", () => {
  const found = rules(
    ...[".env", "src/.env", "a/1.env", "a/2.env", "a/3.env"].map((name) => `hidden_file /p/${name}`),
  );
  expect(folded(found, 5, ["/p"])).toEqual(found);
  expect(folded(found, 4, ["/p"])).toEqual([
    { path: "/p/a", access: "hidden_folder", why: "unsearched" },
    ...found.slice(0, 2),
  ]);
});

test("however the secrets lie, each stays closed, and the rules fit", () => {
  let seed = 23;
  const below = (most) => {
    seed = (seed * 48271) % 2147483647;
    return seed % most;
  };
  for (let round = 0; round < 200; round++) {
    const place = () => Array.from({ length: below(5) }, () => `/${below(4)}`).join("");
    const found = rules(...Array.from({ length: 40 }, () => `hidden_file /p${place()}/.env`));
    const most = 5 + below(35);
    const left = folded(found, most, ["/p"]);
    expect(left.length).toBeLessThanOrEqual(most);
    expect(found.filter(({ path }) => !ruleOver(left, path))).toEqual([]);
    expect(ruleOver(left, "/p/main.py")).toBeUndefined();
  }
});

test("an interpreter in the home folder opens no more of it than Python needs", () => {
  const root = realpathSync(mkdtempSync(join(tmpdir(), "sw-test-")));
  onTestFinished(() => rmSync(root, { recursive: true }));
  const at = (path) => join(root, path);
  for (const path of [
    "home/.local/bin",
    "home/.local/share",
    "home/.local/lib/python3.9/os.py",
    "s/work",
    "s/tmp",
    "project",
  ])
    mkdirSync(at(path), { recursive: true });
  symlinkSync("project", at("alias"));
  const around = { project: null, userHome: at("home"), privateFolders: [at("s")] };
  const named = {
    path: at("home/.local/bin/python3"),
    prefixes: [at("home/.local")],
    importPaths: [at("home")],
  };
  const python = readablePaths(named, around, new TrustedPythons(named, at("home"), new Supplied()));
  const policy = policyOf({
    ...around,
    secrets: NO_SECRETS,
    read: [at("alias"), at("missing"), ...python.sources],
    write: [at("s/work")],
    temp: at("s/tmp"),
    programs: python.interpreter,
    unresolved: python.unresolved,
  });
  const ours = (list) => list.filter(({ path }) => path.startsWith(root));
  expect(ours(policy.rules)).toEqual([
    { path: at("s/tmp"), access: "write" },
    { path: at("s/work"), access: "write" },
    { path: at("project"), access: "read" },
    { path: at("home/.local/bin"), access: "read" },
    { path: at("home/.local/lib"), access: "read" },
  ]);
  expect(ours(policy.links)).toEqual([{ path: at("alias"), target: "project" }]);
});
