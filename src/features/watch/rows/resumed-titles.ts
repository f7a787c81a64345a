/** A chat that resumes a handoff takes its title. The agent would name it after the resume phrase, which says nothing. */
import { sql } from "kysely";
import type { AgentName } from "../../../core/agents.ts";
import { textList } from "../../../infra/db/dialect.ts";
import type { Database } from "../../../infra/db/schema.ts";
import { hostChatOf } from "../../conversations/host-chat.ts";
import { agentNamed } from "../agents/registry.ts";
import { LONGEST_TITLE } from "../transcripts/digest.ts";
import type { Summary } from "../transcripts/summary.ts";
import { safeLine } from "../transcripts/words.ts";

const PHRASE = /Resume Sessionwell handoff (hand_[0-9a-z]{16})/;
const ASKS_TO_RESUME = /hand_[0-9a-z]{16}|session_resume/;
const OF_RESUMING =
  /^(?:(?:resume|continue|pick|take|carry|up|over|on|with|from|the|my|previous|prior|earlier|last|work|task|chat|sessionwell|session|session_resume|hand-?off|hand_\w*)\b\W*)+$/i;

interface Chat {
  session_id: string;
  workspace_id: string;
  agent: AgentName;
  summary: Summary;
  resumedTitle?: string | undefined;
}

interface Found {
  /** The host's name for the chat that claimed the handoff, or else the handoff's id. */
  key: string;
  workspace_id: string;
  record: string;
}

/** The phrase counts as well as the claim: it comes first, and a team server may not know which chat has called. */
export async function addResumedTitles(db: Database, personId: string, chats: Chat[]): Promise<void> {
  if (chats.length === 0) return;
  const claimant = ({ session_id, agent }: Chat) => hostChatOf(session_id, agent);
  const pasted = ({ summary }: Chat) => PHRASE.exec(summary.titles.firstPrompt ?? "")?.[1] ?? "";
  const { rows } = await sql<Found>`
    select c.host_chat as key, h.workspace_id, h.record, claim.claimed_at as at from handoff_claims claim
      join conversations c on c.conversation_id = claim.conversation_id join handoffs h on h.handoff_id = claim.handoff_id
      where claim.person_id = ${personId} and c.host_chat in ${textList(db, chats.map(claimant))}
    union all select handoff_id, workspace_id, record, created_at from handoffs
      where handoff_id in ${textList(db, chats.map(pasted).filter(Boolean))}
    order by at`.execute(db);
  // A title never leaves its workspace.
  const records = new Map(rows.map(({ workspace_id, key, record }) => [`${workspace_id} ${key}`, record]));
  for (const chat of records.size > 0 ? chats : []) {
    const recordOf = (key: string) => records.get(`${chat.workspace_id} ${key}`);
    const record = recordOf(claimant(chat)) ?? recordOf(pasted(chat));
    if (record && !isNamedByPerson(chat)) chat.resumedTitle = titleIn(record, chat.summary);
  }
}

/** Where titles are kept outside the transcript, the agent's own are among the person's, and only the words tell. */
function isNamedByPerson({ agent, summary: { titles } }: Chat): boolean {
  return Boolean(titles.custom) && !(agentNamed(agent).titles && OF_RESUMING.test(titles.custom ?? ""));
}

/** A handoff needs no title. Its first line then stands in, but only for a chat with no subject of its own. */
function titleIn(record: string, { titles }: Summary): string | undefined {
  const { summary_title, handoff_prompt, written_by } = JSON.parse(record);
  if (summary_title) return safeLine(summary_title, 2 * LONGEST_TITLE);
  if (written_by !== "model" || !ASKS_TO_RESUME.test(titles.firstPrompt ?? "session_resume"))
    return undefined;
  const line = /^(?!#)[^\n\p{L}]*(\p{L}.*)/mu.exec(handoff_prompt)?.[1];
  return line && safeLine(line, LONGEST_TITLE);
}
