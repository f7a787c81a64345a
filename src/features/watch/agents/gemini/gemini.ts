import { readFileSync } from "node:fs";
import { join } from "node:path";
import { attempt } from "../../../../core/errors.ts";
import { shellWord } from "../../../../core/text.ts";
import type { Agent, Context } from "../agent.ts";
import { GeminiDigest } from "./digest.ts";
import { endOf } from "./end.ts";
import { chats, exactFolder, fileOf } from "./files.ts";
import { processes } from "./processes.ts";

// Transcripts do not state the window. These are the sizes that Gemini CLI itself assumes.
const WINDOW = 1_048_576;
const GEMMA_WINDOW = 256_000;
const USUAL_THRESHOLD = 0.5;
// The settings may have comments, which JSON.parse refuses.
const THRESHOLD = /^(?![ \t]*\/\/).*"compressionThreshold"\s*:\s*([\d.]+)/m;

export const gemini: Agent = {
  name: "gemini",
  label: "Gemini CLI",
  layouts: [chats],
  digest: (summary, file) => new GeminiDigest(summary, file),
  fileOf,
  endOf,
  processes,
  autoCompactWindow(home) {
    const settings = attempt(() => readFileSync(join(home, "settings.json"), "utf8")) ?? "";
    return Math.round(WINDOW * Math.min(1, Number(THRESHOLD.exec(settings)?.[1]))) || undefined;
  },
  windowOf(context) {
    return { tokens: compressionPoint(context), source: "the size at which Gemini CLI compresses" };
  },
  questionTools: { ask_user: "", exit_plan_mode: "approve the plan" },
  // With "=", an id that starts with a dash cannot pass for a flag.
  resumeCommand: (id) => `gemini --resume${id.startsWith("-") ? "=" : " "}${shellWord(id)}`,
  exactFolder,
};

export function compressionPoint({
  model,
  autoCompactWindow,
}: Pick<Context, "model" | "autoCompactWindow">): number {
  const threshold = autoCompactWindow ? autoCompactWindow / WINDOW : USUAL_THRESHOLD;
  return Math.round(threshold * (model?.startsWith("gemma-") ? GEMMA_WINDOW : WINDOW));
}
