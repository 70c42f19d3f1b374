// Items' pictures, cut from sheets, and the cards that show items.
import { blank, element } from "nearfar/dom.js";
import { shortened } from "nearfar/names.js";

export const LABEL = Symbol("label");
const CARD_SIDE = 52; // pixels
const [CAPTION, NAME] = [10, 40]; // characters under a picture, and in place of one

/** Its width and height when its longer side is `side`. */
export function tileSize({ width, height }, side) {
  return [width, height].map((length) => Math.max(1, Math.round((length * side) / Math.max(width, height))));
}

/** For each seat, its sheet and its place there. */
export async function faces(feed, look, seats) {
  const { width, height, across } = feed.sprites;
  const face = async (seat) => {
    const place = seat % across ** 2;
    const sheet = await feed.sheet(look, Math.floor(seat / across ** 2));
    // Half a pixel in, or smoothing would mix in the next picture.
    return [
      sheet,
      (place % across) * width + 0.5,
      Math.floor(place / across) * height + 0.5,
      width - 1,
      height - 1,
    ];
  };
  return Promise.all(Array.from(seats, face));
}

export const drawFace = (context, face, ...target) => context.drawImage(...face, ...target);

/** A canvas for each item. */
export async function pictures(feed, look, items, side) {
  const size = tileSize(feed.sprites, side);
  return (await faces(feed, look, (await feed.locate(look, items)).seat)).map((face) => {
    const canvas = element("canvas");
    canvas.style.width = `${size[0]}px`;
    drawFace(blank(canvas, ...size), face, 0, 0, ...size);
    return canvas;
  });
}

/**
 * For each [item, caption, kind], a button that shows the item by its picture, or else by its name.
 * A caption is a text, LABEL for the item's label, or null for its name.
 */
export async function cards(feed, look, entries, open) {
  const items = entries.map(([item]) => item);
  const [tags, drawn] = await Promise.all([
    feed.tags(items),
    feed.sprites && pictures(feed, look, items, CARD_SIDE),
  ]);
  const brief = (key, most) =>
    shortened(
      tags.map((tag) => tag[key]),
      most,
    );
  const [names, labels] = [brief("name", NAME), brief("label", drawn ? CAPTION : NAME)];
  const ids = brief("id", 2 * CAPTION);
  return entries.map(([item, caption, kind = ""], at) => {
    const title = [tags[at].id, tags[at].label].filter(Boolean).join(" · ");
    const face = drawn ? drawn[at] : element("b", {}, names[at]);
    const words = caption === LABEL ? labels[at] : (caption ?? (drawn ? ids[at] : labels[at]));
    const className = `card ${drawn ? "pictured" : "named"} ${caption === null ? "wide" : ""} ${kind}`;
    return element(
      "button",
      { className, title, onclick: () => open(item) },
      face,
      element("small", {}, words),
    );
  });
}
