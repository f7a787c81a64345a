import { createContext, type JSX } from "preact";
import { useContext } from "preact/hooks";
import type { Account } from "./api.ts";

/** Who is signed in. The page of `sessionwell open` has nobody. */
export const SignedIn = createContext<Account | undefined>(undefined);

/** Where a row lies, for a person who has several workspaces. */
export function Workspace({ id }: { id: string }): JSX.Element | null {
  const workspaces = useContext(SignedIn)?.workspaces ?? [];
  const name = workspaces.find(({ workspace_id }) => workspace_id === id)?.workspace_name;
  return workspaces.length > 1 && name ? (
    <span class="workspace" title={`Workspace: ${name}`}>
      {name}
    </span>
  ) : null;
}
