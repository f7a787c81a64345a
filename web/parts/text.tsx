import type { ComponentChildren, JSX } from "preact";
import { ago } from "../format.ts";
import type { Live } from "../live.ts";

const TONES: Record<string, string> = Object.fromEntries(
  Object.entries({
    good: "ok open ready",
    busy: "working busy running background",
    warn: "limit waiting stale interrupted denied full draining",
    bad: "failed error timeout memory output refusing down",
  }).flatMap(([tone, words]) => words.split(" ").map((word) => [word, tone])),
);

export function Badge({ word }: { word: string }): JSX.Element {
  return <span class={`badge ${TONES[word] ?? ""}`}>{word}</span>;
}

export function When({ at }: { at: string | null }): JSX.Element | null {
  return at ? (
    <time dateTime={at} title={new Date(at).toLocaleString()}>
      {ago(at)}
    </time>
  ) : null;
}

/** A sentence of ours or the server's, where a pair of backticks marks a command. */
export function Message({ text }: { text: string }): JSX.Element {
  return (
    <>{text.split(/`([^`]+)`/).map((part, index) => (index % 2 ? <code key={index}>{part}</code> : part))}</>
  );
}

export function Warning({ text }: { text: string | undefined }): JSX.Element | null {
  return text ? (
    <p class="notice warn">
      <Message text={text} />
    </p>
  ) : null;
}

export function Empty({ title, text }: { title: string; text: string }): JSX.Element {
  return (
    <div class="empty">
      <h2>{title}</h2>
      <p>
        <Message text={text} />
      </p>
    </div>
  );
}

/** Shows an answer once it is there, under any refusal. Being offline is said once, at the top. */
export function Loaded<T>({
  live,
  children,
}: {
  live: Live<T>;
  children(data: T): ComponentChildren;
}): JSX.Element {
  const { data, failure } = live;
  return (
    <>
      {failure && failure.kind !== "offline" && (
        <p class="notice bad" role="alert">
          <Message text={`${failure.message} ${failure.kind === "not_found" ? "" : failure.remedy}`} />
        </p>
      )}
      {data === undefined ? !failure && <p class="loading">Loading…</p> : children(data)}
    </>
  );
}

export function Facts({ of }: { of: Record<string, ComponentChildren> }): JSX.Element {
  const known = Object.entries(of).filter(([, value]) => value || value === 0);
  return (
    <dl class="facts">
      {known.map(([name, value]) => (
        <div key={name}>
          <dt>{name}</dt>
          <dd>{value}</dd>
        </div>
      ))}
    </dl>
  );
}

/** A titled list, which is left out while it has no items. */
export function Listing<T>({
  title,
  items,
  children,
}: {
  title: string;
  items: T[];
  children(item: T): ComponentChildren;
}): JSX.Element | null {
  if (items.length === 0) return null;
  return (
    <section>
      <h3>
        {title} <span class="quiet">{items.length}</span>
      </h3>
      <ul class="lines">
        {items.map((item, index) => (
          <li key={index}>{children(item)}</li>
        ))}
      </ul>
    </section>
  );
}
