import { HOOK_NAME } from "../hooks/registration.ts";
import { isTable, type Table } from "./format.ts";

export const ENABLE_STEP = `In Gemini CLI's settings.json, set hooksConfig.enabled to true, and take "${HOOK_NAME}" out of hooksConfig.disabled.`;

/** The person can turn off all of Gemini CLI's hooks, or those of one name. */
export function whyTurnedOff({ hooksConfig }: Table): string | undefined {
  const { enabled, disabled } = isTable(hooksConfig) ? hooksConfig : ({} as Table);
  const isOff = enabled === false || (Array.isArray(disabled) && disabled.includes(HOOK_NAME));
  return isOff ? "hooks turned off" : undefined;
}
