import { Refusal } from "../../core/errors.ts";
import { findSecrets, mask } from "../../infra/secrets/screen.ts";

const MOST_NAMED = 10;

/** Refuses text that holds secrets. It names the kind and place of each, and never the value. */
export function refuseSecrets(
  fields: Record<string, unknown>,
  retry = "call again with the same action_id",
): void {
  const texts = Object.entries(fields).flatMap(([name, value]): [string, unknown][] =>
    Array.isArray(value) ? value.map((item, index) => [`${name}[${index}]`, item]) : [[name, value]],
  );
  const places = texts.flatMap(([name, text]) =>
    typeof text === "string"
      ? findSecrets(text)
          .slice(0, MOST_NAMED)
          .map(({ kind, start }) => `${kind} in ${name}, ${positionOf(text, start)}`)
      : [],
  );
  if (places.length === 0) return;
  throw new Refusal(
    "secret_detected",
    `Nothing was stored, because this looks like a secret: ${places.slice(0, MOST_NAMED).join("; ")}.`,
    `Say where the secret is kept in place of its value, and ${retry}.`,
  );
}

/** Masks every text in plain data, however deep. */
export function maskedThroughout<T>(data: T): T {
  return JSON.parse(JSON.stringify(data), (_, value) => (typeof value === "string" ? mask(value) : value));
}

function positionOf(text: string, offset: number): string {
  const lines = text.slice(0, offset).split("\n");
  return `line ${lines.length}, column ${(lines.at(-1)?.length ?? 0) + 1}`;
}

/** Whatever stands before the "@" of a web address is a credential, however it looks. */
export function withoutCredentials(url: string): string {
  return url.replace(/^((?:\w+::)?https?:\/\/).*@/i, "$1").replace(/^([\w+]+:\/\/[^:/@]*):.*@/, "$1@");
}
