import { createHash } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { crc32, gzipSync } from "node:zlib";
import { Header } from "tar";

export const PASSWORD = "hunter2-of-the-index";
export const TOKEN = "npm-token-of-the-registry";
const ACCEPTED = [`Basic ${btoa(`me:${PASSWORD}`)}`, `Bearer ${TOKEN}`];

/** A private PyPI and npm registry on loopback. It is also a proxy, which serves only itself and `registry.test`. */
export class Registries {
  requests = [];
  routes = new Map();
  releases = new Map();

  async listen() {
    this.server = createServer((request, response) => {
      const { hostname, pathname } = new URL(request.url, this.url);
      const path = decodeURIComponent(pathname);
      this.requests.push(path);
      if (!["127.0.0.1", "registry.test"].includes(hostname)) return response.writeHead(403).end();
      if (!ACCEPTED.includes(request.headers.authorization))
        return response.writeHead(401, { "www-authenticate": 'Basic realm="packages"' }).end();
      if (path.includes("never-answers")) return;
      const [type, body] = this.routes.get(path) ?? [];
      response.writeHead(body ? 200 : 404, { "content-type": type ?? "text/plain" }).end(body);
    });
    await once(this.server.listen(0, "127.0.0.1"), "listening");
    this.host = `127.0.0.1:${this.server.address().port}`;
    this.url = `http://${this.host}`;
    this.index = `http://me:${PASSWORD}@${this.host}/simple/`;
    this.proxy = { HTTP_PROXY: this.url, HTTPS_PROXY: this.url, NO_PROXY: "127.0.0.1" };
    return this;
  }

  close() {
    this.server.closeAllConnections();
    this.server.close();
  }

  wheel(name, version, files, { metadata = [], scripts } = {}) {
    const stem = `${name.replaceAll("-", "_")}-${version}`;
    const info = `${stem}.dist-info`;
    const all = {
      ...files,
      [`${info}/METADATA`]: [
        "Metadata-Version: 2.1",
        `Name: ${name}`,
        `Version: ${version}`,
        ...metadata,
        "",
      ].join("\n"),
      [`${info}/WHEEL`]: "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
      ...(scripts && { [`${info}/entry_points.txt`]: `[console_scripts]\n${scripts}\n` }),
    };
    const record = [...Object.keys(all), `${info}/RECORD`].map((path) => `${path},,\n`).join("");
    this.publish(name, `${stem}-py3-none-any.whl`, zip({ ...all, [`${info}/RECORD`]: record }));
  }

  /** `code` is its build back end. */
  sdist(name, code) {
    const build = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n';
    this.publish(
      name,
      `${name}-1.0.tar.gz`,
      tgz(`${name}-1.0`, { "pyproject.toml": build, "backend.py": code }),
    );
  }

  publish(name, file, bytes) {
    const [, links = ""] = this.routes.get(`/simple/${name}/`) ?? [];
    this.routes.set(`/simple/${name}/`, ["text/html", `${links}<a href="/files/${file}">${file}</a>\n`]);
    this.routes.set(`/files/${file}`, ["application/octet-stream", bytes]);
  }

  npm(name, version, files, fields = {}) {
    const manifest = { name, version, ...fields };
    const bytes = tgz("package", { ...files, "package.json": JSON.stringify(manifest) });
    const path = `/npm/${name}/-/${version}.tgz`;
    const dist = { tarball: this.url + path, shasum: createHash("sha1").update(bytes).digest("hex") };
    const versions = { ...this.releases.get(name), [version]: { ...manifest, dist } };
    this.releases.set(name, versions);
    this.routes.set(path, ["application/octet-stream", bytes]);
    const document = { name, versions, "dist-tags": { latest: version } };
    this.routes.set(`/npm/${name}`, ["application/json", JSON.stringify(document)]);
  }
}

function tgz(top, files) {
  const blocks = Object.entries(files).flatMap(([path, text]) => {
    const body = Buffer.from(text);
    const header = new Header({
      path: `${top}/${path}`,
      type: "File",
      mode: 0o644,
      size: body.length,
      mtime: new Date(),
    });
    header.encode();
    return [header.block, body, Buffer.alloc(-body.length & 511)];
  });
  return gzipSync(Buffer.concat([...blocks, Buffer.alloc(1024)]));
}

function zip(files) {
  const short = (...values) => Buffer.from(Uint16Array.from(values).buffer);
  const long = (...values) => Buffer.from(Uint32Array.from(values).buffer);
  let [entries, directory] = [Buffer.alloc(0), Buffer.alloc(0)];
  for (const [path, text] of Object.entries(files)) {
    const [name, body] = [Buffer.from(path), Buffer.from(text)];
    const shared = [
      short(20, 0, 0, 0, 33),
      long(crc32(body), body.length, body.length),
      short(name.length, 0),
    ];
    const listed = [long(0x02014b50), short(20), ...shared, short(0, 0, 0), long(0, entries.length), name];
    directory = Buffer.concat([directory, ...listed]);
    entries = Buffer.concat([entries, long(0x04034b50), ...shared, name, body]);
  }
  const count = Object.keys(files).length;
  const end = [long(0x06054b50), short(0, 0, count, count), long(directory.length, entries.length), short(0)];
  return Buffer.concat([entries, directory, ...end]);
}
