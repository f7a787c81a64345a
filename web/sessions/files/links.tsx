import type { JSX } from "preact";
import { call, downloadFields, type Failure } from "../../api.ts";
import { say, whyNotDone } from "../../parts/actions.tsx";
import { linkTo } from "../../route.ts";

export function fileLink(sessionId: string, path: string): string {
  return linkTo("sessions", sessionId, "files", path.split("/").slice(0, -1).join("/"), path);
}

export function DownloadFile({ sessionId, path }: { sessionId: string; path: string }): JSX.Element {
  const start = () => download(sessionId, path).catch((failure: Failure) => say(whyNotDone(failure)));
  return (
    <button type="button" aria-label={`Download ${path}`} onClick={start}>
      Download
    </button>
  );
}

/** The browser writes a form's answer to the disk as it comes. A refusal would replace the page, so a call looks first. */
async function download(session_id: string, path: string): Promise<void> {
  const { note } = await call("file_part", { session_id, path });
  if (note) say(note);
  const form = Object.assign(document.createElement("form"), { method: "post", action: "api/download" });
  for (const [name, value] of downloadFields(session_id, path))
    form.append(Object.assign(document.createElement("input"), { type: "hidden", name, value }));
  document.body.append(form);
  form.submit();
  form.remove();
}
