/** What `setup` says about the sandbox, and its offer to do without one. */

import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Settings } from "../../core/settings/settings.ts";
import { confines, NO_SANDBOX } from "../../core/settings/settings.ts";
import { prepareHome } from "../../infra/home/home.ts";
import { PythonFinder } from "../../runtime/local/python-finder.ts";
import { BACK_ENDS, type Strongest, strongestSandbox } from "../../runtime/sandbox/back-ends/registry.ts";
import { saveSetting } from "../setup/config-file.ts";
import { confirm } from "./terminal.ts";

const UNCONFINED = "code can then read, change and send all that you can";

/** The sandbox is tried in a temporary home, since a dry run leaves the real one alone. */
export async function examineSandbox(settings: Settings): Promise<Strongest> {
  const home = mkdtempSync(join(tmpdir(), "sessionwell-setup-"));
  const finder = new PythonFinder({ ...settings, home });
  try {
    return await strongestSandbox({ helpers: () => finder.helpers().catch(() => undefined) });
  } finally {
    rmSync(home, { recursive: true, force: true });
  }
}

export function describeSandbox({ name, obstacle, warnings }: Strongest, settings: Settings): string[] {
  if (!obstacle) return [];
  const mending = [`  ${obstacle.problem}`, `  ${obstacle.remedy}`];
  if (name)
    return [
      "",
      [
        `Code will run under ${BACK_ENDS[name].title}, which enforces less than bubblewrap.`,
        ...warnings,
        "To get bubblewrap:",
      ].join(" "),
      ...mending,
    ];
  if (!confines(settings.sandbox))
    return [
      "",
      `No sandbox works here, and SESSIONWELL_SANDBOX is none: ${UNCONFINED}. To get one:`,
      ...mending,
    ];
  return [
    "",
    "No sandbox works here, so Sessionwell will refuse to run code. To get one:",
    ...mending,
    `Or choose SESSIONWELL_SANDBOX=none, with \`sessionwell setup --sandbox none\`: ${UNCONFINED}.`,
  ];
}

/**
 * Offers to run unconfined, which `--yes` does not accept. The choice is saved, since clients lack this shell's
 * variables.
 */
export async function offerNoSandbox(settings: Settings, mayAsk: boolean): Promise<string | undefined> {
  const isChosen = !confines(settings.sandbox) || (mayAsk && (await confirm("Run code with no sandbox?")));
  if (!isChosen) return undefined;
  prepareHome(settings);
  const config = join(settings.namedHome, "config.json");
  await saveSetting(config, "sandbox", NO_SANDBOX);
  return `Code will run unconfined, until you delete "sandbox" from ${config}.`;
}
