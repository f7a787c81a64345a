import { spawnSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { MAIN, median, printTable, ratioRow, withServer } from "./support.mjs";

const ROUNDS = 15;

console.log("Hooks\n");
await withServer(async ({ call, root, env }) => {
  function timeOf(args, event) {
    const began = performance.now();
    const { status } = spawnSync(process.execPath, args, { env, input: JSON.stringify(event) });
    if (status !== 0) throw new Error(`${args.join(" ")} exited with ${status}`);
    return performance.now() - began;
  }

  const transcript_path = join(root, "chat.jsonl");
  const content = [{ type: "text", text: "The totals agree. ".repeat(100) }];
  const message = { id: "msg_1", model: "claude-test", content, usage: { input_tokens: 160_000 } };
  writeFileSync(transcript_path, `${JSON.stringify({ type: "assistant", message })}\n`.repeat(5000));
  const chat = { session_id: randomUUID(), transcript_path, cwd: join(root, "project") };
  const context_window = { context_window_size: 200_000 };
  const ours = {
    hook_event_name: "PreToolUse",
    tool_name: "mcp__sessionwell__session_start",
    tool_use_id: "t",
  };
  const bash = {
    tool_name: "Bash",
    tool_input: { command: "API_TOKEN=$T npm test -- --run" },
    context_window,
  };

  timeOf([MAIN, "hook"], { ...chat, ...ours });
  await call("session_start", {}, { "claudecode/toolUseId": "t" });
  const { ai_session_id, action_id, task_count } = await call("get_ai_session_status");
  await call("session_handoff", { ai_session_id, action_id, task_count, handoff_prompt: "Next: add up." });

  const events = {
    "a new chat": { hook_event_name: "SessionStart", source: "startup" },
    "after compaction": { hook_event_name: "SessionStart", source: "compact" },
    "a prompt": { hook_event_name: "UserPromptSubmit" },
    "a tool call, 9 MB transcript": { hook_event_name: "PreToolUse", ...bash },
    "a call of ours": ours,
    "a permission request": { hook_event_name: "PermissionRequest", ...bash },
    "a notification": {
      hook_event_name: "Notification",
      notification_type: "elicitation_dialog",
      message: "Sign in",
    },
    "the end of a turn": { hook_event_name: "Stop", context_window },
    "the end of a chat": { hook_event_name: "SessionEnd" },
  };
  printTable(
    Object.entries(events).map(([what, event]) => {
      // In turns, so that both meet the same load.
      const pairs = Array.from({ length: ROUNDS }, () =>
        [
          [MAIN, "hook"],
          ["-e", "0"],
        ].map((args) => timeOf(args, { ...chat, ...event })),
      );
      const [hook, bare] = [0, 1].map((side) => median(pairs.map((pair) => pair[side])));
      return ratioRow(what, hook, "`node -e 0`", bare, 2);
    }),
  );
});
