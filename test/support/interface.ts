/** All that callers rely on, read from the code that offers it, in the form of test/fixtures/interface.json. */
import fs from "node:fs";
import { syncBuiltinESMExports } from "node:module";
import { vi } from "vitest";
import * as z from "zod";
import { REFUSAL_CODES } from "../../src/core/errors.ts";
import { publish, TOOLS } from "../../src/dispatch/catalogue.ts";
import { defineProgram } from "../../src/frontends/cli/program.ts";
import { Metrics } from "../../src/frontends/http/metrics.ts";
import { pageRoutes } from "../../src/frontends/http/page-routes.ts";
import { Drain } from "../../src/frontends/http/requests.ts";
import { teamRoutes } from "../../src/frontends/http/team-routes.ts";
import { servePrompts } from "../../src/frontends/mcp/prompts.ts";
import { serveResources } from "../../src/frontends/mcp/resources.ts";
import { loadSettings, SETTINGS } from "../../src/settings.ts";
import { answered, asked } from "../../src/team/laptop-sync/questions.ts";
import { batch, fromLaptop, hello, receipt, serverState } from "../../src/team/laptop-sync/wire.ts";
import { ALL_LANGUAGES } from "../../src/workers/languages.ts";
import { withoutProse } from "./breaks.ts";
import { scratchFolder } from "./folders.ts";

const NOTHING = z.object({});
/** What a laptop of any release sends to each route, and what it expects back. */
const REPORTS = {
  "/report/hello": [hello, serverState],
  "/report/batch": [batch, receipt],
  "/report/goodbye": [fromLaptop, NOTHING],
  "/report/questions": [fromLaptop, asked],
  "/report/answer": [answered, NOTHING],
};
/** With these, every setting is read. */
const CLUSTER = {
  SESSIONWELL_DATABASE_URL: "postgres://127.0.0.1/unused",
  SESSIONWELL_NATS_URL: "nats://127.0.0.1:1",
  SESSIONWELL_S3_URL: "s3://unused",
};

export function todaysInterface() {
  const home = scratchFolder();
  const settingsFrom = (env) => loadSettings({}, env, home);
  const env = { HOME: home, ...CLUSTER };
  const commands = commandsUnder(defineProgram());
  const tools = TOOLS.map(publish).map(({ name, inputSchema, outputSchema, annotations }) => [
    name,
    { input: withoutProse(inputSchema), output: withoutProse(outputSchema), annotations },
  ]);
  const reports = Object.entries(REPORTS).map(([path, [input, output]]) => [
    path,
    { input: z.toJSONSchema(input, { io: "input" }), output: z.toJSONSchema(output, { io: "input" }) },
  ]);
  return {
    tools: Object.fromEntries(tools),
    commands: Object.fromEntries(commands.map(([name, command]) => [name, usageOf(command)])),
    reports: Object.fromEntries(reports),
    names: {
      ...routes(settingsFrom(env)),
      alias: commands.flatMap(([name, command]) => command.aliases().map((alias) => `${alias} for ${name}`)),
      default: commands.flatMap(defaultsOf),
      variable: keysReadFrom(env, settingsFrom),
      setting: Object.keys(SETTINGS).flatMap((key) => choicesOf(key, env, settingsFrom)),
      language: Object.entries(ALL_LANGUAGES).flatMap(([name, { aliases = [] }]) => [
        name,
        ...aliases.map((alias) => `${alias} for ${name}`),
      ]),
      "refusal code": [...REFUSAL_CODES],
      metric: metrics(),
      ...promptsAndResources(),
    },
  };
}

function commandsUnder(command, name = command.name()) {
  return [
    [name, command],
    ...command.commands.flatMap((inner) => commandsUnder(inner, `${name} ${inner.name()}`)),
  ];
}

/** Every setting is a flag of the program, so this pins their names too. */
function usageOf({ options, registeredArguments }) {
  const flags = options.flatMap(({ short, long, required }) =>
    [short, long].filter(Boolean).map((flag) => (required ? `${flag} VALUE` : flag)),
  );
  const needed = [
    ...registeredArguments.filter(({ required }) => required),
    ...options.filter(({ mandatory }) => mandatory),
  ];
  return { flags, needs: needed.length, takes: registeredArguments.length };
}

function defaultsOf([name, { options }]) {
  return options
    .filter(({ defaultValue }) => typeof defaultValue === "string")
    .map(({ long, defaultValue }) => `${name} ${long} ${defaultValue}`);
}

function keysReadFrom(object, read) {
  const keys = new Set();
  read(new Proxy(object, { get: (_, key) => keys.add(key) && object[key] }));
  return [...keys].sort();
}

/** A setting with a few values names them when it refuses another. */
function choicesOf(key, env, settingsFrom) {
  try {
    settingsFrom({ ...env, [`SESSIONWELL_${key.toUpperCase()}`]: "?" });
    return [];
  } catch ({ message }) {
    const choices = /must be one of (.*)\.$/.exec(message)?.[1].split(", ") ?? [];
    return choices.map((choice) => `${key}=${choice}`);
  }
}

function routes(settings) {
  // The page and the list of tools are files that only the build has.
  const reading = vi.spyOn(fs, "readFileSync").mockReturnValue("{}");
  syncBuiltinESMExports();
  const listed = ({ routes }) => [
    ...new Set(
      routes.filter(({ path }) => !path.endsWith("*")).map(({ method, path }) => `${method} ${path}`),
    ),
  ];
  try {
    return {
      "route of serve": listed(teamRoutes({}, settings, { host: "127.0.0.1", drain: new Drain() })),
      "route of open": listed(pageRoutes({})),
    };
  } finally {
    reading.mockRestore();
    syncBuiltinESMExports();
  }
}

function metrics() {
  const unasked = async () => {};
  return new Metrics(unasked, unasked).registry
    .getMetricsAsArray()
    .filter(({ name }) => name.startsWith("sessionwell_"))
    .flatMap(({ name, labelNames }) => [name, ...labelNames.map((label) => `${name}{${label}}`)]);
}

function promptsAndResources() {
  const handlers = new Map();
  const server = { setRequestHandler: (method, handler) => handlers.set(method, handler) };
  servePrompts(server);
  serveResources(server);
  const { prompts } = handlers.get("prompts/list")();
  return {
    prompt: prompts.flatMap(({ name, arguments: all }) => [name, ...all.map((one) => `${name} ${one.name}`)]),
    resource: handlers
      .get("resources/templates/list")()
      .resourceTemplates.map(({ uriTemplate }) => uriTemplate),
  };
}
