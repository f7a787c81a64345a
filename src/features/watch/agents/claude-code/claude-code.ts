import { join } from "node:path";
import { shellWord } from "../../../../core/text.ts";
import { countOf, readSmallJson } from "../../transcripts/loose.ts";
import type { Agent, Cloud, Context } from "../agent.ts";
import { ClaudeCodeDigest } from "./digest.ts";
import { endOf } from "./end.ts";
import { exactFolder, fileOf, projects } from "./files.ts";
import { processes } from "./processes.ts";

const SMALL_WINDOW = 200_000;
const LARGE_WINDOW = 1_000_000;
const CLOUD_ID =
  /^(?:(?:https?:\/\/)?(?:www\.)?claude\.ai\/code\/)?(?:session|cse)_([A-Za-z0-9_-]+)\/?(?:[?#].*)?$/;

/** A session on claude.ai has a link and two forms of id. */
const cloud: Cloud = {
  linkForm: "https://claude.ai/code/session_...",
  idIn(text) {
    const id = CLOUD_ID.exec(text)?.[1];
    return id && `session_${id}`;
  },
  linkTo: (id) => `https://claude.ai/code/${id}`,
  resumeCommand: (id) => `claude --teleport ${id}`,
};

export const claudeCode: Agent = {
  name: "claude-code",
  label: "Claude Code",
  layouts: [projects],
  digest: (summary, file) => new ClaudeCodeDigest(summary, file),
  fileOf,
  endOf,
  processes,
  autoCompactWindow: (home) =>
    countOf(readSmallJson(join(home, "settings.json")).autoCompactWindow) || undefined,
  windowOf,
  questionTools: { AskUserQuestion: "", ExitPlanMode: "approve the plan" },
  // With "=", an id that starts with a dash cannot pass for a flag.
  resumeCommand: (id) => `claude --resume${id.startsWith("-") ? "=" : " "}${shellWord(id)}`,
  exactFolder,
  cloud,
};

/** Transcripts do not say how large the window is, so without a hook most sessions have no percentage. */
function windowOf({ tokens, reported, autoCompactWindow }: Context): ReturnType<Agent["windowOf"]> {
  const holding = (size: number | undefined) => (tokens <= countOf(size) ? countOf(size) : 0);
  const chosen = holding(reported?.autoCompactWindow ?? autoCompactWindow);
  const models = holding(reported?.tokens) || (tokens > SMALL_WINDOW ? holding(LARGE_WINDOW) : 0);
  // A setting binds only on a model whose window is at least as large.
  if (chosen && chosen <= (models || SMALL_WINDOW))
    return { tokens: chosen, source: "the autoCompactWindow setting" };
  return models ? { tokens: models, source: "the model's window; Claude Code may compact sooner" } : null;
}
