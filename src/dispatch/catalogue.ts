import * as z from "zod";
import type { Toolset } from "../core/settings/settings.ts";
import { outcomeFlagOf, type Tool } from "../core/tool.ts";
import { changeTools } from "../features/changes/tools.ts";
import { handoffTools } from "../features/handoffs/tools.ts";
import { notebookTools } from "../features/notebooks/tools.ts";
import { fileTools } from "../features/sessions/file-tools.ts";
import { historyTools } from "../features/sessions/history-tools.ts";
import { packageTools, runTools } from "../features/sessions/run-tools.ts";
import { sessionTools } from "../features/sessions/tools.ts";
import { snapshotTools } from "../features/snapshots/tools.ts";
import { watchTools } from "../features/watch/tools.ts";

export const TOOLSETS: Record<Toolset, Tool[]> = {
  code: [
    ...sessionTools,
    ...runTools,
    ...historyTools,
    ...fileTools,
    ...changeTools,
    ...notebookTools,
    ...snapshotTools,
    ...packageTools,
  ],
  watch: watchTools,
  handoff: handoffTools,
};

export const TOOLS: readonly Tool[] = Object.values(TOOLSETS).flat();

export function toolsIn(toolsets: readonly Toolset[]): Tool[] {
  return TOOLS.filter((tool) => toolsets.some((toolset) => TOOLSETS[toolset].includes(tool)));
}

export interface ObjectSchema {
  type: "object";
  properties: Record<string, object>;
  required?: string[];
  [keyword: string]: unknown;
}

export interface PublishedTool {
  name: string;
  title: string;
  description: string;
  inputSchema: ObjectSchema;
  outputSchema: ObjectSchema;
  annotations: Record<"readOnlyHint" | "destructiveHint" | "idempotentHint" | "openWorldHint", boolean>;
}

export function publish(tool: Tool): PublishedTool {
  const { name, title, description, effect, input, output } = tool;
  const flag = outcomeFlagOf(tool);
  return {
    name,
    title,
    description,
    inputSchema: { ...toJsonSchema(input), additionalProperties: false },
    // A refusal has none of the tool's own fields, and must fit this schema too.
    outputSchema: { ...toJsonSchema({ [flag]: z.boolean(), ...output }), required: [flag] },
    annotations: {
      readOnlyHint: effect.readOnly,
      destructiveHint: effect.destructive,
      idempotentHint: effect.idempotent,
      openWorldHint: effect.openWorld,
    },
  };
}

function toJsonSchema(shape: Tool["input"]): ObjectSchema {
  const { $schema: _, ...schema } = z.toJSONSchema(z.object(shape), {
    io: "input",
    // Every chat pays for these characters, and they tell a model nothing.
    override: ({ jsonSchema }) => {
      if (jsonSchema.maximum === Number.MAX_SAFE_INTEGER) delete jsonSchema.maximum;
      if (jsonSchema.minimum === Number.MIN_SAFE_INTEGER) delete jsonSchema.minimum;
      delete jsonSchema.minLength;
      delete jsonSchema.maxLength;
    },
  });
  return withSingleTypes(schema) as ObjectSchema;
}

/** Some providers refuse a list of types, which is how zod writes a field that may be null. */
function withSingleTypes(schema: unknown): unknown {
  if (Array.isArray(schema)) return schema.map(withSingleTypes);
  if (typeof schema !== "object" || schema === null) return schema;
  const inner = Object.fromEntries(
    Object.entries(schema).map(([key, value]) => [key, withSingleTypes(value)]),
  );
  const { type, ...rest } = inner;
  return Array.isArray(type) ? { ...rest, anyOf: type.map((one) => ({ type: one })) } : inner;
}
