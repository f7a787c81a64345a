import type { JSX } from "preact";
import { Loaded } from "../../parts/text.tsx";
import type { TabProps } from "../tab.ts";
import { Runs } from "./runs.tsx";

export function Notebook({ details }: TabProps): JSX.Element {
  return <Loaded live={details}>{({ runs }) => <Runs runs={runs} />}</Loaded>;
}
