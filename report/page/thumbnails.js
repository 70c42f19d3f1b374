// Items' pictures, cut from the sheets that the page carries.
import { bytes, labelOf, nameOf } from "nearfar/data.js";
import { blank, element } from "nearfar/dom.js";

export async function decodeSheets(sprites) {
  const decode = (url) => createImageBitmap(new Blob([bytes(url.slice(url.indexOf(",") + 1))]));
  sprites.bitmaps = await Promise.all(sprites.sheets.map(decode));
}

/** Its width and height when its longer side is `side`. */
export function tileSize({ width, height }, side) {
  return [width, height].map((length) => Math.round((length * side) / Math.max(width, height)));
}

export function drawTile(context, { width, height, across, perSheet, bitmaps }, item, ...target) {
  const seat = item % perSheet;
  const [left, top] = [(seat % across) * width, Math.floor(seat / across) * height];
  // Half a pixel in, or smoothing would mix in the next tile.
  const source = [left + 0.5, top + 0.5, width - 1, height - 1];
  context.drawImage(bitmaps[Math.floor(item / perSheet)], ...source, ...target);
}

export function picture({ sprites }, item, side) {
  const canvas = element("canvas");
  const size = tileSize(sprites, side);
  canvas.style.width = `${size[0]}px`;
  drawTile(blank(canvas, ...size), sprites, item, 0, 0, ...size);
  return canvas;
}

/** A button that shows an item: by its picture if it has one, else by its name. */
export function card(items, item, caption, onclick, kind = "") {
  const title = [items.ids[item], labelOf(items, item)].filter((text) => text !== null).join(" · ");
  const face = items.sprites ? picture(items, item, 52) : element("b", {}, nameOf(items, item));
  const className = `card ${items.sprites ? "pictured" : "named"} ${kind}`;
  return element("button", { className, title, onclick }, face, element("small", {}, caption ?? ""));
}
