import { publishedToolsets } from "./published-tools.mjs";

const COMMON = ["conversation_id", "idempotency_key", "workspace_id", "workspace_scope", "ok", "success"];

const INTRODUCTION = `# Tools

Generated from the tool definitions by \`npm run docs\`. [Calling tools](calling-tools.md) describes what all of them
share: results, refusals, paging, and the arguments \`conversation_id\`, \`idempotency_key\` and \`workspace_id\`.`;

function typeOf(schema) {
  if (schema.anyOf) return schema.anyOf.map(typeOf).join(" or ");
  if (schema.enum) return schema.enum.map((value) => `\`${value}\``).join(", ");
  if (schema.items) return `list of ${typeOf(schema.items)}`;
  if (schema.properties) return `{ ${Object.keys(schema.properties).join(", ")} }`;
  return [schema.type].flat().join(" or ");
}

function table(header, { properties }, cellsOf) {
  const fields = Object.entries(properties).filter(([name]) => !COMMON.includes(name));
  const rows = fields.map(([name, schema]) => [
    `\`${name}\``,
    typeOf(schema),
    ...cellsOf(name, schema),
    schema.description ?? "",
  ]);
  return [header, header.map(() => "---"), ...rows].map((cells) => `| ${cells.join(" | ")} |`).join("\n");
}

function section({ name, description, annotations, inputSchema, outputSchema }) {
  const hints = {
    readOnlyHint: "read-only",
    destructiveHint: "destructive",
    idempotentHint: "idempotent",
    openWorldHint: "open-world",
  };
  const marks = Object.keys(hints)
    .filter((hint) => annotations[hint])
    .map((hint) => hints[hint]);
  const common = COMMON.filter((key) => key in inputSchema.properties).map((key) => `\`${key}\``);
  const defaultOf = (key, schema) => {
    if (inputSchema.required?.includes(key)) return ["required"];
    return ["default" in schema ? `\`${JSON.stringify(schema.default)}\`` : ""];
  };
  return [
    `## ${name}`,
    description,
    `Annotations: ${marks.join(", ") || "none"}. Also takes ${common.join(", ")}.`,
    table(["argument", "type", "default", "meaning"], inputSchema, defaultOf),
    table(["result", "type", "meaning"], outputSchema, () => []),
  ].join("\n\n");
}

/** docs/tools.md, from the tool definitions. */
export async function toolsPage() {
  const tools = Object.values(await publishedToolsets()).flat();
  return `${[INTRODUCTION, ...tools.map(section)].join("\n\n")}\n`;
}
