import type { ComponentChildren, JSX } from "preact";
import { useContext, useEffect, useId, useLayoutEffect, useRef, useState } from "preact/hooks";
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
  /** Keeps the form open until the action has worked, so that a refusal loses nothing that was typed. */
  staysOpen?: boolean;
  /** Returns what to tell the person. */
  act(form: FormData): Promise<string>;
}

export function Action({ label, tone, question, children, staysOpen, act }: ActionProps): JSX.Element | null {
  const [isBusy, setBusy] = useState(false);
  // The form exists only while it is asked, so each asking starts from the defaults.
  const [asking, setAsking] = useState<{ refusal?: string }>();
  const dialog = useRef<HTMLDialogElement>(null);
  const titleId = useId();
  useLayoutEffect(() => void (asking && !dialog.current?.open && dialog.current?.showModal()), [asking]);
  if (useContext(SignedIn)?.read_only) return null;
  function close(): void {
    dialog.current?.close();
    setAsking(undefined);
  }
  async function perform(form?: HTMLFormElement): Promise<void> {
    if (isBusy) return;
    setBusy(true);
    if (!staysOpen) close();
    else setAsking({});
    try {
      say(await act(new FormData(form)));
      close();
    } catch (failure) {
      const refusal = whyNotDone(failure as Failure);
      if (dialog.current?.open) setAsking({ refusal });
      else say(refusal);
    }
    setBusy(false);
    refreshAll();
  }
  // A busy button is not `disabled`, which would drop the keyboard's place.
  const begin = () => isBusy || (question ? setAsking({}) : perform());
  return (
    <>
      <button type="button" class={tone} aria-busy={isBusy} onClick={begin}>
        {question ? `${label}…` : label}
      </button>
      {asking && (
        <dialog
          ref={dialog}
          aria-labelledby={titleId}
          onClose={({ currentTarget }) => currentTarget === dialog.current && close()}
        >
          <form
            onSubmit={(event) => {
              event.preventDefault();
              void perform(event.currentTarget);
            }}
          >
            <h2 id={titleId}>{question}</h2>
            {children}
            {asking.refusal && (
              <p class="notice bad" role="alert">
                <Message text={asking.refusal} />
              </p>
            )}
            <div class="buttons">
              <button type="button" onClick={close}>
                Not now
              </button>
              <button type="submit" aria-busy={isBusy} class={tone === "danger" ? "danger solid" : "primary"}>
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
