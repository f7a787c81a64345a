import { readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { HARMS } from "./support/damage.ts";
import { needs } from "./support/programs.ts";
import { fork, rollingBack, snapshot } from "./support/snapshots.ts";
import { sharedWorld } from "./support/world.ts";

const shared = sharedWorld({}, { steersClocks: true });
const MB = 2 ** 20;
const CRASH = "import os; os._exit(9)";
const piecesOf = (session) => join(session.workdir, "../pieces");

/** The session's stored pieces, each with its size and what tells whether it was written again. */
function stored(session) {
  return readdirSync(piecesOf(session)).flatMap((name) => {
    const path = join(piecesOf(session), name);
    const stats = !name.startsWith(".") && statSync(path, { throwIfNoEntry: false });
    return stats ? [{ path, size: stats.size, id: `${name} ${stats.ino}` }] : [];
  });
}

const sum = (pieces) => pieces.reduce((bytes, { size }) => bytes + size, 0);

/** Runs code and checkpoints it. Gives the bytes of the pieces that this added. */
async function cost(session, code, options = {}) {
  const before = new Set(stored(session).map(({ id }) => id));
  expect(await session.run(code, options)).toMatchObject({ verdict: "OK" });
  const ranAt = new Date().toISOString();
  await expect
    .poll(
      async () => {
        await shared.clocks.advance(session, 20_000);
        return (await session.call("session_inspect")).checkpoint_at >= ranAt;
      },
      { timeout: 40_000 },
    )
    .toBe(true);
  return sum(stored(session).filter(({ id }) => !before.has(id)));
}

async function started() {
  const session = await shared.agent.start();
  await session.value("early = [1]");
  return session;
}

test("a frame costs what changed, also after a crash, a fork and a roll-back", async (context) => {
  needs(context, "pandas");
  const session = await started();
  const COLUMN = 100_000 * 8;
  const size = await cost(
    session,
    `import numpy as np, pandas as pd
rng = np.random.default_rng(1); n = 100_000
df = pd.DataFrame({f"c{at}": rng.random(n) for at in range(12)})
words = np.array([f"word {at}" for at in range(500)], dtype=object)
df["text"] = pd.Series(words[rng.integers(0, 500, n)], dtype=object); del words
df["kind"] = pd.Categorical(rng.choice(["a", "b"], n))
fortran = np.asfortranarray(rng.random((n, 2))); strided = fortran[::3]`,
  );
  expect(size).toBeGreaterThan(14 * COLUMN);
  const reading = "import decimal\ndef f(): pass\nearly += [[], 'more']\nfloat(df.c1.sum())";
  expect(await cost(session, reading)).toBeLessThan(size * 0.02);
  expect(await cost(session, "df['new'] = rng.random(n)")).toBeLessThan(COLUMN * 1.5);
  // A copy joins the new column to the others' block.
  expect(await cost(session, "df = df.copy()")).toBeLessThan(size * 0.05);
  expect(await cost(session, "fortran[5, 1] = 7")).toBeLessThan(COLUMN);
  const digest = "int(pd.util.hash_pandas_object(df).sum()), fortran[5, 1], float(strided.sum())";
  const right = await session.value(digest);
  const saved = await snapshot(session);
  await session.run(CRASH);
  expect(await cost(session, "1 + 1")).toBeLessThan(size * 0.02);
  expect(await session.value(digest)).toBe(right);
  await cost(session, "df['c0'] = 0.5");
  await snapshot(session, rollingBack(saved));
  for (const one of [session, await fork(shared.agent, saved)]) {
    expect(await cost(one, "1 + 1")).toBeLessThan(size * 0.02);
    expect(await one.value(digest)).toBe(right);
    await one.call("session_stop");
  }
});

test("a pickle that shifts costs only the pieces around the change", async () => {
  const session = await started();
  const size = await cost(
    session,
    "import random\nrandom.seed(1)\nrows = [{'n': n, 'x': random.random(), 'name': f'row {n}'} for n in range(100_000)]\nblob = random.randbytes(1_500_000) + random.randbytes(3001) * 900",
  );
  expect(await cost(session, "import fractions\nearly += [{}, 'longer']\nclass C: pass")).toBeLessThan(
    size * 0.02,
  );
  expect(await cost(session, "rows[3]['name'] = 'a much longer name'")).toBeLessThan(1.1 * MB);
  expect(await cost(session, "blob = b'ahead' + blob")).toBeLessThan(1.1 * MB);
  const digest = "import zlib; zlib.crc32(repr(rows).encode() + blob), early";
  const right = await session.value(digest);
  await session.run(CRASH);
  expect(await session.value(digest)).toBe(right);
});

test("Node's buffers and texts cost what changed", async () => {
  const session = await started();
  const node = { language: "node" };
  const size = await cost(
    session,
    "var first = [1], bytes = require('crypto').randomBytes(8e6), text = bytes.toString('hex', 0, 15e5)",
    node,
  );
  expect(await cost(session, "bytes.length", node)).toBeLessThan(size * 0.05);
  expect(await cost(session, "first.push('longer'); bytes[4e6]++", node)).toBeLessThan(2 * MB);
  const digest = "require('zlib').crc32(text, require('zlib').crc32(bytes))";
  const { result } = await session.run(digest, node);
  await session.run("process.kill(process.pid, 'SIGKILL')", node);
  expect(await session.run(digest, node)).toMatchObject({ result, recovered: {} });
});

test("a damaged piece is written again by the next checkpoint, and until then is named and not loaded", async () => {
  const session = await started();
  await cost(session, "import random; blob = random.randbytes(1_500_000)");
  const right = await session.value("hash(tuple(blob))");
  const largest = () => stored(session).sort((a, b) => b.size - a.size)[0].path;
  for (const harm of Object.values(HARMS)) {
    const path = largest();
    const whole = readFileSync(path);
    harm(path);
    await cost(session, "1 + 1");
    expect(readFileSync(path).equals(whole)).toBe(true);
  }
  await session.run(CRASH);
  expect(await session.value("hash(tuple(blob))")).toBe(right);
  const saved = await snapshot(session);
  HARMS.flipped(largest());
  await session.run(CRASH);
  expect(await session.run("'blob' in globals()")).toMatchObject({
    result: "False",
    recovered: { why: expect.stringMatching(/damaged: a piece/) },
  });
  await snapshot(session, rollingBack(saved));
  expect(await session.value("hash(tuple(blob))")).toBe(right);
});

test("code can read the stored pieces and cannot change them", async (context) => {
  needs(context, "bubblewrap");
  const session = await started();
  await cost(session, "import os, random; blob = random.randbytes(1_500_000)");
  const [{ path }] = stored(session).sort((a, b) => b.size - a.size);
  expect(await session.value(`len(open("${path}", "rb").read())`)).toBe(String(statSync(path).size));
  for (const change of ["open(path, 'r+b')", "os.remove(path)", "os.link(path, 'mine')"])
    expect((await session.run(`path = "${path}"; ${change}`)).stderr).toMatch(/OSError|PermissionError/);
});
