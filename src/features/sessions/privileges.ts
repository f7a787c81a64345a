import { Refusal } from "../../core/errors.ts";
import { isWithin } from "../../core/paths.ts";
import type { Settings } from "../../core/settings/settings.ts";
import { confines } from "../../core/settings/settings.ts";
import type { SessionSetup } from "../../device/device.ts";

/** What a session's code may do to the world outside it. */
export interface Privileges {
  confined: boolean;
  network: boolean;
  net: string[];
  write: string[];
}

export function privilegesOf({ sandbox, grants }: SessionSetup): Privileges {
  return { confined: confines(sandbox), network: grants.network, net: grants.net, write: grants.write };
}

/** A model must not gain, through another server's session, what its own server was not given. */
export function requireWithin(settings: Settings, session: Privileges): void {
  if (!session.confined) throw lacks("no sandbox", "SESSIONWELL_SANDBOX=none");
  if (session.network && !settings.network) throw lacks("the network", "SESSIONWELL_NETWORK=on");
  const service = session.net.find((name) => !settings.network && !settings.allowNet.includes(name));
  if (service) throw lacks(`access to ${service}`, `SESSIONWELL_ALLOW_NET=${service}`);
  const folder = session.write.find(
    (path) => !settings.allowWrite.some((allowed) => isWithin(path, allowed)),
  );
  if (folder) throw lacks(`write access to ${folder}`, `SESSIONWELL_ALLOW_WRITE=${folder}`);
}

export function isPrivileged({ confined, network, net, write }: Privileges): boolean {
  return !confined || network || net.length > 0 || write.length > 0;
}

function lacks(privilege: string, setting: string): Refusal {
  return new Refusal(
    "permission_denied",
    `That session has ${privilege}, which this server does not allow.`,
    `Start a new session, or ask the person to give this server ${setting}.`,
  );
}
