import type { CodeSession, Results } from "../api.ts";
import type { Live } from "../live.ts";

/** What each tab of a session is given. */
export interface TabProps {
  session: CodeSession;
  /** The sessions that the list has loaded. */
  sessions: CodeSession[];
  details: Live<Results["session_inspect"]>;
  /** The address after the tab's name. */
  route: string[];
}
