import { asRefusal } from "../../core/errors.ts";
import { sentences } from "../../core/text.ts";
import { PROMISES, type Started } from "../../device/device.ts";
import { BrokenPromises } from "../../infra/home/broken-promises.ts";

export type Report = Pick<Started, "unenforced" | "note">;

/** Adds what `doctor` has seen fail to what the back end admits. */
export function withBrokenPromises<T extends Report>(report: T, home: string, sandbox: string): T {
  try {
    const broken = new BrokenPromises(home, sandbox).list();
    if (broken.length === 0) return report;
    const missed = [...report.unenforced, ...broken];
    const note = `\`sessionwell doctor\` found that the sandbox does not enforce these here: ${broken.join(", ")}.`;
    return {
      ...report,
      unenforced: PROMISES.filter((promise) => missed.includes(promise)),
      note: sentences(report.note, note),
    };
  } catch (error) {
    const { message, remedy } = asRefusal(error);
    return { ...report, note: sentences(report.note, "unenforced may be incomplete.", message, remedy) };
  }
}
