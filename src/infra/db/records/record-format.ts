/** A record's file, and a line of the audit trail: `{"sha256":"…","content":{…}}`, where the sum is of the content's text. */
import { readFileSync } from "node:fs";
import { isNewerFormat, newerFormat, unless } from "../../../core/errors.ts";
import { sha256 } from "../../../core/ids.ts";

const RECORD_FORMAT = 1;
const SEALED = /^\{"sha256":"([0-9a-f]{64})","content":(.*)\}\n?$/s;

export type Row = Record<string, string | number | null>;

export interface Content {
  row: Row;
  /** The conversation, people and workspaces that the row refers to, each with its table. */
  parents?: [table: string, row: Row][];
}

export function sealed(content: Content): string {
  const text = JSON.stringify({ format: RECORD_FORMAT, ...content });
  return `{"sha256":"${sha256(text)}","content":${text}}\n`;
}

export function unsealed(text: string, path: string): Content | "damaged" {
  const [, sum, inner = ""] = SEALED.exec(text) ?? [];
  if (sum !== sha256(inner)) return "damaged";
  const content = JSON.parse(inner);
  if (isNewerFormat(content.format, RECORD_FORMAT)) throw newerFormat(path, content.format, RECORD_FORMAT);
  return content;
}

export function readRecord(path: string): Content | "damaged" | "missing" {
  const text = unless(["EIO", "EISDIR"], () => unless(["ENOENT"], () => readFileSync(path, "utf8")) ?? null);
  return text === null ? "missing" : unsealed(text ?? "", path);
}

/** Ids stand as they are. Any other part of a key is hashed, since a file system may ignore case. */
export function fileNameOf(key: unknown[]): string {
  const parts = key.map(String).map((part) => (/^[a-z0-9_-]{1,64}$/.test(part) ? part : sha256(part)));
  return `${parts.join(".")}.json`;
}

export function sumOf(row: Row): string {
  return sha256(JSON.stringify(row));
}
