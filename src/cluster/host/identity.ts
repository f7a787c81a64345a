import { mkdirSync, readFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { Damaged, parseChecked, withChecksum } from "../../core/damage.ts";
import { writeDurably } from "../../core/durable.ts";
import { newerFormat, Refusal, unless } from "../../core/errors.ts";
import { newToken } from "../../core/ids.ts";
import { lockCurrentFolder } from "../../infra/files/socket-lock.ts";
import { DEVICE_FOLDER } from "../supervisor/pause.ts";

const IDENTITY_FILE = "identity.json";
const IDENTITY_FORMAT = 1;

interface Identity {
  format: number;
  device_id: string;
}

/** Makes this process the home's one device for as long as it lives, and its folder the current one. */
export async function lockHome(home: string): Promise<void> {
  mkdirSync(join(home, DEVICE_FOLDER), { recursive: true });
  process.chdir(join(home, DEVICE_FOLDER));
  if (await lockCurrentFolder(createServer((socket) => socket.destroy()).unref())) return;
  throw new Refusal(
    "conflict",
    `Another device is running on the home ${home}.`,
    "Stop that one, or give this one a SESSIONWELL_HOME of its own.",
  );
}

export async function identify(home: string): Promise<string> {
  const path = join(home, DEVICE_FOLDER, IDENTITY_FILE);
  const known = read(path);
  if (known) return known.device_id;
  const identity: Identity = { format: IDENTITY_FORMAT, device_id: `dev_${newToken()}` };
  await writeDurably(path, withChecksum(identity));
  return identity.device_id;
}

function read(path: string): Identity | undefined {
  const text = unless(["ENOENT"], () => readFileSync(path, "utf8"));
  if (text === undefined) return undefined;
  const identity = parseChecked<Identity>(text);
  if (identity && identity.format > IDENTITY_FORMAT)
    throw newerFormat(path, identity.format, IDENTITY_FORMAT);
  if (typeof identity?.device_id === "string") return identity;
  throw new Damaged(
    `${path} is damaged.`,
    "Start the device on a new SESSIONWELL_HOME. Its sessions wake from their checkpoints.",
  );
}
