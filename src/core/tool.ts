import * as z from "zod";
import type { Call } from "./call.ts";

/** Each feature adds its service to this interface, so that core needs to know none of them. */
// biome-ignore lint/suspicious/noEmptyInterface: filled by declaration merging
export interface Services {}

export type Result = Record<string, unknown>;

export interface Effect {
  readOnly?: boolean;
  destructive?: boolean;
  idempotent?: boolean;
  openWorld?: boolean;
}

type Shape = Record<string, z.ZodType>;
export type Parsed<S extends Shape> = z.output<z.ZodObject<S>>;
export type Returned<S extends Shape> = z.input<z.ZodObject<S>> & { ok?: boolean };

interface Definition<Input extends Shape, Output extends Shape> {
  name: string;
  title: string;
  description: string;
  effect: Effect;
  /** Tools that create or list take `workspace_id`. */
  takesWorkspace?: boolean;
  /** True for a tool whose own arguments make it idempotent. */
  hasOwnKey?: boolean;
  /**
   * What the audit trail calls this tool's changes, each of which its service announces with
   * `call.willChange`. Null for arguments that only read. Absent: the tool's name.
   */
  audit?: string | ((input: Parsed<Input>) => string | null);
  /** True when the call gives resources back, so that a person who has used up their calls may still make it. */
  clearsUp?: boolean | ((input: Parsed<Input>) => boolean);
  /** What the tool may change of the things that a chat is reminded of. */
  changes?: "sessions" | "handoffs";
  input: Input;
  output: Output;
  /** The defaults that depend on other arguments. */
  withDefaults?(input: Parsed<Input>): Parsed<Input>;
  run(services: Services, call: Call, input: Parsed<Input>): Promise<Returned<Output>>;
  /**
   * Answers a repeated idempotency key, where the first result may have been overtaken. A tool that
   * has this must also be safe to `run` twice at once with one token.
   */
  replay?(services: Services, call: Call, input: Parsed<Input>, first: Returned<Output>): Promise<Result>;
  /** Fields to add to a first result. They are never replayed, and a failure here fails nothing. */
  notices?(services: Services, call: Call, input: Parsed<Input>, result: Returned<Output>): Promise<Result>;
}

export interface Tool extends Omit<Definition<Shape, Shape>, "effect" | "takesWorkspace"> {
  effect: Required<Effect>;
}

/** The `well_*` tools share an envelope: another flag, `reply_lines`, a workspace scope and notices. */
export function isWellTool({ name }: { name: string }): boolean {
  return name.startsWith("well_");
}

export function outcomeFlagOf(tool: Pick<Tool, "name">): "ok" | "success" {
  return isWellTool(tool) ? "success" : "ok";
}

/** A call's name in the audit trail. Null for a call that only reads. */
export function actionOf({ name, effect, audit = name }: Tool, input: Result): string | null {
  if (effect.readOnly) return null;
  return typeof audit === "string" ? audit : audit(input);
}

export function clearsUp({ clearsUp = false }: Tool, input: Result): boolean {
  return typeof clearsUp === "boolean" ? clearsUp : clearsUp(input);
}

export function id(description: string): z.ZodString {
  return z.string().trim().min(1).max(200).describe(description); // @limit idCharacters
}

export function flag(description: string): z.ZodDefault<z.ZodBoolean> {
  return z.boolean().default(false).describe(description);
}

export function defineTool<Input extends Shape, Output extends Shape>(
  definition: Definition<Input, Output>,
): Tool {
  const {
    readOnly = false,
    destructive = false,
    idempotent = readOnly,
    openWorld = false,
  } = definition.effect;
  const input: Shape = { ...definition.input };
  if (isWellTool(definition))
    input.workspace_scope = z
      .enum(["family"])
      .optional()
      .describe("The primary workspace and those under it.");
  if (definition.takesWorkspace || isWellTool(definition))
    input.workspace_id = id("Only if there are several.").optional();
  if (!readOnly && !definition.hasOwnKey)
    input.idempotency_key = id("Retries with one key act once.").optional();
  input.conversation_id = id("From a result in this chat.").optional();
  const erased = definition as unknown as Definition<Shape, Shape>;
  return { ...erased, input, effect: { readOnly, destructive, idempotent, openWorld } };
}
