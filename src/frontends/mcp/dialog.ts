/** Lays a proposal out as a form, so that the client's dialog shows all of it, and reads the answer. */
import type { ElicitRequestFormParams } from "@modelcontextprotocol/server";
import type { Passage, Proposal } from "../../core/question.ts";
import { inSlices } from "../../core/text.ts";
import { visible } from "../../core/visible.ts";

export const MOST_ROWS = 150; // @limit dialogRows
const COLUMNS = 100;
// These are what fits in a terminal of 80 by 24.
const CLAUDE_CODE_COLUMNS = 58;
const CODEX_PAGE = { columns: 72, rows: 11 };

type Fields = Record<string, { type: "boolean"; title: string; description?: string }>;
export type Verdict = "yes" | "no" | "none";

/** Undefined for a proposal that is too long to read in a dialog. */
export function formOf(proposal: Proposal, client: string | undefined): ElicitRequestFormParams | undefined {
  const { title, passages, verb } = proposal;
  const characters = passages.reduce((sum, one) => sum + ("ours" in one ? one.ours : one.quoted).length, 0);
  const rowsAt = (columns: number) => passages.flatMap((passage) => rowsOf(passage, columns));
  if (characters > MOST_ROWS * COLUMNS || rowsAt(COLUMNS).length > MOST_ROWS) return undefined;
  // A client with nobody at it may accept with an empty form, so a yes is a field that has no default.
  const form = (message: string[], asked: Fields, shown: Fields = {}): ElicitRequestFormParams => ({
    message: message.join("\n"),
    requestedSchema: { type: "object", properties: { ...shown, ...asked }, required: Object.keys(asked) },
  });
  const confirm: Fields = { confirm: { type: "boolean", title: verb } };

  if (client === "claude-code") {
    // Claude Code shows three lines of a long message, and one line for each field. The fields scroll.
    const lines = rowsAt(CLAUDE_CODE_COLUMNS).map((description, at) => [
      `line_${at + 1}`,
      { type: "boolean", title: String(at + 1), description },
    ]);
    const guide = `Read the ${lines.length} lines below with the down arrow, then tick ${verb}.`;
    return form([title, guide, ...rowsAt(COLUMNS)], confirm, Object.fromEntries(lines));
  }
  if (client === "codex-mcp-client") {
    // Codex shows one field at a time, sorted by name, and silently cuts what is taller than the terminal.
    const pages = inSlices(rowsAt(CODEX_PAGE.columns), CODEX_PAGE.rows);
    if (pages.length === 1) return form([title, ...pages.flat()], confirm);
    const parts = pages.map((rows, at) => {
      const [part, isLast] = [`Part ${at + 1} of ${pages.length}`, at === pages.length - 1];
      const title = `${part}. ${isLast ? `True is: ${verb}` : "True goes on"}.`;
      return [
        isLast ? "confirm" : `${String(at + 1).padStart(3, "0")}_part`,
        { type: "boolean", title, description: rows.join("\n") },
      ];
    });
    return form([title], Object.fromEntries(parts));
  }
  // In a client that renders Markdown, only a fence keeps a comment or a link from hiding text.
  return form([title, "```", ...rowsAt(COLUMNS), "```"], confirm);
}

export function verdictOf({ requestedSchema }: ElicitRequestFormParams, answer: unknown): Verdict {
  const { action, content } = Object(answer);
  const values = (requestedSchema.required ?? []).map((name) => content?.[name]);
  if (action === "decline" || (action === "accept" && values.includes(false))) return "no";
  return action === "accept" && values.every((value) => value === true) ? "yes" : "none";
}

/** Every row of a quotation has a bar before it, so no text of the model's can begin a row as ours does. */
function rowsOf(passage: Passage, columns: number): string[] {
  if ("ours" in passage) {
    const words = new RegExp(`\\S.{0,${columns - 1}}(?= |$)|\\S{${columns}}`, "gu");
    return visible(passage.ours).match(words) ?? [];
  }
  const lines = visible(passage.quoted).replaceAll("\t", "⇥").replace(/\n$/, "").split("\n");
  return lines.flatMap((line) => cut(line, columns - 2).map((row, at) => `${at === 0 ? "│" : "┆"} ${row}`));
}

/** A character outside the alphabets may take two columns. */
function cut(line: string, columns: number): string[] {
  const rows: string[] = [];
  let [row, used] = ["", 0];
  for (const character of line) {
    const width = character < "\u1100" ? 1 : 2;
    if (used + width > columns) {
      rows.push(row);
      [row, used] = ["", 0];
    }
    row += character;
    used += width;
  }
  return [...rows, row];
}
