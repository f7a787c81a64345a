import { chmodSync, existsSync, mkdirSync, readdirSync, readFileSync, symlinkSync } from "node:fs";
import { hostname } from "node:os";
import { join } from "node:path";
import { expect, test } from "vitest";
import { parseChecked, withChecksum } from "../src/core/damage.ts";
import { PROMISES } from "../src/device/device.ts";
import { unlessBusy } from "../src/frontends/doctor/promises.ts";
import { fitToShare } from "../src/frontends/doctor/report.ts";
import { BrokenPromises } from "../src/infra/home/broken-promises.ts";
import { withBrokenPromises } from "../src/runtime/local/unenforced.ts";
import { findProgram } from "../src/runtime/programs/programs.ts";
import { writeScript } from "./support/environments.ts";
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
  const before = readdirSync(world.project);
  const { status, stdout } = await world.cli(["doctor", "--json"], { env: { TMPDIR, ...env } });
  expect([readdirSync(TMPDIR), readdirSync(world.project)]).toEqual([[], before]);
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

  // The trial has another project, and must not take this one's programs for the person's own.
  const marker = join(world.root, "escaped");
  for (const name of ["python3", "bwrap", "git", "ps", "uv", "ruby"]) {
    const real = name === "python3" ? world.env.SESSIONWELL_PYTHON : findProgram(name);
    writeScript(world, `project/bin/${name}`, `(echo > ${marker}) 2>/dev/null\nexec ${real} "$@"`);
  }
  const PATH = `${world.project}/bin:${world.env.PATH}`;
  const { status, checks } = await examine(world, { PATH, SESSIONWELL_PYTHON: "" });
  expect(existsSync(marker)).toBe(false);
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

test("a limit that is late on a busy machine is not called broken", () => {
  const holds = (held, load) => unlessBusy({ holds: held, detail: "" }, load).holds;
  expect([holds(false, 0.5), holds(false, 8), holds(true, 8)]).toEqual([false, undefined, true]);
});

test("the report shows no home folder, secret, user or host", () => {
  const world = newWorld();
  world.write("state/machines/lab-7/config.json", "");
  const databaseUrl = "postgres://billing:s3cr3t-Pw9x@db.corp.example/x";
  const settings = { userHome: "/home/ann", namedHome: world.home, databaseUrl };
  const shared = (detail) => fitToShare([{ name: "n", status: "fail", detail }], settings)[0].detail;
  expect(shared("/home/ann/x, /home/anna, /mnt/c/Users/ann and /home/ann.")).toBe(
    "~/x, /home/anna, /mnt/c/Users/USER and ~.",
  );
  expect(shared(databaseUrl)).toMatch(/^postgres:\/\/USER:\[secret: .*\]@HOST\/x$/);
  expect(shared('user "billing" at 10.1.2.3:5432, 127.0.0.1:1 and lab-7, on Linux 5.15.167.4')).toBe(
    'user "USER" at HOST:5432, 127.0.0.1:1 and HOST, on Linux 5.15.167.4',
  );
  expect(shared(hostname())).toMatch(/^(HOST|localhost)$/);
});
