import { mkdirSync, symlinkSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { beforeAll, describe, expect, test } from "vitest";
import { lazy } from "../src/core/timing.ts";
import { needs, SHARING_SANDBOX } from "./support/programs.ts";
import { freePort, listening } from "./support/services.ts";
import { sharedWorld } from "./support/world.ts";

// ROOT is the world's folder. Each row: language, code, and the grant that is advised, or null for no blame.
const PATHS = [
  ["py", 'open("ROOT/user/Downloads/a b.csv")', "read 'ROOT/user/Downloads/a b.csv'"],
  ["py", 'import os; os.listdir(os.path.expanduser("~/Downloads"))', "read ROOT/user/Downloads"],
  ["py", 'try: open("ROOT/data/t.db")\nexcept OSError as e: print(e)', "read ROOT/data/t.db"],
  ["py", 'import sqlite3; sqlite3.connect("ROOT/data/t.db")', "read ROOT/data/t.db"],
  ["py", 'import glob; glob.glob("ROOT/data/*.db")', "read ROOT/data"],
  ["py", 'from pathlib import Path; (Path.home() / "Downloads").exists()', "read ROOT/user/Downloads"],
  ["py", 'open("ROOT/project/link")', "read ROOT/project/link"],
  ["js", 'require("fs").readFileSync("ROOT/data/t.db")', "read ROOT/data/t.db"],
  ["sh", "wc -l ~/Downloads/a\\ b.csv | cat", "read 'ROOT/user/Downloads/a b.csv'"],
  ["sh", "ls ROOT/data", "read ROOT/data"],
  ["py", 'open("ROOT/project/docs/new.md", "w")', "write ROOT/project/docs"],
  ["py", 'open("ROOT/data/new.md", "w")', "write ROOT/data"],
  ["js", 'require("fs").writeFileSync("ROOT/project/new.md", "")', "write ROOT/project"],
  ["sh", "(cd ROOT/project; echo > new.md)", "write ROOT/project"],
  ["js", 'require("fs").mkdirSync("ROOT/data/a/b", { recursive: true })', "write ROOT/data"],
  ["js", 'require("fs").mkdirSync("absent/b")', null],
  ["sh", "echo > ~/Downloads/new.md", "write ROOT/user/Downloads"],
  ["py", `open("ROOT/data/Tom's.csv")`, String.raw`read 'ROOT/data/Tom'\''s.csv'`],
  ["sh", `cat "ROOT/data/Tom's.csv"`, String.raw`read 'ROOT/data/Tom'\''s.csv'`],
  ["py", 'import sqlite3; sqlite3.connect("file:ROOT/data/t.db?mode=ro", uri=True)', "read ROOT/data/t.db"],
  [
    "py",
    'from pathlib import Path; (Path.home() / "Downloads" / "a b.csv").exists()',
    "read 'ROOT/user/Downloads/a b.csv'",
  ],
  [
    "py",
    'import os; os.path.isdir(os.path.join(os.path.expanduser("~"), "Downloads"))',
    "read ROOT/user/Downloads",
  ],
  [
    "py",
    'import subprocess as s; s.run(["wc", "ROOT/data/t.db"], capture_output=True, check=True)',
    "read ROOT/data/t.db",
  ],
  ["sh", "ls ~/Downloads > list", "read ROOT/user/Downloads"],
  ["sh", "ls ~/Downloads 2>/dev/null", "read ROOT/user/Downloads"],
  ["sh", "find ~ -name '*.csv'", "read PATH"],
  ["py", 'to = "ROOT/data/new.md"\nopen(to, "w")', "write ROOT/data"],
  ["py", 'from pathlib import Path; to = Path("ROOT/data") / "new.md"\nto.write_text("")', "write ROOT/data"],
  ["js", 'require("fs").writeFileSync("ROOT/data/new.md", "")', "write ROOT/data"],
  ["py", 'import os; os.makedirs("ROOT/user/Downloads/new")', "write ROOT/user/Downloads"],
  ["py", 'open("copy", "w").write(open("ROOT/data/absent.csv").read())', null],
  ["py", 'from pathlib import Path; (Path.home() / "Downloads" / "absent.csv").exists()', null],
  ["py", '# Later: ROOT/data/t.db\nimport os; os.path.exists("absent.csv")', null],
  ["py", 'import os; os.environ.get("USER"); {}["TOTAL"]', null],
  ["sh", "cat ~/Downloads/absent.csv > copy", null],
  ["sh", "cp ~/Downloads/absent.csv .", null],
  ["py", 'open("ROOT/data/absent.csv").to_csv("copy")', null],
  ["py", 'open("ROOT/data/absent.csv")', null],
  ["py", 'open("ROOT/project/absent.csv")', null],
  ["py", 'open("absent.csv")', null],
  ["py", 'open("ROOT/nowhere/new.md", "w")', null],
  ["py", '# see ROOT/data/t.db\nopen("absent.csv")', null],
  ["py", 'print("ROOT/data/t.db"); 1 / 0', null],
  ["py", 'import os; os.path.exists("ROOT/project/docs"), os.path.exists("/usr/bin")', null],
  ["sh", "cat ~/Downloads/absent.csv", null],
  ["sh", "echo > plain; ./plain", null],
  ["py", '{}["KEY"]', null],
  ["py", 'import os; os.environ["API_KEY"]', "env API_KEY"],
];

// The sandbox has no network, so none of these leaves it. OPEN is a port that the test listens on.
const HOSTS = [
  ["py", 'from urllib.request import urlopen; h = "api.test"; urlopen(f"https://{h}/x")', "net api.test:443"],
  ["py", 'import socket; socket.socket().connect(("192.0.2.7", 5433))', "net 192.0.2.7:5433"],
  ["py", 'import socket; socket.create_connection(("localhost", OPEN))', "net localhost:OPEN"],
  ["js", 'await fetch("http://api.test:8080/x")', "net api.test:8080"],
  ["js", 'await fetch("http://127.0.0.1:OPEN")', "net 127.0.0.1:OPEN"],
  ["sh", "curl -sS https://me@api.test/x", "net api.test:443"],
  ["sh", "curl -sS localhost:OPEN", "net localhost:OPEN"],
  ["sh", "curl -s http://localhost:OPEN | head", "net localhost:OPEN"],
  ["sh", "echo 'ERROR app.py:12 connection refused'", null],
  ["sh", "curl -sS localhost:SHUT", null],
  ["py", 'import socket; socket.create_connection(("localhost", SHUT))', null],
];

describe.for(["bubblewrap", SHARING_SANDBOX])("under %s", (sandbox) => {
  const shared = sharedWorld({ SESSIONWELL_SANDBOX: sandbox });
  const session = lazy(() => shared.agent.start());
  beforeAll(() => {
    const { world } = shared;
    for (const file of ["user/Downloads/a b.csv", "data/t.db", "data/Tom's.csv", "project/.env"])
      world.write(file, "x");
    mkdirSync(join(world.project, "docs"));
    symlinkSync("../data/t.db", join(world.project, "link"));
  });

  async function expectAdvice([language, code, grant], fill = (text) => text) {
    const { root, project } = shared.world;
    const filled = (text) => fill(text).replaceAll("ROOT", root);
    const run = await (await session()).run(filled(code), { language });
    const advised = /sessionwell allow (.*?) --project (\S+)/.exec(run.blocked?.remedy)?.slice(1);
    expect(advised ?? run.blocked, run.stderr).toEqual(grant ? [filled(grant), project] : undefined);
  }

  test.for(PATHS)("%s: %s", async (row, context) => {
    needs(context, sandbox);
    await expectAdvice(row);
  });

  test("the product's home is never advised", async (context) => {
    needs(context, sandbox);
    const { blocked } = await (await session()).run(`open("${shared.world.home}/sessionwell.db")`);
    expect(blocked.remedy).toBe("It can never be granted.");
  });

  if (sandbox === SHARING_SANDBOX) {
    test("a service cannot be granted", async (context) => {
      needs(context, sandbox);
      const port = await listening(createServer());
      const run = await (await session()).run(
        `import socket; socket.create_connection(("127.0.0.1", ${port}))`,
      );
      expect(run.blocked).toEqual({
        what: expect.stringContaining(`127.0.0.1:${port}`),
        remedy: expect.stringMatching(/only bubblewrap.*SESSIONWELL_NETWORK=on/),
      });
    });
    return;
  }

  test("a hidden secret is named as one", async (context) => {
    needs(context, sandbox);
    await expectAdvice(["sh", '(cd "$PROJECT"; cat .env)', "read ROOT/project/.env"]);
  });

  test.for(HOSTS)("%s: %s", async (row, context) => {
    needs(context, sandbox, "curl");
    const [open, shut] = [await listening(createServer()), await freePort()];
    await expectAdvice(row, (text) => text.replace("OPEN", open).replace("SHUT", shut));
  });
});
