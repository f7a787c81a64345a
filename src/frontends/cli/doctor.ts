import type { App } from "../../app.ts";
import { openApp } from "../../app.ts";
import type { ClusterSettings } from "../../cluster/settings.ts";
import { asRefusal } from "../../core/errors.ts";
import type { SandboxName, Settings } from "../../core/settings/settings.ts";
import { confines } from "../../core/settings/settings.ts";
import { lazy } from "../../core/timing.ts";
import type { Returned } from "../../core/tool.ts";
import { executeCode } from "../../features/sessions/run-tools.ts";
import type { started } from "../../features/sessions/shapes.ts";
import { sessionStart, sessionStop } from "../../features/sessions/tools.ts";
import { placeOf } from "../../infra/db/url.ts";
import { installedPackages, PythonFinder } from "../../runtime/local/python-finder.ts";
import { BACK_ENDS, CANDIDATES, probeSandbox } from "../../runtime/sandbox/back-ends/registry.ts";
import { Fleet } from "../../team/devices/fleet.ts";
import { clientsOf } from "../setup/clients.ts";
import { registrationsIn } from "../setup/steps.ts";
import { EXIT, type JsonOption, printable } from "./terminal.ts";
import { ToolClient } from "./tool-client.ts";

export async function doctor(settings: Settings, options: JsonOption): Promise<void> {
  const python = new PythonFinder(settings);
  const here: [string, () => Promise<Finding>][] = [
    ["project", async () => checkProject(settings)],
    ["python", () => checkPython(python)],
    ...CANDIDATES.map((name): [string, () => Promise<Finding>] => [name, () => checkBackEnd(name, python)]),
  ];
  const examinations: [string, () => Promise<Finding>][] = [
    ["node", async () => checkNode()],
    ["home", () => checkHome(settings)],
    // A front end needs no interpreter or sandbox, and each device reports on its own.
    ...(settings.cluster
      ? clusterExaminations(
          settings.cluster,
          lazy(() => openApp(settings)),
        )
      : here),
    ["session", () => checkSession(settings)],
    ["clients", async () => checkClients(settings)],
  ];
  const checks: (Finding & { name: string })[] = [];
  for (const [name, examine] of examinations) checks.push({ name, ...(await examine().catch(asFailure)) });

  const ok = checks.every(({ status }) => status !== "fail");
  if (!ok) process.exitCode = EXIT.failure;
  if (options.json) return console.log(JSON.stringify({ ok, checks }));
  for (const { name, status, detail, remedy } of checks) {
    console.log(`${status.padEnd(5)} ${name.padEnd(11)} ${printable(detail)}`);
    if (remedy) console.log(`${"".padEnd(17)} ${printable(remedy)}`);
  }
}

function asFailure(error: unknown): Finding {
  const { message, remedy } = asRefusal(error);
  return { status: "fail", detail: message, remedy };
}

function checkNode(): Finding {
  const [major = 0, minor = 0] = process.versions.node.split(".").map(Number);
  if (major > 20 || (major === 20 && minor >= 19)) return { status: "ok", detail: process.version };
  return { status: "fail", detail: process.version, remedy: "Install Node 20.19 or later." };
}

async function checkHome(settings: Settings): Promise<Finding> {
  await ToolClient.open(settings);
  const { home, databaseUrl } = settings;
  return {
    status: "ok",
    detail: databaseUrl ? `${home}, with its records in PostgreSQL at ${placeOf(databaseUrl)}` : home,
  };
}

function checkProject({ project }: Settings): Finding {
  if (project) return { status: "ok", detail: project };
  return {
    status: "warn",
    detail: "None: the home folder, a folder above it and /tmp are never taken by default.",
    remedy: "Start in a project's folder, or set SESSIONWELL_PROJECT.",
  };
}

function checkClients(settings: Settings): Finding {
  const found = registrationsIn(clientsOf(settings, process.env, process.platform));
  const remedy = "Run sessionwell setup.";
  if (found.length === 0) return { status: "warn", detail: "Registered with none for this user.", remedy };
  const names = found.map(({ name, gone, unhooked }) => {
    const fault = gone ? `${gone} is gone` : unhooked?.reason;
    return fault ? `${name} (${fault})` : name;
  });
  const detail = `Registered with ${names.join(", ")}.`;
  const steps = found.flatMap(({ gone, unhooked }) =>
    gone ? remedy : unhooked ? (unhooked.step ?? remedy) : [],
  );
  return steps.length > 0
    ? { status: "warn", detail, remedy: [...new Set(steps)].join(" ") }
    : { status: "ok", detail };
}

