import type { Call } from "../core/call.ts";
import { claudeCodeIdOf } from "../core/claude-code-chat.ts";
import type { HookFiles } from "../core/hook-files.ts";
import type { Settings } from "../core/settings.ts";
import { Glances } from "../watch/glance.ts";
import { readAutoCompactWindow, readLiveState } from "../watch/live.ts";
import { contextOf } from "../watch/rows.ts";

/** What can be known of the chat that a call comes from, where that is a Claude Code session. */
export class CallingChat {
  private readonly glances: Glances;

  constructor(
    private readonly settings: Settings,
    private readonly hookFiles: HookFiles,
  ) {
    this.glances = new Glances(settings.claudeConfigDir);
  }

  claudeCodeId(call: Call): string | undefined {
    return claudeCodeIdOf(call.hostChat());
  }

  /** The session's present folder, else the project. */
  folder(call: Call): string | null {
    const id = this.claudeCodeId(call);
    const present =
      id &&
      (this.glances.at(id)?.cwd ??
        readLiveState(this.settings.claudeConfigDir, this.hookFiles).running.get(id)?.cwd);
    return present || this.settings.project;
  }

  /** Null unless the window is known. */
  contextPercent(call: Call): number | null {
    const id = this.claudeCodeId(call);
    const tokens = id && this.glances.at(id)?.contextTokens;
    if (!id || !tokens) return null;
    const autoCompactWindow =
      this.settings.autoCompactWindow ?? readAutoCompactWindow(this.settings.claudeConfigDir);
    return contextOf(tokens, autoCompactWindow, this.hookFiles.read("windows", id)).context_percent;
  }

  /** So that the hook does not repeat it. */
  noteAdvised(call: Call, advisory: string): void {
    const id = this.claudeCodeId(call);
    if (id) this.hookFiles.addSaid(id, advisory);
  }
}
