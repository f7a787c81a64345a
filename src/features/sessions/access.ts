import { resolve } from "node:path";
import type { Call } from "../../core/call.ts";
import { Refusal } from "../../core/errors.ts";
import { type Passage, Question } from "../../core/question.ts";
import type { Settings } from "../../core/settings/settings.ts";
import type { Result } from "../../core/tool.ts";
import type { Sessions } from "./sessions.ts";

const WANTED = /^(?:(read|write|net|env) +(\S.*)|(gpu))$/;
const TITLES = {
  read: "read a path outside the sandbox",
  write: "change a path outside the sandbox",
  net: "connect to a service",
  env: "have one of your variables",
  gpu: "use this machine's GPUs",
};

type GrantKind = keyof typeof TITLES;
type Grant = { value: string; alias?: string | undefined };

/** The grants of this machine. They are no part of `Device`, since nothing may grant from afar. */
export interface OwnGrants {
  commandFor(kind: GrantKind, value: string, project: string | null): string;
  propose(wanted: { kind: GrantKind; value: string; project: string | null }): Promise<{
    grant: Grant;
    explanation: string[];
    isGiven: boolean;
    give(): Promise<void>;
  }>;
}

declare module "../../core/tool.ts" {
  interface Services {
    access: Access;
  }
}

/** Turns a model's wish for a grant into a question for the person. */
export class Access {
  constructor(
    private readonly sessions: Sessions,
    private readonly settings: Settings,
    private readonly grants: OwnGrants,
  ) {}

  /** Does `work` once the person has given the grant, or at once if they gave it earlier. */
  async with<T extends Result>(
    call: Call,
    wanted: string,
    sessionId: string | undefined,
    work: (call: Call) => Promise<T>,
  ): Promise<T> {
    const { settings, grants } = this;
    const [kind, text] = parse(wanted);
    const session = sessionId ? await this.sessions.use(call, sessionId) : undefined;
    const project = session ? session.project : settings.project;
    if (settings.team || settings.cluster) {
      throw new Refusal(
        "permission_denied",
        "Only this server's operator can grant access, so nothing was run.",
        `Ask the operator to run: ${grants.commandFor(kind, text, null)}`,
      );
    }
    const isRelative = (kind === "read" || kind === "write") && !/^(\/|~(\/|$))/.test(text);
    if (isRelative && !project)
      throw new Refusal(
        "validation",
        "With no project, a path in ask_access must be absolute.",
        "Pass the whole path.",
      );
    const ending = text.endsWith("/") ? "/" : "";
    const value = isRelative ? resolve(project ?? "", text) + ending : text;
    const { grant, explanation, isGiven, give } = await grants.propose({ kind, value, project });
    if (isGiven) return work(call);
    throw new Question({
      title: `Sessionwell: let the agent's code ${TITLES[kind]}?`,
      passages: passagesOf(grant, explanation),
      verb: "Allow",
      command: grants.commandFor(kind, value, project),
      async carryOut(approved) {
        const workspaceId = session?.workspace_id ?? approved.writeWorkspaceId();
        await approved.willChange(workspaceId, sessionId ?? kind, `${kind} ${grant.value}`.trim(), "grant");
        await give();
        return work(approved);
      },
    });
  }
}

function parse(wanted: string): [GrantKind, string] {
  const [, kind, value = "", gpu] = WANTED.exec(wanted) ?? [];
  if ((kind ?? gpu) && !/\p{C}/u.test(value)) return [(kind ?? gpu) as GrantKind, value];
  throw new Refusal(
    "validation",
    "ask_access does not name one grant.",
    "Pass read PATH, write PATH, net HOST:PORT, env NAME or gpu, on one line.",
  );
}

/** The model chose the path, which can read as a sentence, so it stands apart from ours. */
function passagesOf({ value, alias }: Grant, [first = "", ...others]: string[]): Passage[] {
  if (!value.startsWith("/")) return [first, ...others].map((ours) => ({ ours }));
  const at = first.lastIndexOf(value);
  return [
    { quoted: value },
    { ours: `${first.slice(0, at)}the path above${first.slice(at + value.length)}` },
    ...(alias ? [{ ours: "The agent named it by a link:" }, { quoted: alias }] : []),
    ...others.map((line) => (line.includes("/") ? { quoted: line } : { ours: line })),
  ];
}
