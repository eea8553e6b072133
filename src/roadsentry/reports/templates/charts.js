// Draws what `charts.py` describes.
const AXIS = {
  automargin: true, fixedrange: true, zeroline: false, gridcolor: "#e4e8ee", ticks: "",
  ticklabelstandoff: 4, ticklabeloverflow: "allow", title: {standoff: 8, font: {size: 11.5}},
};
const TEMPLATE = {
  layout: {
    font: {family: getComputedStyle(document.body).fontFamily, size: 11.5, color: "#5d6878"},
    margin: {l: 4, r: 16, t: 8, b: 4},
    minreducedheight: 16,  // or a chart of one row would get no room for its axis
    xaxis: AXIS,
    yaxis: AXIS,
    legend: {
      orientation: "h", xref: "container", x: 0, yref: "container", y: 0, yanchor: "bottom",
      font: {color: "#1b2430"},
    },
    hovermode: "closest",
    hoverlabel: {bgcolor: "#fff", bordercolor: "#b4bdc9", font: {color: "#1b2430"}, align: "left"},
    dragmode: false,
    bargap: 0.35,
  },
  data: {
    scatter: [{hoverinfo: "text"}],
    bar: [{hoverinfo: "text"}],
    heatmap: [{hoverinfo: "text", textfont: {size: 11.5}}],
  },
};

function draw(chart) {
  if (chart.hasChildNodes()) return;
  const {traces, layout} = JSON.parse(chart.nextElementSibling.textContent);
  Plotly.newPlot(chart, traces, {...layout, template: TEMPLATE}, {responsive: true, displayModeBar: false});
}

// A report may have hundreds of charts, so each is drawn only when it nears the screen.
const observer = new IntersectionObserver(
  (entries) => entries.filter((entry) => entry.isIntersecting).forEach((entry) => draw(entry.target)),
  {rootMargin: "400px"},
);
document.querySelectorAll(".chart").forEach((chart) => observer.observe(chart));
addEventListener("beforeprint", () => document.querySelectorAll(".chart:not(details:not([open]) *)").forEach(draw));
