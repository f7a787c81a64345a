/** The checks of Node, Python and each sandbox. */
import type { SandboxName } from "../../core/settings/settings.ts";
import { sentences } from "../../core/text.ts";
import { installedPackages, type PythonFinder } from "../../runtime/local/python-finder.ts";
import { BACK_ENDS, CANDIDATES, probeSandbox } from "../../runtime/sandbox/back-ends/registry.ts";
import { type Check, check, type Finding } from "./finding.ts";
import { versionOf } from "./versions.ts";

export function checkNode(): Finding {
  const [major = 0, minor = 0] = process.versions.node.split(".").map(Number);
  if (major > 20 || (major === 20 && minor >= 19)) return { status: "ok", detail: process.version };
  return { status: "fail", detail: process.version, remedy: "Install Node 20.19 or later." };
}

export async function checkPython(python: PythonFinder): Promise<Finding> {
  const interpreter = await python.find();
  const detail = `${interpreter.version} at ${interpreter.path}`;
  const installed = installedPackages(interpreter).map(({ name }) => name);
  const absent = ["pandas", "matplotlib"].filter((name) => !installed.includes(name));
  if (absent.length === 0) return { status: "ok", detail };
  // Debian's and Homebrew's Pythons refuse `pip install`.
  const remedy = "For data frames and charts, ask the agent to install what it needs in its session.";
  return { status: "ok", detail: `${detail}, without ${absent.join(" and ")}`, remedy };
}

export function checkBackEnds(python: PythonFinder): Promise<Check[]> {
  return Promise.all(CANDIDATES.map((name) => check(name, () => checkBackEnd(name, python))));
}

async function checkBackEnd(name: SandboxName, python: PythonFinder): Promise<Finding> {
  const { title, isTested, program } = BACK_ENDS[name];
  const {
    obstacle,
    warnings = [],
    version = program && (await versionOf(program)),
  } = await probeSandbox(name, python);
  const say = (text: string) =>
    sentences(
      text,
      version && `Version: ${version}.`,
      !isTested && `${title} is untested: Sessionwell's makers have never run it.`,
    ) ?? text;
  if (obstacle) return { status: "warn", detail: say(obstacle.problem), remedy: obstacle.remedy };
  if (warnings.length > 0)
    return { status: "warn", detail: say(warnings.join(" ")), remedy: "Use bubblewrap, which closes that." };
  return { status: "ok", detail: say(isTested ? "Works here." : "Starts here.") };
}
