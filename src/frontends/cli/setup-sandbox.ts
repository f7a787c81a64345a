/** What `setup` says about the sandbox, and its offer to do without one. */
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Settings } from "../../core/settings/settings.ts";
import { saveSetting } from "../../core/settings/sources.ts";
import { lazy } from "../../core/timing.ts";
import { prepareHome } from "../../infra/home/home.ts";
import { PythonFinder } from "../../runtime/local/python-finder.ts";
import { type Strongest, strongestSandbox } from "../../runtime/sandbox/availability.ts";
import { confirm } from "./pruning.ts";

const UNCONFINED = "code can then read, change and send all that you can";

type Examined = Strongest & { gaps: string[] };

/** In a temporary home, since a dry run leaves the real one alone. */
export async function examineSandbox(settings: Settings): Promise<Examined> {
  const home = mkdtempSync(join(tmpdir(), "sessionwell-setup-"));
  const finder = new PythonFinder({ ...settings, home });
  try {
    const landlockGaps = lazy(() => finder.landlockGaps().catch(() => undefined));
    const strongest = await strongestSandbox({ landlockGaps });
    return { ...strongest, gaps: (strongest.name === "landlock" && (await landlockGaps())) || [] };
  } finally {
    rmSync(home, { recursive: true, force: true });
  }
}

export function describeSandbox({ name, obstacle, gaps }: Examined, settings: Settings): string[] {
  if (!obstacle) return [];
  const mending = [`  ${obstacle.problem}`, `  ${obstacle.remedy}`];
  if (name)
    return [
      "",
      [
        "Code will run under Landlock, which enforces less than bubblewrap.",
        ...gaps,
        "To get bubblewrap:",
      ].join(" "),
      ...mending,
    ];
  if (settings.sandbox === "none")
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

/** `--yes` is no answer to this. The choice goes in the home, since clients do not get this shell's variables. */
export async function offerNoSandbox(settings: Settings, mayAsk: boolean): Promise<string | undefined> {
  const isChosen = settings.sandbox === "none" || (mayAsk && (await confirm("Run code with no sandbox?")));
  if (!isChosen) return undefined;
  prepareHome(settings);
  const config = join(settings.home, "config.json");
  await saveSetting(config, "sandbox", "none");
  return `Code will run unconfined, until you delete "sandbox" from ${config}.`;
}
