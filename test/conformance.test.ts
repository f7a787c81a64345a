import { execFile } from "node:child_process";
import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import { createServer, request } from "node:http";
import { join } from "node:path";
import { afterAll, expect, test } from "vitest";
import { conformance, needs } from "./support/programs.ts";
import { beforeAllWithCode, sharedTeam } from "./support/team.ts";

const shared = sharedTeam();
const proxy = createServer();

// The suites send no token. This adds one, and passes Host and Origin on as they came.
beforeAllWithCode(async () => {
  const { team } = shared;
  const token = await team.token("ann", [await team.workspace("Research")]);
  const session = await (await team.agent(token)).start();
  await session.call("session_write_file", { path: "resource.txt", content: "to be read" });
  proxy.on("request", (incoming, outgoing) => {
    const headers = { ...incoming.headers, authorization: `Bearer ${token}` };
    const onward = request(team.url + incoming.url, { method: incoming.method, headers }, (answer) =>
      answer.pipe(outgoing.writeHead(answer.statusCode, answer.headers)),
    );
    incoming.pipe(onward).on("error", () => outgoing.destroy());
  });
  await once(proxy.listen(0, "127.0.0.1"), "listening");
});
afterAll(() => proxy.close());

/**
 * The checks of each scenario. A whole suite takes little longer than starting it for one scenario does.
 * Its exit code says nothing, since most scenarios call tools that only its own example server has.
 */
async function runSuite(year, ...args) {
  const output = join(shared.world.root, year);
  const program = join(conformance.folder, `node_modules/conformance-${year}/dist/index.js`);
  const url = `http://127.0.0.1:${proxy.address().port}/mcp`;
  const options = { env: shared.world.env, cwd: shared.world.root };
  await once(
    execFile(conformance.node, [program, "server", "--url", url, "--output-dir", output, ...args], options),
    "close",
  );
  return Object.fromEntries(
    readdirSync(output).map((folder) => [
      /^server-(.+)-\d{4}-\d\d-\d\dT/.exec(folder)[1],
      JSON.parse(readFileSync(join(output, folder, "checks.json"), "utf8")),
    ]),
  );
}

/** For each scenario, how many checks passed, and then any that failed or warned. */
function tally(suite, scenarios) {
  const having = (name, ...statuses) => suite[name].filter(({ status }) => statuses.includes(status));
  return Object.fromEntries(
    Object.keys(scenarios).map((name) => [
      name,
      [having(name, "SUCCESS").length, ...having(name, "FAILURE", "WARNING").map(({ id }) => id)],
    ]),
  );
}

test("the official scenarios of the 2025 revision pass", async (context) => {
  needs(context, "conformance");
  const scenarios = {
    "server-initialize": [1],
    ping: [1],
    "tools-list": [1],
    "resources-list": [1],
    "prompts-list": [1],
    "server-sse-multiple-streams": [1],
    "dns-rebinding-protection": [2],
  };
  expect(tally(await runSuite("2025"), scenarios)).toEqual(scenarios);
});

test("the official scenarios of the 2026 revision pass", async (context) => {
  needs(context, "conformance");
  const suite = await runSuite("2026", "--suite", "all", "--spec-version", "2026-07-28");
  const needingFixtures = suite["server-stateless"].filter(({ errorMessage }) =>
    /^Not testable: server does not list the diagnostic tool/.test(errorMessage),
  );
  const scenarios = {
    "tools-list": [4],
    "resources-list": [2],
    "prompts-list": [2],
    caching: [8],
    "http-header-validation": [14],
    "dns-rebinding-protection": [2],
    "sep-2164-resource-not-found": [4],
    "server-sse-multiple-streams": [1],
    "server-stateless": [24, ...needingFixtures.map(({ id }) => id)],
  };
  expect(tally(suite, scenarios)).toEqual(scenarios);
  expect(needingFixtures).toHaveLength(4);
});
