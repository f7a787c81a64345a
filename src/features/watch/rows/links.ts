import { Refusal } from "../../../core/errors.ts";
import { quote } from "../../../core/text.ts";

const CLOUD_ID =
  /^(?:(?:https?:\/\/)?(?:www\.)?claude\.ai\/code\/)?(?:session|cse)_([A-Za-z0-9_-]+)\/?(?:[?#].*)?$/;

/** A session on claude.ai has a link and two forms of id. Undefined for anything else. */
export function cloudIdOf(text: string): string | undefined {
  const id = CLOUD_ID.exec(text)?.[1];
  return id && `session_${id}`;
}

export function sessionIdIn(idOrLink: string): string {
  const cloudId = cloudIdOf(idOrLink);
  if (cloudId || !idOrLink.includes("://")) return cloudId ?? idOrLink;
  throw new Refusal(
    "validation",
    `${quote(idOrLink)} is not a link to a Claude Code session.`,
    "Use a link of the form https://claude.ai/code/session_...",
  );
}
