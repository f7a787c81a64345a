import { isDeepStrictEqual as same } from "node:util";
import { parse, parseDocument, patch, stringify } from "@decimalturn/toml-patch";
import {
  cannotEdit,
  type Format,
  lineEndOf,
  type Table,
  tableAt,
  unlessEmpty,
  unusable,
  withKey,
} from "./format.ts";
import { SERVER_NAME } from "./server-entry.ts";

export const CODEX_SERVERS = "mcp_servers";

/** Codex's file, in which only Sessionwell's entry ever changes. */
export const toml: Format = {
  parse(text) {
    try {
      return parse(text);
    } catch (error) {
      const { line = 1, column = 0 } = error as { line?: number; column?: number };
      throw unusable(`it is not TOML at line ${line}, column ${column + 1}`);
    }
  },

  /**
   * The library's `patch` does updates, and the inline and dotted forms. Left to itself, it would add the entry as a
   * dotted key far from the other servers, and delete the comments round a table that it removes.
   */
  rewrite(text, before, after) {
    if (same(meaningOf(before), meaningOf(after))) return text;
    const [old, entry] = [before, after].map((document) => tableAt(document, CODEX_SERVERS)[SERVER_NAME]);
    const ways = [() => patch(text, { ...after, [CODEX_SERVERS]: tableAt(after, CODEX_SERVERS) })];
    if (entry === undefined) ways.unshift(() => withoutTables(text));
    else if (old === undefined) ways.unshift(() => withTable(text, entry as Table));
    for (const way of ways) {
      try {
        const result = way();
        if (same(meaningOf(parse(result)), meaningOf(after))) return result;
      } catch {
        // This way does not suit the file's form, and the next may.
      }
    }
    throw cannotEdit();
  },
};

/** The library's tables have no prototype, and an empty list of servers is the same as none. */
function meaningOf(document: Table): unknown {
  return structuredClone(withKey(document, CODEX_SERVERS, unlessEmpty(tableAt(document, CODEX_SERVERS))));
}

function withTable(text: string, entry: Table): string {
  const pairs = stringify(entry, { inlineTableStart: 0 }).trimEnd().split("\n");
  const gap = text === "" ? [] : text.endsWith("\n") ? [""] : ["", ""];
  return text + [...gap, `[${CODEX_SERVERS}.${SERVER_NAME}]`, ...pairs, ""].join(lineEndOf(text));
}

/** Comments after a table's last value stay, since they are about what follows. */
function withoutTables(text: string): string {
  const lines = text.split(/(?<=\n)/);
  for (const block of parseDocument(text).cst.toReversed()) {
    if (!("items" in block) || !same(block.key.item.value.slice(0, 2), [CODEX_SERVERS, SERVER_NAME]))
      continue;
    const last = block.items.findLast((item) => "key" in item) ?? block.key;
    const header = block.loc.start.line - 1;
    const first = lines[header - 1]?.trim() === "" ? header - 1 : header;
    lines.splice(first, last.loc.end.line - first);
  }
  return lines.join("");
}
