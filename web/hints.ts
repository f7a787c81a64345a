import { isTeam } from "./api.ts";

const OWN = {
  noChats: "Start `claude` in any folder. Its chat appears here, and moves to the top when it needs you.",
  noSessions:
    "Ask your agent to analyse a file with Sessionwell. If it has no such tools, run `sessionwell setup`.",
  noRuns: "Ask your agent, or try `sessionwell exec -s SESSION 'print(42)'`.",
  noFiles: "What code writes appears here. `sessionwell cp` copies your own in.",
  noHandoffs:
    "When a chat grows long, tell your agent to hand it off. For one that is too full to answer, run `sessionwell handoff create --from SESSION`.",
};

const TEAM: typeof OWN = {
  noChats: `Run \`sessionwell report --server ${location.origin}\` where you use Claude Code, Codex or Gemini CLI. Their chats appear here, and move to the top when they need you.`,
  noSessions: `Ask your agent to run code with Sessionwell. If it has no such tools, add \`${location.origin}/mcp\` to its MCP servers, with your token.`,
  noRuns: "Ask your agent to run code in this session.",
  noFiles: "What code writes appears here, and so does what your agent sends.",
  noHandoffs: "When a chat grows long, tell your agent to hand it off. A colleague can take it over too.",
};

/** What to do next. The commands work on the machine where they are typed, and that is not a team's server. */
export const HINTS = isTeam ? TEAM : OWN;
