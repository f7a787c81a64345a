"""What plotly, altair and bokeh need to give a chart as a page, where they would look for a browser."""

from __future__ import annotations

import sys

from ..channel import from_json
from ..display import display, publish_display_data

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from ..display import Bundle

# A whole page with its library's megabytes of JavaScript. It goes to a file, and never to the history.
PAGE = "application/vnd.sessionwell.page+html"
PLOTLY = "application/vnd.plotly.v1+json"
STILL_RENDERERS = ("png", "jpg", "jpeg", "svg")


def maker_for(value: object) -> Callable[[Any], Bundle] | None:
    def is_a(module: str, name: str) -> bool:
        kind = getattr(sys.modules.get(module), name, None)
        return isinstance(kind, type) and isinstance(value, kind)

    if is_a("plotly.basedatatypes", "BaseFigure"):
        return plotly_chart
    if is_a("altair", "TopLevelMixin") and sys.modules["altair"].renderers.active not in STILL_RENDERERS:
        return altair_chart
    if is_a("bokeh.models", "LayoutDOM"):
        return bokeh_chart
    if is_a("bokeh.model", "Model"):
        # Each glyph method returns one, whose HTML is only a list of properties with a script to unfold it.
        return lambda model: {"text/plain": repr(model)}
    return None


def plotly_chart(figure: Any, renderer: str | None = None, validate: bool = True, **options: Any) -> Bundle:
    __import__("plotly.io")
    io = sys.modules["plotly.io"]
    spec = figure if isinstance(figure, dict) else figure.to_dict()
    renderer = renderer or io.renderers.default
    if renderer in STILL_RENDERERS:
        still: Bundle = io.renderers._build_mime_bundle(spec, renderer, **options)
        return still
    how = {name: options[name] for name in ("config", "auto_play", "post_script") if name in options}
    how.update({f"default_{side}": options[side] for side in ("width", "height") if options.get(side)})
    validate = validate and isinstance(figure, dict)
    return {
        "text/plain": "<plotly chart>",
        PLOTLY: from_json(io.to_json(spec, validate=validate))[0],
        "text/html": io.to_html(spec, include_plotlyjs="cdn", full_html=False, validate=False, **how),
        PAGE: io.to_html(spec, include_plotlyjs=True, validate=False, **how),
    }


def altair_chart(chart: Any) -> Bundle:
    try:
        page = chart.to_html(inline=True)
    except (ImportError, TypeError):  # Only vl-convert-python has a copy of Vega.
        page = chart.to_html()
    return {**chart._repr_mimebundle_(None, None), "text/plain": "<altair chart>", PAGE: page}


def bokeh_chart(layout: Any) -> Bundle:
    __import__("bokeh.embed")
    embed, resources = sys.modules["bokeh.embed"], sys.modules["bokeh.resources"]
    return {
        "text/plain": "<bokeh chart>",
        "text/html": embed.file_html(layout, resources.CDN, "Chart"),
        PAGE: embed.file_html(layout, resources.INLINE, "Chart"),
    }


def adapt_plotly(renderers: Any) -> None:
    def show(fig: Any, renderer: str | None = None, validate: bool = True, **options: Any) -> None:
        publish_display_data(plotly_chart(fig, renderer, validate, **options))

    # The wrapper takes the name of what it replaces, so that an imported `show` is saved by that name.
    for name in ("__module__", "__qualname__", "__doc__"):
        setattr(show, name, getattr(renderers.show, name))
    renderers.show = show
    # A notebook renderer would publish plotly.js by itself when it is chosen.
    renderers.renderers._activate_pending_renderers = lambda *_arguments, **_options: None


def adapt_bokeh(showing: Any) -> None:
    def show_with_state(layout: Any, state: Any, *_arguments: object, **_options: object) -> None:
        if state.file:
            showing.save(layout, state=state)
        display(bokeh_chart(layout), raw=True)

    showing._show_with_state = show_with_state
    # `output_notebook` would publish a banner and a loader, which only a notebook's page can use.
    vars(sys.modules["bokeh.io.notebook"])["publish_display_data"] = lambda *_arguments, **_options: None
