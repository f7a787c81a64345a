import type { JSX } from "preact";
import { useState } from "preact/hooks";
import type { CodeSession } from "../../api.ts";
import { sessionName } from "../../format.ts";
import { SECOND, useLive } from "../../live.ts";
import { Badge, Empty, Loaded, Warning } from "../../parts/text.tsx";
import { ChangedFile, FewAtATime, Lines } from "./diff.tsx";
import { type Line, type Review, readReview } from "./sections.ts";

/** What each of two sessions did to the project, file by file. */
export function Comparison({ pair }: { pair: CodeSession[] }): JSX.Element {
  const [pages, setPages] = useState(1);
  const live = useLive(
    () => Promise.all(pair.map(({ session_id }) => readReview(session_id, pages))),
    pair.some(({ state }) => state === "hibernated") ? Number.POSITIVE_INFINITY : 5 * SECOND,
    [pages, ...pair.map(({ last_used_at }) => last_used_at)],
  );
  const names = pair.map(sessionName);
  return (
    <Loaded live={live}>
      {(reviews) => {
        const named = reviews.flatMap(({ sections, left_out }) => [
          ...sections.keys(),
          ...left_out.map(({ path }) => path),
        ]);
        const paths = [...new Set(named)].sort();
        const isCut = reviews.some(({ next_cursor }) => next_cursor);
        const warnings = reviews.map(({ note }, index) => (
          <Warning key={index} text={note && `${names[index]}: ${note}`} />
        ));
        if (paths.length === 0)
          return (
            <>
              {warnings}
              <Empty title="No changes" text="Neither has a change to apply." />
            </>
          );
        return (
          <>
            {warnings}
            <FewAtATime files={paths} readOn={isCut ? () => setPages(pages + 1) : undefined}>
              {(path) => {
                const sides = reviews.map((review) => sideOf(review, path));
                return (
                  <ChangedFile key={path} path={path} facts={<Badge word={verdictOn(sides, names)} />}>
                    <div class="sides">
                      {sides.map(({ lines, remark }, index) => (
                        <section key={index} aria-label={`${path} in ${names[index]}`}>
                          <h4>{names[index]}</h4>
                          {lines && <Lines lines={lines} />}
                          {remark && <p class="meta">{remark}</p>}
                        </section>
                      ))}
                    </div>
                  </ChangedFile>
                );
              }}
            </FewAtATime>
          </>
        );
      }}
    </Loaded>
  );
}

interface Side {
  lines?: Line[] | undefined;
  remark?: string;
  isKnown: boolean;
}

function sideOf({ sections, changes, change_count, left_out, next_cursor }: Review, path: string): Side {
  const lines = sections.get(path);
  const reason = left_out.find((one) => one.path === path)?.reason;
  if (reason) return { remark: `Left out: ${reason}.`, isKnown: false };
  const isPending = lines
    ? [...sections.keys()].at(-1) === path
    : changes.length < change_count || changes.some((one) => one.path === path);
  if (next_cursor && isPending)
    return { lines, remark: "More of the diff has to be loaded.", isKnown: false };
  return lines ? { lines, isKnown: true } : { remark: "No change to apply.", isKnown: true };
}

function verdictOn(sides: Side[], names: string[]): string {
  if (!sides.every(({ isKnown }) => isKnown)) return "not compared";
  const [one, other] = sides.map(({ lines }) => lines?.map(({ text }) => text).join("\n"));
  if (one === undefined || other === undefined) return `only in ${names[one === undefined ? 1 : 0]}`;
  if (one !== other) return "different";
  // Equal sizes and equal masks do not make equal bytes.
  return /^Binary files |\[masked /m.test(one) ? "changed in both" : "the same";
}
