// One item, with its true neighbours and those that the map gave it.
import { textAt } from "nearfar/data.js";
import { element, parts } from "nearfar/dom.js";
import { keptInWords, rolesAround } from "nearfar/neighbours.js";
import { cards, LABEL, pictures } from "nearfar/thumbnails.js";
import { latest } from "nearfar/work.js";

const COLUMNS_SHOWN = 32;

export function mountInspector(root, feed, state) {
  const page = parts(root);
  let roles;
  page.close.onclick = () => state.set({ focus: null });
  page.centre.onclick = () => state.open(state.focus);
  page.closeUp.onclick = () => state.set({ aim: { items: [...roles.keys()] } });

  async function invite(check, look) {
    const worst = feed.worst(look).map(([item, area]) => [item, area.toFixed(2)]);
    const shown = await cards(feed, look, worst, state.open);
    check();
    page.worst.replaceChildren(...shown);
  }

  async function inspect(check, look) {
    const item = look.focus;
    const [near, [{ id }], [values], portrait] = await Promise.all([
      feed.near(look, item),
      feed.tags([item]),
      feed.values([item], COLUMNS_SHOWN),
      feed.sprites ? pictures(feed, look, [item], 84) : [],
    ]);
    const found = rolesAround(item, near);
    const strip = (...wanted) => {
      const entries = [...found].filter(([, role]) => wanted.includes(role));
      const labelled = entries.map(([other, role]) => [other, LABEL, role]);
      return entries.length ? cards(feed, look, labelled, state.open) : ["None."];
    };
    const [real, intruders] = await Promise.all([strip("kept", "torn"), strip("intruder")]);
    check();
    roles = found;
    page.portrait.replaceChildren(...portrait);
    page.itemId.textContent = id;
    const fact = (value, at) => [
      element("dt", {}, feed.columns[at].name),
      element("dd", {}, textAt(...value)),
    ];
    page.itemColumns.replaceChildren(...values.flatMap(fact));
    page.unscored.hidden = Boolean(near);
    page.neighbours.hidden = page.closeUp.hidden = !near;
    page.keeps.textContent = near ? keptInWords(feed.maps[look.map].name, item, near, roles) : "";
    page.trueStrip.replaceChildren(...real);
    page.falseStrip.replaceChildren(...intruders);
  }

  const show = latest(root, async (check, look) => {
    await (look.focus === null ? invite : inspect)(check, look);
    page.invitation.hidden = look.focus !== null;
    page.item.hidden = look.focus === null;
  });
  state.watch(["focus", "map"], () => show({ ...state }));
}
