import { keyAfter, type PageRequest, rowsToFetch, toPage } from "../../core/paging.ts";
import { fitting, shorten } from "../../core/text.ts";
import type { StoredItem, WatchStore } from "./index/watch-store.ts";
import {
  COMMAND_OUTCOMES,
  type ItemsPage,
  type ItemsWanted,
  SHOWN_KINDS,
  type Story,
} from "./rows/shapes.ts";
import type { Watched } from "./rows/watched.ts";
import { LONGEST_COMMAND, LONGEST_MESSAGE } from "./transcripts/digest.ts";

const MOST_OF_A_KIND = 1000; // @limit shownOfAKind
// A story's usual sizes, in characters. With the row, they come to about 10,000.
const USUAL = { prompt: 1000, prompts: 2600, reply: 2000, command: 200, list: 900 };
// The sizes when page_size is given. 200 prompts at this length, twice in a reply, stay far under what a client
// accepts.
const ASKED_FOR = { prompts: 1_000_000, reply: 100_000, command: 2000, list: 100_000 };

/** What happened in a session. The prompts are paged, and the rest comes with every page. */
export async function storyOf(
  store: WatchStore,
  session: Watched,
  paging: PageRequest,
): Promise<Story & { last_reply: string }> {
  const room = paging.page_size ? { ...ASKED_FOR, prompt: ASKED_FOR.prompts / paging.page_size } : USUAL;
  const cuts = new Set<string>();
  const cut = (what: string, text: string, most: number) => {
    if (text.length > most) cuts.add(what);
    return shorten(text, most);
  };
  const fit = <T>(what: string, all: T[]) => {
    const shown = fitting(all, room.list);
    if (shown.length < all.length) cuts.add(what);
    return shown;
  };
  const latest = (kind: "file" | "command" | "subagent") =>
    store.items(session, kind, MOST_OF_A_KIND, { newest: true });

  const list = `prompts of ${session.session_id}`;
  const prompts = await store.items(session, "prompt", rowsToFetch(paging), {
    after: keyAfter(list, paging),
  });
  const entries = prompts.map((item) => ({
    key: `${item.at} ${item.item_id}`,
    row: promptOf(session, { ...item, text: shorten(item.text, room.prompt) }),
  }));
  const { rows, next_cursor } = toPage(list, paging, entries, room.prompts);
  if (prompts.slice(0, rows.length).some(({ text }) => text.length > room.prompt)) cuts.add("long prompts");
  const [reply] = await store.items(session, "reply", 1, { newest: true });
  const commands = fit(
    "commands",
    (await latest("command")).map((item) => commandOf(item, room.command)),
  );
  const story = {
    prompts: rows,
    next_cursor,
    last_reply: cut("the last reply", reply?.text ?? "", room.reply),
    files_changed: fit(
      "files_changed",
      (await latest("file")).map(({ text }) => text),
    ),
    commands,
    open_todos: fit(
      "open_todos",
      session.summary.todos.map(({ text, status }) => ({ text, status })),
    ),
    subagents: fit(
      "subagents",
      (await latest("subagent")).map(({ key, detail, text, at }) => ({
        agent_id: key,
        type: detail,
        description: text,
        at,
      })),
    ),
  };
  const remedy = paging.page_size
    ? "A smaller page_size leaves more room for each prompt."
    : "Pass page_size to get them at length.";
  return { ...story, note: cuts.size > 0 ? `Cut to fit: ${[...cuts].join(", ")}. ${remedy}` : undefined };
}

/** Every prompt uncut, and the last reply that no rewind has taken back. */
export async function wholeDialogueOf(
  store: WatchStore,
  session: Watched,
): Promise<Pick<Story, "prompts"> & { last_reply: string }> {
  const prompts = (await store.items(session, "prompt", Number.MAX_SAFE_INTEGER, {})).map((item) =>
    promptOf(session, item),
  );
  const most = prompts.some(({ rewound }) => rewound) ? MOST_OF_A_KIND : 1;
  const replies = await store.items(session, "reply", most, { newest: true });
  const reply = replies.find((one) => !prompts.findLast(({ at }) => at <= one.at)?.rewound);
  return { prompts, last_reply: reply?.text ?? "" };
}

/** A page of a chat's items, uncut, for a person to read. */
export async function itemsOf(store: WatchStore, session: Watched, wanted: ItemsWanted): Promise<ItemsPage> {
  const { show, newest_first: newest = false } = wanted;
  const list = `${show} of ${session.session_id}`;
  const after = keyAfter(list, wanted);
  const stored = await store.items(session, [...SHOWN_KINDS[show]], rowsToFetch(wanted), { after, newest });
  const entries = stored.map((item) => {
    const { item_id, kind, at, text, detail } = item;
    const { outcome, exit_code } = commandOf(item, text.length);
    // A cut spares a pair of surrogates, and so may fall one short.
    const is_cut =
      text.endsWith("…") && text.length >= (kind === "command" ? LONGEST_COMMAND : LONGEST_MESSAGE) - 1;
    const more = {
      ...(kind === "prompt" && promptOf(session, item)),
      ...(kind === "command" && { outcome, exit_code }),
      ...(kind === "subagent" && { type: detail }),
    };
    return { key: `${at} ${item_id}`, row: { item_id, kind, at, text, is_cut, ...more } };
  });
  const { rows: items, next_cursor } = toPage(list, wanted, entries);
  return { items, next_cursor };
}

function promptOf({ summary }: Watched, { key, at, text }: StoredItem): Story["prompts"][number] {
  return summary.rewound?.includes(key) ? { at, text, rewound: true } : { at, text };
}

export function commandOf({ at, text, detail }: StoredItem, most: number): Story["commands"][number] {
  // A laptop of a later release may send an outcome that is not known here.
  const [, said, code] = /^(\S*)(?: (-?\d{1,15})$)?/.exec(detail ?? "") ?? [];
  const outcome = COMMAND_OUTCOMES.find((known) => known === said) ?? "unknown";
  const exit_code = code ? Number(code) : outcome === "ok" ? 0 : null;
  return { at, command: shorten(text, most), outcome, exit_code };
}
