import type { AgentHomes } from "../agents.ts";
export const SANDBOX_NAMES = ["bubblewrap", "landlock", "seatbelt", "none"] as const;
export type SandboxName = (typeof SANDBOX_NAMES)[number];
export const NO_SANDBOX = "none";

/** All that code above the runtime knows of the back ends. `auto` and `require` never choose to do without one. */
export function confines(sandbox: Settings["sandbox"]): boolean {
  return sandbox !== NO_SANDBOX;
}

export const TOOLSETS = ["code", "watch", "handoff"] as const;
export type Toolset = (typeof TOOLSETS)[number];

/** The team and the cluster add their own fields to this interface. src/settings.ts reads them all. */
export interface Settings {
  /** True on a team server. Every caller is remote, so nothing of this machine's own user may pass for theirs. */
  team: boolean;
  databaseUrl: string | undefined;
  toolsets: Toolset[];
  /** This machine's state. It lies inside `namedHome` where that belongs to another machine. */
  home: string;
  /** The folder that the settings name. It holds config.json and what `setup` wrote, for every machine. */
  namedHome: string;
  userHome: string;
  claudeConfigDir: string;
  agentHomes: AgentHomes;
  /** For new sessions. It changes with the client's roots, on a server that started without one. */
  project: string | null;
  sandbox: SandboxName | "auto" | "require";
  allowRead: string[];
  allowWrite: string[];
  allowNet: string[];
  allowEnv: string[];
  network: boolean;
  install: boolean;
  python: string | undefined;
  memoryMb: number;
  diskMb: number;
  maxRunSeconds: number;
  idleSeconds: number | undefined;
  snapshotsMb: number;
  handoffTasks: number;
  notify: boolean;
  /** Claude Code passes this setting of its own on to the servers that it starts. */
  autoCompactWindow: number | undefined;
}
