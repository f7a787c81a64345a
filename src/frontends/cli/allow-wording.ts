import { isFolder, isWithin } from "../../core/paths.ts";
import type { Settings } from "../../core/settings/settings.ts";
import { confines } from "../../core/settings/settings.ts";
import { SHORTEST_MASKED } from "../../infra/masking/fingerprints.ts";
import { hasGpu } from "../../runtime/grants/gpu.ts";
import type { Grant } from "../../runtime/grants/grants.ts";
import { LocalSessions } from "../../runtime/local/local-sessions.ts";
import { BACK_ENDS } from "../../runtime/sandbox/back-ends/registry.ts";
import { WHY_NO_RELAY } from "../../runtime/sandbox/relay.ts";

/** Completes "Code may ...". */
export function phrase({ kind, value }: Grant): string {
  return {
    read: `read ${value}`,
    write: `read, change and delete ${value}`,
    net: `connect to ${value}`,
    env: `have the variable ${value}`,
    gpu: "use this machine's GPUs",
  }[kind];
}

/** What a person should know before saying yes. */
export async function explain(settings: Settings, grant: Grant, saves: boolean): Promise<string[]> {
  const hasContents = grant.value.startsWith("/") && isFolder(grant.value);
  const scope = grant.project ? `the project ${grant.project}` : "every project";
  const cautions = await cautionsOn(settings, grant, saves);
  return [
    `Code in ${scope} will be able to ${phrase(grant)}${hasContents ? " and all that is in it" : ""}, until you revoke it.`,
    ...cautions.filter((caution) => caution !== false),
  ];
}

async function cautionsOn(
  settings: Settings,
  { kind, value }: Grant,
  saves: boolean,
): Promise<(string | false)[]> {
  switch (kind) {
    case "read":
      return [
        "What code can read, the model can read, secrets included.",
        isWithin(settings.home, value) && "Sessionwell's own home stays closed.",
      ];
    case "write":
      return ["What code leaves there, such as a script or a Git hook, may later run as you."];
    case "net": {
      const sandbox = await new LocalSessions(settings).sandbox().catch(() => undefined);
      return [
        "Code can send that service anything that it can read. No other host or port opens.",
        sandbox !== undefined &&
          confines(sandbox) &&
          !BACK_ENDS[sandbox].hasOwnNetwork &&
          `This has no effect under ${sandbox}, the sandbox here: ${WHY_NO_RELAY}.`,
      ];
    }
    case "env":
      return [
        `The model sees its name. A value of ${SHORTEST_MASKED} or more characters is masked in all that the model gets back, though code could disguise it.`,
        saves
          ? "The value is stored in Sessionwell's home, unencrypted and readable by you alone."
          : "The value is not stored, but taken from the environment that your client gives the server. If that lacks it, add --save.",
      ];
    case "gpu":
      return [
        "Code will talk to the GPU's driver in the kernel.",
        !hasGpu() && "No GPU was found on this machine.",
      ];
  }
}
