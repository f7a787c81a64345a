import { renameSync } from "node:fs";
import { attempt } from "../../core/errors.ts";
import { sentences } from "../../core/text.ts";
import { keptLine, notKeptLine } from "../../device/changes.ts";
import type { RunOutcome, SessionRecord } from "../../device/device.ts";
import { removeTree } from "../../infra/files/trees.ts";
import type { SessionFolder } from "../files/session-folder.ts";
import type { OutputStore } from "../output/output-store.ts";
import type { View } from "../view/view.ts";
import type { ActiveRun } from "./active-run.ts";
import type { Workers } from "./workers.ts";

interface Parts {
  session: SessionRecord;
  folder: SessionFolder;
  output: OutputStore;
  workers: Workers;
  view: View | undefined;
}

/** Ends a throw-away session after its run: keeps its changes as a patch, and removes its files. */
export class ThrowAway {
  isDiscarding = false;

  constructor(private readonly parts: Parts) {}

  async end(run: ActiveRun, outcome: RunOutcome): Promise<void> {
    const { folder, workers, view } = this.parts;
    await workers.close("was thrown away");
    outcome.note = sentences(outcome.note, await this.keepChanges(run));
    if (view) await view.alone(async () => this.discardView());
    await Promise.allSettled([folder.workdir, folder.temp].map(removeTree));
  }

  /** Removing a project's copies takes as long as making them, so the result does not wait for it. */
  private discardView(): void {
    const { folder } = this.parts;
    const { workdir, view, ledger } = folder;
    const aside = `${workdir}.discarded`;
    attempt(() => renameSync(workdir, aside));
    this.isDiscarding = true;
    void Promise.allSettled([aside, view, ledger].map(removeTree)).then(() => {
      this.isDiscarding = false;
    });
  }

  private async keepChanges({ request }: ActiveRun): Promise<string | undefined> {
    const { session, folder, output, view } = this.parts;
    if (!view) return undefined;
    const isTeam = request.language !== "install" && request.isRemote === true;
    const subject = { folder, record: session, mask: output.mask };
    const { keepPatch } = await import("../changes/kept-patches.ts");
    return view
      .alone(() => keepPatch(subject, isTeam))
      .then((kept) => kept && keptLine(kept, isTeam && "the server"), notKeptLine);
  }
}
