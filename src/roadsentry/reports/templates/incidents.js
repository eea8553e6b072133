// An incident's plots are drawn when it is opened, so a page with thousands loads as fast as one.
const RED = "#c4372c", INK = "#3d5673", GREY = "#8a95a5";
const STYLES = {
  line: {mode: "lines", line: {width: 1.6}},
  points: {mode: "markers", marker: {size: 4}},
  flagged: {mode: "markers", marker: {size: 6, color: RED}},
  context: {mode: "markers", marker: {size: 4, color: GREY}},
  map: {mode: "lines", line: {width: 3, color: "#d5dbe4"}, hoverinfo: "skip"},
};
const maps = JSON.parse(document.getElementById("maps").textContent);
const incidents = [...document.querySelectorAll("details.incident")];
const dataOf = (figure) => JSON.parse(figure.querySelector("script").textContent);
const axis = (text, more) => ({
  title: {text, standoff: 6}, automargin: true, zeroline: false, gridcolor: "#edf0f4",
  exponentformat: "none", ...more,
});

function draw(figure, traces, layout) {
  const usual = {
    margin: {l: 8, r: 8, t: 8, b: 8}, font: {family: "system-ui, sans-serif", size: 12},
    colorway: [INK, "#d98a00", "#17724f", "#8a4fb0"], hovermode: "closest",
    legend: {orientation: "h", x: 0, y: 1, yanchor: "bottom"},
    dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom",  // a finger scrolls
  };
  const config = {responsive: true, displayModeBar: false};
  return Plotly.newPlot(figure.querySelector("div"), traces, {...usual, ...layout}, config);
}

function around(values) {
  const low = Math.min(...values), high = Math.max(...values);
  const margin = 60 + (high - low) / 10;
  return [low - margin, high + margin];
}

function drawPlot(figure) {
  const plot = dataOf(figure);
  const series = plot.series.map((entry) => maps[entry.map] ?? entry);
  const traces = series.map(({name, x, y, style}) => ({name, x, y, ...structuredClone(STYLES[style])}));
  const layout = {height: 250, showlegend: true, xaxis: axis(plot.x), yaxis: axis(plot.y), shapes: []};
  const shade = {type: "rect", layer: "below", showlegend: true};
  if (plot.band) {
    const [name, y0, y1] = plot.band;
    const line = {width: 1, color: "#9ccbb5"};
    layout.shapes.push({...shade, name, y0, y1, xref: "paper", x0: 0, x1: 1, fillcolor: "#e0f2ea", line});
  }
  if (plot.span) {
    const [x0, x1] = plot.span;
    const fillcolor = "rgba(196, 55, 44, 0.08)", line = {width: 1, color: "#eec3bf"};
    layout.shapes.push({...shade, name: "the incident", x0, x1, yref: "paper", y0: 0, y1: 1, fillcolor, line});
  } else {
    const track = series.filter(({style}) => style !== "map" && style !== "context");
    layout.height = 400;
    layout.xaxis.range = around(track.flatMap(({x}) => x));
    Object.assign(layout.yaxis, {range: around(track.flatMap(({y}) => y)), scaleanchor: "x"});
  }
  draw(figure, traces, layout);
}

function reveal(incident) {
  if (incident) Object.assign(incident, {open: true, hidden: false}).scrollIntoView();
}

async function drawTimeline(figure) {
  const {x, lanes, span} = dataOf(figure);
  const traces = lanes.flatMap(([lane, entries]) => {
    const color = lane === "notices" ? GREY : RED;
    const ends = entries.flatMap(({start, end}) => [start, end, null]);
    return [
      {mode: "lines", x: ends, y: ends.map(() => lane), line: {width: 10, color}, hoverinfo: "skip"},
      {
        mode: "markers", x: entries.map(({start}) => start), y: entries.map(() => lane), hoverinfo: "text",
        marker: {size: 12, color, line: {width: 1, color: "#fff"}},
        customdata: entries.map(({number}) => number), text: entries.map(({reason}) => reason),
      },
    ];
  });
  const margin = (span[1] - span[0]) / 50;
  const range = margin ? [span[0] - margin, span[1] + margin] : undefined;
  const chart = await draw(figure, traces, {
    height: 76 + 26 * lanes.length, margin: {l: 8, r: 8, t: 8, b: 48}, showlegend: false,
    xaxis: axis(x, {range}),
    yaxis: axis("", {type: "category", range: [lanes.length - 0.5, -0.5], fixedrange: true}),
  });
  chart.on("plotly_click", ({points}) => reveal(incidents[points[0].customdata]));
}

document.querySelectorAll("figure.timeline").forEach(drawTimeline);
for (const incident of incidents) {
  const drawAll = () => incident.querySelectorAll("figure.plot").forEach(drawPlot);
  if (incident.open) drawAll();
  else incident.addEventListener("toggle", drawAll, {once: true});
}
document.getElementById("filter")?.addEventListener("input", ({target}) => {
  for (const incident of incidents) {
    const words = incident.firstElementChild.textContent.toLowerCase();
    incident.hidden = !words.includes(target.value.toLowerCase());
  }
});
reveal(incidents.find((incident) => `#${incident.id}` === location.hash));
