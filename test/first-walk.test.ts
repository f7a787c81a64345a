/** Types the commands of docs/first-walk.md, and compares what they print with what the page shows. */
import { spawnSync } from "node:child_process";
import { chmodSync, existsSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { needs } from "./support/programs.ts";
import { MAIN, newWorld } from "./support/world.ts";

const page = readFileSync(new URL("../docs/first-walk.md", import.meta.url), "utf8");
const steps = [...page.matchAll(/(<!-- fails -->\n)?```sh\n(.*?)```(?:\s*```text\n(.*?)```)?/gs)].map(
  ([, fails, commands, shown = ""]) => ({ fails, commands, shown: shown.split("\n").filter(Boolean) }),
);

/** The page writes "…" for what differs between machines. */
function patternOf(line) {
  return new RegExp(`^${line.replace(/[.*+?^${}()|[\]\\]/g, "\\$&").replaceAll("…", ".*")}$`, "m");
}

test("the first walk goes as its page says", (context) => {
  needs(context, "bubblewrap");
  const world = newWorld();
  const command = world.write("bin/sessionwell", `#!/bin/sh\nexec "${process.execPath}" "${MAIN}" "$@"\n`);
  chmodSync(command, 0o755);
  const project = join(world.userHome, "sessionwell-walk");
  const env = {
    ...world.env,
    CODEX_HOME: join(world.root, "codex"),
    PATH: `${dirname(command)}:${world.env.PATH}`,
  };

  let printed = "";
  for (const { fails, commands, shown } of steps) {
    const typed = commands.replace("SNAPSHOT", printed.match(/snap_\w+/)?.[0]);
    const cwd = existsSync(project) ? project : world.userHome;
    const { stdout, stderr, status } = spawnSync("sh", ["-ec", typed], { cwd, env, encoding: "utf8" });
    printed = stdout + stderr;
    expect(status, typed + printed).toBe(fails ? 1 : 0);
    for (const line of shown) expect(printed, typed).toMatch(patternOf(line));
  }
  expect(printed).toMatch(/Stopped ses_\w+\. Deleted 1 snapshot/);
});
