/** Seatbelt cannot run here, so a model of its precedence reads the profile. */
import { dirname } from "node:path";
import { expect, test } from "vitest";
import { isWithin } from "../../../core/paths.ts";
import { compare } from "../../supervisor/secret-mending.ts";
import { effectiveRules, isVisible, ruleOver } from "../policy/policy.ts";
import { seatbelt } from "./seatbelt.ts";
import { seatbeltArguments } from "./seatbelt-profile.ts";

const OPEN_DESPITE_DEFAULT = /^(file-(clone|link)|process-info.*|system-fcntl)$/;

function parse(profile) {
  const open = [[]];
  for (const [token] of profile.matchAll(/#?"[^"]*"|[()]|[^\s()]+/g)) {
    if (token === "(") open.push([]);
    else if (token === ")") open.at(-2).push(open.pop());
    else open.at(-1).push(token.replace(/^#?"|"$/g, ""));
  }
  expect(open).toHaveLength(1);
  return open[0];
}

/** Gives whether an operation is allowed on a subject, which has a value for each filter that it can match. */
function sandboxOf(policy, ...options) {
  const args = seatbeltArguments({ rules: [], network: false, ...policy }, ...options);
  const parameters = Object.fromEntries(args.slice(0, -2).map((arg) => arg.split(/=(.*)/s)));
  const rules = parse(args.at(-1)).slice(1);
  function matches([filter, ...values], subject) {
    const value = values[0][0] === "param" ? parameters[values[0][1]] : values[0];
    const { path = "" } = subject;
    if (filter === "require-all") return values.every((one) => matches(one, subject));
    if (filter === "subpath") return isWithin(path, value);
    if (filter === "literal") return path === value;
    if (filter === "regex") return new RegExp(value).test(path);
    if (value === "unix-socket") return matches(values[1], subject);
    if (filter === "local" || filter === "remote")
      return filter in subject && ["*:*", subject[filter]].includes(values[1]);
    if (filter.endsWith("-prefix")) return subject[filter.slice(0, -7)]?.startsWith(value);
    return values.includes(subject[filter]);
  }
  return (operation, subject) => {
    const wildcard = `${operation.split("-", operation.startsWith("network") ? 1 : 2).join("-")}*`;
    for (const name of [operation, wildcard]) {
      const named = rules.filter((rule) => rule.includes(name));
      const decisive =
        named.findLast((rule) => rule.some((part) => Array.isArray(part) && matches(part, subject))) ??
        named.findLast((rule) => !rule.some(Array.isArray));
      if (decisive) return decisive[0] === "allow";
    }
    return OPEN_DESPITE_DEFAULT.test(operation);
  };
}

test("the profile answers as the policy does, and nothing with a rule can be moved", () => {
  let seed = 23;
  const pick = (list) => {
    seed = (seed * 48271) % 2147483647;
    return list[seed % list.length];
  };
  const below = (folders) => folders.flatMap((folder) => ["a", 'a") b'].map((name) => `${folder}/${name}`));
  const paths = [below([""]), below(below([""])), below(below(below([""])))].flat();
  for (let round = 0; round < 100; round++) {
    const rules = effectiveRules(
      Array.from({ length: 7 }, () => ({
        path: pick(["/", ...paths]),
        access: pick(["read", "write", "hidden_folder", "hidden_file"]),
      })),
    );
    const allows = sandboxOf({ rules, network: pick([true, false]) });
    const wrong = paths.flatMap((path) => {
      const [reads, writes] = [isVisible(ruleOver(rules, path)), ruleOver(rules, path)?.access === "write"];
      const expected = {
        "file-read-metadata": true,
        "file-read-data": reads,
        "file-read-xattr": reads,
        "file-clone": reads,
        "file-link": writes,
        "file-write-data": writes,
        "file-write-mode": writes,
        "file-write-unlink": writes && !rules.some((rule) => isWithin(rule.path, path)),
        "network-bind": writes,
        "network-outbound": writes,
      };
      return Object.keys(expected)
        .filter((operation) => allows(operation, { path }) !== expected[operation])
        .map((operation) => `${operation} ${path}`);
    });
    expect(wrong, JSON.stringify(rules)).toEqual([]);
  }
});

test("under a grant of everything, the session's folders open and the rest of its home has no second way in", () => {
  const work = "/Users/me/.sessionwell/s/work";
  const rules = [
    { path: "/", access: "read" },
    { path: "/Users/me/.sessionwell", access: "hidden_folder" },
    { path: work, access: "write" },
  ];
  const allows = sandboxOf({ rules });
  const paths = [work, dirname(work), `/System/Volumes/Data${dirname(work)}`];
  expect(paths.map((path) => allows("file-read-data", { path }))).toEqual([true, false, false]);
  expect(allows("file-clone", { path: "/Users/me", "vnode-type": "DIRECTORY" })).toBe(false);
});

const service = (name) => ["mach-lookup", { "global-name": `com.apple.${name}` }];

test.for([
  ["always", "process-info-pidinfo", { target: "same-sandbox" }],
  ["always", "process-info-pidinfo", { target: "self" }],
  ["always", "file-read-data", { path: "/System/Volumes/Preboot" }],
  ["always", "system-mac-syscall", { "mac-policy-name": "Sandbox", "mac-syscall-number": "2" }],
  ["always", "sysctl-read", { "sysctl-name": "kern.sysv.semmns" }],
  ["always", "file-write-data", { path: "/dev/fd/1" }],
  ["always", "file-write-data", { path: "/dev/ttys004", extension: "com.apple.sandbox.pty" }],
  ["always", ...service("system.opendirectoryd.libinfo")],
  ["granted", "network-outbound", { remote: "example.org:443" }],
  ["granted", "network-outbound", { path: "/private/var/run/mDNSResponder" }],
  ["granted", ...service("trustd.agent")],
  ["granted", "mach-lookup", { "xpc-service-name": "com.apple.MTLCompilerService" }],
  ["never", "process-info-pidinfo", { target: "others" }],
  ["never", "sysctl-read", { "sysctl-name": "kern.procargs2.1" }],
  ["never", "signal", { target: "others" }],
  ["never", "file-read-data", { path: "/dev/ttys004" }],
  ["never", "network-outbound", { path: "/private/var/run/docker.sock" }],
  ["never", "system-fcntl", { "fcntl-command": "80" }],
  ...[
    "SecurityServer",
    "securityd.xpc",
    "pasteboard.1",
    "cfprefsd.agent",
    "coreservices.launchservicesd",
  ].map((name) => ["never", ...service(name)]),
  ...["lsopen", "appleevent-send", "job-creation"].map((operation) => ["never", operation, {}]),
])("%s: %s %j", ([when, operation, subject]) => {
  const sandboxes = [sandboxOf({}), sandboxOf({ network: true }, true)];
  expect(sandboxes.map((allows) => allows(operation, subject))).toEqual([
    when === "always",
    when !== "never",
  ]);
});

test("code listens on a forwarded port, and on no other", () => {
  const allows = sandboxOf({}, false, [5173]);
  expect([5173, 5174].map((port) => allows("network-bind", { local: `localhost:${port}` }))).toEqual([
    true,
    false,
  ]);
});

test("a new secret takes a new sandbox, and one that is replaced does not", () => {
  const secret = (path) => ({ path, access: "hidden_file", why: "secret" });
  const rules = [{ path: "/p", access: "read" }, secret("/p/.env")];
  const { reach } = seatbelt.launch({ rules, network: false }, {});
  const exposed = (now, changed) => compare({ unreadable: new Set() }, now, [changed], reach);
  expect(exposed(rules, "/p/.env")).toBeUndefined();
  expect(exposed([...rules, secret("/p/b.env")], "/p/b.env")).toBe("/p/b.env");
});
