import { mkdirSync, mkdtempSync, realpathSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { SandboxName, Settings } from "../../core/settings/settings.ts";
import { confines, NO_SANDBOX } from "../../core/settings/settings.ts";
import { Supplied } from "../../core/supplied.ts";
import { removeTree } from "../../infra/files/trees.ts";
import { PythonFinder } from "../../runtime/local/python-finder.ts";
import { strongestSandbox } from "../../runtime/sandbox/back-ends/registry.ts";
import { DemoAgent } from "./demo-agent.ts";
import { tellStory } from "./demo-story.ts";

export async function demo(settings: Settings): Promise<void> {
  const root = realpathSync(mkdtempSync(join(tmpdir(), "sessionwell-demo-")));
  const [home, project] = [join(root, "state"), join(root, "project")];
  let agent: DemoAgent | undefined;
  let cleaning: Promise<void> | undefined;
  const cleanUp = () => {
    cleaning ??= Promise.resolve(agent?.leave()).finally(() => removeTree(root));
    return cleaning;
  };
  let isInterrupted = false;
  const interrupt = () => {
    isInterrupted = true;
    void cleanUp().finally(() => process.exit(130));
  };
  for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(signal, interrupt);
  // As when the output is piped to `head`.
  process.stdout.removeAllListeners("error").on("error", interrupt);
  try {
    mkdirSync(project);
    const finder = new PythonFinder({ ...settings, home });
    const sandbox = await sandboxFor(settings, finder);
    agent = new DemoAgent({
      PATH: new Supplied().ownPath().join(":"),
      HOME: join(root, "home"),
      CLAUDE_CONFIG_DIR: join(root, "claude"),
      CODEX_HOME: join(root, "codex"),
      SESSIONWELL_HOME: home,
      SESSIONWELL_PROJECT: project,
      // The demo's server has another project, and would take this folder's programs for the person's.
      SESSIONWELL_PYTHON: await finder.ownPython(),
      SESSIONWELL_SANDBOX: sandbox,
    });
    await tellStory(agent);
  } catch (error) {
    if (!isInterrupted) throw error;
  } finally {
    await cleanUp();
  }
  if (!isInterrupted) console.log("\nEvery step above was checked, and the temporary home is deleted now.");
}

/** The demo runs only its own code, so it goes on where a server would refuse. */
async function sandboxFor(settings: Settings, finder: PythonFinder): Promise<SandboxName> {
  if (!confines(settings.sandbox)) console.log("SESSIONWELL_SANDBOX is none, so this demo runs unconfined.");
  if (settings.sandbox !== "auto") return finder.sandbox();
  const { name, obstacle } = await strongestSandbox(finder);
  if (!name) console.log(`No sandbox works here, so this demo runs unconfined. ${obstacle?.remedy}`);
  return name ?? NO_SANDBOX;
}
