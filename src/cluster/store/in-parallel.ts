const TRANSFERS_AT_ONCE = 16;

/** After a failure nothing more starts, and what has started is waited for. */
export async function inParallel<T>(items: T[], work: (item: T) => Promise<void>): Promise<void> {
  const waiting = items.toReversed();
  const failures: unknown[] = [];
  async function take(): Promise<void> {
    while (waiting.length > 0 && failures.length === 0)
      await work(waiting.pop() as T).catch((error: unknown) => failures.push(error));
  }
  await Promise.all(Array.from({ length: TRANSFERS_AT_ONCE }, take));
  if (failures.length > 0) throw failures[0];
}
