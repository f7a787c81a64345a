import type { ComponentChildren, JSX } from "preact";

/** Items that follow one another, each with the lines that branch off it. */
export type Line<T> = { item: T; branches: Line<T>[] }[];

interface Kinship<T> {
  idOf(item: T): string;
  parentOf(item: T): string | null;
  /** Whether a child may carry its parent's line on. The latest that may does so, and the others branch. */
  carriesOn(child: T, parent: T): boolean;
}

/** One line for each item that has no parent among them. */
export function linesOf<T>(oldestFirst: T[], { idOf, parentOf, carriesOn }: Kinship<T>): Line<T>[] {
  const ids = new Set<string | null>(oldestFirst.map(idOf));
  const children = Map.groupBy(oldestFirst, (item) => (ids.has(parentOf(item)) ? parentOf(item) : null));
  function lineFrom(first: T): Line<T> {
    const line: Line<T> = [];
    for (let next: T | undefined = first; next !== undefined; ) {
      const item: T = next;
      const own = children.get(idOf(item)) ?? [];
      next = own.findLast((child) => carriesOn(child, item));
      line.push({ item, branches: own.filter((child) => child !== next).map(lineFrom) });
    }
    return line;
  }
  return (children.get(null) ?? []).map(lineFrom);
}

export function itemsOf<T>(line: Line<T>): T[] {
  return line.flatMap(({ item, branches }) => [item, ...branches.flatMap(itemsOf)]);
}

interface TreeProps<T> {
  line: Line<T>;
  idOf(item: T): string;
  /** `parent` is the item that the line branches off. */
  heading(first: T, parent: T | undefined): ComponentChildren;
  children(item: T, line: Line<T>): ComponentChildren;
  parent?: T;
}

export function Tree<T>(props: TreeProps<T>): JSX.Element {
  const { line, idOf, heading, children, parent } = props;
  return (
    <div class="branch">
      {line[0] && heading(line[0].item, parent)}
      <ol class="chain">
        {line.map(({ item, branches }) => (
          <li key={idOf(item)}>
            {children(item, line)}
            {branches.map((branch) => (
              <Tree {...props} key={branch[0] && idOf(branch[0].item)} line={branch} parent={item} />
            ))}
          </li>
        ))}
      </ol>
    </div>
  );
}
