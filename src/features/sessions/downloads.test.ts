import { expect, test } from "vitest";
import { maskedBytes } from "./downloads.ts";

/** Downloads in parts of four bytes a file that is `before` for the first part, and `after` from then on. */
async function downloaded(before: string, after: string): Promise<string> {
  const partOf = (text: string, offset: number, length: number) => ({
    path: "log",
    size: text.length,
    modifiedMs: text === before ? 1 : 2,
    base64: btoa(text.slice(offset, offset + Math.min(length, 4))),
  });
  let whole = "";
  for await (const bytes of maskedBytes(partOf(before, 0, 4), async (...range) => partOf(after, ...range)))
    whole += bytes;
  return whole;
}

test("a download takes a growing file as it was, and never mixes two versions", async () => {
  expect(await downloaded("", "")).toBe("");
  expect(await downloaded("0123456789", "0123456789 and on")).toBe("0123456789");
  for (const after of ["abcdefghij", "0123", "abcdefghij and on"])
    await expect(downloaded("0123456789", after)).rejects.toThrow("was rewritten");
});
