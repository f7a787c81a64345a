import { expect, test } from "vitest";
import { publish, TOOLS } from "./catalogue.ts";

const published = TOOLS.map(publish);

test.for(published)(
  "$name is published whole",
  ({ name, description, inputSchema, outputSchema, annotations }) => {
    expect(Object.values(annotations).map((hint) => typeof hint)).toEqual(Array(4).fill("boolean"));
    expect(outputSchema.required).toEqual([name.startsWith("well_") ? "success" : "ok"]);
    expect(JSON.stringify(outputSchema)).not.toContain('"additionalProperties":false');
    expect(inputSchema.properties).toHaveProperty("conversation_id");
    expect("idempotency_key" in inputSchema.properties).toBe(
      !annotations.readOnlyHint && !("action_id" in inputSchema.properties),
    );
    for (const schema of Object.values(inputSchema.properties)) {
      expect(schema).toMatchObject({ type: expect.any(String), description: expect.any(String) });
    }
    const siblings = published.filter((other) => other.name !== name && description.includes(other.name));
    expect(siblings).not.toEqual([]);
  },
);

test("the catalogue keeps to its share of 30,000 characters for 20 tools", () => {
  const paidFor = published.map(
    ({ name, description, inputSchema }) => name + description + JSON.stringify(inputSchema),
  );
  expect(paidFor.join("").length).toBeLessThanOrEqual(published.length * 1500);
});
