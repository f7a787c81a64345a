import "./style/theme.css";
import "./style/layout.css";
import "./style/parts.css";
import "./style/content.css";
import "./style/views.css";
import "./style/team.css";
import { render } from "preact";
import { enter, isTeam } from "./api.ts";
import { App } from "./app.tsx";
import { onKey } from "./keys.ts";
import { refreshAll } from "./live.ts";
import { BehindSignIn } from "./sign-in.tsx";

async function redeemLink(): Promise<void> {
  const code = /^#enter=(.+)/.exec(location.hash)?.[1];
  if (!code) return;
  history.replaceState(null, "", location.pathname);
  // If the link is refused, the first call says what to do.
  await enter(code).catch(() => {});
  refreshAll();
}

await redeemLink();
addEventListener("hashchange", redeemLink);
addEventListener("keydown", onKey);
render(
  isTeam ? (
    <BehindSignIn>
      <App />
    </BehindSignIn>
  ) : (
    <App />
  ),
  document.body,
);
