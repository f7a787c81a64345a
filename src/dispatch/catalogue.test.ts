import { describe, expect, test } from "vitest";
import { publish, TOOLS } from "./catalogue.ts";

const published = TOOLS.map(publish);
const names = published.map(({ name }) => name);

const wordsIn = (text) => text.match(/\w+/g);
const argumentsOf = ({ inputSchema }) => Object.entries(inputSchema.properties);

describe.for(published)("$name", (tool) => {
  const { name, title, description, inputSchema, outputSchema, annotations } = tool;

  test("is published whole", () => {
    expect(title.length).toBeGreaterThan(name.length);
    expect(Object.values(annotations).map((hint) => typeof hint)).toEqual(Array(4).fill("boolean"));
    expect(annotations.readOnlyHint && annotations.destructiveHint).toBe(false);
    expect(outputSchema.required).toEqual([name.startsWith("well_") ? "success" : "ok"]);
    expect(JSON.stringify(outputSchema)).not.toContain('"additionalProperties":false');
    expect(JSON.stringify([inputSchema, outputSchema])).not.toContain('"type":[');
    expect(inputSchema.properties).toHaveProperty("conversation_id");
    expect("idempotency_key" in inputSchema.properties).toBe(
      !annotations.readOnlyHint && !("action_id" in inputSchema.properties),
    );
  });

  test("gives its purpose, when to use it or a sibling, its effects and what comes back", () => {
    expect(description).toMatch(
      /^(Delete|Get|Install|Interrupt|List|Read|Remove|Run|Save|Show|Start|Stop|Store|Take|Write) /,
    );
    expect(description).toContain("Use it ");
    expect(wordsIn(description).filter((word) => word !== name && names.includes(word))).not.toEqual([]);
    expect(description).toMatch(
      /\b(changes|runs|interrupts|hands|stops) (nothing|no)\b|\b(writes?|changes) only\b|only reads|never affects|untouched|keeping|discarding/,
    );
    expect(description).toMatch(/\breturns\b/i);
    // Claude Code may cut a description at 2 KB.
    expect(description.length).toBeLessThan(2000);
  });

  test("describes each argument so that it stands alone", () => {
    for (const [argument, { type, description: text, default: usual, maximum }] of argumentsOf(tool)) {
      expect([type, text], argument).toEqual([expect.any(String), expect.stringMatching(/\w/)]);
      // Codex sorts the arguments, and strips their defaults and bounds.
      expect(text, argument).not.toMatch(/the same (place|forms?)|\babove\b/);
      for (const stripped of [usual, maximum].filter(Boolean))
        expect(text, argument).toContain(`${stripped}`);
      if (argument.endsWith("_id") && inputSchema.required?.includes(argument))
        expect(
          names.filter((source) => text.includes(source)),
          argument,
        ).not.toEqual([]);
    }
  });

  test("names no tool or field that does not exist", () => {
    const fields = JSON.stringify(published).match(/(?<=")\w+(?=":\{)/g);
    const prose = [description, ...argumentsOf(tool).map(([, schema]) => schema.description)].join(" ");
    const mentioned = prose.match(/\b[a-z]+(_[a-z]+)+\b/g);
    expect(mentioned.filter((word) => !names.includes(word) && !fields.includes(word))).toEqual([]);
  });
});

test("no two tools begin alike", () => {
  const openings = published.map(({ description }) => wordsIn(description).slice(0, 4).join(" "));
  expect(new Set(openings).size).toBe(published.length);
});

test("execute_code explains the fields that call for action, since clients hide output schemas", () => {
  const { description } = published.find(({ name }) => name === "execute_code");
  for (const field of ["blocked", "recovered", "stale_modules"]) expect(description).toContain(`${field} (`);
});

// A model tends to the cheaper of two calls. TDQS asks for a second look from a gap of four required fields.
test("only session_handoff, which no other tool can stand in for, needs four arguments", () => {
  const dear = published.filter(({ inputSchema }) => inputSchema.required?.length >= 4);
  expect(dear.map(({ name }) => name)).toEqual(["session_handoff"]);
  const required = published.flatMap(({ inputSchema: { properties, required = [] } }) =>
    required.map((argument) => properties[argument].type),
  );
  expect(new Set(required)).toEqual(new Set(["string", "integer"]));
});

test("the 24 tools' names, descriptions and input schemas total at most 30,000 characters", () => {
  const paidFor = published.map(
    ({ name, description, inputSchema }) => name + description + JSON.stringify(inputSchema),
  );
  expect(paidFor).toHaveLength(24);
  expect(paidFor.join("").length).toBeLessThanOrEqual(30_000);
});
