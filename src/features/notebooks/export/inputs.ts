/** The workdir's files that no exported cell makes, such as those from session_write_file and `cp`. */
import { basename } from "node:path";
import { deflateSync } from "node:zlib";
import { KB, MB } from "../../../core/text.ts";
import type { Device, ListedFile } from "../../../device/device.ts";
import { isSecretPath, secretContentOf } from "../../../infra/secrets/secret-files.ts";
import { type Carried, FIRST_LINE } from "../setup/first-cell.ts";
import { fits, type Mentions, UNNAMED_FILES } from "../setup/mentions.ts";

const CARRIED_BYTES = 2 * MB; // @limit carriedBytes
const UNNAMED_BYTES = 64 * KB;
const NOT_INPUTS = /^(\.packages|node_modules|__pycache__|\.git|\.venv|\.\w+_cache)$/;
const RESULTS = /^figures\/|\.(ipynb|html)$/;
/** A session saves each chart, and Jupyter does not, so a cell that reads one needs it brought. */
const SAVED_BY_US = /^figures\/(figure|chart)-\d+\.\w+$/;
const PAGE = 1000;

type Row = ListedFile["row"] & Pick<ListedFile, "changedSinceMs">;

export interface Inputs extends Carried {
  secrets: string[];
}

export async function inputsOf(
  device: Device,
  sessionId: string,
  { names, ends, patterns }: Mentions,
  made: Set<string>,
  othersFiles: Set<string>,
  written: Set<string>,
  firstRunMs: number,
): Promise<Inputs> {
  const [named, folders] = [new Set(names), new Set(ends)];
  const isNamed = (path: string) =>
    named.has(basename(path)) ||
    named.has(basename(path, ".py")) ||
    path.split("/").some((part) => folders.has(part) && part !== "figures") ||
    (!RESULTS.test(path) && patterns.some((pattern) => pattern !== "**" && fits(basename(path), pattern)));
  const rows = (await filesIn(device, sessionId))
    .filter(({ path }) => !made.has(path) || SAVED_BY_US.test(path))
    .map((row) => ({ ...row, isNamed: isNamed(row.path) }))
    .filter(({ path, isNamed }) => isNamed || !(RESULTS.test(path) || othersFiles.has(path)))
    .sort((a, b) => Number(b.isNamed) - Number(a.isNamed) || a.size - b.size);
  const inputs: Inputs = { files: Object.create(null), altered: [], later: Object.create(null), secrets: [] };
  let room = CARRIED_BYTES;
  for (const { path, size, isNamed } of rows) {
    const fitsHere = size <= room && (isNamed || size <= UNNAMED_BYTES);
    const { base64, masked = [] } = await device.readFile(
      sessionId,
      path,
      0,
      fitsHere ? size : UNNAMED_BYTES,
    );
    const bytes = Buffer.from(base64, "base64");
    const start = bytes.toString("latin1", 0, UNNAMED_BYTES);
    if (isSecret(path, start)) inputs.secrets.push(path);
    else if (start.includes(FIRST_LINE) && !isNamed) continue;
    else if (fitsHere && masked.length === 0) {
      inputs.files[path] = deflateSync(bytes).toString("base64");
      room -= size;
    } else if (isNamed || size <= UNNAMED_FILES.each) inputs.files[path] = "";
  }
  inputs.altered = Object.keys(inputs.files).filter((path) => written.has(path) && !SAVED_BY_US.test(path));
  for (const { path, changedSinceMs = 0 } of rows)
    if (path in inputs.files && !written.has(path) && changedSinceMs > firstRunMs)
      inputs.later[path] = changedSinceMs;
  return inputs;
}

function isSecret(path: string, start: string): boolean {
  const content = secretContentOf(basename(path));
  return isSecretPath(path) || (content !== false && content.test(start));
}

async function filesIn(device: Device, sessionId: string): Promise<Row[]> {
  const [queue, files] = [[""], [] as Row[]];
  for (const folder of queue) {
    let page: ListedFile[] = [];
    do {
      page = await device.listFiles(sessionId, folder, page.at(-1)?.key, PAGE);
      for (const { row, changedSinceMs } of page) {
        if (NOT_INPUTS.test(basename(row.path)) || /\[masked |\ufffd/.test(row.path)) continue;
        if (row.type === "directory") queue.push(row.path);
        if (row.type === "file") files.push({ ...row, changedSinceMs });
      }
    } while (page.length === PAGE && files.length < UNNAMED_FILES.searched);
  }
  return files;
}
