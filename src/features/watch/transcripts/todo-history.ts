/** Remembers the todos from before the latest turns that changed them, so that a rewind can put them back. */
import { isDeepStrictEqual } from "node:util";
import type { Summary, Todo } from "./summary.ts";

const MOST_TURNS = 10;

type Before = [promptKey: string, todos: Todo[]];

export function noteTurn(summary: Summary, promptKey: string): void {
  const history = historyOf(summary);
  if (isDeepStrictEqual(history.at(-1)?.[1], summary.todos)) history.pop();
  history.push([promptKey, summary.todos.map((todo) => ({ ...todo }))]);
  history.splice(0, history.length - MOST_TURNS);
}

export function rewindTodos(summary: Summary, promptKeys: string[]): void {
  const history = historyOf(summary);
  const isRewound = ([key]: Before) => promptKeys.includes(key);
  const first = history.find(isRewound);
  if (!first) return;
  summary.todos = first[1];
  // Claude Code shows a rewind only by the next prompt, whose turn has then been noted already.
  const next = history.splice(history.indexOf(first)).findLast((turn) => !isRewound(turn));
  if (next) noteTurn(summary, next[0]);
}

function historyOf(summary: Summary): Before[] {
  summary.own ??= {};
  summary.own.todosBefore ??= [];
  return summary.own.todosBefore as Before[];
}
