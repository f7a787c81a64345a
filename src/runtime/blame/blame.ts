import { confines } from "../../core/settings/settings.ts";
import type { Blocked } from "../../device/device.ts";
import { hasGpu } from "../grants/gpu.ts";
import { allowCommand, howToSave } from "../grants/grants.ts";
import type { Evidence } from "./evidence.ts";
import { blockedHost } from "./hosts.ts";
import { absentInstaller, blockedInstall, installsInCode, missedRegistry } from "./installs.ts";
import { blockedListening } from "./listening.ts";
import { blockedPath, blockedRemotePath } from "./paths.ts";
import { blockedSecret, hiddenDotenv } from "./secrets.ts";
import { linkedDatabase, linkedFolderRemoval, stillLinked, writtenThroughLinks } from "./view-paths.ts";

const LONGEST_CODE = 100_000;
const UNSET_VARIABLE =
  /KeyError: '([A-Z_][A-Z\d_]*)'|\b([A-Z_][A-Z\d_]*): (?:unbound variable|parameter null or not set)/;
const NO_GPU =
  /no CUDA[ -](GPUs|capable)|no NVIDIA driver|NVIDIA-SMI has failed|cudaErrorNoDevice|CUDA_ERROR_NO_DEVICE|No HIP GPUs/i;

// Bash 4 and later spell it "here-document", and write it in TMPDIR.
const NO_HERE_DOCUMENT = /cannot create temp file for here document: (Operation not|Permission|Read-only)/;
const HERE_DOCUMENT: Blocked = {
  what: "the file of a here-document, which bash 3.2 writes in /tmp or else in the current folder",
  remedy:
    "Run the command from a folder that can be written, or pipe the text in with printf. " +
    "Or ask the person to install a newer bash (brew install bash), which new sessions then use.",
};

export interface Blame {
  /** This fails the run, even where the code went on after its installer. */
  install?: Blocked;
  other?: Blocked;
  /** Where a write was refused behind one of the view's links. A private copy is the remedy. */
  linked?: string[];
}

/**
 * Inside the sandbox, what is closed looks like what is not there. This tells them apart from outside,
 * for any language and any child process, by the run's output.
 */
export function blockedBy(given: Evidence): Blame {
  const evidence = { ...given, code: given.code.slice(0, LONGEST_CODE) };
  if (!confines(evidence.session.sandbox)) return { other: blockedVariable(evidence) };
  const ofPath = evidence.isRemote ? blockedRemotePath : blockedPath;
  const listening = blockedListening(evidence);
  const host = blockedHost(evidence);
  // Where a registry is granted, an installer is judged by the host that it names, like any other program.
  const isOffline = !evidence.session.grants.network && evidence.sandbox.granted.grants.net.length === 0;
  const absent = absentInstaller(evidence);
  const wanted =
    isOffline && missedRegistry(evidence, host)
      ? installsInCode(evidence)
      : absent && installsInCode(evidence, absent);
  const install = wanted && blockedInstall(wanted, evidence.session, evidence.canInstall);
  if (install) return { install };
  if (NO_HERE_DOCUMENT.test(evidence.output)) return { other: HERE_DOCUMENT };
  const secret = blockedSecret(evidence);
  if (secret) return { other: host ?? secret };
  const linked = writtenThroughLinks(evidence);
  if (linked[0]) return { linked, other: stillLinked(linked[0]) };
  const path = () => ofPath(evidence) ?? linkedDatabase(evidence) ?? linkedFolderRemoval(evidence);
  return { other: listening ?? host ?? path() ?? blockedVariable(evidence) ?? blockedGpu(evidence) };
}

function blockedVariable(evidence: Evidence): Blocked | undefined {
  const { session, sandbox, code, output, hasFailed } = evidence;
  if (!hasFailed) return undefined;
  const { grants, values } = sandbox.granted;
  const [, inPython, inShell] = UNSET_VARIABLE.exec(output) ?? [];
  // A missing column is a KeyError too, but is not raised in `os`.
  const isFromEnviron = /File "(<frozen os>|.*\/os\.py)", line \d+, in __getitem__/.test(output);
  const named =
    (isFromEnviron && inPython) ||
    (output.includes("fe_sendauth: no password supplied") && "PGPASSWORD") ||
    // A shell's own variables fail with the same words.
    grants.env.find((name) => name === inShell || new RegExp(`\\b${name}\\b`).test(code));
  if (!named || Object.hasOwn(values, named)) return undefined;
  const why = grants.env.includes(named)
    ? "is granted, but the server has no value for it"
    : "is not granted";
  const dotenv = hiddenDotenv(evidence);
  const orFile = dotenv
    ? `\nOr, if the code loads it from the hidden .env: ${allowCommand("read", dotenv, session.project)}`
    : "";
  return { what: `the variable ${named}, which ${why}`, remedy: howToSave(named, session.project) + orFile };
}

function blockedGpu({ session, sandbox, output }: Evidence): Blocked | undefined {
  if (!NO_GPU.test(output) || sandbox.granted.grants.gpu || !hasGpu()) return undefined;
  return {
    what: "the GPU, which the sandbox hides",
    remedy: `Ask the person to run: ${allowCommand("gpu", "", session.project)}`,
  };
}
