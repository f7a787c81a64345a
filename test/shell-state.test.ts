import { describe, test } from "vitest";
import { DAY_MS } from "./support/clock.ts";
import { CARRIED, compare } from "./support/oracle.ts";
import { bashVersion } from "./support/programs.ts";
import { fork, snapshot } from "./support/snapshots.ts";
import { sharedWorld } from "./support/world.ts";

const shared = sharedWorld({}, { steersClocks: true });
const sh = (session, code, input) => session.run(code, { language: "bash", ...input });

// Bash 3.2 has neither kind of variable.
const [LINK, MAP] = bashVersion < 4 ? ["", "-a"] : ["-n", "-A"];
const SET_UP = String.raw`
mkdir -p a b; cd a; pushd ../b >/dev/null; umask 027; set -o pipefail -- '~' 'two words'; shopt -s extglob
text=$'a\n"b" \'c\' $d \\ \xff \001 \177 é\ndeclare -- fake="1"'; export SHOWN=1; declare -ir fixed=4; declare ${LINK} link=text
list=(x "y' z" [7]=']='); declare ${MAP} map=([k]=v ['1 + 1']=$'\n'); declare -a empty; unset LANG
here=$PWD; PATH=$HOME/bin:$PATH
greet() { case $1 in @(a|b)) cat <<END
hello $1
END
esac; }; _sorted() { cat <<END | sort
b
a
END
}; export -f greet; alias ll='echo "it'\''s"'; trap 'echo got' USR1
shopt -u extglob`;
const SHOW = `declare -p text SHOWN fixed link list map empty; echo "\${LANG-unset}" "$@" $# \${PWD##*/}; umask
bash -O extglob -c 'greet a'; _sorted; ll; trap -p USR1; echo $SHELLOPTS $BASHOPTS
[[ $here == "$PWD" && $PATH == "$HOME"/bin:* && $(dirs -l +1) == "\${PWD%b}a" ]] && echo moved`;

describe.concurrent("a shell's state", () => {
  test("is listed, and comes back in a fork without its jobs", async ({ expect }) => {
    const session = await shared.agent.start();
    expect(await sh(session, `${SET_UP}\nsleep 60 &`)).toMatchObject({ verdict: "OK" });
    const listed = async () => {
      const { variables } = await session.call("session_inspect");
      return variables.map(({ name, type, size }) => [name, type, size].join(" ").trim());
    };
    // On a loaded machine the worker takes so long to list them that it counts as busy.
    await expect
      .poll(listed, { timeout: 60_000 })
      .toEqual(expect.arrayContaining(["SHOWN string 1", "list array 3", "greet function", "ll alias"]));
    const saved = await snapshot(session);
    expect(saved.variables.join(" ")).toBe("PATH SHOWN empty fixed here link list map text greet ll");
    expect(saved.skipped_variables).toEqual([
      { name: "job %1: sleep 60 &", reason: expect.any(String), runs: [expect.any(String)] },
    ]);
    const before = await sh(session, SHOW);
    expect(before.stdout).toMatch(/hello a\na\nb\n.*moved/s);
    const copy = await fork(shared.agent, saved);
    expect(copy.started.skipped_variables).toEqual(saved.skipped_variables);
    expect((await sh(copy, SHOW)).stdout).toBe(before.stdout);
    expect((await sh(copy, "pwd")).stdout).toBe(`${copy.workdir}/b\n`);
  });

  test("comes back with its descriptors, limits, hashed commands, RANDOM, SECONDS and last status", async (context) => {
    const cells = [
      `RANDOM=7; : $RANDOM; seq 3 >lines; exec 3<lines 4>out 5>>log 6>&1; read -u 3 first; echo a >&4
       ulimit -Sn 500; hash -p /bin/echo say; enable -n pwd; kept=$(mktemp); echo b >$kept; sleep 0 & wait`,
      "echo $RANDOM; SECONDS=5000; [[ xy =~ x(y) ]]",
    ];
    const probe = `echo $RANDOM $((SECONDS / 1000)) \${BASH_REMATCH[1]}; read -u 3 next; echo $next >&4; echo c >&5
      cat out log $kept >&6; ulimit -Sn; say d; type -t pwd`;
    const result = await compare(shared, { language: "bash", cells, probe, by: ["crash", "fork"] });
    context.expect(result).toMatchObject({
      ...CARRIED,
      answers: [context.expect.stringMatching(/^\d+ 5 y\na\n2\nc\nb\n500\nd\nfile$/)],
    });
  });

  test("names what it cannot carry, with the runs that made it", async (context) => {
    const cells = [
      "exec 3< <(echo a)",
      "echo a >gone; exec 4<gone; rm gone",
      "(sleep 60 &)",
      "echo a >scratch.$$",
      "history -s ls",
    ];
    const { named } = await compare(shared, {
      language: "bash",
      cells,
      probe: "read -u 3",
      restores: "once",
    });
    context.expect(Object.fromEntries(named.map(({ name, cells }) => [name, cells]))).toMatchObject({
      "descriptor 3": [0],
      "descriptor 4": [1],
      "process sleep 60": [2],
      $$: [3],
      history: [4],
    });
  });

  test("is not disturbed by a save", async ({ expect }) => {
    const session = await shared.agent.start();
    const settings = "{ echo $! $-; trap -p; shopt; }";
    await sh(session, `set -a; sleep 60 & ${settings} >before; (exit 7)`);
    await snapshot(session);
    expect((await sh(session, `echo $?; ${settings} >after; diff before after`)).stdout).toBe("7\n");
  });

  test("keeps an ended job's status, and names a kept id of it", async ({ expect }) => {
    const session = await shared.agent.start();
    await sh(session, "(exit 3) & pid=$!");
    await expect
      .poll(async () => (await snapshot(session)).skipped_variables)
      .toMatchObject([{ name: "$!" }]);
    for (const one of [await fork(shared.agent, await snapshot(session)), session])
      expect((await sh(one, "wait $!; echo $?")).stdout).toBe("3\n");
  });

  test.for(["kill -9 $$", "kill $$; sleep 60"])("is recovered after %s", async (code, { expect }) => {
    const session = await shared.agent.start();
    await sh(session, "x=1");
    await snapshot(session);
    expect(await sh(session, `x=2; ${code}`)).toMatchObject({ verdict: "RTE" });
    const next = await sh(session, "echo $x");
    expect(next.stdout).toBe("1\n");
    expect(next.recovered.why).toMatch(/ended by SIG(KILL|TERM)/);
  });

  test("hibernates, but not while a subshell lives", async (context) => {
    const session = await shared.agent.start();
    async function state() {
      await shared.clocks.advance(session, 7 * DAY_MS);
      const { sessions } = await shared.agent.call("session_list");
      return sessions.find(({ session_id }) => session_id === session.id).state;
    }
    await sh(session, "x=1; mkfifo $TMPDIR/pipe; until [ -e go ]; do read -t 1 <>$TMPDIR/pipe; done &");
    context.expect(await state()).toBe("idle");
    await session.call("session_write_file", { path: "go", content: "" });
    await context.expect.poll(state, { timeout: 30_000 }).toBe("hibernated");
    context
      .expect(await sh(session, "echo $x"))
      .toMatchObject({ stdout: "1\n", recovered: { lost_runs: [], skipped_variables: [] } });
  });
});
