import { readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { clientProgram } from "./programs.ts";
import { CODEX_BASICS, MADE_UP_KEY, terminalChatIn } from "./real-clients.ts";
import { MAIN } from "./world.ts";

/** Each agent's program, and the flags that stand in for a person's answers to its first questions. */
const AGENTS = {
  "claude-code": { client: "claude", flags: () => ["--allowedTools", "mcp__sessionwell"] },
  codex: {
    client: "codex",
    flags: ({ project }) => [
      ...CODEX_BASICS,
      ...[
        `projects={${JSON.stringify(project)}={trust_level="trusted"}}`,
        "features.hooks=false",
        "check_for_update_on_startup=false",
      ].flatMap((setting) => ["-c", setting]),
    ],
  },
  gemini: { client: "gemini", flags: () => ["--yolo"] },
};

/** Claude Code has no flags for its first questions, and keeps their answers beside what `setup` wrote. */
function answerClaude({ claude, project }) {
  const path = join(claude, ".claude.json");
  const answers = {
    hasCompletedOnboarding: true,
    customApiKeyResponses: { approved: [MADE_UP_KEY], rejected: [] },
    projects: { [project]: { hasTrustDialogAccepted: true } },
  };
  writeFileSync(path, JSON.stringify({ ...JSON.parse(readFileSync(path, "utf8")), ...answers }));
}

/**
 * Types `sessionwell continue --in AGENT` at a terminal. `script(model, handoffId)` plays the model of the real client
 * that it starts, which is killed when the script ends.
 */
export function continueIn(world, agent, script, moreFlags = []) {
  const { client, flags } = AGENTS[agent];
  if (client === "claude") answerClaude(world);
  const env = {
    PATH: `${dirname(clientProgram(client))}:${world.env.PATH}`,
    SESSIONWELL_HOME: world.home,
    TERM: "xterm",
  };
  const args = [MAIN, "continue", "--in", agent, "--", ...flags(world), ...moreFlags];
  const play = async (model) =>
    script(model, /Resume Sessionwell handoff (hand_\w+)/.exec(await model.context())[1]);
  return terminalChatIn(world, client, args, play, { program: process.execPath, env });
}
