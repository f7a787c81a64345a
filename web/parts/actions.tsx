import type { ComponentChildren, JSX } from "preact";
import { useContext, useEffect, useId, useRef, useState } from "preact/hooks";
import { SignedIn } from "../account.tsx";
import type { Failure } from "../api.ts";
import { refreshAll, SECOND } from "../live.ts";
import { Message } from "./text.tsx";

const SAID = "sessionwell-said";
const SHOWN_MS = 6 * SECOND;
// A longer message is more than a word of confirmation, and stays until it is dismissed.
const GLANCED_AT = 80;

export function say(text: string): void {
  dispatchEvent(new CustomEvent(SAID, { detail: text }));
}

/** Unlike the notice of an outage, these words stay true once the server is back. */
export function whyNotDone({ kind, message, remedy = "" }: Failure): string {
  return kind === "offline"
    ? "No answer came. Check whether that was done before you try again."
    : `${message} ${remedy}`;
}

export function Toasts(): JSX.Element {
  const [said, setSaid] = useState({ text: "" });
  useEffect(() => addEventListener(SAID, (event) => setSaid({ text: (event as CustomEvent).detail })), []);
  useEffect(() => {
    if (!said.text || said.text.length > GLANCED_AT) return;
    const timer = setTimeout(() => setSaid({ text: "" }), SHOWN_MS);
    return () => clearTimeout(timer);
  }, [said]);
  return (
    <div class="toasts" role="status">
      {said.text && (
        <p>
          <span>
            <Message text={said.text} />
          </span>
          <button type="button" aria-label="Dismiss" onClick={() => setSaid({ text: "" })}>
            ×
          </button>
        </p>
      )}
    </div>
  );
}

interface ActionProps {
  label: string;
  tone?: "primary" | "danger";
  /** A question to ask first, with `children` as its form. */
  question?: string;
  children?: ComponentChildren;
  /** Returns what to tell the person. */
  act(form: FormData): Promise<string>;
}

export function Action({ label, tone, question, children, act }: ActionProps): JSX.Element | null {
  const [isBusy, setBusy] = useState(false);
  const dialog = useRef<HTMLDialogElement>(null);
  const titleId = useId();
  if (useContext(SignedIn)?.read_only) return null;
  async function perform(form?: HTMLFormElement): Promise<void> {
    setBusy(true);
    say(await act(new FormData(form)).catch(whyNotDone));
    form?.reset();
    setBusy(false);
    refreshAll();
  }
  // A busy button is not `disabled`, which would drop the keyboard's place.
  const begin = () => isBusy || (question ? dialog.current?.showModal() : perform());
  return (
    <>
      <button type="button" class={tone} aria-busy={isBusy} onClick={begin}>
        {question ? `${label}…` : label}
      </button>
      {question && (
        <dialog ref={dialog} aria-labelledby={titleId}>
          <form method="dialog" onSubmit={(event) => perform(event.currentTarget)}>
            <h2 id={titleId}>{question}</h2>
            {children}
            <div class="buttons">
              <button type="button" onClick={() => dialog.current?.close()}>
                Not now
              </button>
              <button type="submit" class={tone === "danger" ? "danger solid" : "primary"}>
                {label}
              </button>
            </div>
          </form>
        </dialog>
      )}
    </>
  );
}

export function Copyable({ text, what }: { text: string; what: string }): JSX.Element {
  // A page that is not served over https has no clipboard.
  const write = async () => navigator.clipboard.writeText(text);
  const copy = () =>
    write().then(
      () => say(`Copied the ${what}.`),
      () => say("The browser refused. Select the text and copy it."),
    );
  return (
    <div class="copyable">
      <code>{text}</code>
      <button type="button" aria-label={`Copy the ${what}`} onClick={copy}>
        Copy
      </button>
    </div>
  );
}

export function More({ label = "Show more", onClick }: { label?: string; onClick(): void }): JSX.Element {
  return (
    <button type="button" class="more" onClick={onClick}>
      {label}
    </button>
  );
}
