/** A network namespace leaves AF_VSOCK open, and in WSL that leads to Windows. A seccomp filter closes it. */

import { existsSync, writeFileSync } from "node:fs";
import { constants } from "node:os";
import { dirname, join } from "node:path";
import { makeFolderWhole } from "../../../core/durable.ts";

const AF_VSOCK = 40;
// A ring makes its calls past any filter.
const IO_URING_SETUP = 425;
const FIRST_X32_CALL = 0x40000000;
const X64 = { architecture: 0xc000003e, socket: 41 };
const ARM64 = { architecture: 0xc00000b7, socket: 198 };

/** Each step is an operation, the steps to skip if it is true, those if it is false, and an operand. */
function filter(): Buffer {
  const { architecture, socket } = process.arch === "arm64" ? ARM64 : X64;
  const [load, ifEqual, ifAtLeast, give] = [0x20, 0x15, 0x35, 0x06];
  const steps = [
    [load, 0, 0, 4],
    [ifEqual, 0, 6, architecture],
    [load, 0, 0, 0],
    [ifAtLeast, 4, 0, FIRST_X32_CALL],
    [ifEqual, 3, 0, IO_URING_SETUP],
    [ifEqual, 0, 3, socket],
    [load, 0, 0, 16],
    [ifEqual, 0, 1, AF_VSOCK],
    [give, 0, 0, 0x50000 | constants.errno.EPERM],
    [give, 0, 0, 0x7fff0000],
  ] as const;
  const words = steps.flatMap(([code, yes, no, operand]) => [code | (yes << 16) | (no << 24), operand]);
  return Buffer.from(Uint32Array.from(words).buffer);
}

/** `command` ends with bwrap, which takes the filter from a descriptor. No code may be able to write in `folder`. */
export function withoutVmSockets(command: string[], folder: string): string[] {
  const file = join(folder, "vm-sockets/filter");
  if (!existsSync(file))
    makeFolderWhole(dirname(file), (draft) => writeFileSync(join(draft, "filter"), filter()));
  return ["/bin/sh", "-c", 'exec "$@" 9<"$0"', file, ...command, "--seccomp", "9"];
}
