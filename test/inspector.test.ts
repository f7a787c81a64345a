import { existsSync } from "node:fs";
import { expect, test } from "vitest";
import { publish, TOOLS } from "../src/dispatch/catalogue.ts";
import { needs } from "./support/programs.ts";
import { runClient } from "./support/real-clients.ts";
import { newWorld } from "./support/world.ts";

test("the MCP Inspector's strict check finds nothing in any schema", async (context) => {
  needs(context, "bubblewrap", "mcp-inspector");
  const world = newWorld();
  const server = [...world.command, "mcp", "-e", `SESSIONWELL_HOME=${world.home}`];
  const check = ["--protocol-era", "modern", "--method", "tools/list", "--strict"];
  const { stdout, stderr, status } = await runClient(world, "mcp-inspector", ["--cli", ...server, ...check]);
  expect({ stderr, status }).toEqual({ stderr: "", status: 0 });
  expect(JSON.parse(stdout).tools.map(({ name }) => name)).toEqual(TOOLS.map(({ name }) => name));
});

// Not every registry has this package, so .ci/tools leaves it out, and catalogue.test.ts holds its rules.
const TDQS = "mcp-tdqs";
if (existsSync(new URL(`../node_modules/${TDQS}`, import.meta.url))) {
  test("the TDQS lint finds nothing but the cost of session_handoff", async () => {
    const { lintServer, parseToolDefinitions } = await import(TDQS);
    const { tools } = parseToolDefinitions({ tools: TOOLS.map(publish) });
    const { findings } = lintServer({ serverName: "sessionwell", tools });
    const isKnown = ({ rule, tool }) => rule === "shadow-candidate" && tool === "session_handoff";
    expect(findings.filter((finding) => !isKnown(finding))).toEqual([]);
  });
}
