import { ANYTHING } from "./run.ts";

const FIGURES = /^figures(\/|$)/;

/** The files that the runs picked so far may have read. */
export class NeededFiles {
  private readonly paths = new Set<string>();
  private readonly folders = new Set<string>();
  private needsFigures = false;

  add(paths: string[], code: string): void {
    for (const path of paths) {
      // Every chart is saved as a figure, and code that reads one back has to name the folder or the type.
      if (path === ANYTHING && /figures|png/.test(code)) this.needsFigures = true;
      this.paths.add(path);
      for (let end = path.indexOf("/"); end >= 0; end = path.indexOf("/", end + 1))
        this.folders.add(path.slice(0, end));
    }
  }

  includes(written: string): boolean {
    if (written === ANYTHING) return this.paths.size > 0;
    if (this.paths.has(ANYTHING) && (this.needsFigures || !FIGURES.test(written))) return true;
    if (this.paths.has(written) || this.folders.has(written)) return true;
    // A folder has its files, and `shop.db` has `shop.db-wal`.
    for (const { index } of written.matchAll(/[/.-]/g))
      if (this.paths.has(written.slice(0, index))) return true;
    return false;
  }
}
