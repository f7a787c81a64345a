import { lstatSync, readFileSync } from "node:fs";
import { attempt } from "../../core/errors.ts";
import { canonical } from "../../core/paths.ts";

let realPaths = new Map<string, string>();

/** The real paths of the Unix sockets that were bound by an absolute name in this network. Empty except on Linux. */
export function boundSockets(): string[] {
  const table = attempt(() => readFileSync("/proc/net/unix", "utf8")) ?? "";
  const names = new Set(table.match(/(?<=\d )\/.*/g));
  realPaths = new Map([...names].map((name) => [name, realPaths.get(name) ?? canonical(name)]));
  return [...realPaths.values()].sort();
}

export function isSocket(path: string): boolean {
  return attempt(() => lstatSync(path).isSocket()) ?? false;
}
