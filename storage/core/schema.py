"""What each kind of artifact holds.

The store's folders, the names of arrays' axes, `verify`, `gc` and docs/schema.md all follow from `KINDS`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

# The kinds of NumPy type that an array may have.
FLOAT, INTEGER, NUMBER, TEXT, ANY = "f", "iu", "biuf", "T", "biufcMmT"


@dataclass(frozen=True)
class Array:
    # Within an artifact, axes of one name have one length. None: any shape.
    axes: tuple[str, ...] | None
    types: str
    meaning: str
    optional: bool = False


@dataclass(frozen=True)
class Attribute:
    meaning: str
    optional: bool = False  # it then reads as None where it is absent


@dataclass(frozen=True)
class Kind:
    meaning: str
    arrays: Mapping[str, Array]  # a name with * stands for any number of arrays
    attributes: Mapping[str, Attribute] = field(default_factory=dict)


INDEX = {
    "segments": Array(("segment",), TEXT, "The keys of the segments that hold the rows"),
    "segment": Array(("item",), INTEGER, "Which of `segments` holds an item's row"),
    "offset": Array(("item",), INTEGER, "The row's place in that segment"),
}
REMARKS = {
    "warnings": Attribute("What may mislead"),
    "notes": Attribute("What was decided automatically"),
}
PACKS = {
    "packs/*/names": Array(None, TEXT, "The names of the site's files in one pack", optional=True),
    "packs/*/ends": Array(None, INTEGER, "Where each of them ends in `bytes`", optional=True),
    "packs/*/bytes": Array(None, INTEGER, "Those files, end to end", optional=True),
}

# A kind stands after those that it needs, so that `gc` can remove it before them.
KINDS = {
    "segments": Kind(
        "A block of rows, which banks and spaces share",
        {
            "rows": Array(("item", "feature"), NUMBER, "Features, dissimilarities or edge lengths"),
            "thumbnails": Array(
                ("item", "y", "x", "channel"), INTEGER, "64 x 64, unless the rows serve", optional=True
            ),
        },
        {
            "items": Attribute("The number of rows"),
            "faults": Attribute("Images that could not be decoded, whose rows no bank uses", optional=True),
        },
    ),
    "banks": Kind(
        "The items of a source, in order",
        {
            **INDEX,
            "ids": Array(("item",), TEXT, "Each item's name"),
            "labels": Array(("item",), TEXT, "Empty where an item has none", optional=True),
            "columns/*": Array(("item",), ANY, "The source's other columns, numbered from 0", optional=True),
            "feature_names": Array(("feature",), TEXT, "Of a table", optional=True),
            "medians": Array(("feature",), FLOAT, "Of a table, to fill gaps in new items", optional=True),
        },
        {
            "kind": Attribute("images, features, dissimilarity, similarity, graph, text or counts"),
            "items": Attribute("The number of items"),
            "columns": Attribute("The names of `columns/0`, `columns/1`, ..."),
            "image_shape": Attribute("Height, width and channels, where a row is a picture"),
            "frame": Attribute("How images were decoded"),
            "levels": Attribute("The values of black and white"),
            "photos": Attribute("Whether the images look like photographs"),
            "content": Attribute("A hash of the ids and rows, without the labels"),
            **REMARKS,
        },
    ),
    "spaces": Kind(
        "A bank after encoding and preprocessing, with its metric",
        {
            **INDEX,
            "kept": Array(("item",), INTEGER, "The bank's items that remain, unless all do", optional=True),
            "steps/*": Array(None, NUMBER, "What each step fitted, such as `steps/0/mean`", optional=True),
            "feature_names": Array(("feature",), TEXT, "Of a table", optional=True),
            "weights": Array(("item", "other"), NUMBER, "Of pairs", optional=True),
            "ids": Array(("item",), TEXT, "Where there are no features", optional=True),
        },
        {
            "kind": Attribute("The bank's"),
            "items": Attribute("The number of items"),
            "features": Attribute("Their number, or null without coordinates"),
            "metric": Attribute("Its name"),
            "encoder": Attribute("Its name", optional=True),
            "encoder_identity": Attribute("All that decides the encoder's vectors", optional=True),
            "steps": Attribute("The names of the preprocessing steps"),
            "image_shape": Attribute("Height, width and channels, where a row is a picture"),
            "ceiling": Attribute("A similarity s became the dissimilarity `ceiling` - s", optional=True),
            "unreachable": Attribute("A graph's distance between its pieces", optional=True),
            "gaps": Attribute("Where far values lie beyond the rest, by column", optional=True),
            **REMARKS,
        },
    ),
    "graphs": Kind(
        "Each item's nearest neighbours",
        {
            "indices": Array(("item", "neighbour"), INTEGER, "Nearest first, without the item itself"),
            "distances": Array(("item", "neighbour"), FLOAT, "To those neighbours"),
        },
        {
            "k": Attribute("The number of neighbours"),
            "exact": Attribute("Whether the search was exhaustive"),
            "recall": Attribute("The share of true neighbours that were found, measured on a sample"),
            "recall_by_k": Attribute("The same, for fewer neighbours"),
            "search": Attribute("`exact`, `cells` or `pynndescent`", optional=True),
        },
    ),
    "distances": Kind(
        "The distances of all pairs",
        {"distances": Array(("item", "other"), FLOAT, "As float64")},
        {"metric": Attribute("Its name")},
    ),
    "profiles": Kind(
        "What a space is like, before any map",
        {
            "distance_edges": Array(("edge",), FLOAT, "Of the histogram of pair distances"),
            "distance_counts": Array(("bin",), INTEGER, "That histogram"),
            "occurrences": Array(("item",), INTEGER, "How often an item is among others' nearest `k`"),
            "remoteness": Array(("item",), FLOAT, "The mean distance to its nearest `k`"),
            "duplicate_of": Array(("item",), INTEGER, "The first item at distance 0, or -1"),
            "hubs": Array(("hub",), INTEGER, "The 24 items with the most occurrences"),
            "outliers": Array(("outlier",), INTEGER, "The 24 most remote items"),
        },
        {
            "k": Attribute("The number of neighbours"),
            "sampled": Attribute("How many items the pair distances come from, if not all"),
            "mean": Attribute("Of pair distances"),
            "deviation": Attribute("Of pair distances"),
            "intrinsic_dimension": Attribute("Levina and Bickel's estimate"),
            "hubness": Attribute("The skewness of `occurrences`"),
            "duplicates": Attribute("Their number"),
            "outliers": Attribute("Their number"),
        },
    ),
    "embeddings": Kind(
        "A map",
        {
            "coordinates": Array(("item", "dimension"), FLOAT, "As float64"),
            "history": Array(("step",), FLOAT, "The loss along the way"),
            "model/*": Array(None, ANY, "What placing new items and the report need", optional=True),
        },
        {
            "recipe": Attribute("The method, form, parameters, seed and versions"),
            "loss": Attribute("The method's own"),
            "facts": Attribute("Diagnostics and automatic choices"),
            "warnings": REMARKS["warnings"],
            "seconds": Attribute("Of the fit"),
            "origin": Attribute("The fit that a study aligned or extended to make this map", optional=True),
            "notes": Attribute("What a study did to that fit", optional=True),
        },
    ),
    "assessments": Kind(
        "The scores of a map",
        {
            "q_nx": Array(("k",), FLOAT, "For K = 1..N-2"),
            "r_nx": Array(("k",), FLOAT, "For K = 1..N-2"),
            "b_nx": Array(("k",), FLOAT, "For K = 1..N-2"),
            "queries": Array(("query",), INTEGER, "The items scored: all, unless sampled"),
            "item_auc": Array(("query",), FLOAT, "Each one's own R_NX area"),
            "neighbours": Array(("query", "neighbour"), INTEGER, "The nearest 15 in the map"),
            "data_neighbours": Array(("query", "neighbour"), INTEGER, "The nearest 15 in the data"),
            "neighbour_distances": Array(
                ("query", "neighbour"), FLOAT, "In the data, to `neighbours`", optional=True
            ),
            "data_neighbour_distances": Array(
                ("query", "neighbour"), FLOAT, "In the data, to `data_neighbours`", optional=True
            ),
            "coranking": Array(("data_rank", "map_rank"), NUMBER, "Pairs, counted by bins of ranks"),
            "coranking_edges": Array(("rank_edge",), NUMBER, "Bin b starts at edge b and ends before b + 1"),
            "shepard": Array(("data_bin", "map_bin"), NUMBER, "Pairs, counted by bins of distances"),
            "shepard_data_edges": Array(("data_edge",), FLOAT, "Of the bins of data distances"),
            "shepard_map_edges": Array(("map_edge",), FLOAT, "Of the bins of map distances"),
            "shepard_points": Array(("pair", "side"), FLOAT, "Both distances, to 300 items", optional=True),
        },
        {
            "scores": Attribute("By name"),
            "intervals": Attribute("95%, of sampled scores"),
            "k": Attribute("The neighbourhood of trustworthiness and continuity"),
            "procrustes_m2": Attribute("The Procrustes residual", optional=True),
            "sampled": Attribute("Whether the queries are a sample"),
            "chance": Attribute("The R_NX area of a map with all items on one spot"),
        },
    ),
    "findings": Kind(
        "A space's suspect items",
        {
            "label_doubt": Array(("item",), FLOAT, "From 0 to 1; NaN where the label was not judged"),
            "suggested": Array(
                ("item",), INTEGER, "A doubtful item's likelier label in `label_names`, or -1"
            ),
            "label_names": Array(("label",), TEXT, "The classes that were judged"),
            "copy_of": Array(("item",), INTEGER, "The first item of its set of near-copies, or -1"),
            "strangeness": Array(("item",), FLOAT, "1 for a typical item"),
            "flags": Array(
                ("item",), INTEGER, "1 label, 2 copy, 4 across labels, 8 across splits, 16 strange"
            ),
        },
        {"counts": Attribute("Of the flagged items and sets"), "notes": REMARKS["notes"]},
    ),
    "borders": Kind(
        "The groups on a map, and what the data says of the gaps between them",
        {
            "group": Array(("item",), INTEGER, "Each item's group on the map"),
            "region": Array(("group",), INTEGER, "Shared by groups that the data does not keep apart"),
            "pairs": Array(("border", "side"), INTEGER, "Two groups that face each other"),
            "z": Array(("border",), FLOAT, "The evidence for a gap in the data"),
            "real": Array(("border",), NUMBER, "Whether that is enough"),
            "ends": Array(("border", "side"), INTEGER, "The item of each group that is nearest to the other"),
            "overlaps": Array(("overlap", "side"), INTEGER, "An item of each of two groups that are mixed"),
            "overlap_sizes": Array(("overlap", "side"), INTEGER, "The items in those groups"),
            "overlap_shares": Array(("overlap",), FLOAT, "The share of the first that lies among the second"),
        },
        {"counts": Attribute("Of the visible and supported groups, the overlaps, and the items if sampled")},
    ),
    "changes": Kind(
        "What a source gained since its study's previous run",
        {
            "new": Array(("new",), INTEGER, "The new items"),
            "novel": Array(("new",), NUMBER, "Whether each is like nothing earlier"),
        },
        {"added": Attribute("Their number"), "drift": Attribute("The test's result, or null")},
    ),
    "catalogues": Kind(
        "What all maps of an [atlas](atlas.md#the-tiles) share: ids, names and columns",
        PACKS,
        {
            "items": Attribute("The number of items"),
            "block": Attribute("The items, or the seats, of a pack"),
            "buckets": Attribute("The number of files in the index of ids"),
            "labelled": Attribute("Whether the first column holds labels"),
            "named": Attribute("Whether the ids say more than the rows' numbers"),
            "sprites": Attribute("A picture's `width` and `height`, and how many lie `across` a sheet"),
            "scales": Attribute("How each column's values become colours"),
        },
    ),
    "tiles": Kind(
        "One map of an atlas: dots, colours, pictures and neighbours",
        PACKS,
        {
            "dims": Attribute("Of the map"),
            "note": Attribute("How the dots differ from the coordinates"),
            "bounds": Attribute("Of the dots: left, bottom, right and top"),
            "levels": Attribute("Each level's first seat and number of items"),
            "columns": Attribute("The legends of the map's own colourings"),
            "worst": Attribute("The worst placed items, each with its own R_NX area"),
        },
    ),
}


def kind_of(ref: str) -> Kind:
    return KINDS[ref.partition("/")[0]]


def declared(ref: str, name: str) -> Array | None:
    """The declaration of an artifact's array."""
    arrays = kind_of(ref).arrays if ref.partition("/")[0] in KINDS else {}
    return next((array for own, array in arrays.items() if fnmatchcase(name, own)), None)
