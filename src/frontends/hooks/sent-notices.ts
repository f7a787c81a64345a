import { checksum } from "../../core/text.ts";
import type { HookFiles } from "../../features/conversations/hook-files.ts";

export const COMPACTED = "compacted";

// Claude Code starts all of an event's hooks together, and ours has this long to finish.
const SAME_EVENT_MS = 5000;

/** Keeps a chat from being told a thing twice, also when both set-up and the plugin installed the hook. */
export class SentNotices {
  constructor(
    private readonly files: HookFiles,
    private readonly chat: string,
  ) {}

  /** If nothing can be recorded this says yes, since hearing a thing twice is better than never. */
  isFirstJustNow(topic: string, text: string): boolean {
    const key = `${topic} ${checksum(text)}`;
    const own = this.add(key);
    const isRecent = (line: string) => Math.abs(Date.now() - Number(line.split(" ")[2])) < SAME_EVENT_MS;
    const first = this.files.said(this.chat).find((line) => line.startsWith(`${key} `) && isRecent(line));
    return first === undefined || first === own;
  }

  /**
   * If nothing can be recorded this says no, since never hearing a thing is better than hearing it on every tool
   * call.
   */
  isFirstSinceCompaction(topic: string): boolean {
    const first = () => {
      const lines = this.files.said(this.chat);
      const start = lines.findLastIndex((line) => line.startsWith(COMPACTED)) + 1;
      return lines.slice(start).find((line) => line.split(" ")[0] === topic);
    };
    return first() === undefined && this.add(topic) === first();
  }

  isFirstEver(topic: string): boolean {
    const first = () => this.files.said(this.chat).find((line) => line.split(" ")[0] === topic);
    return first() === undefined && this.add(topic) === first();
  }

  hasEver(topicStart: string): boolean {
    return this.files.said(this.chat).some((line) => line.startsWith(topicStart));
  }

  private add(key: string): string {
    const line = `${key} ${Date.now()} ${process.pid}`;
    this.files.addSaid(this.chat, line);
    return line;
  }
}
