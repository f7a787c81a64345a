/** Values travel as JSON. What JSON cannot hold is listed beside it, so that no user's text can pass for such a value. */
import { attempt, Refusal } from "../../core/errors.ts";

type Path = (string | number)[];
type Special = [
  path: Path,
  kind: "undefined" | "progress" | "signal" | "number" | "bytes",
  detail?: string | number,
];

/** The parts of a call that are not data. A call has at most one of each. */
export interface Channels {
  progress?: ((message: string) => void) | undefined;
  signal?: AbortSignal | undefined;
}

const NEWLINE = 10;

/** The function and the signal in `value` are put in `channels`. */
export function pack(value: unknown, channels: Channels = {}): Buffer {
  const specials: Special[] = [];
  const attached: Uint8Array[] = [];
  const path: Path = [];

  function at(key: string | number, inner: unknown): unknown {
    path.push(key);
    const result = plain(inner);
    path.pop();
    return result;
  }

  function special(kind: Special[1], ...detail: [] | [string | number]): null {
    specials.push([[...path], kind, ...detail]);
    return null;
  }

  function plain(inner: unknown): unknown {
    if (inner === undefined) return typeof path.at(-1) === "number" ? special("undefined") : undefined;
    if (typeof inner === "number" && !Number.isFinite(inner)) return special("number", String(inner));
    if (typeof inner === "function") {
      channels.progress = inner as Channels["progress"];
      return special("progress");
    }
    if (typeof inner !== "object" || inner === null) return inner;
    if (Array.isArray(inner)) return inner.map((item, index) => at(index, item));
    if (inner instanceof Uint8Array) {
      attached.push(inner);
      return special("bytes", inner.length);
    }
    if (inner instanceof AbortSignal) {
      channels.signal = inner;
      return special("signal");
    }
    return Object.fromEntries(Object.entries(inner).map(([key, item]) => [key, at(key, item)]));
  }

  return framed([plain([value]), specials], ...attached);
}

export function unpack(bytes: Uint8Array, channels: Channels = {}): unknown {
  try {
    return revived(bytes, channels);
  } catch {
    throw damagedMessage();
  }
}

function revived(bytes: Uint8Array, channels: Channels): unknown {
  const [[root, specials], attached] = unframed<[unknown[], Special[]]>(bytes);
  let offset = 0;
  const revive = {
    undefined: () => undefined,
    progress: () => channels.progress,
    signal: () => channels.signal,
    number: Number,
    bytes: (length: unknown) => {
      offset += Number(length);
      return attached.subarray(offset - Number(length), offset);
    },
  };
  for (const [path, kind, detail] of specials) {
    const parent = path.slice(0, -1).reduce(ownField, root) as Record<string, unknown>;
    const key = path.at(-1) ?? 0;
    if (ownField(parent, key) === null) parent[key] = revive[kind](detail);
  }
  return root[0];
}

function ownField(parent: unknown, key: string | number): unknown {
  return Object.getOwnPropertyDescriptor(parent, key)?.value;
}

/** A line of JSON, and then bytes. */
export function framed(head: unknown, ...rest: Uint8Array[]): Buffer {
  return Buffer.concat([Buffer.from(JSON.stringify(head)), Uint8Array.of(NEWLINE), ...rest]);
}

export function unframed<Head>(data: Uint8Array): [Head, Buffer] {
  const bytes = Buffer.from(data.buffer, data.byteOffset, data.length);
  const end = bytes.indexOf(NEWLINE);
  const head = attempt(() => JSON.parse(bytes.toString("utf8", 0, end)));
  if (head === undefined) throw damagedMessage();
  return [head, bytes.subarray(end + 1)];
}

export function damagedMessage(): Refusal {
  return new Refusal(
    "internal",
    "A message between the cluster's machines is damaged. The call may have taken effect.",
    "Repeat it with the same idempotency_key. If that fails too, the operator should check that every machine runs the same release, and that nothing else answers on sessionwell.> in NATS.",
  );
}
