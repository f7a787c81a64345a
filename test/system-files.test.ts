/** The files that programs need beside themselves. Landlock, like Seatbelt, shows a closed file and then refuses it. */
import { execFileSync } from "node:child_process";
import { chmodSync, mkdirSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { describe, expect, test } from "vitest";
import { proposeGrant } from "../src/runtime/local/granting.ts";
import { loadSettings } from "../src/settings.ts";
import { isStandIn } from "./support/macos/stand-in.ts";
import { conformance, needs, python } from "./support/programs.ts";
import { MAIN, newWorld } from "./support/world.ts";

const OPENS = `def opens(path):
    try: return bool(open(path).read())
    except OSError: return False
`;

describe.for(isStandIn ? ["seatbelt"] : ["landlock", "bubblewrap"])("under %s", (sandbox) => {
  test("conda's Node starts, and Excel files are read on a machine that has Apache's types", async (context) => {
    needs(context, sandbox, "mounts", "condaNode", "pandas", "openpyxl");
    const world = newWorld({ SESSIONWELL_SANDBOX: sandbox });
    world.write("etc/apache2/mime.types", "application/x-ledger ledger\n");
    world.write("etc/apache2/passwords", "canary");
    const withApache = `mount -t overlay overlay -o lowerdir=${world.root}/etc:/etc /etc && exec "$@"`;
    world.command = ["unshare", "--mount", "sh", "-c", withApache, "sh", conformance.node, MAIN];
    const session = await world.session();
    const bundle = join(dirname(conformance.node), "../ssl/cert.pem");
    const run = await session.run(`require("fs").readFileSync("${bundle}", "utf8").includes("CERTIFICATE")`, {
      language: "node",
    });
    expect(run).toMatchObject({ stderr: "", result: "true" });
    const code = `${OPENS}import mimetypes, pandas
pandas.DataFrame({"a": [7]}).to_excel("a.xlsx")
int(pandas.read_excel("a.xlsx").a[0]), mimetypes.guess_type("a.ledger")[0], opens("/etc/apache2/passwords")`;
    expect(await session.value(code)).toBe("(7, 'application/x-ledger', False)");
  });

  test("the project's package managers run from the home folder, of which nothing else opens", async (context) => {
    needs(context, sandbox);
    const world = newWorld({ SESSIONWELL_SANDBOX: sandbox, PATH: "/usr/bin:/bin" });
    const script = (path, line) => chmodSync(world.write(`user/${path}`, `#!/bin/sh\n${line}\n`), 0o755);
    script(".local/bin/uv", "echo uv");
    script(".local/bin/deploy", "echo canary");
    script(".bun/bin/bun", "echo canary");
    script("packages/node_modules/pnpm/bin/pnpm", 'cat "$(dirname "$(realpath "$0")")/../name"');
    world.write("user/packages/node_modules/pnpm/name", "pnpm\n");
    mkdirSync(join(world.userHome, "Library/pnpm"), { recursive: true });
    symlinkSync("../../packages/node_modules/pnpm/bin/pnpm", join(world.userHome, "Library/pnpm/pnpm"));
    for (const name of ["uv.lock", "pnpm-lock.yaml"]) world.write(`project/${name}`, "");
    const session = await world.session();
    const run = await session.run("uv --version; pnpm --version; deploy; bun", { language: "bash" });
    expect(run.stdout).toBe("uv\npnpm\n");
  });

  test("a grant of the home folder opens ~/.ssh, and leaves the keychain and the apps' logins closed", async (context) => {
    needs(context, sandbox);
    const world = newWorld({ SESSIONWELL_SANDBOX: sandbox });
    const names = [
      ".ssh/id_ed25519",
      "Library/Mail/granted",
      "Library/Keychains/login",
      "Library/Application Support/app/token",
    ];
    const files = names.map((name) => world.write(`user/${name}`, "text"));
    const session = await world.session({ SESSIONWELL_ALLOW_READ: `${world.userHome}:${dirname(files[1])}` });
    expect(await session.value(`${OPENS}[*map(opens, ${JSON.stringify(files)})]`)).toBe(
      "[True, True, False, False]",
    );
  });
});

test("the Python worker is a fork of the launcher except on macOS, and starts in the same state", async () => {
  const session = await newWorld({ SESSIONWELL_ALLOW_ENV: "LABEL", LABEL: "é, granted" }).session();
  const code = `import os, subprocess, sys
held = subprocess.run([sys.executable, "-c", "import os\\nfor n in range(3, 64):\\n try: print(os.fstat(n))\\n except OSError: pass"], close_fds=False, capture_output=True, text=True)
("_sessionwell.launcher" in sys.modules, hash("a"), os.environ["LABEL"] == "é, granted",
 {"PYTHONHASHSEED", "SESSION_WORKER_START"} & {*os.environ}, held.stdout)`;
  const hash = execFileSync(python, ["-c", "print(hash('a'), end='')"], { env: { PYTHONHASHSEED: "1" } });
  const isFork = isStandIn || process.platform === "darwin" ? "False" : "True";
  expect(await session.value(code)).toBe(`(${isFork}, ${hash}, True, set(), '')`);
});

test("a grant names the logins that it would open", async () => {
  const world = newWorld();
  for (const name of [".ssh/id_ed25519", ".config/gh/hosts.yml", "data/a.csv"])
    world.write(`user/${name}`, "");
  const settings = loadSettings({}, world.env, world.project);
  const logins = async (kind, value) => {
    const { explanation } = await proposeGrant(settings, { kind, value, project: null });
    return explanation.find((line) => line.includes("logins"));
  };
  expect(await logins("read", "~")).toBe("This opens your logins in ~/.ssh, ~/.config/gh.");
  expect(await logins("write", "~/.config")).toBe("This opens your logins in ~/.config/gh.");
  expect(await logins("read", "~/data")).toBeUndefined();
});
