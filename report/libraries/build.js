// Bundles the libraries that the viewer uses into one module, headed by their licences.
// package.json pins every one of them, so the same bytes come out each time.
import { buildSync } from "esbuild";
import { readFileSync } from "node:fs";

const ENTRY = `
export { default as createRegl } from "regl";
export { polygonContains } from "d3-polygon";
export { select } from "d3-selection";
export { zoom, zoomIdentity } from "d3-zoom";`;

const { dependencies } = JSON.parse(readFileSync("package.json", "utf8"));
const licences = Object.entries(dependencies)
  .filter(([name]) => name !== "esbuild")
  .map(([name, version]) => `${name} ${version}\n\n${readFileSync(`node_modules/${name}/LICENSE`, "utf8")}`);

buildSync({
  stdin: { contents: ENTRY, resolveDir: "." },
  banner: { js: `/* Built by report/libraries/build.js. Do not edit.\n\n${licences.join("\n")}*/` },
  bundle: true,
  minify: true,
  format: "esm",
  outfile: "../page/libraries.js",
});
