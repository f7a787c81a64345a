import { downloadFields, Failure } from "../../api.ts";

export { DRAWN_BYTES } from "../../../src/features/sessions/preview-limit.ts";

const PICTURE_TYPES = new Map(
  Object.entries({ png: "png", jpg: "jpeg", jpeg: "jpeg", gif: "gif", webp: "webp", svg: "svg+xml" }),
);

export interface Contents {
  bytes: Uint8Array<ArrayBuffer>;
  isCut: boolean;
}

export function extensionOf(path: string): string {
  return /\.(\w+)$/.exec(path)?.[1]?.toLowerCase() ?? "";
}

export function isPicture(path: string): boolean {
  return PICTURE_TYPES.has(extensionOf(path));
}

/** The start of a file, as a download gives it. */
export async function readStart(sessionId: string, path: string, most: number): Promise<Contents> {
  const broken = () => {
    throw new Failure("refused", "The file could not be read to its end.", "The page tries again.");
  };
  const body = downloadFields(sessionId, path);
  const response = await fetch("api/download", { method: "POST", body }).catch(broken);
  if (!response.ok || !response.body) return broken();
  const reader = response.body.getReader();
  const chunks: Uint8Array<ArrayBuffer>[] = [];
  let length = 0;
  while (length <= most) {
    const { value } = await reader.read().catch(broken);
    if (!value) break;
    chunks.push(value);
    length += value.length;
  }
  await reader.cancel();
  return { bytes: new Uint8Array(await new Blob(chunks).slice(0, most).arrayBuffer()), isCut: length > most };
}

/** Undefined for a binary file. Spreadsheets also save as UTF-16 and Windows-1252. */
export function textOf({ bytes, isCut }: Contents): string | undefined {
  const marked = { "255,254": "utf-16le", "254,255": "utf-16be" }[bytes.subarray(0, 2).join()];
  if (!marked && bytes.includes(0)) return undefined;
  try {
    return new TextDecoder(marked ?? "utf-8", { fatal: true }).decode(bytes, { stream: isCut });
  } catch {
    return marked ? undefined : new TextDecoder("windows-1252").decode(bytes);
  }
}

/** A `blob:` address would have the page's origin, where an SVG that is opened in a tab could run its scripts. */
export function pictureAddress(path: string, { bytes }: Contents): Promise<string> {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(String(reader.result));
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(new Blob([bytes], { type: `image/${PICTURE_TYPES.get(extensionOf(path))}` }));
  });
}
