import type { JSX } from "preact";
import { useState } from "preact/hooks";
import type { ItemsWanted } from "../../src/features/watch/rows/shapes.ts";
import { type Chat, callPages, type Results } from "../api.ts";
import { dotted } from "../format.ts";
import { type Live, SECOND, useLive } from "../live.ts";
import { More } from "../parts/actions.tsx";
import { Code } from "../parts/code.tsx";
import { Markdown } from "../parts/markdown.tsx";
import { Badge, Loaded, When } from "../parts/text.tsx";
import { Choice } from "./choice.tsx";
import { useKept } from "./kept.ts";

type Items = Results["chat_items"];
type Item = Items["items"][number];

const ITEMS_PER_PAGE = 50;
const FOLDED_LETTERS = 1200;
const SHOWN = { everything: "Everything", prompts: "Prompts", replies: "Replies", commands: "Commands" };
const ORDERS = { oldest: "Oldest first", newest: "Newest first" };
const SPEAKERS: Record<string, string> = { prompt: "You", reply: "Reply", command: "Command" };
const TIME = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });

/** Items can be long, so they are loaded again when the chat has moved, and seldom otherwise. */
function useItems(chat: Chat, show: ItemsWanted["show"], newest_first: boolean): [Live<Items>, () => void] {
  const { claude_code_session_id, last_activity_at } = chat;
  const list = `${show} ${newest_first}`;
  const [opened, setOpened] = useState({ list, pages: 1 });
  const pages = opened.list === list ? opened.pages : 1;
  const input = { claude_code_session_id, show, newest_first, page_size: ITEMS_PER_PAGE };
  const live = useLive(() => callPages("chat_items", "items", input, pages), 15 * SECOND, [
    list,
    pages,
    last_activity_at,
  ]);
  return [live, () => setOpened({ list, pages: pages + 1 })];
}

/** Prompts, replies and commands, in one order of time. */
export function Dialogue({ chat }: { chat: Chat }): JSX.Element {
  const [show, setShow] = useState<keyof typeof SHOWN>("everything");
  const [order, setOrder] = useKept<keyof typeof ORDERS>("order", "oldest");
  const [live, showMore] = useItems(chat, show, order === "newest");
  return (
    <section class="chat-part">
      <div class="choices">
        <h3>What was said and run</h3>
        <Choice label="Show" of={SHOWN} value={show} onChange={setShow} />
        <Choice label="Order" of={ORDERS} value={order} onChange={setOrder} />
      </div>
      <Loaded live={live}>
        {({ items, next_cursor }) => (
          <>
            {items.length === 0 && <p class="quiet">Nothing to show.</p>}
            <ol class="dialogue">
              {items.map((item) => (
                <Entry key={item.item_id} item={item} />
              ))}
            </ol>
            {next_cursor && (
              <More label={order === "newest" ? "Show earlier" : "Show later"} onClick={showMore} />
            )}
          </>
        )}
      </Loaded>
    </section>
  );
}

function Entry({
  item: { kind, at, text, is_cut, rewound, outcome, exit_code },
}: {
  item: Item;
}): JSX.Element {
  const [isOpen, setOpen] = useState(false);
  const isLong = kind === "prompt" && text.length > FOLDED_LETTERS;
  return (
    <li class={`card ${kind}`}>
      <p class="meta">
        <strong>{SPEAKERS[kind]}</strong>
        {!Number.isNaN(Date.parse(at)) && <time dateTime={at}>{TIME.format(new Date(at))}</time>}
        {rewound && <Badge word="taken back" />}
        {outcome && <Badge word={outcome} />}
        {exit_code ? <span>exit code {exit_code}</span> : null}
        {is_cut && <span>Only its start is indexed. The transcript has the rest.</span>}
      </p>
      {kind === "reply" && <Markdown text={text} />}
      {kind === "command" && <Code language="bash" text={text} />}
      {kind === "prompt" && (
        <p class="said">{isLong && !isOpen ? `${text.slice(0, FOLDED_LETTERS).toWellFormed()}…` : text}</p>
      )}
      {isLong && (
        <button type="button" aria-expanded={isOpen} onClick={() => setOpen(!isOpen)}>
          {isOpen
            ? "Show less"
            : `Read ${is_cut ? "the first" : "all"} ${text.length.toLocaleString("en")} characters`}
        </button>
      )}
    </li>
  );
}

/** The latest first. A list is left out while it has no items. */
export function ItemList({
  chat,
  show,
  title,
}: {
  chat: Chat;
  show: "files" | "subagents";
  title: string;
}): JSX.Element | null {
  const [live, showMore] = useItems(chat, show, true);
  if (!live.failure && !live.data?.items.length) return null;
  const inFolder = (path: string) =>
    chat.cwd && path.startsWith(`${chat.cwd}/`) ? path.slice(chat.cwd.length + 1) : path;
  return (
    <Loaded live={live}>
      {({ items, next_cursor }) => (
        <section class="chat-part">
          <h3>
            {title} <span class="quiet">{next_cursor ? `the latest ${items.length}` : items.length}</span>
          </h3>
          <ul class="lines">
            {items.map(({ item_id, text, type, at }) => (
              <li key={item_id}>
                {show === "files" ? <code>{inFolder(text)}</code> : <span>{dotted(type, text)}</span>}
                {show === "subagents" && <When at={at} />}
              </li>
            ))}
          </ul>
          {next_cursor && <More label={`Show earlier ${show}`} onClick={showMore} />}
        </section>
      )}
    </Loaded>
  );
}
