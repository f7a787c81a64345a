import type { ComponentChildren, JSX } from "preact";
import { useEffect, useRef } from "preact/hooks";
import { linkTo } from "../route.ts";

interface PanesProps {
  view: string;
  title: string;
  chosen: string | undefined;
  list: ComponentChildren;
  children: ComponentChildren;
}

/** A list beside its chosen item. A phone shows one at a time. */
export function Panes({ view, title, chosen, list, children }: PanesProps): JSX.Element {
  const detail = useRef<HTMLElement>(null);
  const opener = useRef<HTMLElement | null>(null);
  useEffect(() => {
    if (chosen) opener.current = document.querySelector(".list [aria-current=true]");
    // Focus also scrolls a phone's list back to where the person was.
    (chosen ? detail : opener).current?.focus();
    detail.current?.scrollTo(0, 0);
  }, [chosen]);
  return (
    <main class={chosen ? "panes chosen" : "panes"}>
      <h1 class="unseen">{title}</h1>
      <section class="list" aria-label="List">
        {list}
      </section>
      <section class="detail" aria-label="Details" tabIndex={-1} ref={detail}>
        {chosen && (
          <a class="back" href={linkTo(view)}>
            ← {title}
          </a>
        )}
        {children}
      </section>
    </main>
  );
}

export function Heading({
  title,
  children,
  actions,
}: {
  title: string;
  children?: ComponentChildren;
  actions?: ComponentChildren;
}): JSX.Element {
  return (
    <header class="heading">
      <div>
        <h2>{title}</h2>
        <p class="meta">{children}</p>
      </div>
      <div class="buttons">{actions}</div>
    </header>
  );
}
