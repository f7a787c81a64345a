import { describe, expect, test } from "vitest";
import { Session } from "./support/agent.ts";
import { sharedWorld } from "./support/world.ts";

const shared = sharedWorld();

async function start(files) {
  const session = await shared.agent.start({ language: "typescript" });
  const write = (path, content) => session.call("session_write_file", { path, content });
  for (const [path, content] of Object.entries(files)) await write(path, content);
  return Object.assign(session, { write });
}

async function forkOf(session) {
  const { snapshot_id, skipped_variables } = await session.call("session_snapshot", { action: "save" });
  const forked = await shared.agent.call("session_snapshot", { action: "restore", snapshot_id });
  return {
    fork: new Session(shared.agent, forked),
    skipped: [...(skipped_variables ?? []), ...(forked.skipped_variables ?? [])],
  };
}

const STORE = "const items = [{ id: 1 }, { id: 2 }]; let count = 0; const bump = () => ++count;";
const KINDS = {
  ts: {
    store: `${STORE} export { items, bump };`,
    rate: (rate) => `export const rate: number = ${rate};`,
    main: 'import { rate } from "./rate"; import { items, bump } from "./store.js"; export const price = (n: number) => n * rate, tick = () => bump(), list = () => items;',
    load: 'import { price, tick, list } from "./main";',
  },
  mjs: {
    store: `${STORE} export { items, bump };`,
    rate: (rate) => `export const rate = ${rate};`,
    main: 'import { rate } from "./rate.mjs"; import * as store from "./store.mjs"; export const price = (n) => n * rate, tick = () => store.bump(), list = () => store.items;',
    load: 'import { price, tick, list } from "./main.mjs";',
  },
  cjs: {
    store: `${STORE} module.exports = { items, bump };`,
    rate: (rate) => `exports.rate = ${rate};`,
    main: 'const { rate } = require("./rate.cjs"), { items, bump } = require("./store.cjs"); module.exports = { price: (n) => n * rate, tick: () => bump(), list: () => items };',
    load: 'const { price, tick, list } = require("./main.cjs");',
  },
};

describe.for(Object.entries(KINDS))("%s", ([ending, { store, rate, main, load }]) => {
  test("an edit loads anew through its importer, and other modules keep their state, also in a fork", async () => {
    const session = await start({
      [`store.${ending}`]: store,
      [`rate.${ending}`]: rate(2),
      [`main.${ending}`]: main,
    });
    expect(
      await session.value(`${load} const held = list(), second = held[1]; held.shift(); tick(); price(1)`),
    ).toBe("2");
    await session.write(`rate.${ending}`, rate(3));
    expect(await session.run("price(1)")).toMatchObject({ result: "2", stale_modules: [`rate.${ending}`] });
    const again = await session.run(`${load} [price(1), tick(), list() === held].join()`);
    expect([again.result, again.stale_modules]).toEqual(["'3,2,true'", undefined]);
    expect(await session.value("const before = price; 0")).toBe("0");
    expect(await session.value(`${load} price === before`)).toBe("true");

    const { fork, skipped } = await forkOf(session);
    expect(skipped).toEqual([]);
    const state = "[price(1), tick(), list() === held, held[0] === second, second.id, held.length].join()";
    expect(await fork.value(state)).toBe("'3,3,true,true,2,1'");
    await fork.call("session_write_file", { path: `rate.${ending}`, content: rate(4) });
    expect(await fork.value(`${load} price(1)`)).toBe("4");
    expect(await session.value(`${load} price(1)`)).toBe("3");
  });
});

test("a broken edit, a new file, JSON and CommonJS behind an ES module all load once mended", async () => {
  const session = await start({
    "a.mjs":
      'import b from "./b.cjs"; import c from "./c.json" with { type: "json" }; export default [b, c].join();',
    "c.json": "1",
  });
  // This file is the person's.
  shared.world.write("project/b.cjs", "module.exports = 1");
  const load = () => session.run('(await import("./a.mjs")).default');
  expect((await load()).result).toBe("'1,1'");
  shared.world.write("project/b.cjs", "module.exports = 2");
  expect((await load()).result).toBe("'2,1'");
  await session.write("c.json", "2");
  expect(await load()).toSatisfy(({ result, stale_modules }) => result === "'2,2'" && !stale_modules);
  await session.write("a.mjs", 'export { default } from "./d.ts";');
  await session.write("d.ts", "export default (");
  expect((await load()).stderr).toContain("SyntaxError");
  await session.write("d.ts", 'throw new Error("not yet"); export default 0');
  expect((await load()).stderr).toSatisfy((text) => /not yet/.test(text) && !/edition/.test(text));
  await session.write("d.ts", "export default 5 as number");
  expect((await load()).result).toBe("5");
});

test("old code that a cell still holds is named, and never passes for new", async () => {
  const session = await start({
    "n.mjs": "export const n = 1; export class Box {}",
    "user.mjs": 'import { n } from "./n.mjs"; export const get = () => n;',
  });
  await session.value(
    'import { get } from "./user.mjs"; import { Box } from "./n.mjs"; const box = new Box(); 0',
  );
  await session.write("n.mjs", "export const n = 2; export class Box {}");
  expect(await session.run('import { n, Box } from "./n.mjs"; [n, get()].join()')).toMatchObject({
    result: "'2,1'",
    stale_modules: ["user.mjs"],
  });
  expect((await session.run('require("./n.mjs")')).stderr).toContain("Use import");
  const { skipped } = await forkOf(session);
  expect(skipped.map(({ name }) => name)).toEqual(expect.arrayContaining(["box", "module user.mjs"]));
});
