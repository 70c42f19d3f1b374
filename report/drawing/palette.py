"""Colours and shapes for classes, for the page and the figures alike."""

import numpy as np

# Six of Okabe and Ito's, then each colour as far as possible from the others in CIELAB, under normal
# vision and simulated protanopia, deuteranopia and tritanopia at once.
COLOURS = (
    *("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9"),
    *("#d55e00", "#444400", "#cccc77", "#442299", "#662233"),
    *("#882288", "#9988ff", "#ffbbaa", "#886644", "#77aa44"),
    *("#ff4477", "#00ddee", "#bb1177", "#aa5522", "#005555"),
)
# Plotly's name and matplotlib's.
SHAPES = {"circle": "o", "triangle-up": "^", "square": "s", "cross": "P", "diamond": "D"}
MISSING = "#b8bcc4"
DENSE = ("#dbe9f6", "#8fc1dd", "#3d8fc4", "#08519c", "#041f45")
DIVERGING = ("#8c4a00", "#e69f00", "#f4f4f4", "#3d9bd6", "#04305e")
_VIRIDIS = "440154 482878 3e4989 31688e 26828e 1f9e89 35b779 6ece58 b5de2b fde725"
STYLES = len(COLOURS) * len(SHAPES)


def style(number: int) -> tuple[str, str]:
    """A class's colour and shape. The shape changes every ten classes; no two of a hundred share both."""
    return COLOURS[number % len(COLOURS)], list(SHAPES)[number // 10 % len(SHAPES)]


def ramp(steps: int = 64) -> list[str]:
    """Viridis, for quantities: it reads the same under every kind of colour vision."""
    stops = np.array([list(bytes.fromhex(stop)) for stop in _VIRIDIS.split()])
    levels = [np.interp(np.linspace(0, len(stops) - 1, steps), range(len(stops)), rgb) for rgb in stops.T]
    return [f"#{bytes(rgb).hex()}" for rgb in np.column_stack(levels).round().astype(int).tolist()]
