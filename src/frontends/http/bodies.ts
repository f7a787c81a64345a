import type { HttpBindings } from "@hono/node-server";
import { formatBytes, MB } from "../../core/text.ts";
import { HttpRefusal } from "./refusals.ts";
import { whenOver } from "./requests.ts";

/** Half as much again as the largest file that a tool takes, in base 64. */
export const LARGEST_BODY = 64 * MB; // @limit requestBytes
const MOST_IN_HAND = 4 * LARGEST_BODY; // @limit unansweredBytes
// Parsing holds everyone up, for a time that grows with the values and hardly with the bytes.
const MOST_VALUES = 500_000; // @limit requestValues
// Whatever walks a value overflows its stack after a few thousand.
const MOST_LEVELS = 64; // @limit requestLevels
const [QUOTE, BACKSLASH, COMMA, BRACE, BRACKET, END_BRACE, END_BRACKET] = Buffer.from('"\\,{[}]');

/** Reads requests' bodies, and counts each against its sender until it has been answered. */
export class BodyReader {
  private readonly inHand = new Map<string, number>();

  async json(exchange: HttpBindings, personId: string, mostBytes: number): Promise<unknown> {
    const body = await this.read(exchange, personId, mostBytes);
    requireModest(body);
    try {
      return JSON.parse(body.toString());
    } catch {
      throw new HttpRefusal("bad_body", "The body is not JSON.", "Send one JSON value, in UTF-8.");
    }
  }

  private read(exchange: HttpBindings, personId: string, mostBytes: number): Promise<Buffer> {
    const { incoming } = exchange;
    return new Promise((resolve, reject) => {
      if (incoming.destroyed) throw cutOff();
      if (Number(incoming.headers["content-length"]) > mostBytes) throw tooLarge(mostBytes);
      const chunks: Buffer[] = [];
      let size = 0;
      const take = (chunk: Buffer) => {
        chunks.push(chunk);
        size += chunk.length;
        if (this.count(personId, chunk.length) <= MOST_IN_HAND && size <= mostBytes) return;
        incoming.off("data", take);
        chunks.length = 0;
        reject(size > mostBytes ? tooLarge(mostBytes) : tooMuchAtOnce());
      };
      incoming.on("data", take).once("end", () => resolve(Buffer.concat(chunks.splice(0))));
      whenOver(exchange, () => {
        incoming.off("data", take);
        this.count(personId, -size);
        if (!incoming.readableEnded) reject(cutOff());
      });
    });
  }

  private count(personId: string, bytes: number): number {
    const total = (this.inHand.get(personId) ?? 0) + bytes;
    if (total > 0) this.inHand.set(personId, total);
    else this.inHand.delete(personId);
    return total;
  }
}

/**
 * Refuses JSON that is too large or deep. The count is near enough: each value follows a comma, or opens a list
 * or an object.
 */
function requireModest(json: Buffer): void {
  let [values, levels, isInText] = [0, 0, false];
  for (let at = 0; at < json.length; at++) {
    const byte = json[at];
    if (byte === BACKSLASH) at++;
    else if (byte === QUOTE) isInText = !isInText;
    else if (isInText) continue;
    else if (byte === END_BRACE || byte === END_BRACKET) levels--;
    else if (byte === COMMA || byte === BRACE || byte === BRACKET) {
      if (++values > MOST_VALUES) throw tooManyValues();
      if (byte !== COMMA && ++levels > MOST_LEVELS) throw tooDeep();
    }
  }
}

function tooDeep(): HttpRefusal {
  return new HttpRefusal(
    "bad_body",
    `The request's JSON is over ${MOST_LEVELS} levels deep.`,
    "Send such data as text, in a file.",
  );
}

function tooManyValues(): HttpRefusal {
  return new HttpRefusal(
    "too_large",
    `The request has over ${MOST_VALUES} JSON values.`,
    "Send large data as text, in a file.",
  );
}

function cutOff(): HttpRefusal {
  return new HttpRefusal("bad_body", "The connection closed before the body was whole.", "Send it again.");
}

function tooLarge(mostBytes: number): HttpRefusal {
  return new HttpRefusal(
    "too_large",
    `The request is over ${formatBytes(mostBytes)}.`,
    "Send less at a time, such as a large file in several parts.",
  );
}

function tooMuchAtOnce(): HttpRefusal {
  return new HttpRefusal(
    "too_much_at_once",
    `Your unanswered requests hold over ${formatBytes(MOST_IN_HAND)} together.`,
    "Wait for their answers, then send this one again.",
  );
}
