import fc from "fast-check";
import { expect, test } from "vitest";
import { hookSettings } from "../hooks/registration.ts";
import { documentIn, edit } from "./format.ts";
import { withHooks } from "./hook-entries.ts";
import { json } from "./json.ts";
import { withoutServer, withServer } from "./server-entry.ts";
import { toml } from "./toml.ts";

const launch = { node: "/bin/node", main: '/a "b"/dist/main.js', env: { SESSIONWELL_HOME: "/é\\home" } };
const entry = { command: launch.node, args: [launch.main, "mcp"], env: launch.env };
const listOf = (format) => ({ key: format === toml ? "mcp_servers" : "mcpServers" });
const add = (text, format) => edit(text, format, (all) => withServer(all, listOf(format), launch));
const remove = (text, format) => edit(text, format, (all) => withoutServer(all, listOf(format)));
const entryOf = (text, format) => documentIn(text, format)[listOf(format).key].sessionwell;

test.each([
  [json, '\ufeff{\r\n\t"mcpServers": {\r\n\t\t"a": {}, // mine\r\n\t},\r\n}'],
  [json, '{\n  "big": 12345678901234567890.0 // why\n}\n'],
  [json, '{"mcpServers":{"a":{}},"mcpServers":{"b":{}}}'],
  [toml, ""],
  [toml, '\ufeffmodel = "x" # mine\r\n\r\n[mcp_servers.a]\r\nat = 1979-05-27\r\nf = 1.0\r\n# end\r\n'],
  [toml, 'note = """\n[mcp_servers.sessionwell]\n"""\n[mcp_servers]\n'],
  [toml, 'mcp_servers = { a = {command="x"} }\n'],
  [toml, 'mcp_servers.a.command = "x"\n[b]\nc = 1\n'],
])("form %# takes the entry once, and gives its bytes back", (format, text) => {
  const added = add(text, format);
  expect(entryOf(added, format)).toEqual(entry);
  if (text.includes("\r")) expect(added).not.toMatch(/[^\r]\n/);
  expect(add(added, format)).toBe(added);
  expect(remove(added, format)).toBe(text);
});

test("any layout of JSON survives adding and removing", () => {
  const gap = fc.constantFrom("", " ", "\n", "\r\n\t", " // a, }\n", "/* , */", "\n\n  // b\n  ");
  const object = (members) =>
    fc
      .tuple(fc.tuple(...members.map((member) => fc.tuple(gap, member, gap))), fc.constantFrom("", ","), gap)
      .map(([items, comma, end]) => `{${items.map((parts) => parts.join("")).join(",")}${comma}${end}}`);
  const member = (key, value) => fc.tuple(gap, value).map((parts) => `"${key}":${parts.join("")}`);
  const other = member("url", fc.constantFrom('"http://x"', "[1.0,]", "{}"));
  const servers = member("mcpServers", object([other]));
  const files = fc.oneof(object([other]), object([servers, other]), object([other, servers]));
  const ours = member("sessionwell", fc.constant("{}"));
  const lists = fc.oneof(object([ours, other]), object([other, ours]), object([ours]));
  fc.assert(
    fc.property(files, object([member("mcpServers", lists), other]), (text, registered) => {
      expect(entryOf(add(text, json), json)).toEqual(entry);
      expect(remove(add(text, json), json)).toBe(text);
      expect(entryOf(add(registered, json), json)).toEqual(entry);
      expect(remove(registered, json)).not.toContain("sessionwell");
    }),
    { seed: 8, numRuns: 300 },
  );
});

test.each([
  [
    json,
    '{"mcpServers":{"sessionwell":{"command":"npx","args":["-y","sessionwell","--network","on"],"env":{"A":"1" /* mine */},"timeout":5}}}',
  ],
  [
    toml,
    '[mcp_servers.sessionwell]\ncommand = "sessionwell"\nargs = ["--network", "on"]\ntimeout = 5\n[b]\n[mcp_servers.sessionwell.env]\nA = "1" # mine\n',
  ],
])("what the user added to entry %# stays until it is removed", (format, text) => {
  const added = add(text, format);
  const args = [...entry.args, "--network", "on"];
  expect(entryOf(added, format)).toEqual({ ...entry, args, env: { A: "1", ...entry.env }, timeout: 5 });
  expect(added).toContain("mine");
  expect(remove(added, format)).toBe(format === json ? "{}" : "[b]\n");
});

test.each([
  [json, '{\n "token": hunter2\n}', "line 2, column 11"],
  [json, "[]", "no JSON object"],
  [json, '{"mcpServers": []}', '"mcpServers" is not'],
  [json, '{"mcpServers": {"sessionwell": {"url": "hunter2"}}}', "by URL"],
  [toml, "a = 1\ntoken = hunter2", "line 2, column 9"],
])("bad file %# is refused by place, and never quoted", (format, text, place) => {
  expect(() => add(text, format)).toThrow(place);
  expect(() => add(text, format)).not.toThrow("hunter2");
});

test("hooks replace those of an earlier install, and leave the user's", () => {
  const hooksOf = (main) => hookSettings(["/bin/node", main, "hook", "--home", "/my home"]);
  const install = (text, wanted) => edit(text, json, (all) => withHooks(all, wanted));
  const mine = { type: "command", command: "notify sessionwell" };
  const text = JSON.stringify({ hooks: { Stop: [{ hooks: [mine] }], Other: [] } }, null, 2);
  const wanted = hooksOf("/new place/dist/main.js");
  const moved = install(install(text, hooksOf("/old/dist/main.js")), wanted);
  expect(JSON.parse(moved).hooks).toEqual({
    ...wanted,
    Stop: [{ hooks: [mine] }, ...wanted.Stop],
    Other: [],
  });
  expect(install(moved, wanted)).toBe(moved);
  expect(install(moved, {})).toBe(text);
  const mixed = JSON.stringify({ hooks: { Stop: [{ hooks: [...wanted.Stop[0].hooks, mine] }] } });
  expect(JSON.parse(install(mixed, {}))).toEqual({ hooks: { Stop: [{ hooks: [mine] }] } });
});

test.each([
  ["sessionwell hook", false],
  ["npx -y sessionwell hook", false],
  ["/bin/node '/it'\\''s; mine/dist/main.js' hook --home '/a & b'", false],
  ["sessionwell hook && say done", true],
  ["sessionwell hook\nsay done", true],
  ["/bin/node /a/dist/main.js hook --home /h;say", true],
  ["tee -a log | /bin/node /a/dist/main.js hook --home /h", true],
  ["echo the sessionwell hook ran", true],
])("the hook %j is the user's own: %s", (command, isKept) => {
  const settings = { hooks: { Stop: [{ hooks: [{ type: "command", command }] }] } };
  expect(withHooks(settings, {})).toEqual(isKept ? settings : {});
});
