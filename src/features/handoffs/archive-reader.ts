import { readFileSync } from "node:fs";
import { join } from "node:path";
import { parseChecked, withChecksum } from "../../core/damage.ts";
import {
  attempt,
  badArchive,
  diskFull,
  isDiskFull,
  isNewerFormat,
  messageOf,
  newerFormat,
} from "../../core/errors.ts";
import { parseUntrusted } from "../../core/json.ts";
import { MB } from "../../core/text.ts";
import { HANDOFF_FORMAT, type HandoffRecord, handoffRecord } from "./record.ts";
import { maskedThroughout } from "./screening.ts";

export const RECORD_FILE = "handoff.json";
const SNAPSHOT_FILE = /^(ses_[0-9a-z]{16})\.tar$/;
const LARGEST_RECORD = 32 * MB; // @limit handoffRecordBytes

/** Unpacks an exported handoff, and leaves each session's snapshot in `folder`, as `ID.tar`. */
export async function readHandoffArchive(
  file: string,
  folder: string,
  mostBytes: number,
): Promise<{ handoff: HandoffRecord; sessionIds: string[] }> {
  const sessionIds = await unpack(file, folder, mostBytes);
  const handoff = readRecord(join(folder, RECORD_FILE), sessionIds.length);
  if (!sessionIds.every((id) => handoff.observed.sessions.some(({ session_id }) => session_id === id)))
    throw badArchive("it holds a session that its handoff does not name");
  return { handoff, sessionIds };
}

/** Writes only plain files with the names that an export gives. Returns the ids of the sessions. */
async function unpack(file: string, cwd: string, mostBytes: number): Promise<string[]> {
  const sessionIds = new Set<string>();
  let room = mostBytes;
  let fault: string | undefined;
  const filter = (name: string, entry: { size: number; type?: string }) => {
    const sessionId = SNAPSHOT_FILE.exec(name)?.[1];
    room -= entry.size;
    if (entry.type !== "File" || (!sessionId && name !== RECORD_FILE))
      fault ??= "it holds an entry that no handoff has";
    if (!sessionId && entry.size > LARGEST_RECORD) fault ??= `its ${RECORD_FILE} is too large`;
    if (room < 0) fault ??= "it is larger than SESSIONWELL_SNAPSHOTS_MB allows";
    if (sessionId) sessionIds.add(sessionId);
    return fault === undefined;
  };
  await (await import("tar"))
    .extract({ file, cwd, filter, strict: true, preserveOwner: false })
    .catch((error) => {
      if (isDiskFull(error)) throw diskFull();
      fault ??= `it is damaged, or not a whole tar file (${messageOf(error)})`;
    });
  if (fault) throw badArchive(fault);
  return [...sessionIds];
}

function readRecord(path: string, sessions: number): HandoffRecord {
  const text = attempt(() => readFileSync(path, "utf8")) ?? "";
  const json = parseUntrusted(text)
    ? parseChecked<{ format?: unknown; archived_sessions?: number }>(text)
    : undefined;
  if (!json) throw badArchive(`it is damaged, and has no readable ${RECORD_FILE}`);
  // A tar file that is cut between two members still reads as whole. Only a count with a checksum is believed.
  if (json.archived_sessions !== sessions && withChecksum(json, 2) === text)
    throw badArchive("it is damaged, and lacks some of its sessions");
  if (isNewerFormat(json.format, HANDOFF_FORMAT))
    throw newerFormat("The archive", json.format, HANDOFF_FORMAT);
  // Unlike parsing, validation stops at the first fault, of which there may be millions.
  if (!handoffRecord.validate(json)) throw badArchive(`its ${RECORD_FILE} is not a handoff's`);
  const record = handoffRecord.parse(json);
  // The record is masked again, since the server that wrote it may have known fewer kinds of secret.
  const { observed, warnings, not_checked, tree } = record;
  return { ...record, ...maskedThroughout({ observed, warnings, not_checked, tree }) };
}
