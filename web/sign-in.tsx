import type { ComponentChildren, JSX } from "preact";
import { useContext, useEffect, useRef, useState } from "preact/hooks";
import { SignedIn } from "./account.tsx";
import { type Failure, signIn, signOut, whoIsSignedIn } from "./api.ts";
import { RETRY_MS, refreshAll, SECOND, useLive } from "./live.ts";
import { Message } from "./parts/text.tsx";

const WAITING = "Sessionwell is not answering. This page keeps trying, and signs you in when it is back.";

/** Shows its children only while the server takes the token, so that what they loaded goes with it. */
export function BehindSignIn({ children }: { children: ComponentChildren }): JSX.Element | null {
  const { data: account, failure } = useLive(whoIsSignedIn, 10 * SECOND);
  const isLocked = failure?.kind === "locked";
  if (account && !isLocked) {
    return (
      <SignedIn.Provider key={account.name} value={account}>
        {children}
      </SignedIn.Provider>
    );
  }
  return account === undefined && !failure ? null : <SignIn earlier={failure} />;
}

function SignIn({ earlier }: { earlier: Failure | undefined }): JSX.Element {
  const [refused, setRefused] = useState<Failure>();
  const field = useRef<HTMLInputElement>(null);
  useEffect(() => {
    document.title = "Sign in · Sessionwell";
    field.current?.focus();
  }, []);
  function attempt(): void {
    signIn(field.current?.value ?? "").then(refreshAll, setRefused);
  }
  useEffect(() => {
    if (refused?.kind !== "offline") return;
    const timer = setTimeout(attempt, RETRY_MS);
    return () => clearTimeout(timer);
  }, [refused]);
  function submit(event: Event): void {
    event.preventDefault();
    attempt();
  }
  const failure = refused ?? earlier;
  return (
    <main>
      <form class="card sign-in" onSubmit={submit}>
        <h1 class="brand">
          <img src="icon.svg" alt="" /> Sign in to Sessionwell
        </h1>
        {failure && (
          <p class="notice bad" role="alert">
            <Message text={failure.kind === "offline" ? WAITING : `${failure.message} ${failure.remedy}`} />
          </p>
        )}
        <label>
          Your token
          <input
            ref={field}
            type="password"
            autocomplete="current-password"
            required
            onInput={() => setRefused(undefined)}
          />
        </label>
        <button type="submit" class="primary">
          Sign in
        </button>
        <p class="quiet">
          Paste the token that your MCP client uses, or ask the server's operator for one. This browser keeps
          it until you sign out.
        </p>
      </form>
    </main>
  );
}

export function AccountBar(): JSX.Element | null {
  const account = useContext(SignedIn);
  if (!account) return null;
  function leave(): void {
    signOut();
    history.replaceState(null, "", location.pathname);
    refreshAll();
  }
  return (
    <div class="account">
      <span class="quiet who">{account.name}</span>
      {account.read_only && <span class="badge">read-only</span>}
      <button type="button" onClick={leave}>
        Sign out
      </button>
    </div>
  );
}
