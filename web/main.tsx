import "./style/theme.css";
import "./style/layout.css";
import "./style/parts.css";
import "./style/content.css";
import "./style/views.css";
import "./style/chats.css";
import "./style/files.css";
import "./style/notebook.css";
import "./style/team.css";
import "./style/sessions.css";
import "./style/handoffs.css";
import { render } from "preact";
import { isTeam } from "./api.ts";
import { App } from "./app.tsx";
import { arrive } from "./entry.ts";
import { onKey } from "./keys.ts";
import { BehindSignIn } from "./sign-in.tsx";

await arrive();
addEventListener("hashchange", arrive);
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
