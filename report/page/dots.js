// Drawing dots and edges: with regl where the browser has WebGL, and else on a plain canvas.
// A drawing has `layers` of { points, styles, size }, the last on top, and perhaps `edges`: { points, opacity },
// in which each two points are the ends of a line.
import { SHAPES } from "nearfar/colours.js";
import { blank } from "nearfar/dom.js";
import { createRegl } from "nearfar/libraries.js";
import { onScreen } from "nearfar/points.js";

const PATHS = Object.fromEntries(Object.entries(SHAPES).map(([name, path]) => [name, new Path2D(path)]));
const EDGE = [91, 102, 119];

const VERTEX = `
precision highp float;
attribute float x, y;
attribute vec4 style;
uniform vec2 centre, scale;
uniform float size;
varying vec4 own;
void main() {
  own = style;
  gl_PointSize = 1.3 * size + 1.0;
  gl_Position = vec4((vec2(x, y) - centre) * scale, 0, 1);
}`;

// A style is a colour and the number of a shape. "reach" is 1 on the shape's outline.
const DOT = `
precision highp float;
uniform float size;
varying vec4 own;
void main() {
  vec2 p = (2.0 * gl_PointCoord - 1.0) * (1.3 + 1.0 / size), a = abs(p);
  float shape = floor(own.a * 255.0 + 0.5);
  float reach = shape == 0.0 ? length(p)
    : shape == 1.0 ? max(p.y / 0.9, (1.72 * a.x - p.y) / 1.25)
    : shape == 2.0 ? max(a.x, a.y) / 0.9
    : shape == 3.0 ? max(max(a.x, a.y) / 1.2, min(a.x, a.y) / 0.4)
    : (a.x + a.y) / 1.3;
  gl_FragColor = vec4(own.rgb, 1) * clamp((1.0 - reach) * size / 2.0 + 0.5, 0.0, 1.0);
}`;

const LINE = `
precision highp float;
varying vec4 own;
void main() { gl_FragColor = vec4(own.rgb, 1) * own.a; }`;

/** A function that draws `(view, drawing)` on this canvas. */
export function dotPainter(canvas) {
  const gl = canvas.getContext("webgl", { antialias: false, depth: false });
  if (!gl) return (view, drawing) => drawFlat(canvas, view, drawing);
  const regl = createRegl({ gl });
  const command = (primitive, frag, style) =>
    regl({
      primitive,
      vert: VERTEX,
      frag,
      attributes: { x: regl.prop("x"), y: regl.prop("y"), style },
      uniforms: { centre: regl.prop("centre"), scale: regl.prop("scale"), size: regl.prop("size") },
      count: regl.prop("count"),
      depth: { enable: false },
      blend: { enable: true, func: { src: "one", dst: "one minus src alpha" } },
    });
  const dots = command("points", DOT, { buffer: regl.prop("style"), normalized: true });
  const lines = command("lines", LINE, { constant: regl.prop("ink") });
  const sent = new Map(); // the buffers of each part of the last drawing

  function buffers(part) {
    if (!sent.has(part)) {
      const { x, y } = part.points;
      const styled = part.styles ? { style: regl.buffer(styleBytes(part)) } : {};
      sent.set(part, { x: regl.buffer(x), y: regl.buffer(y), ...styled });
    }
    return { ...sent.get(part), count: part.points.x.length };
  }

  return (view, { layers, edges }) => {
    for (const [part, own] of sent) {
      if (part === edges || layers.includes(part)) continue;
      Object.values(own).forEach((buffer) => buffer.destroy());
      sent.delete(part);
    }
    const [width, height] = [view.width, view.height].map((side) => Math.round(side * devicePixelRatio));
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    regl.poll();
    regl.clear({ color: [0, 0, 0, 0] });
    const scale = [(2 * view.scale) / view.width, (2 * view.scale) / view.height];
    const camera = { centre: [view.x, view.y], scale, size: 1 };
    if (edges)
      lines({ ...camera, ...buffers(edges), ink: [...EDGE.map((level) => level / 255), edges.opacity] });
    for (const layer of layers) {
      if (layer.points.x.length) dots({ ...camera, ...buffers(layer), size: layer.size * devicePixelRatio });
    }
  };
}

function styleBytes({ points, styles }) {
  const words = styles.map(({ colour, shape }) => {
    const levels = [1, 3, 5].map((at) => parseInt(colour.slice(at, at + 2), 16));
    return new Uint32Array(Uint8Array.of(...levels, Object.keys(SHAPES).indexOf(shape)).buffer)[0];
  });
  return new Uint8Array(new Uint32Array(points.shade).map((shade) => words[shade]).buffer);
}

export function drawFlat(canvas, view, { layers, edges }) {
  const context = blank(canvas, view.width, view.height);
  if (edges) {
    const { x, y } = edges.points;
    Object.assign(context, {
      strokeStyle: `rgb(${EDGE} / ${edges.opacity})`.replaceAll(",", " "),
      lineWidth: 0.5,
    });
    for (let at = 0; at < x.length; at += 2) {
      context.beginPath();
      context.moveTo(...onScreen(view, x[at], y[at]));
      context.lineTo(...onScreen(view, x[at + 1], y[at + 1]));
      context.stroke();
    }
  }
  for (const { points, styles, size } of layers) {
    points.shade.forEach((shade, at) => {
      const [x, y] = onScreen(view, points.x[at], points.y[at]);
      context.fillStyle = styles[shade].colour;
      if (size < 2.4) return context.fillRect(x - size / 2, y - size / 2, size, size);
      context.save();
      context.transform(size / 2, 0, 0, size / 2, x, y);
      context.fill(PATHS[styles[shade].shape]);
      context.restore();
    });
  }
}
