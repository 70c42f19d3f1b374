// The atlas with its menus, search, inspector and selection, fed from the page or from tiles.
import { mountColours } from "nearfar/colours.js";
import { element, offer, parts } from "nearfar/dom.js";
import { mountInspector } from "nearfar/inspector.js";
import { mountSearch } from "nearfar/search.js";
import { mountSelection } from "nearfar/selection.js";
import { mountStage } from "nearfar/stage.js";

export function mountViewer(root, feed, state) {
  const page = parts(root);
  const names = feed.maps.map(({ name }) => name);
  for (const select of root.querySelectorAll("[data-map]")) {
    offer(select, names);
    select.onchange = () => state.set({ map: Number(select.value), axes: [0, 1] });
    state.watch(["map"], () => (select.value = state.map));
  }
  page.show.onchange = () => state.set({ show: page.show.value });
  state.watch(["show"], () => (page.show.value = state.show));
  if (page.size) page.size.oninput = () => state.set({ enlarged: Number(page.size.value) });
  mountAxes(page, feed, state);
  mountLayers(page.layers, feed, state);
  const choose = mountSelection(root, feed, state);
  mountColours(root, feed, state, choose);
  mountInspector(root, feed, state);
  return {
    choose,
    search: mountSearch(root, feed, state),
    whereabouts: mountStage(root, feed, state, choose),
  };
}

function mountAxes({ axes, across, up, pictureNote }, feed, state) {
  across.onchange = up.onchange = () => state.set({ axes: [Number(across.value), Number(up.value)] });
  state.watch(["map"], () => {
    const { dims, note } = feed.maps[state.map];
    const numbers = Array.from({ length: dims }, (_, axis) => String(axis + 1));
    axes.hidden = dims < 3 || !feed.anyAxes;
    pictureNote.textContent = dims < 3 || feed.anyAxes ? note : `The first two of ${dims} axes. ${note}`;
    [across, up].forEach((select, side) => {
      offer(select, numbers);
      select.value = state.axes[side];
    });
  });
}

/** A switch for each kind of finding that is marked on the map. */
function mountLayers(node, feed, state) {
  const toggle = (layer) => {
    const onchange = ({ target }) =>
      state.set({
        layers: target.checked ? [...state.layers, layer] : state.layers.filter((on) => on !== layer),
      });
    const box = element("input", { type: "checkbox", checked: state.layers.includes(layer), onchange });
    return element("label", {}, box, ` ${layer}`);
  };
  state.watch(["map"], () => {
    const layers = new Set(feed.maps[state.map].marks.map(({ layer }) => layer));
    node.replaceChildren(...[...layers].map(toggle));
  });
}
