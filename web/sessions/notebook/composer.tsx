import type { JSX, TargetedKeyboardEvent } from "preact";
import { useContext, useState } from "preact/hooks";
import { SignedIn } from "../../account.tsx";
import { type CodeSession, call, type Failure } from "../../api.ts";
import { refreshAll } from "../../live.ts";
import { whyNotDone } from "../../parts/actions.tsx";
import { Message } from "../../parts/text.tsx";

const LANGUAGES = ["python3", "node", "typescript", "bash"];
/** A cell that is being written outlasts a look at another tab. */
const drafts = new Map<string, string>();

export function Composer({
  session: { session_id, language },
}: {
  session: CodeSession;
}): JSX.Element | null {
  const [code, setCode] = useState(drafts.get(session_id) ?? "");
  const [isBusy, setBusy] = useState(false);
  const [said, setSaid] = useState("");
  if (useContext(SignedIn)?.read_only) return null;
  function write(text: string): void {
    drafts.set(session_id, text);
    setCode(text);
  }
  async function run(event: SubmitEvent): Promise<void> {
    event.preventDefault();
    if (isBusy || !code.trim()) return;
    const chosen = new FormData(event.currentTarget as HTMLFormElement).get("language");
    setBusy(true);
    try {
      const { recovered } = await call("run_cell", { session_id, code, language: chosen });
      if (drafts.get(session_id) === code) write("");
      const lost = recovered?.skipped_variables.map(({ name }) => name).join(", ");
      setSaid(
        lost || recovered?.lost_run_count ? `${recovered?.why}${lost && ` These are lost: ${lost}.`}` : "",
      );
    } catch (failure) {
      setSaid(whyNotDone(failure as Failure));
    }
    setBusy(false);
    refreshAll();
  }
  function onKey(event: TargetedKeyboardEvent<HTMLTextAreaElement>): void {
    // The page's own keys, such as `/`, are letters here.
    event.stopPropagation();
    if (event.key !== "Enter" || !(event.shiftKey || event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    event.currentTarget.form?.requestSubmit();
  }
  return (
    <form class="card composer" onSubmit={run}>
      <textarea
        aria-label="Code to run"
        placeholder="Run a cell of your own"
        rows={Math.min(20, Math.max(3, code.split("\n").length))}
        spellcheck={false}
        autocapitalize="off"
        value={code}
        onInput={(event) => write(event.currentTarget.value)}
        onKeyDown={onKey}
      />
      <div class="buttons">
        <select name="language" aria-label="Language">
          {[...new Set([language, ...LANGUAGES])].map((name) => (
            <option key={name}>{name}</option>
          ))}
        </select>
        <button type="submit" class="primary" aria-busy={isBusy}>
          Run
        </button>
        <span class="meta">Shift+Enter runs it. The agent is told.</span>
      </div>
      {said && (
        <p class="notice warn" role="alert">
          <Message text={said} />
        </p>
      )}
    </form>
  );
}
