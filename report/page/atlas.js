// One map, large. Plotly draws the dots and handles pan, zoom and lasso; a canvas on top follows it.
import { chosenColumn, styler } from "nearfar/colours.js";
import { framing, labelOf, onScreen, positions } from "nearfar/data.js";
import { blank, clipped, offer, parts, pointer, whenSeen } from "nearfar/dom.js";
import { rolesAround } from "nearfar/inspector.js";
import * as overlay from "nearfar/overlay.js";
import { CONFIG, scatterType } from "nearfar/plots.js";
import { inside } from "nearfar/selection.js";

const REACH = 14; // pixels from a dot within which the pointer means it

export function mountAtlas(root, { items, maps }, state) {
  const page = parts(root);
  const { plot, marks: canvas } = page;
  let at, view, roles, spaced, centres, boxes, listening;

  const style = () => styler(chosenColumn(items, state), maps[state.map]);
  const frame = (shown, margin) => framing(at, shown, plot.clientWidth, plot.clientHeight, margin);
  const range = (centre, pixels) => [-0.5, 0.5].map((side) => centre + (side * pixels) / view.scale);
  const axis = (centre, pixels) => ({ visible: false, range: range(centre, pixels) });

  function paint() {
    const context = blank(canvas);
    const kind = page.show.value;
    boxes = [];
    if (kind === "pictures" || kind === "names") {
      const mark = overlay.marks(kind, items, view.width, page.size?.value);
      if (!(Math.abs(spaced?.scale / view.scale - 1) < 1e-6)) {
        const candidates = state.selection.size ? [...state.selection] : items.drawn;
        spaced = { scale: view.scale, shown: overlay.uncrowded(candidates, at, view.scale, mark.room) };
      }
      const styleOf = style();
      boxes = overlay.drawMarks(context, view, at, spaced.shown, mark, (item) => styleOf(item).colour);
    } else if (kind === "classes" && chosenColumn(items, state).levels) {
      centres ??= overlay.classCentres(chosenColumn(items, state), items.drawn, at);
      overlay.drawClassNames(context, view, at, centres);
    }
    if (roles) {
      const mark = overlay.marks(items.sprites ? "pictures" : "names", items, view.width, page.size?.value);
      boxes.push(...overlay.drawNeighbours(context, view, at, state.focus, roles, mark));
    }
    canvas.dataset.marks = boxes.length;
  }

  function look(next) {
    view = next;
    Plotly.relayout(plot, {
      "xaxis.range": range(view.x, view.width),
      "yaxis.range": range(view.y, view.height),
    });
    paint();
  }

  function follow(change) {
    const [left, right, low, high] = ["xaxis", "yaxis"].flatMap((name) =>
      [0, 1].map((end) => change[`${name}.range[${end}]`]),
    );
    if (left === undefined || low === undefined) return;
    view = { ...view, x: (left + right) / 2, y: (low + high) / 2, scale: view.width / (right - left) };
    paint();
  }

  function lassoed(event) {
    if (!event?.lassoPoints) return;
    const polygon = event.lassoPoints.x.map((x, corner) => [x, event.lassoPoints.y[corner]]);
    state.set({ selection: inside(polygon, items, (item) => [at.x[item], at.y[item]]) });
  }

  function itemAt(event) {
    const [x, y] = pointer(event, plot);
    const covers = ({ left, top, width, height }) =>
      x >= left && x <= left + width && y >= top && y <= top + height;
    let [nearest, least] = [boxes.findLast(covers)?.item ?? null, REACH];
    if (nearest !== null) return nearest;
    for (const item of items.drawn) {
      const [u, v] = onScreen(view, at, item);
      const gap = Math.abs(u - x) + Math.abs(v - y);
      if (gap < least) [nearest, least] = [item, gap];
    }
    return nearest;
  }

  function hover(event) {
    const item = event.buttons || event.type === "pointerleave" ? null : itemAt(event);
    page.hint.hidden = item === null;
    if (item === null) return;
    const words = [items.ids[item], labelOf(items, item), items.names?.[item]];
    page.hint.textContent = clipped(words.filter(Boolean).join(" · "), 160);
  }

  function listen() {
    plot.on("plotly_relayouting", follow).on("plotly_relayout", follow).on("plotly_selected", lassoed);
    let pressed = [0, 0];
    plot.onpointerdown = (event) => (pressed = pointer(event, plot));
    plot.onclick = (event) => {
      const [x, y] = pointer(event, plot);
      if (Math.hypot(x - pressed[0], y - pressed[1]) < 5) state.set({ focus: itemAt(event) });
    };
    plot.onpointermove = plot.onpointerleave = hover;
    page.zoomIn.onclick = () => look({ ...view, scale: view.scale * 2 });
    page.zoomOut.onclick = () => look({ ...view, scale: view.scale / 2 });
    page.zoomAll.onclick = () => look(frame(items.drawn, 32));
    page.drag.onchange = () => Plotly.relayout(plot, { dragmode: page.drag.value });
    page.show.onchange = () => {
      spaced = null;
      paint();
    };
    if (page.size) page.size.oninput = page.show.onchange;
    listening = true;
  }

  const redraw = whenSeen(plot, async () => {
    at = positions(maps[state.map], state.aligned, state.axes);
    view ??= frame(items.drawn, 32);
    spaced = centres = null;
    const hidden = { margin: { l: 0, r: 0, t: 0, b: 0 }, hovermode: false, dragmode: page.drag.value };
    const box = { width: view.width, height: view.height };
    const axes = { xaxis: axis(view.x, view.width), yaxis: axis(view.y, view.height) };
    const config = {
      ...CONFIG,
      responsive: false,
      scrollZoom: true,
      doubleClick: false,
      displayModeBar: false,
    };
    paint();
    await Plotly.react(
      plot,
      traces(items, at, style(), state.selection),
      { ...hidden, ...box, ...axes },
      config,
    );
    if (!listening) listen();
  });
  const reframe = () => {
    view = null;
    redraw();
  };

  mountAxes(page, maps, state);
  state.watch(["map", "axes", "aligned"], reframe);
  state.watch(["colour", "selection"], redraw);
  state.watch(["focus", "map"], () => {
    roles = state.focus === null ? null : rolesAround(items, maps[state.map], state.focus);
    if (view) paint();
  });
  state.watch(["closeUp"], () => {
    if (!view || !roles) return;
    const near = frame(roles.keys(), 70);
    look(near.scale === 1 ? { ...near, scale: view.scale } : near);
  });
  new ResizeObserver(reframe).observe(plot);
}

