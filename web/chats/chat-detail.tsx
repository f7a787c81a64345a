import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { Workspace } from "../account.tsx";
import { type Chat, call, callPages, isTeam } from "../api.ts";
import { compact, costPhrase, dotted, limitPhrase } from "../format.ts";
import { SECOND, useLive } from "../live.ts";
import { Action, Copyable, More } from "../parts/actions.tsx";
import { Heading } from "../parts/panes.tsx";
import { Badge, Facts, Listing, Loaded, When } from "../parts/text.tsx";
import { goTo } from "../route.ts";
import { Gauge } from "./gauge.tsx";
import { cutOffLine, stateOf } from "./state.ts";

export function ChatDetail({ id }: { id: string }): JSX.Element {
  const [pages, setPages] = useState(1);
  const live = useLive(
    () => callPages("well_get_claude_code_session", "prompts", { claude_code_session_id: id }, pages),
    3 * SECOND,
    [pages],
  );
  return (
    <Loaded live={live}>
      {(chat) => (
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
          {isTeam && chat.prompts.length === 0 && chat.note && <p class="quiet">{chat.note}</p>}
          {chat.resume_note && <p class="quiet">{chat.resume_note}</p>}
          {chat.last_reply && (
            <section>
              <h3>Last reply</h3>
              <p class="card said">{chat.last_reply}</p>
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
          <Listing title="Your prompts" items={chat.prompts}>
            {({ text, at }) => (
              <>
                <span class="said">{text}</span>
                <When at={at} />
              </>
            )}
          </Listing>
          {chat.next_cursor && <More label="Show later prompts" onClick={() => setPages(pages + 1)} />}
          <Listing title="Files changed" items={chat.files_changed}>
            {(path) => (
              <code>
                {chat.cwd && path.startsWith(`${chat.cwd}/`) ? path.slice(chat.cwd.length + 1) : path}
              </code>
            )}
          </Listing>
          <Listing title="Commands" items={chat.commands}>
            {({ command, outcome }) => (
              <>
                <code>{command}</code>
                <Badge word={outcome} />
              </>
            )}
          </Listing>
          <Listing title="Subagents" items={chat.subagents}>
            {({ description, type, at }) => (
              <>
                <span>{dotted(type, description)}</span>
                <When at={at} />
              </>
            )}
          </Listing>
        </>
      )}
    </Loaded>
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
    goTo("chats");
    return reply_lines.join(" ");
  }
  return (
    <>
      <Action label={isWatched ? "Stop watching" : "Watch again"} act={toggle} />
      {!isWatched && (
        <Action label="Remove" tone="danger" question="Remove this chat from the list?" act={remove}>
          <p>Its indexed text is erased. The transcript and the chat itself are not touched.</p>
        </Action>
      )}
    </>
  );
}
