import { Refusal } from "../../core/errors.ts";
import { canonical, isWithin } from "../../core/paths.ts";
import type { Settings } from "../../core/settings/settings.ts";
import type { SessionSetup } from "../../device/device.ts";
import { BrokenPromises } from "../../infra/home/broken-promises.ts";
import { type Grant, parseEndpoint } from "../grants/grants.ts";
import { OwnServices } from "../grants/own-services.ts";
import { BACK_ENDS } from "../sandbox/back-ends/registry.ts";
import { isReadByAllCode } from "../sandbox/policy/policy.ts";

type Opening = Pick<SessionSetup, "sandbox" | "grants"> & Partial<Pick<SessionSetup, "interpreter">>;

/** `has` completes "code has ...". It names no path, since remote people read it. */
interface Fault {
  has: string;
  mend: string;
}

const GET_BUBBLEWRAP = "get bubblewrap working (`sessionwell doctor` says how), and set no other sandbox";
const KEEP_PEOPLE_APART = ["files", "network", "unix_sockets", "hidden_host", "environment"];
// A socket in a readable folder can be connected to, and /proc holds the server's command line.
const SOCKET_FOLDERS = ["/proc", "/run", "/var/run"];

/** Refuses a new session on a team server. `lasting` are the grants of `sessionwell allow` that it would get. */
export function requireNewApart(settings: Settings, opening: Opening, lasting: Grant[]): void {
  const fault = faultOf(settings, opening, lasting);
  if (!fault) return;
  throw new Refusal(
    BACK_ENDS[opening.sandbox].teamWeakness ? "dependency_missing" : "permission_denied",
    `This server runs no code, since it could not keep people apart: code would have ${fault.has}.`,
    `The server's operator can ${fault.mend}. Watched sessions and handoffs work meanwhile.`,
  );
}

/** A session or a snapshot keeps what it was made with, which may have been another server's settings. */
export function requireOldApart(settings: Settings, opening: Opening, lasting: Grant[]): void {
  const fault = faultOf(settings, opening, lasting) ?? surplusOf(settings, opening);
  if (!fault) return;
  throw new Refusal(
    "permission_denied",
    `This server runs no code there, since it could not keep people apart: that session's code has ${fault.has}.`,
    "Start a new session. The server's operator can bring the old one over with `sessionwell export` and `import`.",
  );
}

/** Says what a lasting grant would give code that it must not have on a team server. */
export function dangerOf(settings: Settings, grant: Grant): string | undefined {
  const grants = { read: [], write: [], network: false, net: [], env: [], gpu: false };
  return faultOfGrants(settings, { grants }, [grant])?.has;
}

function faultOf(settings: Settings, opening: Opening, lasting: Grant[]): Fault | undefined {
  const { teamWeakness } = BACK_ENDS[opening.sandbox];
  if (teamWeakness) return { has: teamWeakness, mend: GET_BUBBLEWRAP };
  const broken = new BrokenPromises(settings.home, opening.sandbox)
    .list()
    .filter((promise) => KEEP_PEOPLE_APART.includes(promise));
  return broken.length > 0
    ? {
        has: `a sandbox that failed to enforce ${broken.join(", ")}`,
        mend: "mend it, until `sessionwell doctor` passes",
      }
    : faultOfGrants(settings, opening, lasting);
}

function faultOfGrants(
  settings: Settings,
  { grants, interpreter }: Omit<Opening, "sandbox">,
  lasting: Grant[],
): Fault | undefined {
  const granted = (kind: "read" | "write" | "net" | "env") => [
    ...grants[kind],
    ...lasting.flatMap((grant) => (grant.kind === kind ? [grant.value] : [])),
  ];
  const withdraw = (kind: string) =>
    `take it out of SESSIONWELL_ALLOW_${kind.toUpperCase()}, or use \`sessionwell allow revoke\``;
  if (grants.network) {
    return {
      has: "the machine's own network, with every other session's ports and the server's database",
      mend: "turn SESSIONWELL_NETWORK off, and grant single services with SESSIONWELL_ALLOW_NET",
    };
  }
  if (granted("write").length > 0)
    return { has: "a folder that everyone's code can write", mend: withdraw("write") };
  const own = new OwnServices(settings, process.env);
  const { database } = own;
  const isGranted = (path: string) =>
    granted("read").some((folder) => isWithin(path, folder) || isWithin(folder, path));
  const sockets = [...SOCKET_FOLDERS, ...(database?.host.startsWith("/") ? [canonical(database.host)] : [])];
  if (sockets.some(isGranted))
    return { has: "a folder with the machine's processes or sockets in it", mend: withdraw("read") };
  const files = own.files();
  if (
    files.some(
      (file) => isGranted(file) || (interpreter && isReadByAllCode(file, interpreter, settings.userHome)),
    )
  ) {
    return {
      has: "a folder with the server's own credentials in it",
      mend: "keep them apart from the project, /usr, the interpreter and every folder that is granted for reading",
    };
  }
  const service = granted("net")
    .map((text) => own.serviceAt(parseEndpoint(text)))
    .find(Boolean);
  if (service) return { has: `a way to the server's own ${service}`, mend: withdraw("net") };
  const variable =
    granted("env").find((name) => own.isOwnVariable(name)) ??
    lasting.find(({ value, saved }) => saved !== undefined && own.isOwnVariable(value, saved))?.value;
  return variable ? { has: `the server's own variable ${variable}`, mend: withdraw("env") } : undefined;
}

function surplusOf(settings: Settings, { grants }: Opening): Pick<Fault, "has"> | undefined {
  const readable = [...(settings.project ? [settings.project] : []), ...settings.allowRead];
  const surplus =
    (grants.read.some((path) => !readable.some((folder) => isWithin(path, folder))) && "a folder") ||
    (grants.net.some((service) => !settings.allowNet.includes(service)) && "a service") ||
    (grants.env.some((name) => !settings.allowEnv.includes(name)) && "a variable");
  return surplus ? { has: `${surplus} that this server does not grant` } : undefined;
}
