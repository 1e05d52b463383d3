// The three answers that head the page: what fills memory, where the time goes, what to change.

const MOST_COSTLY = 6;
const UNKNOWN_PEAK = data.source
  ? "Not known, as a size is not. The notes below say what would settle it."
  : "This graph holds no sizes.";

function placeButton(text, onclick) {
  return html("button", { type: "button", class: "place", onclick }, text);
}

function lineButton(line, text) {
  if (!membersOfLine?.[line]?.length) return html("span", {}, text);
  return placeButton(text, () => selectLine(line, "answer"));
}

const hint = (text) => html("p", { class: "hint" }, text);
const tableOf = (rows) => html("table", {}, html("tbody", {}, rows));
const cell = (kind, ...content) => html("td", { class: `of-${kind}` }, ...content);

function heldTable({ caption, held }) {
  const most = held.reduce((bytes, x) => Math.max(bytes, x.bytes), 1);
  const label = ({ name, node }) =>
    node === null ? html("code", {}, name) : placeButton(name, () => selectItem(node, "answer"));
  const row = (x) =>
    html(
      "tr",
      {},
      cell("size", memory(x.bytes)),
      cell("bar", bar(x.bytes / most, "held")),
      cell("what", label(x), x.shape && " ", html("small", {}, x.shape)),
      cell("place", lineButton(x.line, x.place)),
    );
  const heading = data.peaks.length > 1 && html("tr", {}, html("th", { colspan: 4 }, caption));
  return tableOf([heading, ...held.map(row)]);
}

function showPeak() {
  byId("peak-caption").textContent = data.peaks.length === 1 ? data.peaks[0].caption : "";
  byId("held").append(...(data.peaks.length ? data.peaks.map(heldTable) : [hint(UNKNOWN_PEAK)]));
}

// A call is replaced by the lines inside it.
function costliestLines() {
  const lines = [...(data.source?.keys() ?? [])];
  const isCostly = (i) => data.source[i].weight > 0 && !linesInside[i].length;
  return lines.filter(isCostly).sort((a, b) => data.source[b].weight - data.source[a].weight);
}

function showCostliest() {
  byId("slow").hidden = !data.source;
  byId("slow-caption").textContent = nodes.actual ? "measured" : "forecast";
  const row = (i) => {
    const { place, code, call, weight, time } = data.source[i];
    const within = call != null && [" ", html("small", {}, `in ${data.source[call].place}`)];
    return html(
      "tr",
      { title: code },
      cell("place", lineButton(i, place), within),
      cell("clipped", place !== code && html("code", {}, code.trim())),
      cell("size", nodes.actual ? duration(weight) : time),
      cell("share", hasTotal && percent(weight / sourceWeight)),
    );
  };
  const rows = costliestLines().slice(0, MOST_COSTLY).map(row);
  byId("costliest").append(rows.length ? tableOf(rows) : hint("No time is known."));
}

function showAdvice() {
  const advice = data.notes.filter((note) => note.label === "advice");
  byId("change").hidden = !advice.length;
  const row = ({ place, line, text, gain }) =>
    html(
      "tr",
      {},
      cell(
        "what",
        gain && html("b", {}, `Could save ${gain}: `),
        place && [lineButton(line, place), " "],
        text,
      ),
    );
  byId("advice").append(tableOf(advice.map(row)));
}

function showAnswers() {
  showPeak();
  showCostliest();
  showAdvice();
}
