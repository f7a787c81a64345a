import { asRefusal } from "../../core/errors.ts";

/** The outcome of one of `doctor`'s checks. */
export interface Finding {
  status: "ok" | "warn" | "fail" | "not checked";
  detail: string;
  remedy?: string | undefined;
}

export type Check = Finding & { name: string };

export const REPORT_IT = "Report it, with all of this output.";

export async function check(name: string, examine: () => Finding | Promise<Finding>): Promise<Check> {
  try {
    return { name, ...(await examine()) };
  } catch (error) {
    return failedCheck(name, error);
  }
}

export function failedCheck(name: string, error: unknown): Check {
  const { message, remedy, code } = asRefusal(error);
  return { name, status: "fail", detail: message, remedy: code === "internal" ? REPORT_IT : remedy };
}

export function notChecked(names: readonly string[], detail: string): Check[] {
  return names.map((name) => ({ name, status: "not checked", detail }));
}

export function hasFailed({ status }: Finding): boolean {
  return status === "fail";
}
