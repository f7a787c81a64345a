import "./style/theme.css";
import "./style/layout.css";
import "./style/parts.css";
import "./style/views.css";
import { render } from "preact";
import { enter } from "./api.ts";
import { App } from "./app.tsx";
import { onKey } from "./keys.ts";
import { refreshAll } from "./live.ts";

async function redeemLink(): Promise<void> {
  const code = /^#enter=(.+)/.exec(location.hash)?.[1];
  if (!code) return;
  history.replaceState(null, "", location.pathname);
  // Where it fails, the first call says what to do.
  await enter(code).catch(() => {});
  refreshAll();
}

await redeemLink();
addEventListener("hashchange", redeemLink);
addEventListener("keydown", onKey);
render(<App />, document.body);
