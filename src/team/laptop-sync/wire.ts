/** What a reporter and a team server say to each other. Each side checks all that it gets. */
import * as z from "zod";
import { AGENT_NAMES } from "../../core/agents.ts";
import { MB } from "../../core/text.ts";

/** The wire format's version, which is also that of the summaries and live states that a server stores. */
export const SYNC_FORMAT = 1;
export const LARGEST_REQUEST = 4 * MB; // @limit reportBytes
export const MOST_IN_A_BATCH = { transcripts: 200, records: 5000, keys: 5000 }; // @limit report
export const MOST_LIVE = 2000; // @limit laptopLiveSessions
/** The mark of a transcript that its laptop no longer has. */
export const GONE = "gone";

/** A string that is safe to store: PostgreSQL takes neither a NUL nor half a character. */
export const text = (most: number) =>
  z
    .string()
    .max(most)
    .overwrite((given) => given.replaceAll("\0", "").toWellFormed());
export const time = z.string().regex(/^[\d:.TZ+-]{0,30}$/);
export const sessionId = text(255).min(1);
export const path = text(4200);
const line = text(400);
const count = z
  .int()
  .min(0)
  .max(2 ** 40);
const agent = z.enum(AGENT_NAMES);
const key = z.string().regex(/^[0-9a-f]{24}$/);

const summary = z.object({
  isMain: z.boolean().optional(),
  forkedFrom: line.optional(),
  bridgeId: line.optional(),
  cwd: path.optional(),
  branch: line.optional(),
  branches: z.array(line).max(20),
  model: line.optional(),
  startedAt: time.optional(),
  lastAt: time.optional(),
  titles: z.partialRecord(z.enum(["custom", "ai", "lastPrompt", "firstPrompt", "command"]), line.optional()),
  lastReply: line.optional(),
  question: line.optional(),
  contextTokens: z.int().min(0).optional(),
  contextWindow: count.optional(),
  conversationId: line.optional(),
  cutOff: z.object({ by: z.enum(["limit", "error"]), message: line, resetsAt: time.optional() }).optional(),
  planLimits: z
    .array(
      z.object({
        windowMinutes: z.number().optional(),
        usedPercent: z.number().optional(),
        resetsAt: time.optional(),
        at: time,
      }),
    )
    .max(10)
    .optional(),
  rewound: z.array(line).max(500).optional(),
  tail: z.enum(["working", "replied", "done", "failed", "exited"]).optional(),
  error: line.optional(),
  pending: z
    .record(line, z.object({ name: line, detail: line, isSubagents: z.boolean() }))
    .refine((pending) => Object.keys(pending).length <= 50),
  todos: z.array(z.object({ text: line, status: line })).max(100),
});

const item = z.tuple([
  z.enum(["prompt", "reply", "aside", "file", "command", "cell", "id", "subagent"]),
  path,
  time,
  text(100_000),
  line.nullable(),
]);
const response = z.tuple([z.int().min(0), count, count, count, count, z.int32().nullable()]);
/** A response's model, 1-hour cache writes and prompt size. */
const pricing = z.tuple([line.nullable(), count.nullable(), count.nullable()]);
/** A server of release 0.1.0 refuses these kinds of item. */
export const LATER_ITEM_KINDS = ["cell", "id"];

export const transcript = z.object({
  key,
  session_id: sessionId,
  agent: agent.optional(),
  /** How much of the transcript has been sent. Only the reporter reads this. */
  mark: z.string().regex(/^[ -~]{1,2000}$/),
  /** True when the server must discard what it has of the transcript. */
  is_fresh: z.boolean(),
  is_present: z.boolean(),
  changed_ms: z
    .number()
    .min(0)
    .max(2 ** 50),
  precedence: z.int(),
  first_response: z.int().nullable(),
  summary,
  items: z.array(item),
  responses: z.array(response).refine((all) => new Set(all.map(([id]) => id)).size === all.length),
  /** One for each response. Release 0.1.0 neither sends nor reads it. */
  pricing: z.array(pricing).max(MOST_IN_A_BATCH.records).optional(),
  outcomes: z.array(z.tuple([path, line])).max(100),
});

const bySession = <Value extends z.ZodType>(value: Value) =>
  z.array(z.tuple([sessionId, value])).max(MOST_LIVE);

const agentState = z.object({ hasLiveFiles: z.boolean(), autoCompactWindow: count.optional() });

const live = z.object({
  running: bySession(
    z.object({
      pid: count,
      agent: agent.optional(),
      status: line.optional(),
      onlyToolsAreReported: z.boolean().optional(),
      waitingFor: line.optional(),
      cwd: path.optional(),
      updatedAt: time.optional(),
    }),
  ),
  dead: z.array(sessionId).max(MOST_LIVE),
  /** Sessions that were reported, and that the laptop has stopped watching. */
  stopped: z.array(sessionId).max(MOST_LIVE),
  /** These two are of the default agent, where release 0.1.0 has them. */
  ...agentState.shape,
  otherAgents: z.partialRecord(agent, agentState).optional(),
  waits: bySession(
    z.object({
      at: time,
      kind: line,
      tool: line.optional(),
      detail: line,
      agent: line.optional(),
      client: agent.optional(),
    }),
  ),
  windows: bySession(z.object({ tokens: count, autoCompactWindow: count.optional() })),
  ends: bySession(time),
});

export const fromLaptop = z.object({ laptop_id: z.string().regex(/^[0-9a-z]{16}$/) });

export const hello = fromLaptop.extend({
  name: text(80).regex(/^[^\p{Cc}]+$/u),
  workspace_id: line.optional(),
  sends_text: z.boolean(),
  listens: z.boolean(),
});

/** All that the server has of this laptop. */
export const serverState = z.object({
  revision: z.string(),
  workspace_id: z.string(),
  transcripts: z.array(z.object({ key: z.string(), session_id: z.string(), mark: z.string() })),
  /** Sessions that were stopped or removed on the server. */
  unwatched: z.array(z.string()),
  /** Sessions that are listed because they were live, and still have no transcript. */
  bare: z.array(z.string()),
  /** True when text was off until this hello. */
  is_text_new: z.boolean(),
  /** The agents whose chats the server can take. One of release 0.1.0 names none, and would take all for the default's. */
  agents: z.array(z.string()).optional(),
});

export const batch = fromLaptop.extend({
  revision: line,
  transcripts: z
    .array(transcript)
    .max(MOST_IN_A_BATCH.transcripts)
    .refine(
      (all) =>
        all.reduce((sum, one) => sum + one.items.length + one.responses.length, 0) <= MOST_IN_A_BATCH.records,
      `a batch holds at most ${MOST_IN_A_BATCH.records} records`,
    ),
  /** Transcripts that the laptop no longer knows. Their rows stay. */
  gone: z.array(key).max(MOST_IN_A_BATCH.keys),
  /** Sessions that the person has removed on the laptop. */
  withdrawn: z.array(sessionId).max(MOST_IN_A_BATCH.keys),
  /** The live state, which is left out while it stays the same. */
  live: live.optional(),
});

/** The revision is null when the server does not have what the reporter thinks, and wants a new hello. */
export const receipt = z.object({ revision: z.string().nullable() });

export type Hello = z.infer<typeof hello>;
export type ServerState = z.infer<typeof serverState>;
export type Batch = z.infer<typeof batch>;
export type Receipt = z.infer<typeof receipt>;
export type PricedResponse = [...z.infer<typeof response>, ...z.infer<typeof pricing>];
export type SentTranscript = z.infer<typeof transcript>;
export type SentSummary = z.infer<typeof summary>;
export type SentLive = z.infer<typeof live>;
