// Pan and zoom, by d3-zoom: drag, wheel and pinch.
import { select, zoom, zoomIdentity } from "nearfar/libraries.js";
import { onMap } from "nearfar/points.js";

// Of the whole map's scale. Further in, float32 coordinates have nothing more to show.
const [FARTHEST, NEAREST] = [1 / 4, 2 ** 20];

/** `lassoing(event)` says which drags are not the camera's. `moved(view)` follows every change. */
export function mountCamera(node, lassoing, moved) {
  const target = select(node);
  const wanted = (event) =>
    event.type === "wheel" || event.touches?.length > 1 || (!event.button && !lassoing(event));
  const behaviour = zoom()
    .filter(wanted)
    .touchable(true)
    .on("zoom", ({ transform: { k, x, y } }) => {
      const [width, height] = [node.clientWidth, node.clientHeight];
      const origin = { x: 0, y: 0, scale: k, width: 2 * x, height: 2 * y };
      const centre = onMap(origin, [width / 2, height / 2]);
      moved({ x: centre[0], y: centre[1], scale: k, width, height });
    });
  target.call(behaviour).on("dblclick.zoom", null);
  return {
    limit: (whole) => behaviour.scaleExtent([FARTHEST * whole.scale, NEAREST * whole.scale]),
    look({ x, y, scale }) {
      const [least, most] = behaviour.scaleExtent();
      const k = Math.min(Math.max(scale, least), most);
      const centred = zoomIdentity.translate(node.clientWidth / 2, node.clientHeight / 2);
      target.call(behaviour.transform, centred.scale(k).translate(-x, y));
    },
  };
}
