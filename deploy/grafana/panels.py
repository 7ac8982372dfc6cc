"""The few kinds of panel that the dashboard is made of. Queries are given as {legend: PromQL}."""

from string import ascii_uppercase

from grafana_foundation_sdk.builders import bargauge, prometheus, stat, table, timeseries
from grafana_foundation_sdk.builders.common import (
    ReduceDataOptions,
    StackingConfig,
    TableSortByFieldState,
    VizLegendOptions,
    VizTooltipOptions,
)
from grafana_foundation_sdk.builders.dashboard import FieldColor, ThresholdsConfig
from grafana_foundation_sdk.models import common
from grafana_foundation_sdk.models.dashboard import (
    DataTransformerConfig,
    DynamicConfigValue,
    FieldColorModeId,
    Threshold,
    ThresholdsMode,
)
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

SOURCE = common.DataSourceRef("prometheus", "${datasource}")
SHARE, COUNT, SECONDS, BYTES, RATE = "percentunit", "short", "s", "bytes", "cps"
_LAST = ReduceDataOptions().calcs(["lastNotNull"])


def stat_panel(title, description, query, unit=COUNT, *, red_from=None, red_below=None):
    """Show the present value. A range query would go on showing a figure that is no longer defined."""
    steps = [Threshold(None, "text")]
    if red_from is not None:
        steps = [Threshold(None, "green"), Threshold(red_from, "red")]
    if red_below is not None:
        steps = [Threshold(None, "red"), Threshold(red_below, "green")]
    return (
        _panel(stat.Panel(), title, description, unit, span=4, height=4)
        .targets([target.instant() for target in _targets({title: query})])
        .reduce_options(_LAST)
        .graph_mode(common.BigValueGraphMode.NONE)
        .color_mode(common.BigValueColorMode.VALUE)
        .thresholds(ThresholdsConfig().mode(ThresholdsMode.ABSOLUTE).steps(steps))
        .no_value("–")
    )


def time_series(title, description, queries, unit=COUNT, *, stacked=False):
    legend = VizLegendOptions().show_legend(True).display_mode(common.LegendDisplayMode.LIST)
    tooltip = VizTooltipOptions().mode(common.TooltipDisplayMode.MULTI).sort(common.SortOrder.DESCENDING)
    panel = (
        _panel(timeseries.Panel(), title, description, unit, span=8, height=8)
        .targets([target.range() for target in _targets(queries)])
        .legend(legend.placement(common.LegendPlacement.BOTTOM))
        .tooltip(tooltip)
        .show_points(common.VisibilityMode.NEVER)
    )
    if stacked:
        panel.stacking(StackingConfig().mode(common.StackingMode.NORMAL)).fill_opacity(40)
    return panel if unit == SHARE else panel.min(0)


def bar_gauge(title, description, queries):
    return (
        _panel(bargauge.Panel(), title, description, COUNT, span=8, height=8)
        .targets([target.instant() for target in _targets(queries)])
        .reduce_options(_LAST)
        .orientation(common.VizOrientation.HORIZONTAL)
        .display_mode(common.BarGaugeDisplayMode.BASIC)
        .color_scheme(FieldColor().mode(FieldColorModeId.FIXED).fixed_color("blue"))
        .min(0)
    )


def class_table(title, description, shares, counts):
    """Show a row for each class and a column for each query, sorted by the first query."""
    columns = shares | counts
    # Grafana calls each query's column "Value #" and the query's letter.
    names = {f"Value #{letter}": name for letter, name in zip(ascii_uppercase, columns, strict=False)}
    layout = {"excludeByName": {"Time": True}, "renameByName": {"label": "Class", **names}}
    panel = (
        _panel(table.Panel(), title, description, COUNT, span=16, height=8)
        .targets([target.instant().format(PromQueryFormat.TABLE) for target in _targets(columns)])
        .with_transformation(DataTransformerConfig("merge", options={}))
        .with_transformation(DataTransformerConfig("organize", options=layout))
        .sort_by([TableSortByFieldState().display_name(next(iter(columns))).desc(False)])
    )
    for name in shares:
        panel.override_by_name(name, [DynamicConfigValue("unit", SHARE), DynamicConfigValue("decimals", 1)])
    return panel


def _panel(panel, title, description, unit, *, span, height):
    return panel.title(title).description(description).datasource(SOURCE).unit(unit).span(span).height(height)


def _targets(queries):
    return [
        prometheus.Dataquery().datasource(SOURCE).ref_id(letter).expr(query).legend_format(legend)
        for letter, (legend, query) in zip(ascii_uppercase, queries.items(), strict=False)
    ]
