import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { type CodeSession, call, type Failure } from "../../api.ts";
import { SECOND } from "../../live.ts";
import { say, whyNotDone } from "../../parts/actions.tsx";

// A Python script can run every other language.
const SCRIPTS: Record<string, string> = { node: "js", typescript: "ts", bash: "sh" };

export function Downloads({
  session: { session_id, name, language },
}: {
  session: CodeSession;
}): JSX.Element {
  const [busy, setBusy] = useState<string>();
  async function download(extension: string): Promise<void> {
    if (busy) return;
    setBusy(extension);
    try {
      const { text, note } = await call("notebook_download", { session_id, extension });
      // With its own type, an opened HTML file would share this page's origin.
      const href = URL.createObjectURL(new Blob([text], { type: "application/octet-stream" }));
      Object.assign(document.createElement("a"), {
        href,
        download: `${name ?? session_id}.${extension}`,
      }).click();
      setTimeout(() => URL.revokeObjectURL(href), 60 * SECOND);
      if (note) say(note);
    } catch (failure) {
      say(whyNotDone(failure as Failure));
    }
    setBusy(undefined);
  }
  const formats = { notebook: "ipynb", script: SCRIPTS[language] ?? "py", HTML: "html" };
  return (
    <div class="buttons">
      <span class="meta">Download</span>
      {Object.entries(formats).map(([label, extension]) => (
        <button
          key={label}
          type="button"
          aria-label={`Download as ${label}`}
          aria-busy={busy === extension}
          onClick={() => download(extension)}
        >
          {label}
        </button>
      ))}
    </div>
  );
}
