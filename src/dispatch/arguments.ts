import * as z from "zod";
import { Refusal } from "../core/errors.ts";
import { quote } from "../core/text.ts";
import type { Tool } from "../core/tool.ts";

const NUMBER = /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i;
const absences = new WeakMap<z.ZodType, boolean>();

/** Reads arguments as models send them, then holds them to the tool's schema. */
export function parseArguments(tool: Tool, given: Record<string, unknown>): Record<string, unknown> {
  const unknown = Object.keys(given).filter((name) => !Object.hasOwn(tool.input, name));
  if (unknown.length > 0) {
    throw new Refusal(
      "validation",
      `${tool.name} has no argument ${unknown.slice(0, 10).map(quote).join(", ")}.`,
      `Use only these: ${Object.keys(tool.input).join(", ")}.`,
    );
  }
  const input: Record<string, unknown> = {};
  const faults: string[] = [];
  for (const [name, schema] of Object.entries(tool.input)) {
    const value = coerce(schema, given[name]);
    if (value === undefined && staysAbsent(schema)) {
      input[name] = undefined;
      continue;
    }
    let parsed = schema.safeParse(value);
    // Models fill an optional id or number that they do not have with "".
    if (!parsed.success && isBlank(value) && schema.safeParse(undefined).success) {
      parsed = schema.safeParse(undefined);
    }
    if (parsed.success) input[name] = parsed.data;
    else
      faults.push(
        value === undefined ? `${name} is required` : `${name}: ${parsed.error.issues[0]?.message}`,
      );
  }
  if (faults.length === 0) return tool.withDefaults?.(input) ?? input;
  throw new Refusal("validation", `${faults.join("; ")}.`, `Correct that and call ${tool.name} again.`);
}

/** Most arguments of a call are absent, and asking the schema about each would take longer than reading the others. */
function staysAbsent(schema: z.ZodType): boolean {
  const known = absences.get(schema);
  if (known !== undefined) return known;
  const { success, data } = schema.safeParse(undefined);
  absences.set(schema, success && data === undefined);
  return success && data === undefined;
}

function isBlank(value: unknown): boolean {
  return typeof value === "string" && value.trim() === "";
}

function coerce(schema: z.core.$ZodType, value: unknown): unknown {
  if (value === null || value === undefined) return undefined;
  if (schema instanceof z.ZodOptional || schema instanceof z.ZodDefault)
    return coerce(schema.unwrap(), value);
  if (schema instanceof z.ZodPipe) return coerce(schema.in, value);
  if (schema instanceof z.ZodString) return typeof value === "object" ? value : String(value);
  if (schema instanceof z.ZodArray) {
    const items = typeof value === "string" ? parseList(value) : value;
    return Array.isArray(items) ? items.map((item) => coerce(schema.element, item)) : items;
  }
  const text = typeof value === "object" ? "" : String(value).trim().toLowerCase();
  if (text === "null") return undefined;
  if (schema instanceof z.ZodNumber && NUMBER.test(text)) return Number(text);
  if (schema instanceof z.ZodBoolean && ["true", "1"].includes(text)) return true;
  if (schema instanceof z.ZodBoolean && ["false", "0"].includes(text)) return false;
  if (schema instanceof z.ZodEnum) {
    const plain = (word: unknown) => String(word).toLowerCase().replaceAll(/[-_]/g, "");
    return schema.options.find((option) => plain(option) === plain(text)) ?? value;
  }
  return value;
}

function parseList(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}
