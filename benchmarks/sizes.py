"""Each method on very many items, in the form that it chooses: its peak memory, and what its map keeps.

    python benchmarks/sizes.py ITEMS [METHOD...]

The items are generated clusters in 10 dimensions. Each fit is a process of its own that holds the data, the
graph and the map, so its peak is more than a worker's. The area is that of 2000 items, among themselves.
A size that is larger than any before goes into the table of docs/methods.md.
"""

import json
import re
import resource
import sys
import time
import warnings
from pathlib import Path

from measuring import program

import nearfar
from nearfar.dr_tasks.methods.method import Shape
from nearfar.dr_tasks.methods.recipe import make_recipe
from nearfar.dr_tasks.methods.registry import BUILT_IN, find_method
from nearfar.storage.datasets.generated import generate

PAGE = Path(__file__).parent.parent / "docs" / "methods.md"


def fit(items: int, method: str) -> dict[str, float]:
    warnings.simplefilter("ignore")
    x = generate(f"clusters:n={items}").rows
    y = nearfar.embed(x, method)
    seconds, peak = time.process_time(), 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return {"seconds": seconds, "peak": peak, "area": nearfar.assess(x[:2000], y[:2000]).scores["rnx_auc"]}


def record_size(method: str, items: int) -> None:
    row = re.compile(rf"^(\| `{method}` \|.*\| )([\d,]+) \|$", re.MULTILINE)
    PAGE.write_text(
        row.sub(lambda found: f"{found[1]}{max(int(found[2].replace(',', '')), items):,} |", PAGE.read_text())
    )


if __name__ == "__main__" and sys.argv[1] == "--alone":
    print(json.dumps(fit(int(sys.argv[2]), sys.argv[3])))
elif __name__ == "__main__":
    items = int(sys.argv[1])
    print("| Method | Items | Form | Peak, GB | Core-seconds | R_NX area |\n" + "| --- " * 6 + "|")
    for method in sys.argv[2:] or BUILT_IN:
        form = make_recipe(find_method(method), {}, Shape(items, 10, 2), 0).form_name
        found = json.loads(program(__file__, "--alone", items, method).result)
        figures = f"{found['peak'] / 1e9:.1f} | {found['seconds']:.0f} | {found['area']:.3f}"
        print(f"| `{method}` | {items:,} | `{form}` | {figures} |", flush=True)
        record_size(method, items)
