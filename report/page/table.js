// Sorting a table by a click on a column's heading. Cells give their key in data-sort.

export function makeSortable(table) {
  const headings = [...table.tHead.rows[0].cells];
  headings.forEach((heading, column) => {
    heading.querySelector("button")?.addEventListener("click", () => {
      const reverse = { ascending: "descending", descending: "ascending" };
      const order = reverse[heading.ariaSort] ?? heading.dataset.first ?? "ascending";
      for (const other of headings) other.ariaSort = other === heading ? order : null;
      const key = (row) => row.cells[column]?.dataset.sort ?? "";
      const body = table.tBodies[0];
      body.append(...[...body.rows].sort((one, two) => compare(key(one), key(two), order)));
    });
  });
}

/** Empty cells come last in either order. */
function compare(one, two, order) {
  if (!one || !two) return !one - !two;
  const difference = Number.isNaN(one - two) ? one.localeCompare(two, "en", { numeric: true }) : one - two;
  return order === "ascending" ? difference : -difference;
}
