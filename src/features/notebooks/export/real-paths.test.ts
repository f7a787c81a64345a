import { expect, test } from "vitest";
import { redirection } from "./real-paths.ts";

const redirect = redirection({
  places: {
    scratch: "S",
    project: "/srv/team/shop",
    workdir: "/state/new/work",
    granted: ["/data"],
    home: "/home/me",
  },
  earlierWorkdirs: ["/state/old/work"],
  programs: ["/home/me/conda"],
});

// Each @ stands where the scratch folder must be put.
test.each([
  'open("@/srv/team/shop/a.csv"), r"@/srv/team/shop", f"@/data/{name}"',
  "rm -r @/tmp/* >@/home/me/log; cc -I@/srv/team/shop x.c; cd @/srv/team/ && rm shop/a",
  '"sqlite:///@/srv/team/shop/db", "file://@/data/a"',
  'root + "/tmp", f"{root}/data", "$X"/tmp, "https://host/data/a", "/srv/team/shop2", "/data.json", "/srv"',
  "/home/me/conda/bin/python",
])("%s", (marked) => {
  expect(redirect(marked.replaceAll("@", ""))).toBe(marked.replaceAll("@", "S/latest"));
});

test("an ancestor's workdir becomes the session's own", () => {
  expect(redirect("cat /state/old/work/a")).toBe("cat S/latest/state/new/work/a");
});
