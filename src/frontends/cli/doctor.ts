import type { Settings } from "../../core/settings/settings.ts";
import { confines } from "../../core/settings/settings.ts";
import type { Returned } from "../../core/tool.ts";
import { executeCode } from "../../features/sessions/run-tools.ts";
import type { started } from "../../features/sessions/shapes.ts";
import { sessionStart, sessionStop } from "../../features/sessions/tools.ts";
import { placeOf } from "../../infra/db/url.ts";
import { PythonFinder } from "../../runtime/local/python-finder.ts";
import { checkClients } from "../doctor/clients.ts";
import { checkCluster } from "../doctor/cluster.ts";
import { type Check, check, type Finding, hasFailed } from "../doctor/finding.ts";
import { checkMachine } from "../doctor/machine.ts";
import { checkBackEnds, checkNode, checkPython } from "../doctor/programs.ts";
import { fitToShare, linesOf } from "../doctor/report.ts";
import { fullTrial } from "../doctor/trials.ts";
import { EXIT, type JsonOption, printable } from "./terminal.ts";
import { ToolClient } from "./tool-client.ts";

export async function doctor(settings: Settings, options: JsonOption & { quick?: boolean }): Promise<void> {
  const machine = checkMachine(settings);
  const found = [
    await check("node", checkNode),
    await check("home", () => checkHome(settings)),
    ...(await (settings.cluster ? checkCluster(settings, settings.cluster) : checkHere(settings))),
    ...(settings.cluster || options.quick ? [] : await fullTrial(settings)),
    // This comes after the trial, whose findings a session reports.
    await check("session", () => checkSession(settings)),
    await check("clients", () => checkClients(settings)),
  ];
  const checks = fitToShare([...(await machine), ...found], settings);
  const ok = !checks.some(hasFailed);
  if (!ok) process.exitCode = EXIT.failure;
  console.log(options.json ? JSON.stringify({ ok, checks }) : printable(linesOf(checks).join("\n")));
}

async function checkHere(settings: Settings): Promise<Check[]> {
  const python = new PythonFinder(settings);
  return [
    await check("project", () => checkProject(settings)),
    await check("python", () => checkPython(python)),
    ...(await checkBackEnds(python)),
  ];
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

/** The one session with the person's own settings and project. It only computes, and is stopped at once. */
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
