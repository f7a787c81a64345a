/** For the page only, which applies with the command line's tools. */
import * as z from "zod";
import { MB } from "../../core/text.ts";
import { defineTool } from "../../core/tool.ts";
import type { ReviewedChanges } from "../../device/changes.ts";
import { sessionId } from "../sessions/shapes.ts";

const PAGE_CHARACTERS = MB;

export const reviewChanges = defineTool({
  name: "review_changes",
  title: "Review a session's changes",
  description: "One page of a session's diff, and its applies.",
  effect: { readOnly: true },
  input: { session_id: sessionId, cursor: z.string().optional() },
  output: {} as Record<string, z.ZodType>,
  async run({ changes }, call, { session_id, cursor }) {
    const query = { cursor, mostCharacters: PAGE_CHARACTERS };
    return {
      ...(await changes.read(call, session_id, { ...query, paths: [], form: "text" })),
      can_apply: changes.canApply,
      applies: await changes.appliesOf(call, session_id),
    } satisfies ReviewedChanges;
  },
});
