import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { SETTINGS } from "../src/settings.ts";

const ROOT = fileURLToPath(new URL("..", import.meta.url));
const DOCS = readdirSync(join(ROOT, "docs"), { recursive: true, encoding: "utf8" })
  .filter((name) => name.endsWith(".md"))
  .map((name) => join("docs", name));
const PAGES = ["README.md", "CONTRIBUTING.md", "CHANGELOG.md", ...DOCS];

const proseOf = (page) => readFileSync(join(ROOT, page), "utf8").replace(/^```[\s\S]*?^```/gm, "");
const allIn = (page, pattern) => [...proseOf(page).matchAll(pattern)].map(([, found]) => found);

/** As GitHub makes them. */
function anchorsOf(page) {
  return allIn(page, /^#+ (.*)/gm).map((heading) =>
    heading
      .toLowerCase()
      .replace(/[^\w -]/g, "")
      .replaceAll(" ", "-"),
  );
}

function linksOf(page) {
  return allIn(page, /\]\((?!https?:)([^)\s]+)\)/g).map((link) => {
    const [path, anchor] = link.split("#");
    return { page, target: path ? join(dirname(page), path) : page, anchor };
  });
}

test("every link leads to a file, and to a heading in it", () => {
  const isBroken = ({ target, anchor }) =>
    !existsSync(join(ROOT, target)) || (anchor && !anchorsOf(target).includes(anchor));
  expect(PAGES.flatMap(linksOf).filter(isBroken)).toEqual([]);
});

test("no shell example has a comment, which zsh would take as arguments when it is pasted", () => {
  const examples = PAGES.flatMap(
    (page) => readFileSync(join(ROOT, page), "utf8").match(/^```(sh|bash)\n[\s\S]*?^```/gm) ?? [],
  );
  expect(examples.flatMap((example) => example.match(/^(.*\s)?# .*/gm) ?? [])).toEqual([]);
});

test("the README leads to every page", () => {
  const linked = linksOf("README.md").map(({ target }) => target);
  expect(DOCS.filter((page) => !linked.includes(page))).toEqual([]);
});

test("every source file that a page names exists", () => {
  const named = PAGES.flatMap((page) => allIn(page, /`((?:src|test|bench|scripts|docs)\/[\w./-]+)`/g));
  expect(named).toContain("src/app.ts");
  expect(named.filter((path) => !existsSync(join(ROOT, path)))).toEqual([]);
});

test("the page of settings has every setting, and no other", () => {
  const documented = new Set(allIn("docs/commands.md", /`SESSIONWELL_(\w+)`/g));
  expect(documented).toEqual(new Set(Object.keys(SETTINGS).map((key) => key.toUpperCase())));
});

test("every command, flag, route, metric and variable that a release promises is on a page", () => {
  const { commands, names } = JSON.parse(readFileSync(join(ROOT, "test/fixtures/interface.json"), "utf8"));
  // The root's flags are the settings, which the page of settings lists as variables.
  const subcommands = Object.entries(commands).filter(([name]) => name !== "sessionwell");
  const promised = [
    ...subcommands.flatMap(([name, { flags }]) => [
      name.split(" ").at(-1),
      ...flags.map((flag) => flag.split(" ")[0]),
    ]),
    ...[...names["route of serve"], ...names["route of open"]]
      .map((route) => route.split(" ")[1])
      .filter((path) => !/\.(js|css|svg)$/.test(path)),
    ...names.metric.filter((name) => !name.includes("{")),
    ...names.variable,
    ...names["refusal code"],
  ];
  const manual = DOCS.map((page) => readFileSync(join(ROOT, page), "utf8")).join("\n");
  const isShortFlag = (name) => /^-\w$/.test(name);
  expect(promised.filter((name) => !isShortFlag(name) && !manual.includes(name))).toEqual([]);
});
