import * as z from "zod";
import { openApp } from "../../app.ts";
import type { Settings } from "../../core/settings/settings.ts";
import type { TokenRequest } from "../../team/access/tokens.ts";
import { type JsonOption, printResult, table, UsageError } from "./terminal.ts";

const SPAN_SECONDS = { s: 1, min: 60, h: 3600, d: 86_400, w: 604_800 };
const LATEST_EXPIRY = Date.parse("9999-12-31");

interface CreateOptions extends JsonOption, Pick<TokenRequest, "user" | "readOnly" | "label"> {
  workspace: TokenRequest["workspaces"];
  expires?: string;
}

export async function create(settings: Settings, options: CreateOptions): Promise<void> {
  const expiresAt = options.expires === undefined ? undefined : expiryOf(options.expires);
  const { tokens } = await openApp(settings);
  const made = await tokens.create({ ...options, workspaces: options.workspace, expiresAt });
  // The token is alone on stdout, for a script to take.
  printResult(options, { ...made, workspace_id: made.workspace_ids[0] }, made.token);
  if (!options.json) console.error(`That is ${made.token_id}. It is not stored, and cannot be shown again.`);
}

export async function list(settings: Settings, options: JsonOption & { user?: string }): Promise<void> {
  const all = await (await openApp(settings)).tokens.list();
  const tokens = all.filter(({ user }) => options.user === undefined || user === options.user);
  const rows = tokens.map((token) => [
    token.token_id,
    token.user,
    token.read_only ? `${token.state}, read-only` : token.state,
    token.expires_at ?? "never",
    token.workspace_ids.join(" "),
    token.label ?? "",
  ]);
  printResult(
    options,
    { tokens },
    rows.length === 0
      ? "No tokens. Make one with: sessionwell token create --user NAME --workspace ID"
      : table(["TOKEN", "USER", "STATE", "EXPIRES", "WORKSPACES", "LABEL"], rows),
  );
}

export async function revoke(settings: Settings, idOrToken: string, options: JsonOption): Promise<void> {
  const token = await (await openApp(settings)).tokens.revoke(idOrToken);
  printResult(options, token, `Revoked ${token.token_id} of ${token.user}.`);
}

/** A bare `m` is refused, since it could mean minutes or months. */
function expiryOf(text: string): string {
  const [, count, unit] = /^(\d+) ?(s|min|h|d|w)$/.exec(text.trim()) ?? [];
  const date = z.iso.date().safeParse(text.slice(0, 10)).success ? Date.parse(text) : Number.NaN;
  const at = unit
    ? Date.now() + Number(count) * SPAN_SECONDS[unit as keyof typeof SPAN_SECONDS] * 1000
    : date;
  if (at > Date.now() && at <= LATEST_EXPIRY) return new Date(at).toISOString();
  throw new UsageError(
    "--expires takes a span in s, min, h, d or w, such as 90d, or a future date such as 2030-01-31.",
  );
}
