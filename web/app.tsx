import type { JSX } from "preact";
import { useEffect } from "preact/hooks";
import { call, isTeam } from "./api.ts";
import { Chats } from "./chats/chats.tsx";
import { Devices } from "./devices/devices.tsx";
import { Handoffs } from "./handoffs/handoffs.tsx";
import { refreshAll, SECOND, useLive } from "./live.ts";
import { Toasts } from "./parts/actions.tsx";
import { Empty, Prose } from "./parts/text.tsx";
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
  const [name, ...route] = useRoute();
  const view = VIEWS.find((known) => known.name === name) ?? VIEWS[0];
  const { data, failure } = useLive(
    () => call("well_list_claude_code_sessions", { agent: "all", activity: "waiting", page_size: 99 }),
    3 * SECOND,
  );
  const fleet = useLive(
    () => call("device_list"),
    (known) => (known ? Number.POSITIVE_INFINITY : 3 * SECOND),
  );
  const views = VIEWS.filter((one) => one.name !== "devices" || fleet.data?.clustered);
  const waiting = data?.sessions.length ?? 0;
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
      {failure?.kind === "offline" && (
        <p class="notice bad across" role="alert">
          <Prose text={`${failure.message} ${failure.remedy}`} />
        </p>
      )}
      {isLocked ? (
        <main>
          {!isTeam && <Empty title="You need a new link" text={`A link works once. ${failure.remedy}`} />}
        </main>
      ) : (
        <view.View route={route} />
      )}
      <Toasts />
    </>
  );
}
