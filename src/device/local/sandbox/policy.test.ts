import { mkdirSync, mkdtempSync, realpathSync, rmSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { SessionFolder } from "../session-folder.ts";
import { effectiveRules, policyFor } from "./policy.ts";
import { NO_SECRETS } from "./secret-files.ts";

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

test("an interpreter in the home folder opens no more of it than Python needs", () => {
  const root = realpathSync(mkdtempSync(join(tmpdir(), "sw-test-")));
  onTestFinished(() => rmSync(root, { recursive: true }));
  const at = (path) => join(root, path);
  for (const path of ["home/.local/bin", "home/.local/share", "s/work", "s/tmp", "project"])
    mkdirSync(at(path), { recursive: true });
  symlinkSync("project", at("alias"));
  const record = {
    userHome: at("home"),
    privateFolders: [at("s")],
    ancestors: [],
    interpreter: { path: at("home/.local/bin"), prefixes: [at("home/.local")], importPaths: [at("home")] },
    grants: { read: [at("alias")], write: [], network: false },
  };
  const policy = policyFor(record, new SessionFolder(at("s")), [at("missing")], NO_SECRETS);
  const ours = (list) => list.filter(({ path }) => path.startsWith(root));
  expect(ours(policy.rules)).toEqual([
    { path: at("s/tmp"), access: "write" },
    { path: at("s/work"), access: "write" },
    { path: at("project"), access: "read" },
    { path: at("home/.local/bin"), access: "read" },
  ]);
  expect(ours(policy.links)).toEqual([{ path: at("alias"), target: "project" }]);
});
