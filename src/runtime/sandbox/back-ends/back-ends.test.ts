import { expect, test } from "vitest";
import type { Policy } from "../policy/policy.ts";
import { bubblewrapArguments, bubblewrapRemedy, ISOLATION, tempInside } from "./bubblewrap.ts";
import { landlockGaps, landlockRules } from "./landlock.ts";
import { seatbeltArguments, seatbeltReach } from "./seatbelt.ts";

const policy: Policy = {
  rules: [
    { path: "/p", access: "read" },
    { path: "/p/.env", access: "hidden_file" },
    { path: "/p/state", access: "hidden_folder" },
    { path: "/p/state/work", access: "write" },
  ],
  wanted: [],
  searched: [],
  links: [{ path: "/bin", target: "usr/bin" }],
  temp: "/t",
  network: false,
  devices: [],
};

test("bubblewrap mounts in the policy's order, and then seals the empty folders", () => {
  expect(bubblewrapArguments(policy).slice(ISOLATION.length).join(" ")).toBe(
    "--proc /proc --dev /dev --bind /t/.shm /dev/shm --bind /t /tmp --ro-bind-try /p /p " +
      "--ro-bind /dev/null /p/.env --tmpfs /p/state --bind /p/state/work /p/state/work --symlink usr/bin /bin " +
      "--remount-ro /p/state --remount-ro /dev --remount-ro / --chdir /t",
  );
  expect(bubblewrapArguments({ ...policy, network: true })).toContain("--share-net");
});

test("the temp folder stands in for /tmp unless that is granted", () => {
  const granting = (path) => tempInside({ ...policy, rules: [{ path, access: "read" }] });
  expect(["/tmp/project", "/tmp", "/"].map(granting)).toEqual(["/tmp", "/t", "/t"]);
});

test("Landlock allows the siblings of what is hidden", () => {
  const rules = landlockRules(policy, () => [".env", "src", "state"]);
  expect(rules.filter(({ path }) => !/^\/(dev|proc|sys|etc)/.test(path))).toEqual([
    { path: "/p", access: "list" },
    { path: "/p/src", access: "read" },
    { path: "/p/state/work", access: "write" },
  ]);
});

test.for([
  [{ abi: 1, filter: true, broker: true }, []],
  [{ abi: 8, filter: true, broker: false }, ["files", "unix_sockets"]],
  [{ abi: 9, filter: true, broker: false }, ["files"]],
  [{ abi: 9, filter: false, broker: false }, ["files", "network"]],
])("what Landlock misses with %j", ([support, more]) => {
  expect(landlockGaps(support).map(({ promise }) => promise)).toEqual(more);
});

test("Seatbelt gets paths as parameters, and the network only when granted", () => {
  const args = seatbeltArguments(policy);
  expect(args.slice(0, -1).join(" ")).toBe(
    "-D PATH0=/p -D PATH1=/p/.env -D PATH2=/p/state -D PATH3=/p/state/work -p",
  );
  expect(args.at(-1)).toContain('(deny file-read-data file-write* (subpath (param "PATH2")))');
  expect(args.at(-1)).not.toContain("(allow network*");
  expect(seatbeltArguments({ ...policy, network: true }).at(-1)).toContain("(allow network*");
});

test("Seatbelt denies secrets by the pattern of their names, but for one that is granted", () => {
  const secrets = Array.from({ length: 5000 }, (_, n) => ({ path: `/p/${n}.env`, access: "hidden_file" }));
  const wide = {
    ...policy,
    rules: [...policy.rules, ...secrets, { path: "/p/deploy", access: "hidden_file" }],
    wanted: [{ path: "/p/.env.test", access: "read" }],
    searched: ["/p"],
  };
  const args = seatbeltArguments(wide);
  expect(args.filter((arg) => arg.startsWith("PATH")).map((arg) => arg.split("=")[1])).toEqual([
    ...["/p", "/p/state", "/p/state/work", "/p/deploy"],
    ...["/p", "/p/.env.test", "/p/state/work"],
  ]);
  const denial = args.at(-1).split("\n").at(-1);
  const matches = (path, filter) =>
    [...denial.matchAll(filter)].some(([, source]) => new RegExp(source).test(path));
  const denies = (path) =>
    matches(path, /(?<!require-not )\(regex #"([^"]*)"/g) &&
    !matches(path, /require-not \(regex #"([^"]*)"/g);
  // A longer string makes macOS refuse the whole profile.
  expect(denial).not.toMatch(/#"[^"]{1000}/);
  const names = [
    ".env.local",
    "a/.kube/config",
    ".env~",
    ".env.example",
    "app.env.ts",
    "node_modules/a/.env",
  ];
  expect(names.filter((name) => denies(`/p/${name}`))).toEqual(names.slice(0, 3));
  // Seatbelt's patterns have none of JavaScript's additions.
  expect(denial).not.toMatch(/\(\?|\\[a-zA-Z]/);
  // Only a secret that its name does not give away takes a new sandbox.
  expect(["/p/new.env", "/p/deploy", "/p/new-key"].map(seatbeltReach(wide)())).toEqual([
    undefined,
    "closed",
    "open",
  ]);
});

const NO_NAMESPACE = "bwrap: No permissions to create new namespace";

test.for([
  ["bwrap: loopback: Failed RTM_NEWADDR: Operation not permitted", {}, /^Ubuntu 24.04.*apparmor_parser/],
  ["bwrap: setting up uid map: Permission denied", {}, /^Ubuntu 24.04/],
  [NO_NAMESPACE, { appArmorRestrictsNamespaces: true }, /^Ubuntu 24.04/],
  [NO_NAMESPACE, { appArmorRestrictsNamespaces: true, inContainer: true }, /^Docker.*seccomp=unconfined/],
  [
    "bwrap: Can't mount proc on /newroot/proc: Operation not permitted",
    {},
    /^Docker.*systempaths=unconfined/,
  ],
  [NO_NAMESPACE, {}, /^Allow user namespaces/],
])("bubblewrap's remedy for %j on %j", ([problem, signs, remedy]) => {
  const host = { appArmorRestrictsNamespaces: false, inContainer: false, ...signs };
  expect(bubblewrapRemedy(problem, host)).toMatch(remedy);
});
