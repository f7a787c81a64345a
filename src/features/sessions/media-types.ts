import { extname } from "node:path";

const BY_EXTENSION: Record<string, string> = {
  ".csv": "text/csv",
  ".gif": "image/gif",
  ".html": "text/html",
  ".jpeg": "image/jpeg",
  ".jpg": "image/jpeg",
  ".json": "application/json",
  ".md": "text/markdown",
  ".pdf": "application/pdf",
  ".png": "image/png",
  ".py": "text/x-python",
  ".svg": "image/svg+xml",
  ".txt": "text/plain",
  ".webp": "image/webp",
};

const PICTURE_SIGNATURES: [type: string, hex: RegExp][] = [
  ["image/png", /^89504e470d0a1a0a/],
  ["image/jpeg", /^ffd8ff/],
  ["image/gif", /^47494638(37|39)61/],
  ["image/webp", /^52494646.{8}57454250/],
];

export function mediaTypeOf(path: string): string | undefined {
  return BY_EXTENSION[extname(path).toLowerCase()];
}

/** The type comes from the content, since a model's API fails a whole request over a picture of the wrong type. */
export function pictureTypeOf(bytes: Buffer): string | undefined {
  const start = bytes.toString("hex", 0, 12);
  return PICTURE_SIGNATURES.find(([, signature]) => signature.test(start))?.[0];
}
