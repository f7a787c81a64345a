import { existsSync } from "node:fs";
import { basename, join } from "node:path";
import { canonical, isFolder, isWithin, namesIn } from "../../core/paths.ts";
import type { Settings } from "../../core/settings/settings.ts";
import { confines } from "../../core/settings/settings.ts";
import { similarity } from "../../core/text.ts";
import { SHORTEST_MASKED } from "../../infra/masking/fingerprints.ts";
import { hasGpu } from "../grants/gpu.ts";
import type { Grant } from "../grants/grants.ts";
import { nearestExisting } from "../grants/new-folders.ts";
import { BACK_ENDS } from "../sandbox/back-ends/registry.ts";
import { LOGINS_IN_HOME } from "../sandbox/policy/system-paths.ts";
import { WHY_NO_RELAY } from "../sandbox/relay.ts";
import { LocalSessions } from "./local-sessions.ts";

const LEAST_SIMILARITY = 0.5;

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
  const isMissing = grant.value.startsWith("/") && !existsSync(grant.value);
  const hasContents = isMissing || (grant.value.startsWith("/") && isFolder(grant.value));
  const scope = grant.project ? `the project ${grant.project}` : "every project";
  const cautions = await cautionsOn(settings, grant, saves);
  return [
    `Code in ${scope} will be able to ${phrase(grant)}${hasContents ? " and all that is in it" : ""}, until you revoke it.`,
    ...(isMissing ? [onMissingFolder(grant)] : []),
    ...cautions.filter((caution) => caution !== false),
    ...(settings.cluster
      ? [`In a cluster it holds only on the device whose home is ${settings.home}. Repeat it on each.`]
      : []),
  ];
}

function onMissingFolder({ kind, value }: Grant): string {
  const { existing, missing } = nearestExisting(value);
  const [closest] = namesIn(existing)
    .map((name) => ({ name, score: similarity(name, basename(missing)) }))
    .filter(({ score }) => score >= LEAST_SIMILARITY)
    .sort((a, b) => b.score - a.score);
  const effect =
    kind === "write" ? "The folder will be made" : "The grant will count once the folder is there";
  const hint = closest ? `: there is a ${join(existing, closest.name)}` : "";
  return `${missing} does not exist yet. ${effect}. Check the spelling${hint}.`;
}

function onLogins({ userHome }: Settings, folder: string): string | false {
  const opened = LOGINS_IN_HOME.filter((name) => {
    const path = join(userHome, name);
    return existsSync(path) && isWithin(canonical(path), folder);
  });
  return opened.length > 0 && `This opens your logins in ${opened.map((name) => `~/${name}`).join(", ")}.`;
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
        onLogins(settings, value),
        isWithin(settings.home, value) && "Sessionwell's own home stays closed.",
      ];
    case "write":
      return [
        "What code leaves there, such as a script or a Git hook, may later run as you.",
        onLogins(settings, value),
      ];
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
