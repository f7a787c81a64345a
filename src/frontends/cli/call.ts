import { text } from "node:stream/consumers";
import { openApp } from "../../app.ts";
import { messageOf } from "../../core/errors.ts";
import type { Settings } from "../../core/settings/settings.ts";
import { quote } from "../../core/text.ts";
import { outcomeFlagOf, type Result } from "../../core/tool.ts";
import { toolsIn } from "../../dispatch/catalogue.ts";
import { refusalReply } from "../../dispatch/reply.ts";
import { EXIT, type JsonOption, UsageError } from "./terminal.ts";

export async function call(
  settings: Settings,
  name: string,
  json: string | undefined,
  options: JsonOption,
): Promise<void> {
  const tools = toolsIn(settings.toolsets);
  const tool = tools.find((known) => known.name === name);
  if (!tool)
    throw new UsageError(
      `There is no tool ${quote(name)}. The tools are ${tools.map((known) => known.name).join(", ")}.`,
    );
  const input = parseObject(json === "-" ? await text(process.stdin) : (json ?? "{}"));
  const { result, pictures } = await openApp(settings).then(
    ({ dispatcher, caller }) =>
      dispatcher.dispatch({ tool, arguments: input, caller, via: "command", opensConversation: true }),
    (error) => refusalReply(tool, error),
  );
  console.log(JSON.stringify(result, null, options.json ? 0 : 2));
  if (pictures.length > 0) console.error("sessionwell: the result's pictures are not shown in a terminal.");
  if (!result[outcomeFlagOf(tool)]) process.exitCode = EXIT.failure;
}

function parseObject(json: string): Result {
  try {
    const value: unknown = JSON.parse(json.trim() || "{}");
    if (typeof value === "object" && value !== null && !Array.isArray(value)) return value as Result;
    throw new Error("it is another kind of value");
  } catch (error) {
    throw new UsageError(
      `The arguments must be one JSON object, such as '{"code":"1+1"}': ${messageOf(error)}`,
    );
  }
}
