import { chmodSync, existsSync, mkdirSync, readdirSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { parseChecked, withChecksum } from "../src/core/damage.ts";
import { PROMISES } from "../src/device/device.ts";
import { fitToShare } from "../src/frontends/doctor/report.ts";
import { BrokenPromises } from "../src/infra/home/broken-promises.ts";
import { withBrokenPromises } from "../src/runtime/local/unenforced.ts";
import { findProgram } from "../src/runtime/programs/programs.ts";
import { processesMentioning } from "./support/processes.ts";
import { needs } from "./support/programs.ts";
import { fork, snapshot } from "./support/snapshots.ts";
import { newWorld } from "./support/world.ts";

const STATE = ["run_python", "run_node", "run_typescript", "run_bash", "restore", "view"];
const named = (checks, wanted) => checks.filter(wanted).map(({ name }) => name);

/** Runs doctor, and checks that it leaves nothing behind. */
async function examine(world, env = {}) {
  const TMPDIR = join(world.root, "t");
  mkdirSync(TMPDIR, { recursive: true });
  const { status, stdout } = await world.cli(["doctor", "--json"], { env: { TMPDIR, ...env } });
  expect([TMPDIR, world.project].flatMap((folder) => readdirSync(folder))).toEqual([]);
  await expect.poll(() => processesMentioning(`${TMPDIR}/`)).toEqual([]);
  return { status, ...JSON.parse(stdout) };
}

test("a promise that a real sandbox breaks is in unenforced, until doctor passes", async (context) => {
  needs(context, "linux", "bubblewrap");
  const world = newWorld();
  const leaky = `#!/bin/bash\nexec ${findProgram("bwrap")} "\${@/#--new-session/--share-net}"\n`;
  chmodSync(world.write("bin/bwrap", leaky), 0o755);
  const ill = await examine(world, { PATH: `${world.root}/bin:${world.env.PATH}` });
  // Abstract sockets come with the network.
  const broken = ["network", "unix_sockets"];
  expect([ill.status, named(ill.checks, ({ status }) => status === "fail")]).toEqual([1, broken]);
  expect(readdirSync(join(world.home, "sessions"))).toEqual([]);

  const session = await world.session();
  const forked = await fork(session.agent, await snapshot(session));
  for (const { started } of [session, forked]) {
    expect(started.unenforced).toEqual(expect.arrayContaining(broken));
    expect(started.note).toContain("`sessionwell doctor` found");
  }

  const { status, checks } = await examine(world);
  const passed = named(checks, ({ status }) => status === "ok");
  expect([status, existsSync(join(world.home, "doctor.json"))]).toEqual([0, false]);
  // The kernel does not limit root's processes.
  expect(passed).toEqual(
    expect.arrayContaining([...STATE, ...PROMISES.filter((one) => one !== "processes")]),
  );
  expect((await session.agent.start()).started.unenforced).not.toContain("network");
}, 180_000);

test("with no sandbox every probe gets through, and a broken shell is named", async (context) => {
  needs(context, "linux");
  const world = newWorld({ SESSIONWELL_SANDBOX: "none" });
  chmodSync(world.write("bin/bash", "#!/bin/sh\necho 'libtinfo is missing' >&2\nexit 127\n"), 0o755);
  world.write("codex/package.json", '{"name": "@openai/codex", "version": "1.2.3"}');
  chmodSync(world.write("codex/bin/codex.js", ""), 0o755);
  symlinkSync(join(world.root, "codex/bin/codex.js"), join(world.root, "bin/codex"));
  const { checks } = await examine(world, { PATH: `${world.root}/bin:${world.env.PATH}` });
  const detailOf = (name) => checks.find((one) => one.name === name).detail;
  // The supervisor holds the limit on memory, with or without a sandbox.
  expect(named(checks, ({ holds }) => holds === false)).toEqual(
    PROMISES.filter((one) => one !== "memory_total"),
  );
  expect(named(checks, ({ status }) => status === "fail")).toEqual(["run_bash"]);
  expect(detailOf("run_bash")).toContain("libtinfo is missing");
  expect(detailOf("restore")).toContain("Not checked: bash");
  expect(detailOf("client_versions")).toContain("Codex 1.2.3");
  expect(readdirSync(world.userHome)).toEqual([]);
}, 120_000);

test("without Python, nothing that needs it is called ok", async () => {
  const { status, checks } = await examine(newWorld(), { SESSIONWELL_PYTHON: "/no/such/python" });
  expect(status).toBe(1);
  expect(named(checks, ({ status }) => status === "fail")).toContain("python");
  expect(named(checks, ({ status }) => status === "not checked")).toEqual([...STATE, ...PROMISES]);
});

test("a finding holds for one back end, system and release, and only a pass clears it", async () => {
  const world = newWorld();
  const path = world.write("state/doctor.json", "{");
  const report = (sandbox = "one") => withBrokenPromises({ unenforced: ["disk"] }, world.home, sandbox);
  expect(report().note).toMatch(/may be incomplete.*damaged/);
  const store = new BrokenPromises(world.home, "one");
  await store.update(["files", "network"], []);
  await store.update([], ["files"]);
  expect([report().unenforced, report("other").unenforced]).toEqual([["network", "disk"], ["disk"]]);

  const stored = parseChecked(readFileSync(path, "utf8"));
  for (const change of [{ system: "older" }, { version: "older" }]) {
    world.write(
      "state/doctor.json",
      withChecksum({ ...stored, findings: [{ ...stored.findings[0], ...change }] }),
    );
    expect(store.list()).toEqual([]);
  }
  world.write("state/doctor.json", withChecksum({ format: 2 }));
  await expect(store.update([], [])).rejects.toThrow("format version 2");
});

test("the report shows the home folder as ~, and no secret", () => {
  const detail = "/home/a/x, /home/ab, /mnt/home/a and /home/a. At postgres://me:s3cr3t-Pw9x@db/x";
  const [shared] = fitToShare([{ name: "n", status: "fail", detail }], { userHome: "/home/a" });
  expect(shared.detail).toMatch(/^~\/x, \/home\/ab, \/mnt\/home\/a and ~\. At postgres/);
  expect(shared.detail).not.toContain("s3cr3t");
});
