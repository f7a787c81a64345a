import * as z from "zod";
import { fitting, REPLY_CHARACTERS, sentences } from "../../core/text.ts";
import { defineTool, flag } from "../../core/tool.ts";
import { CHANGE_KINDS, countLine } from "../../device/changes.ts";
import { sessionId } from "../sessions/shapes.ts";

import { proposeApply } from "./proposal.ts";
import { COMMITS_STAY, describeOmitted } from "./wording.ts";

const REMARKS_CHARACTERS = 800;

export const sessionChanges = defineTool({
  name: "session_changes",
  title: "Review a session's changes",
  description:
    "Show a session's private changes to the project, without what git ignores. " +
    "Use it before the person applies them with `sessionwell apply`; for other files use session_files. " +
    "With apply, it writes only on their yes. Returns changes and a unified diff, in pages.",
  // An apply is not destructive: it needs the person's yes, and can be taken back.
  effect: { idempotent: true },
  audit: ({ apply }) => (apply ? "apply" : null),
  input: {
    session_id: sessionId,
    path: z.string().optional().describe("Only this file or folder."),
    cursor: z.string().trim().min(1).optional().describe("The last next_cursor."),
    apply: flag("Ask the person, in a dialog, to apply them."),
  },
  output: {
    changes: z.array(z.object({ path: z.string(), kind: z.enum(CHANGE_KINDS) })),
    diff: z.string(),
    next_cursor: z.string().optional(),
    note: z.string().optional(),
    applied: z.boolean().optional().describe("The person said yes, and the project has these changes."),
  },
  async run({ changes }, call, { session_id, path, cursor, apply }) {
    const paths = path ? [path] : [];
    if (apply) return proposeApply(changes, call, session_id, paths);
    const query = { paths, form: "text", cursor, mostCharacters: REPLY_CHARACTERS } as const;
    const page = await changes.read(call, session_id, query);
    const omitted = describeOmitted(page);
    const remarks = fitting(omitted, REMARKS_CHARACTERS);
    const note = sentences(
      page.note,
      ...remarks,
      remarks.length < omitted.length && "More is left out, which `sessionwell diff` names.",
      page.next_cursor && "The diff goes on: pass next_cursor as cursor, or name a path.",
      page.has_commits && COMMITS_STAY,
      countLine(session_id, page.change_count, changes.canApply ? paths : []),
    );
    const { diff, next_cursor } = page;
    return { changes: page.changes, diff, next_cursor, note };
  },
});

export const changeTools = [sessionChanges];
