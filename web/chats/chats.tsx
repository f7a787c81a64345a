import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { Workspace } from "../account.tsx";
import { type Chat, callPages, isTeam } from "../api.ts";
import { costPhrase, costText, dotted, endingOf, folderName } from "../format.ts";
import { HINTS } from "../hints.ts";
import { SECOND, useLive, useSettled } from "../live.ts";
import { More } from "../parts/actions.tsx";
import { Panes } from "../parts/panes.tsx";
import { Badge, Empty, Loaded, When } from "../parts/text.tsx";
import { linkTo } from "../route.ts";
import { ChatDetail } from "./chat-detail.tsx";
import { Gaps } from "./gaps.tsx";
import { Gauge } from "./gauge.tsx";
import { useKept } from "./kept.ts";
import { cutOffLine, stateOf } from "./state.ts";
import { Usage } from "./usage.tsx";

const ROWS_PER_PAGE = 50;
const CHART = "tokens";

export function Chats({ route: [chosen] }: { route: string[] }): JSX.Element {
  const [typed, setTyped] = useKept("search", "");
  const [pages, setPages] = useState(1);
  const query = useSettled(typed.trim());
  const live = useLive(
    async () => {
      const input = { agent: "all", query: query || undefined, page_size: ROWS_PER_PAGE };
      return { query, ...(await callPages("chat_list", "sessions", input, pages)) };
    },
    2 * SECOND,
    [query, pages],
  );
  const list = (
    <>
      <input
        type="search"
        aria-label="Search the chats"
        placeholder="Search what was said or run, files, ids"
        value={typed}
        onInput={(event) => setTyped(event.currentTarget.value)}
      />
      <a class="narrow-only" href={linkTo("chats", CHART)}>
        Tokens by day, and costs
      </a>
      <Loaded live={live}>
        {({ sessions, next_cursor, count, indexing, warnings, query }) => (
          <>
            {/* A team's empty list has its own hint, which says what the server's note would. */}
            <Gaps indexing={indexing} warnings={isTeam && count === 0 && !query ? [] : warnings} />
            {sessions.length === 0 && !indexing && <NoChats isSearch={query !== ""} />}
            {sessions.flatMap((chat, index) => {
              const [id, before] = [chat.claude_code_session_id, sessions[index - 1]];
              const isFirst = !query && (!before || groupOf(before) !== groupOf(chat));
              return [
                isFirst && (
                  <h2 key={`before ${id}`} class="group">
                    {groupOf(chat)}
                  </h2>
                ),
                <ChatRow key={id} chat={chat} isChosen={id === chosen} />,
              ];
            })}
            {next_cursor && (
              <More
                label={`Show more (${count - sessions.length} left)`}
                onClick={() => setPages(pages + 1)}
              />
            )}
          </>
        )}
      </Loaded>
    </>
  );
  return (
    <Panes view="chats" title="Needs you" chosen={chosen} list={list}>
      {chosen && chosen !== CHART ? <ChatDetail key={chosen} id={chosen} /> : <Usage />}
    </Panes>
  );
}

/** The groups follow the order of the list. */
function groupOf({ activity, watch_state, pid, question }: Chat): string {
  if (watch_state === "stopped") return "No longer watched";
  if (activity === "waiting") return "Waiting for you";
  if (question) return "Asking you";
  return pid && (activity === "failed" || activity === "idle") ? "Your turn" : "Recent";
}

/** A row has only a reply's end, which cannot be parsed as Markdown, so its commonest marks are dropped. */
function withoutMarks(reply: string): string {
  return reply.replaceAll(/\*\*(\S[^*\n]*)\*\*/g, "$1").replaceAll(/^```\w*|^#{1,6} |`/gm, "");
}

function NoChats({ isSearch }: { isSearch: boolean }): JSX.Element {
  return isSearch ? (
    <Empty title="No chat has most of those words" text="Try fewer words, a branch, or a file's name." />
  ) : (
    <Empty title="No chats yet" text={HINTS.noChats} />
  );
}

function ChatRow({ chat, isChosen }: { chat: Chat; isChosen: boolean }): JSX.Element {
  const line =
    chat.match?.snippet ??
    cutOffLine(chat) ??
    chat.waiting_for ??
    chat.question ??
    chat.failure ??
    endingOf(withoutMarks(chat.last_reply));
  return (
    <a
      class={`row ${chat.activity}`}
      href={linkTo("chats", chat.claude_code_session_id)}
      aria-current={isChosen}
    >
      <span class="line">
        <strong>{chat.title || "Untitled"}</strong>
        <Workspace id={chat.workspace_id} />
        {chat.cost_usd !== 0 && (
          <span class="meta" title={costPhrase(chat)}>
            {costText(chat)}
          </span>
        )}
        <Badge word={stateOf(chat)} />
      </span>
      {line && <span class="excerpt">{line}</span>}
      {chat.match?.missing && <span class="meta">Without: {chat.match.missing.join(", ")}</span>}
      <span class="line meta">
        <span>{dotted(chat.agent, isTeam ? chat.device : null, folderName(chat.cwd), chat.git_branch)}</span>
        <When at={chat.last_activity_at} />
        <Gauge chat={chat} />
      </span>
    </a>
  );
}