async function checkPython(python: PythonFinder): Promise<Finding> {
  const interpreter = await python.find();
  const detail = `${interpreter.version} at ${interpreter.path}`;
  const installed = installedPackages(interpreter).map(({ name }) => name);
  const absent = ["pandas", "matplotlib"].filter((name) => !installed.includes(name));
  if (absent.length === 0) return { status: "ok", detail };
  const remedy = `For data frames and charts: ${interpreter.path} -m pip install ${absent.join(" ")}`;
  return { status: "ok", detail: `${detail}, without ${absent.join(" and ")}`, remedy };
}

async function checkBackEnd(name: SandboxName, python: PythonFinder): Promise<Finding> {
  const { obstacle, warnings = [] } = await probeSandbox(name, python);
  if (obstacle) return { status: "warn", detail: obstacle.problem, remedy: obstacle.remedy };
  if (warnings.length > 0)
    return { status: "warn", detail: warnings.join(" "), remedy: "Use bubblewrap, which closes that." };
  return {
    status: "ok",
    detail: BACK_ENDS[name].isTested ? "Works here." : "Starts here. This back end is untested.",
  };
}

async function checkSession(settings: Settings): Promise<Finding> {
  // In a cluster the check has no project, since a device need not be able to read the folder where doctor was
  // started.
  const client = await ToolClient.open(settings.cluster ? { ...settings, project: null } : settings);
  const { session_id, sandbox, unenforced, note } = await client.ask<Returned<typeof started>>(sessionStart, {
    name: "doctor",
  });
  const run = await client
    .ask(executeCode, { session_id, code: "6 * 7" })
    .finally(() => client.ask(sessionStop, { session_id }));
  if (run.result !== "42") {
    return {
      status: "fail",
      detail: `A trial run failed: ${run.stderr}`,
      remedy: "Try another interpreter with SESSIONWELL_PYTHON.",
    };
  }
  if (!confines(sandbox)) {
    const remedy =
      'Once a sandbox above works, unset SESSIONWELL_SANDBOX, or delete "sandbox" from config.json in the home.';
    return { status: "warn", detail: "Ran code with no sandbox: it can do all that you can.", remedy };
  }
  return {
    status: note ? "warn" : "ok",
    detail: `Ran code under ${sandbox}. Not enforced: ${unenforced.join(", ") || "nothing"}.`,
    remedy: note,
  };
}

/** The outcome of one of `doctor`'s checks. */
export interface Finding {
  status: "ok" | "warn" | "fail";
  detail: string;
  remedy?: string;
}

export function clusterExaminations(
  { nats, s3 }: ClusterSettings,
  open: () => Promise<App>,
): [string, () => Promise<Finding>][] {
  const answering = (name: "nats" | "s3", place: string) => async (): Promise<Finding> => {
    await (await open()).checks?.[name]();
    return { status: "ok", detail: `Answers at ${place}.` };
  };
  return [
    ["nats", answering("nats", nats.urls.map((url) => new URL(url).host).join(", "))],
    ["s3", answering("s3", `s3://${s3.bucket}/${s3.prefix}`)],
    ["devices", async () => checkDevices(await open())],
  ];
}

async function checkDevices({ db }: App): Promise<Finding> {
  const devices = await new Fleet(db, true).devices();
  const others = devices.filter(({ state }) => state !== "ready");
  const ready = devices.length - others.length;
  const reasons = others.map(({ name, state, refusal }) =>
    state === "refusing" ? `${name}: ${refusal}` : `${name} is ${state}.`,
  );
  const detail = [`${ready} of ${devices.length} ready.`, ...reasons].join(" ");
  if (ready === 0) return { status: "fail", detail, remedy: "Start one with: sessionwell device" };
  return others.length > 0
    ? { status: "warn", detail, remedy: "See sessionwell device list." }
    : { status: "ok", detail };
}
