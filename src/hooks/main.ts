/** `sessionwell hook`. Claude Code waits for it, so it is a bundle of its own, and it never fails. */
import { loadSettings } from "../core/settings.ts";
import { MB } from "../core/text.ts";
import { parseLoose } from "../watch/transcripts/loose.ts";
import { handle } from "./events.ts";

const LARGEST_INPUT = 16 * MB;
const INPUT_WAIT_MS = 2000;

const leave = () => process.exit(0);
process.on("uncaughtException", leave);
setTimeout(leave, INPUT_WAIT_MS).unref();

const chunks: Buffer[] = [];
let bytes = 0;
// What is too large is still read, so that the writer meets no closed pipe.
process.stdin.on("data", (chunk: Buffer) => {
  bytes += chunk.length;
  if (bytes <= LARGEST_INPUT) chunks.push(chunk);
});
process.stdin.on("end", () => {
  const event = bytes <= LARGEST_INPUT && parseLoose(Buffer.concat(chunks).toString());
  if (!event) return;
  const settings = loadSettings(
    { home: flag("--home"), notify: flag("--notify") },
    process.env,
    startFolder(),
  );
  const additionalContext = handle(event, settings);
  if (!additionalContext) return;
  const hookSpecificOutput = { hookEventName: event.hook_event_name, additionalContext };
  process.stdout.write(JSON.stringify({ hookSpecificOutput }));
});

function flag(name: string): string | undefined {
  const words = process.argv
    .slice(2)
    .flatMap((word) => (word.startsWith(`${name}=`) ? [name, word.slice(name.length + 1)] : word));
  return words.includes(name) ? words[words.indexOf(name) + 1] : undefined;
}

/** An agent can delete the folder that it works in. */
function startFolder(): string {
  try {
    return process.cwd();
  } catch {
    return "/";
  }
}
