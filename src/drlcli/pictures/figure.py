"""Putting a picture together."""

from collections.abc import Sequence
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from drlcli.base.errors import UserError
from drlcli.base.files import replacing
from drlcli.nets.model import Model
from drlcli.pictures import grids, style
from drlcli.pictures.answers import controls_of
from drlcli.pictures.dimensions import Choice, Dimension, GridAxis, dimensions_of
from drlcli.pictures.maps import Maps
from drlcli.pictures.playing import Playing, Steps, joined
from drlcli.pictures.slices import chosen_axes, slice_of
from drlcli.pictures.style import Section


def maps_of(
    model: Model,
    playing: Playing,
    episode: Steps,
    names: Sequence[str | None],
    columns: int | None,
) -> Maps | None:
    """`names` are those of x and y, and `columns` a grid's, if the user has given them."""
    layout, actions = model.spaces.observations, model.spaces.actions
    has_dimensions = len(layout.parts) > len(layout.pictures)
    seen = visited = joined([episode, *(playing.more_episodes() if has_dimensions else ())])
    if any(each.levels is not None for each in dimensions_of(layout, visited.obs)):
        seen = joined([visited, playing.wandering()])
    dimensions: list[Dimension] = dimensions_of(layout, seen.obs)
    match dimensions:
        case [Choice() as cell] if not (columns and cell.size % columns):
            if columns := columns or grids.columns_of(cell, seen):
                dimensions = [GridAxis(cell, columns, is_row) for is_row in (False, True)]
        case _ if columns:
            raise UserError(
                f"columns={columns} needs an observation that is one choice among a multiple of "
                f"{columns} cells, and this is {layout.space}. Choose x= and y= instead."
            )
    if not (axes := chosen_axes(model, dimensions, visited, names)):
        return None
    directions = None
    if actions.single_choice and [axis.levels is not None for axis in axes] == [True, True]:
        directions = grids.directions_of(axes[0], axes[1], seen, actions.logits)
    found = slice_of(model, dimensions, axes, episode, visited, seen)
    return found and Maps(found, controls_of(actions), directions, episode, visited)


def save(title: str, sections: Sequence[Section], path: Path) -> None:
    with matplotlib.rc_context(style.RC):
        heights = [section.height for section in sections]
        figure = Figure(figsize=(style.WIDTH, sum(heights) + 0.4), layout="constrained")
        figure.suptitle(title, fontsize=14)
        bands = figure.subfigures(len(sections), height_ratios=heights, squeeze=False)[:, 0]
        for band, section in zip(bands, sections, strict=True):
            band.suptitle(section.title, x=0.005, ha="left")
            section.draw(band)
        with replacing(path) as partial:
            figure.savefig(partial, format=path.suffix[1:].lower(), dpi=110)
