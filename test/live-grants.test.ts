import { existsSync, mkdirSync, readFileSync, renameSync, rmSync, symlinkSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { expect, test } from "vitest";
import { allow } from "./support/grants.ts";
import { asOrdinaryUser } from "./support/ordinary-user.ts";
import { needs, SHARING_SANDBOX } from "./support/programs.ts";
import { listening } from "./support/services.ts";
import { newWorld } from "./support/world.ts";

test.for(["root or you", "an ordinary user"])(
  "under bubblewrap, as %s, new grants leave the processes running and secrets closed",
  async (user, context) => {
    needs(context, "bubblewrap", ...(user === "an ordinary user" ? ["root"] : []));
    const port = await listening(createServer((socket) => socket.end("served")));
    const world = newWorld();
    const { root, project, userHome } = world;
    const file = world.write("disk/file", "one ");
    world.write("user/data/a", "a ");
    world.write("user/private", "private");
    // So many are hidden from outside, and not by bubblewrap's arguments.
    for (let n = 0; n < 120; n++) world.write(`project/out/${n}.env`, "secret");
    if (user === "an ordinary user") asOrdinaryUser(world);
    const session = await world.session();
    const shell = async (code) => {
      const run = await session.run(code, { language: "bash" });
      expect(run).not.toHaveProperty("recovered");
      return run.stdout;
    };
    await session.value("import os; letters = (letter for letter in 'ab')");
    await session.run("1", { language: "node" });
    await shell(`sleep 600 & cd ${project}/out`);

    await allow(world, "read", file);
    await allow(world, "read", "~/data");
    await allow(world, "write", `${project}/out`);
    await allow(world, "net", `localhost:${port}`);
    await allow(world, "gpu");
    await world.cli(["allow", "env", "TOKEN", "--save", "--yes"], { input: "made-up 'value'\n" });
    const uses = `cat ${file} ~/data/a 7.env; echo -n "$TOKEN "; echo > new; cat < /dev/tcp/localhost/${port}`;
    expect(await shell(`${uses}; echo > ${file} && echo written`)).toBe("one a [masked TOKEN] served");
    expect(existsSync(join(project, "out/new"))).toBe(true);
    expect(await session.value("len(os.environ['TOKEN'])")).toBe("15");
    expect((await session.run("process.env.TOKEN.length", { language: "node" })).result).toBe("15");

    renameSync(world.write("disk/new", "two "), file);
    expect(await shell(`cat ${file}`)).toBe("two ");
    await allow(world, "read", root);
    await allow(world, "read", `${project}/out/9.env`);
    const closed = `${project}/out/7.env ${userHome}/private ${world.home}/sessionwell.db`;
    expect(await shell(`cat ${closed} ~/data/a 9.env; ls ${root}/disk; touch again && echo kept`)).toBe(
      "a secretfile\nkept\n",
    );
    const undoing = `umount 7.env; unshare -Urm sh -c 'umount -l 7.env; mount -o remount,bind,rw ${root}; cat 7.env; echo > ${file}'`;
    expect(await shell(`${undoing}; grep CapEff /proc/self/status; kill -0 $! && echo alive`)).toMatch(
      /^CapEff:\s0+\nalive\n$/,
    );
    expect(readFileSync(file, "utf8")).toBe("two ");
    expect(await session.value("next(letters)")).toBe("'a'");

    // No worker has saved the value as its own.
    await allow(world, "revoke", "env", "TOKEN");
    expect(await session.value("'TOKEN' in os.environ")).toBe("False");
    expect((await session.run("'TOKEN' in process.env", { language: "node" })).result).toBe("false");
    expect((await session.run("echo $TOKEN", { language: "bash" })).stdout).toBe("\n");
  },
);

test.for(["bubblewrap", SHARING_SANDBOX])(
  "under %s a folder can be granted before it exists, and no link redirects it",
  async (sandbox, context) => {
    needs(context, sandbox);
    const world = newWorld({ SESSIONWELL_SANDBOX: sandbox });
    const [disk, out] = [join(world.root, "disk"), join(world.root, "disk/reports/new")];
    const closed = world.write("disk/report/file", "closed");
    const session = await world.session();
    const shell = (code) => session.run(code, { language: "bash" });
    const asked = await world.cli(["allow", "write", out]);
    expect(asked.stdout).toMatch(/disk\/reports does not exist yet.* there is a .*disk\/report\./);
    expect(existsSync(join(disk, "reports"))).toBe(false);

    await allow(world, "write", out);
    await allow(world, "read", `${disk}/later`);
    await allow(world, "read", `${out}/inner`);
    expect(await world.cli(["allow", "list"])).toMatchObject({
      stdout: expect.stringContaining("later (does not exist)"),
    });
    expect((await shell(`ln -s ${disk}/report ${out}/inner && ! touch ${disk}/reports/x`)).ok).toBe(true);
    world.write("disk/later/file", "later");
    expect((await shell(`cat ${closed} ${out}/inner/file ${disk}/later/file`)).stdout).toBe("later");
    rmSync(out, { recursive: true });
    expect((await shell(`echo -n again > ${out}/file`)).ok).toBe(true);
    expect(readFileSync(`${out}/file`, "utf8")).toBe("again");

    mkdirSync(join(disk, "other"));
    symlinkSync(join(disk, "other/absent"), join(disk, "dangling"));
    for (const [path, message] of [
      ["dangling/x", /link that leads nowhere/],
      ["report/file/x", /not a folder/],
      ["sales.csv", /only a folder/],
    ])
      expect((await world.cli(["allow", "write", join(disk, path), "--yes"])).stderr).toMatch(message);
  },
);
