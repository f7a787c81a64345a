import { readdirSync } from "node:fs";
import { unless } from "./errors.ts";

/** A folder that is not there holds no names. */
export function namesIn(folder: string): string[] {
  return unless(["ENOENT"], () => readdirSync(folder)) ?? [];
}