function traces({ drawn, links }, at, style, selection) {
  const type = scatterType(drawn.length + (links?.ends.length ?? 0) / 2);
  const found = [...(links ? [lines(links, at)] : []), dots(drawn, at, style, selection)];
  return found.map((trace) => ({ type, showlegend: false, ...trace }));
}

function lines({ ends, opacity }, at) {
  // A gap after every second end parts the edges.
  const [x, y] = [at.x, at.y].map((axis) =>
    [...ends].flatMap((item, end) => (end % 2 ? [axis[item], null] : axis[item])),
  );
  return { mode: "lines", x, y, line: { color: `rgba(91, 102, 119, ${opacity})`, width: 1 } };
}

function dots(drawn, at, style, selection) {
  const styles = Array.from(drawn, style);
  const shaped = styles.some(({ shape }) => shape !== "circle");
  return {
    mode: "markers",
    x: Float64Array.from(drawn, (item) => at.x[item]),
    y: Float64Array.from(drawn, (item) => at.y[item]),
    marker: {
      color: styles.map(({ colour }) => colour),
      symbol: shaped ? styles.map(({ shape }) => shape) : "circle",
      size: Math.min(Math.max(280 / Math.sqrt(drawn.length), 3), 10),
    },
    selectedpoints: selection.size ? [...drawn.keys()].filter((seat) => selection.has(drawn[seat])) : null,
    unselected: { marker: { color: "#e2e5ea", opacity: 0.5 } },
  };
}

function mountAxes({ axes, across, up, pictureNote }, maps, state) {
  across.onchange = up.onchange = () => state.set({ axes: [Number(across.value), Number(up.value)] });
  state.watch(["map"], () => {
    const { dims, note } = maps[state.map];
    axes.hidden = dims < 3;
    pictureNote.textContent = note;
    [across, up].forEach((select, side) => {
      offer(
        select,
        Array.from({ length: dims }, (_, axis) => axis + 1),
      );
      select.value = state.axes[side];
    });
  });
}
