const { comparison, runs: savedRuns } = JSON.parse(document.getElementById("data").textContent);
const runs = savedRuns.map((run) => ({ ...run.figures, requests: run.requests, environment: run.environment }));
const compared = runs.filter((run) => run.compared);
const inSweep = (run) => run.required_share !== null;
const report = document.getElementById("report");

// A sweep's runs share its name and color.
for (const run of runs) run.color = colorAt(compared.findIndex((other) => other.name === run.name));

function addSection(id, title, ...children) {
  report.append(html("section", { id }, html("h2", {}, title), ...children));
}

const named = (run) => html("span", {}, swatch(run.color), run.name);
const nameAndLoad = (run) => html("span", {}, named(run), inSweep(run) ? `, ${run.load}` : "");

function addOverview() {
  comparison.runs.forEach((run, index) => {
    report.append(html("div", {}, html("b", {}, named(compared[index])), " ", html("span", { class: "note" }, run.description)));
  });
  if (comparison.warnings.length > 0) {
    report.append(html("ul", { class: "warnings" }, comparison.warnings.map((warning) => html("li", {}, warning))));
  }
}

function addVerdicts() {
  const cards = Object.values(comparison.verdicts).map((verdict) => {
    const leader = compared.find((run) => run.name === verdict.leader);
    return html("div", { class: "card" },
      html("h3", {}, verdict.title),
      html("p", { class: "headline" }, leader ? swatch(leader.color) : null, verdict.headline),
      html("p", {}, verdict.reason));
  });
  if (cards.length === 0) return;
  addSection("verdicts", "Which is better, and for whom",
    comparison.equal_work ? null : html("p", { class: "bad" }, "The runs did unequal work, so these verdicts may not hold."),
    html("div", { class: "grid" }, cards),
    comparison.crossover && html("p", {}, comparison.crossover.text));
}

function addSweeps() {
  if (!runs.some(inSweep)) return;
  const rows = runs.filter(inSweep).map((run) => [
    nameAndLoad(run),
    html("span", { class: run.good_share >= run.required_share ? "good" : "bad" }, percentText(run.good_share)),
    run.failed,
    ...["median_ttft_ms", "p99_ttft_ms", "median_tpot_ms", "p99_tpot_ms"].map((key) => timeText(run[key])),
    figure(run.output_throughput),
  ]);
  addSection("sweeps", "Highest load within the targets",
    comparison.capacity.map((line) => html("p", {}, line)),
    table(["Load", "Within targets", "Failed", "TTFT median", "TTFT p99", "TPOT median", "TPOT p99", "Output tokens/s"], rows));
}

// One line for each sweep, and for each server's single runs at different loads.
function loadSeries(axis) {
  const series = [];
  for (const run of runs) {
    const server = JSON.stringify(inSweep(run) ? [run.name] : [run.label, run.backend, run.base_url, run.model_id]);
    const setting = (other) => (axis.key === "request_throughput" ? other.load : other[axis.key]);
    const fits = (group) => group.server === server && (inSweep(run) || group.runs.every((other) => setting(other) !== setting(run)));
    const group = series.find(fits);
    if (group) group.runs.push(run);
    else series.push({ server, color: run.color, runs: [run] });
  }
  for (const group of series) group.name = [...new Set(group.runs.map((run) => run.name))].join(", ");
  return series;
}

function addLoadCharts() {
  if (new Set(runs.map((run) => run.load)).size < 2) return;
  const axis = loadAxis(runs);
  const series = loadSeries(axis);
  const latency = (key, title) => loadChart(series, axis, title, [`median_${key}_ms`, `p99_${key}_ms`], timeText);
  addSection("load", "Latency against load",
    note("Solid lines are medians, with their 95% intervals. Dashed lines are p99."),
    legend(series),
    html("div", { class: "grid" },
      latency("ttft", "Time to first token"),
      latency("tpot", "Time per output token"),
      latency("itl", "Gap between tokens"),
      latency("e2el", "End to end"),
      loadChart(series, axis, "Output tokens/s", ["output_throughput"], figure),
      loadChart(series, axis, "Requests that succeeded within the targets", ["good_share"], percentText)));
}

function addDistributions() {
  const charts = [
    ["ttft", "Time to first token (TTFT)"],
    ["tpot", "Time per output token (TPOT)"],
    ["itl", "Gap between tokens (ITL)"],
    ["e2el", "End to end"],
    ["first_gap", "First to second token"],
    ["lag", "The load generator's own lag"],
  ].map(([key, title]) => distributionChart(compared, key, title)).filter(Boolean);
  if (charts.length === 0) return;
  addSection("distributions", "Latency distributions",
    note("The share of values at or under each time. Further left is better, and a long flat top is a slow tail."),
    html("div", { class: "legend" }, compared.map(nameAndLoad)),
    html("div", { class: "grid" }, charts));
}

function addFigures() {
  const several = compared.length > 1;
  const rows = Object.values(comparison.figures).map((row) => [
    row.title,
    ...row.cells.map((cell, index) => {
      const [value, interval] = cell.split(" ");
      const best = compared[index].name === row.winner;
      return html("span", {}, html("span", { class: best ? "good" : "" }, value), interval ? html("span", { class: "note" }, ` ${interval}`) : null);
    }),
    ...(several ? [html("span", { class: row.winner === null ? "note" : "" }, row.finding)] : []),
  ]);
  addSection("figures", "Figures",
    note("Successful requests only. Brackets hold 95% intervals; a figure without one has too small a sample."),
    table(["", ...compared.map(nameAndLoad), ...(several ? ["Better"] : [])], rows));
}

function addPhases() {
  const measured = compared.filter((run) => run.phases.length > 0);
  if (measured.length === 0) return;
  const names = [...new Set(measured.flatMap((run) => run.phases.map((phase) => phase.name)))];
  const rows = measured.map((run) => [
    nameAndLoad(run),
    ...names.map((name) => figure(run.phases.find((phase) => phase.name === name)?.mean_ms)),
  ]);
  addSection("phases", "Where the time to the first token went", note("Means in milliseconds, as the server reported them."), table(["", ...names], rows));
}

function addWaterfall() {
  const detailed = runs.filter((run) => requestCount(run) > 0);
  if (detailed.length === 0) {
    addSection("waterfall", "Requests", note("These files hold no single requests. vLLM's tool saves them with --save-detailed."));
    return;
  }
  const chart = waterfall(detailed);
  addSection("waterfall", "Requests", note("One row for each request. Point at a row for its figures."), chart.node);
  chart.draw();
}

function addFailures() {
  const rows = runs.flatMap((run) => run.failures.map((failure) => [failure.cause, nameAndLoad(run), failure.count]));
  if (rows.length > 0) addSection("failures", "Failures", table(["Cause", "Run", "Requests"], rows));
}

function addEnvironments() {
  const records = compared.filter((run) => run.environment).map((run) =>
    html("details", {},
      html("summary", {}, named(run), " ", html("span", { class: "note" }, `${run.date}, ${run.environment.cpu?.name}`)),
      html("pre", {}, JSON.stringify(run.environment, null, 2))));
  if (records.length > 0) addSection("environment", "Where the load generator ran", records);
}

addOverview();
addVerdicts();
addSweeps();
addLoadCharts();
addDistributions();
addWaterfall();
addPhases();
addFigures();
addFailures();
addEnvironments();
