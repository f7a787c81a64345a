import type { JSX } from "preact";
import { useEffect, useRef } from "preact/hooks";
import { Workspace } from "../account.tsx";
import { type Chat, call, isTeam, type Results } from "../api.ts";
import { compact, costPhrase, dotted, limitPhrase, shellWord } from "../format.ts";
import { SECOND, useLive } from "../live.ts";
import { Action, Copyable } from "../parts/actions.tsx";
import { Markdown } from "../parts/markdown.tsx";
import { Heading } from "../parts/panes.tsx";
import { Badge, Empty, Facts, Listing, Loaded, Message, When } from "../parts/text.tsx";
import { ContinueIn } from "./continue-in.tsx";
import { Gaps } from "./gaps.tsx";
import { Gauge } from "./gauge.tsx";
import { Dialogue, ItemList } from "./items.tsx";
import { cutOffLine, stateOf } from "./state.ts";

const NO_TEXT =
  "Its laptop reports only titles and figures. `sessionwell report --text` sends prompts, replies and commands too.";

export function ChatDetail({ id }: { id: string }): JSX.Element {
  const live = useLive(() => call("chat_read", { claude_code_session_id: id }), 3 * SECOND);
  if (live.failure?.kind === "not_found")
    return (
      <Empty
        title="This chat is not on your list"
        text="Check the link, or search for it. It appears here once its transcript is read."
      />
    );
  return (
    <Loaded live={live}>
      {({ chat, removed_from, indexing }) => (
        <>
          <Gaps indexing={indexing} />
          {chat ? <Story chat={chat} /> : <Removed id={id} workspace_id={removed_from} />}
        </>
      )}
    </Loaded>
  );
}

function Story({ chat }: { chat: NonNullable<Results["chat_read"]["chat"]> }): JSX.Element {
  return (
    <>
      <Heading title={chat.title || "Untitled"} actions={<WatchActions chat={chat} />}>
        <Badge word={stateOf(chat)} />
        <Workspace id={chat.workspace_id} />
        {dotted(chat.agent, isTeam ? chat.device : null, chat.cwd, chat.git_branch)}
      </Heading>
      {chat.waiting_for && (
        <p class="notice warn">
          <strong>Waiting for you.</strong> {chat.waiting_for}
        </p>
      )}
      {chat.question && (
        <p class="notice warn">
          <strong>It asks:</strong> {chat.question}
        </p>
      )}
      {cutOffLine(chat) && <p class="notice warn">{cutOffLine(chat)}</p>}
      {chat.failure && <p class="notice bad">{chat.failure}</p>}
      <Facts
        of={{
          Context: chat.context_tokens !== null && <Gauge chat={chat} />,
          Model: chat.model,
          "Tokens written": compact(chat.tokens.output),
          "Tokens read": compact(chat.tokens.input + chat.tokens.cache_write + chat.tokens.cache_read),
          Cost: costPhrase(chat),
          Plan: chat.plan_limits?.map(limitPhrase).join("; "),
          Started: chat.started_at && <When at={chat.started_at} />,
          "Last active": chat.last_activity_at && <When at={chat.last_activity_at} />,
        }}
      />
      {chat.resume_command && <Copyable text={chat.resume_command} what="resume command" />}
      {chat.resume_note && (
        <p class="quiet">
          <Message text={chat.resume_note} />
        </p>
      )}
      <ContinueIn chat={chat} />
      {chat.last_reply && (
        <section class="chat-part">
          <h3>Last reply</h3>
          <div class="card">
            <Markdown text={chat.last_reply} />
          </div>
        </section>
      )}
      <Listing title="Open todos" items={chat.open_todos}>
        {({ text, status }) => (
          <>
            <span>{text}</span>
            <Badge word={status.replace("_", " ")} />
          </>
        )}
      </Listing>
      <ItemList chat={chat} show="files" title="Files changed" />
      <ItemList chat={chat} show="subagents" title="Subagents" />
      {chat.withholds_text ? (
        <p class="quiet">
          <Message text={NO_TEXT} />
        </p>
      ) : (
        <Dialogue chat={chat} />
      )}
    </>
  );
}

/** A removed chat keeps its address, which is the way back. */
function Removed({ id, workspace_id }: { id: string; workspace_id: string | undefined }): JSX.Element {
  const place = useRef<HTMLDivElement>(null);
  useEffect(() => {
    // The button that had the focus has gone with the chat.
    if (document.activeElement === document.body)
      (place.current?.querySelector("button") ?? place.current?.closest("section"))?.focus();
  }, []);
  async function putBack(): Promise<string> {
    await call("well_update_claude_code_session", {
      claude_code_session_id: id,
      workspace_id,
      watch_state: "watching",
    });
    place.current?.closest("section")?.focus();
    return "The chat is back on your list.";
  }
  const later = isTeam
    ? "This address stays the way back."
    : `Later, \`sessionwell watch add ${shellWord(id)}\` does the same.`;
  return (
    <div ref={place} class="chat-part">
      <Heading
        title="This chat was removed"
        actions={<Action label="Put back" tone="primary" act={putBack} />}
      />
      <p class="quiet">
        <Message text={`Putting it back reads its transcript again. ${later}`} />
      </p>
    </div>
  );
}

function WatchActions({
  chat: { claude_code_session_id, workspace_id, watch_state },
}: {
  chat: Chat;
}): JSX.Element {
  const isWatched = watch_state === "watching";
  async function toggle(): Promise<string> {
    const wanted = isWatched ? "stopped" : "watching";
    await call("well_update_claude_code_session", {
      claude_code_session_id,
      workspace_id,
      watch_state: wanted,
    });
    return isWatched ? "No longer watching. The chat itself is untouched." : "Watching again.";
  }
  async function remove(): Promise<string> {
    const { reply_lines } = await call("well_delete_claude_code_session", {
      claude_code_session_id,
      workspace_id,
    });
    return reply_lines.join(" ");
  }
  return (
    <>
      <Action label={isWatched ? "Stop watching" : "Watch again"} act={toggle} />
      {!isWatched && (
        <Action label="Remove" tone="danger" question="Remove this chat from the list?" act={remove}>
          <p>
            Its indexed text, its costs and any title that you gave it are erased. The transcript is not
            touched, and you can put the chat back for as long as the agent keeps that.
          </p>
        </Action>
      )}
    </>
  );
}
