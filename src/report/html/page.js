// Draws the charts that chart.rs describes, and serves the tables' downloads.
"use strict";

const INK = "#1c2733";
const SOFT = "#55626f";
const GRID = "#e9edf1";
const ROW_PX = 50;
// The left margin grows to hold the first tick's label.
const ROW_INDENT_PX = 40;
const FONT = { family: getComputedStyle(document.body).fontFamily, size: 12, color: SOFT };
const TICK_FORMATS = { dollars: "$,~r", share: ".2~%", plain: ",~r" };
const HOVER_FORMATS = { dollars: "$,.2f", share: ".1%", plain: ",.4~r", date: "%e %b %Y, %H:%M" };

// Plotly reads tags in labels, and users' text must stay text.
const plain = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

// Plotly shows a number as local time, and a string as it is.
const place = (axis, x) => (axis.unit === "date" ? new Date(x).toISOString().slice(0, -1) : x);

const ruler = document.createElement("canvas").getContext("2d");
ruler.font = `${FONT.size}px ${FONT.family}`;

// The middle gives way, because the end of a row's name holds its figure and what sets it apart.
function fitted(text, width) {
  const letters = [...text];
  let shown = text;
  for (let kept = Math.min(letters.length, width / 3) | 0; kept > 2 && ruler.measureText(shown).width > width; kept--) {
    const head = Math.floor(kept / 3);
    shown = [...letters.slice(0, head), "…", ...letters.slice(head - kept)].join("");
  }
  return shown;
}

function style({ kind, color, base, x }) {
  const line = { color, width: 2 };
  const bar = { type: "bar", orientation: "h", base, marker: { color }, textposition: "none" };
  return {
    histogram: { mode: "lines", line: { ...line, shape: "hvh", width: 1.5 }, fill: "tozeroy", fillcolor: `${color}44` },
    curve: { mode: "lines", line },
    line: { mode: x.length > 40 ? "lines" : "lines+markers", line, marker: { size: 8 } },
    points: { mode: "markers", marker: { color, size: 10 } },
    star: { mode: "markers", marker: { color, size: 20, symbol: "star" } },
    bars: { ...bar, width: 0.46 },
    upper_bars: { ...bar, width: 0.23, offset: -0.23 },
    lower_bars: { ...bar, width: 0.23, offset: 0 },
    strips: { ...bar, width: 0.12, offset: 0.26 },
    limits: { mode: "markers", marker: { symbol: "line-ns", size: 22, line }, cliponaxis: false },
  }[kind];
}

function trace(chart, series) {
  // The pointer would show where a bar ends, and not how long it is.
  const figures = chart.rows.length ? `%{customdata:${HOVER_FORMATS[chart.x.unit]}}` : "%{x}: %{y}";
  return {
    x: series.x.map((x) => place(chart.x, x)),
    y: series.y,
    customdata: series.x,
    text: series.x.map((_, index) => plain(series.labels[index] ?? series.name)),
    hovertemplate: `%{text}<br>${figures}<extra></extra>`,
    ...style(series),
  };
}

function axis({ title, unit, logarithmic, to_certainty, ticks }, values) {
  const decades = Math.log10(values.reduce((a, b) => Math.max(a, b), 0) / values.reduce((a, b) => Math.min(a, b), Infinity));
  return {
    title: { text: plain(title), standoff: 8 },
    type: unit === "date" ? "date" : logarithmic ? "log" : "linear",
    ...(ticks.length
      ? { tickvals: ticks.map(([at]) => at), ticktext: ticks.map(([, label]) => plain(label)) }
      : { dtick: logarithmic && decades > 0.8 ? (decades > 2.5 ? 1 : "D2") : undefined }),
    ...(to_certainty && { range: [0, 1.02] }),
    tickformat: TICK_FORMATS[unit],
    hoverformat: HOVER_FORMATS[unit],
    gridcolor: GRID,
    zeroline: false,
    automargin: true,
    fixedrange: true,
  };
}

function annotations(chart, width) {
  const label = { showarrow: false, borderpad: 0, yanchor: "bottom" };
  // Rows are named above their bars, so that a phone has its whole width for the bars.
  const rows = chart.rows.map((name, y) => (
    { ...label, text: plain(fitted(name, width - ROW_INDENT_PX)), xref: "paper", x: 0, xanchor: "left", y: y - 0.25, font: { color: INK } }
  ));
  const marks = chart.marks.map(({ label: text, x }) => (
    { ...label, text, x: chart.x.logarithmic ? Math.log10(x) : place(chart.x, x), yref: "paper", y: 1 }
  ));
  return [...rows, ...marks];
}

function layout(chart, width) {
  const rows = chart.rows.length;
  return {
    height: rows ? 70 + ROW_PX * rows : 290,
    margin: { l: rows ? 12 : 40, r: 16, t: 18, b: 44 },
    font: FONT,
    showlegend: false,
    hovermode: "closest",
    barmode: "overlay",
    dragmode: false,
    xaxis: axis(chart.x, [...chart.series, ...chart.marks].flatMap(({ x }) => x)),
    yaxis: rows
      ? { visible: false, fixedrange: true, range: [rows - 0.6, -0.65] }
      : { ...axis(chart.y, chart.series.flatMap(({ y }) => y)), rangemode: "tozero" },
    annotations: annotations(chart, width),
    shapes: chart.marks.map(({ x }) => place(chart.x, x)).map((x) => (
      { type: "line", x0: x, x1: x, yref: "paper", y0: 0, y1: 1, line: { color: SOFT, width: 1.5, dash: "dot" } }
    )),
  };
}

const drawings = [...document.querySelectorAll("[data-chart]")].map((element) => {
  const chart = JSON.parse(element.dataset.chart);
  const traces = chart.series.map((series) => trace(chart, series));
  const frame = layout(chart, element.clientWidth);
  element.style.height = `${frame.height}px`;
  if (chart.rows.length) {
    addEventListener("resize", () => Plotly.relayout(element, { annotations: annotations(chart, element.clientWidth) }));
  }
  return Plotly.newPlot(element, traces, frame, { responsive: true, displayModeBar: false });
});
Promise.all(drawings).then(() => document.body.classList.add("drawn"));

for (const button of document.querySelectorAll("[data-file]")) {
  button.addEventListener("click", () => {
    const { name, type, file } = button.dataset;
    const link = document.createElement("a");
    // Without a byte order mark, Excel does not read a file as UTF-8.
    link.href = URL.createObjectURL(new Blob([type === "csv" ? "\ufeff" : "", file]));
    link.download = `${name.toLowerCase().replace(/[^\p{L}\p{N}]+/gu, "-")}.${type}`;
    link.click();
  });
}
