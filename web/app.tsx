import type { ComponentChildren, JSX } from "preact";
import { useEffect, useErrorBoundary } from "preact/hooks";
import { call, isTeam } from "./api.ts";
import { Chats } from "./chats/chats.tsx";
import { useOutage } from "./connection.ts";
import { Devices } from "./devices/devices.tsx";
import { Handoffs } from "./handoffs/handoffs.tsx";
import { refreshAll, SECOND, useLive } from "./live.ts";
import { Toasts } from "./parts/actions.tsx";
import { Empty, Message } from "./parts/text.tsx";
import { linkTo, useRoute } from "./route.ts";
import { Sessions } from "./sessions/sessions.tsx";
import { AccountBar } from "./sign-in.tsx";

const VIEWS = [
  { name: "chats", title: "Needs you", View: Chats },
  { name: "sessions", title: "Code sessions", View: Sessions },
  { name: "handoffs", title: "Handoffs", View: Handoffs },
  { name: "devices", title: "Devices", View: Devices },
] as const;

export function App(): JSX.Element {
  const address = useRoute();
  const [name, ...route] = address ?? [];
  const view = address && VIEWS.find((known) => known.name === (name || "chats"));
  const { data, failure } = useLive(
    () => call("chat_list", { agent: "all", activity: "waiting", page_size: 1 }),
    3 * SECOND,
  );
  const outage = useOutage(failure);
  const fleet = useLive(
    () => call("device_list"),
    (known) => (known ? Number.POSITIVE_INFINITY : 3 * SECOND),
  );
  const views = VIEWS.filter((one) => one.name !== "devices" || fleet.data?.clustered);
  const waiting = data?.count ?? 0;
  useEffect(() => {
    document.title = `${waiting > 0 ? `(${waiting}) ` : ""}Sessionwell`;
  }, [waiting]);
  const isLocked = failure?.kind === "locked";
  useEffect(() => {
    // A refresh makes the sign-in find that the token is refused too, and take over.
    if (isLocked && isTeam) refreshAll();
  }, [isLocked]);
  return (
    <>
      <header class="top">
        <span class="brand">
          <img src="icon.svg" alt="" />
          <span>Sessionwell</span>
        </span>
        <nav class="tabs" aria-label="Views" hidden={isLocked}>
          {views.map((one) => (
            <a key={one.name} href={linkTo(one.name)} aria-current={one === view ? "page" : undefined}>
              {one.title}
              {one.name === "chats" && waiting > 0 && <span class="count">{waiting}</span>}
            </a>
          ))}
        </nav>
        <AccountBar />
      </header>
      {outage && (
        <p class="notice bad across" role="alert">
          <Message text={`${outage.message} ${outage.remedy}`} />
        </p>
      )}
      {isLocked ? (
        <main>
          {!isTeam && <Empty title="You need a new link" text={`A link works once. ${failure.remedy}`} />}
        </main>
      ) : view ? (
        <Guarded address={location.hash}>
          <view.View route={route} />
        </Guarded>
      ) : (
        <main>
          <Empty title="There is nothing at this address" text="Check the link, or choose a view above." />
        </main>
      )}
      <Toasts />
    </>
  );
}

/** A view that throws is taken down until the address changes, where it would throw again at every answer. */
function Guarded({ address, children }: { address: string; children: ComponentChildren }): ComponentChildren {
  const [fault, reset] = useErrorBoundary((error) => reportError(error));
  useEffect(() => void (fault && reset()), [address]);
  if (!fault) return children;
  return (
    <main>
      <Empty
        title="This could not be shown"
        text={`Reload the page, or choose a view above. The fault was: ${fault}`}
      />
    </main>
  );
}
