/**
 * Rewords Sessionwell's advice for the person at the page. Advice is written for a model, often by a supervisor that
 * stores it before anyone asks, so it is reworded on the way out.
 */
import type { Result } from "../core/tool.ts";
import { forOperator } from "../team/limits/refusals.ts";

const TOOL = String.raw`(?:session_(?:start|list|inspect|stop|history|files|read_file|write_file|changes|export|snapshot|rules|handoff|resume)|execute_code|run_(?:inspect|cancel)|install_package|well_\w+|get_ai_session_status)`;
const ARGUMENT =
  "(?:page_size|next_cursor|idempotency_key|awaiting_user|undo_snapshot_id|as_image|full=true)";
// A name that is quoted, or is part of a path, is the user's own.
const FOR_A_MODEL = new RegExp(
  String.raw`(?<![\w/."'-])(?:${TOOL}|${ARGUMENT})(?![\w/"'-]|\.\w)|^(?:Pass (?!--)|Tell the user|Ask the user)`,
);

const PHRASES: [RegExp, string | ((...found: string[]) => string)][] = [
  [/Wait for its run with run_inspect or end it with run_cancel/g, "Wait for its run to end, or cancel it"],
  [/Call (?:session_start, then )?install_package \{.*\}\./g, "Ask your agent to install it."],
  [/For a package, use install_package\./g, "For a package, ask your agent to install it."],
  [
    /Pass a larger timeout, (up to \d+ s), or background=true/g,
    "Ask your agent to run it with more time, $1",
  ],
  [/Pass a larger max_(?:cpu|memory_mb), or none/g, "Run it again without that limit"],
  [/(?:execute_code with|pass) restart=true/g, "a restart by your agent"],
  [/or a restart by your agent to give up/g, "or have your agent restart it, which gives up"],
  [/Call well_update_claude_code_session with watch_state "stopped" first/g, "Stop watching it first"],
  [/Send the file with session_write_file/g, "Have your agent send the file"],
  [/Use the tools that only read, or ask/g, "Ask"],
  [/, or start a session in a language that session_list names/g, ", or use another language"],
  [/session_files lists its files, and the/g, "The"],
  [/Use the packages that session_inspect lists/g, "Use the packages that the session has"],
  [/, from session_start,/g, ","],
  [/They can open the project's folder in their/g, "Open the project's folder in your"],
  [/Ask the person for what you need from it/g, "Copy what is needed from it into the session"],
  [/Ask the person for another/g, "Install another"],
  [/Call again/g, "Try again"],
  [/ \((?:session_snapshot and|a roll-back's undo_snapshot_id)[^)]*\)/g, ""],
  [/\b(?:with|in) execute_code\b(?! with)/g, "in a cell"],
  [
    /(?:the diff from|and) session_changes\b/g,
    (found) => found.replace("session_changes", "the Changes tab"),
  ],
  [/this call of \w+/g, "this"],
  [/^\w+_\w+(?= did not finish in time)/g, "That"],
  [new RegExp(String.raw` (?:with|from) ${TOOL}(?=[,.] | or |\.?$)`, "g"), ""],
  [/Ask the person where the file is, and to run/g, "Find the file, and run"],
  [/Ask the person to (\w)/g, (_, letter = "") => letter.toUpperCase()],
  [/ask the person to /g, ""],
  [/, or to (?=run|set)/g, ", or "],
  [/\b([Tt])he person's/g, (_, t) => (t === "T" ? "Your" : "your")],
  [
    /\b([Tt])he person (can|applies|runs)\b/g,
    (_, t, verb = "") => `${t === "T" ? "You" : "you"} ${verb.replace(/ies$/, "y").replace(/s$/, "")}`,
  ],
  [/in their own checkout/g, "in your own checkout"],
  [/, outside the chat,/g, ""],
  [/(?<=(?:[Rr]un|with|there): )sessionwell [^\n`]+$/gm, (command) => `\`${command}\``],
];

function reworded(text: string): string {
  return PHRASES.reduce((words, [phrase, put]) => words.replace(phrase, put as string), text);
}

/** What still tells of a tool or an argument is of no use to a person, and is left out. */
export function adviceForAPerson(advice: string): string {
  const sentences = reworded(advice).split(/(?<=\.\s)(?=\S)/);
  return sentences
    .map((sentence) => {
      const found = FOR_A_MODEL.exec(sentence);
      if (!found) return sentence;
      // The fact before a colon or a semicolon stands by itself.
      const fact = /^(.+)[:;] /s.exec(sentence.slice(0, found.index))?.[1];
      return fact ? `${fact}. ` : "";
    })
    .join("")
    .trim();
}

const ADVICE = ["remedy", "note", "not_checked", "not_observed"];
// Any other field may hold what code or a person wrote, under any name.
const HOLDS_ADVICE = ["blocked", "run", "runs", "cells", "sessions"];
// A cell's stderr has lines of our own among what its code printed.
const OUTPUTS = ["outputs", "ending"];
const OWN_LINE = /(?<=^\[sessionwell\] ).+/gm;

export function resultForAPerson(result: Result, isTeam: boolean): Result {
  const advise = (text: unknown) =>
    typeof text === "string" ? adviceForAPerson(isTeam ? forOperator(text) : text) : text;
  const within = (part: unknown) =>
    part && typeof part === "object" ? resultForAPerson(part as Result, isTeam) : part;
  const worded = { ...result };
  for (const name of OUTPUTS) {
    const outputs = result[name];
    if (!Array.isArray(outputs)) continue;
    worded[name] = outputs.map((output) =>
      output?.stream === "stderr" ? { ...output, text: output.text.replace(OWN_LINE, advise) } : output,
    );
  }
  for (const [name, value] of Object.entries(result)) {
    const change = ADVICE.includes(name) ? advise : HOLDS_ADVICE.includes(name) && within;
    if (change) worded[name] = Array.isArray(value) ? value.map(change) : change(value);
  }
  if (typeof result.error === "string" && "remedy" in result) worded.error = reworded(result.error);
  return worded;
}
