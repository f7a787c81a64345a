import type { JSX } from "preact";
import { Empty } from "../../parts/text.tsx";
import type { TabProps } from "../tab.ts";

export function Changes({ session }: TabProps): JSX.Element {
  return <Empty title="Changes" text={`Run \`sessionwell diff ${session.session_id}\` to see them.`} />;
}
