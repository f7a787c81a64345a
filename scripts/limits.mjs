// Reads the limits from the source, for docs/limits.md and for the tests of their edges.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { runInNewContext } from "node:vm";

const SOURCE = fileURLToPath(new URL("../src", import.meta.url));
const TEMPLATE = new URL("limits.template.md", import.meta.url);
const UNITS = { KB: 1024, MB: 1024 ** 2, GB: 1024 ** 3 };
const TAGGED_LINE = /^(.*?) +(?:\/\/|#) @limit (\w+)$/gm;
const CONSTANT = /^(?:export )?(?:const )?[A-Z_]+(?::[^=]+)? = (.*?);?$/;
const NUMBER = /\b\d[\d_.]*(?: \* [KM]B)?/g;

const sources = readdirSync(SOURCE, { recursive: true })
  .filter((name) => /\.(ts|py)$/.test(name))
  .map((name) => readFileSync(join(SOURCE, name), "utf8"));

/** An expression may name constants of its own file, and exported ones. */
function evaluate(expression, source) {
  const withValues = expression.replace(/(?<!\.)\b[A-Z][A-Z_]+\b/g, (name) => {
    if (name in UNITS) return UNITS[name];
    const home = [source, ...sources].find((text, index) =>
      text.includes(`${index === 0 ? "" : "export "}const ${name} = `),
    );
    if (!home) throw new Error(`A limit depends on ${name}, which is not a constant.`);
    return `(${evaluate(new RegExp(`const ${name} = (.*?);`).exec(home)[1], home)})`;
  });
  return runInNewContext(`(${withValues})`);
}

function readLimits() {
  const limits = {};
  for (const source of sources) {
    for (const [, code, name] of source.matchAll(TAGGED_LINE)) {
      if (name in limits) throw new Error(`Two lines are tagged @limit ${name}.`);
      limits[name] = evaluate(CONSTANT.exec(code)?.[1] ?? code.match(NUMBER).at(-1), source);
    }
  }
  return limits;
}

/**
 * Each figure whose line ends in a comment `@limit NAME`, by that name. The figure is the value of the constant
 * that the line declares, or else the last number on the line.
 */
export const LIMITS = new Proxy(readLimits(), {
  get(limits, name) {
    if (name in limits) return limits[name];
    throw new Error(`No line in src/ is tagged @limit ${String(name)}.`);
  },
});

const count = (number) => number.toLocaleString("en-US");

function size(bytes) {
  const [unit, each] = Object.entries(UNITS).findLast(([, each]) => bytes % each === 0) ?? ["bytes", 1];
  return `${count(bytes / each)} ${unit}`;
}

const time = (ms) => (ms > 60_000 ? `${ms / 60_000} minutes` : `${ms / 1000} s`);

/** The template with each `{{expression}}` filled in. An expression can use the limits, `size` and `time`. */
export function limitsPage() {
  const template = readFileSync(TEMPLATE, "utf8");
  const placeholder = /\{\{(.*?)\}\}/g;
  const named = template.match(placeholder).join().match(/\w+/g);
  const missing = Object.keys(LIMITS).filter((name) => !named.includes(name));
  if (missing.length > 0) throw new Error(`scripts/limits.template.md does not state ${missing.join(", ")}.`);
  return template.replace(placeholder, (_, expression) => {
    const value = runInNewContext(expression, { ...LIMITS, ...UNITS, size, time });
    if (value === undefined || /NaN/.test(value)) throw new Error(`{{${expression}}} has no value.`);
    return typeof value === "number" ? count(value) : value;
  });
}
