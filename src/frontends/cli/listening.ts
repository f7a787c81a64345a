import { once } from "node:events";
import type { AddressInfo, Server } from "node:net";
import { errnoOf, messageOf, Refusal } from "../../core/errors.ts";
import { UsageError } from "./terminal.ts";

export function portIn(text: string): number {
  if (/^\d+$/.test(text) && Number(text) <= 65_535) return Number(text);
  throw new UsageError("--port takes a number up to 65535.");
}

export async function listen(server: Server, port: number, host: string): Promise<AddressInfo> {
  await once(server.listen(port, host), "listening").catch((error: unknown) => {
    const isThePort = ["EADDRINUSE", "EACCES"].includes(errnoOf(error) ?? "");
    throw new Refusal(
      "conflict",
      `That address cannot be served: ${messageOf(error)}`,
      isThePort ? "Choose another --port; 0 takes any free one." : "Give --host an address of this machine.",
    );
  });
  return server.address() as AddressInfo;
}
