import { spawnSync } from "node:child_process";
import { cpSync, mkdirSync, writeFileSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { expect, test } from "vitest";
import { scratchFolder } from "./support/folders.ts";

function cruise(files) {
  const folder = scratchFolder();
  cpSync(".dependency-cruiser.cjs", join(folder, ".dependency-cruiser.cjs"));
  for (const [path, target] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, "src", path)), { recursive: true });
    writeFileSync(join(folder, "src", path), target && `import type { A } from "${target}";\n`);
  }
  const { stdout, stderr } = spawnSync(resolve("node_modules/.bin/depcruise"), ["src"], { cwd: folder });
  return `${stdout}${stderr}`;
}

test("the import check finds an upward import deep down, a circle of types, and a way round the device", () => {
  const said = cruise({
    "features/watch/rows/a.ts": "../a.ts",
    "features/watch/a.ts": "../../runtime/local/a.ts",
    "runtime/local/a.ts": "./b.ts",
    "runtime/local/b.ts": "./a.ts",
  });
  for (const rule of ["imports-point-down", "no-circle-of-files", "reach-sessions-through-device"])
    expect(said).toContain(rule);
  expect(cruise({ "core/new/a.ts": "" })).toContain('Give "new" of src/core its place');
});
