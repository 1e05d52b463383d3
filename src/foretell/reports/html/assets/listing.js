// The tables beside the graph: the source, or the costliest nodes, op types and scopes.
// A table is {columns, rows}; a row is {cells, members, title, share, item}.

const MOST_RANKED = 100;
const SHORT_SOURCE = 16;
const LEAST_SHARE_TO_OPEN = 0.25;
const TOKENS =
  /(#.*)|("(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')|\b(for|parfor|while|if|elif|else|function|def|return|in)\b/g;

function highlighted(code) {
  const parts = [];
  let end = 0;
  for (const match of code.matchAll(TOKENS)) {
    const kind = match[1] ? "comment" : match[2] ? "string" : "keyword";
    parts.push(code.slice(end, match.index), html("span", { class: kind }, match[0]));
    end = match.index + match[0].length;
  }
  return [...parts, code.slice(end)];
}

const membersOfLine = data.source?.map(() => []);
nodes.line?.forEach((line, node) => membersOfLine?.[line]?.push(node));

// A call of a library has the library's lines inside it, and all their nodes.
const linesInside = data.source?.map(() => []);
data.source?.forEach(({ call }, line) => {
  linesInside[call]?.push(line);
  membersOfLine[call]?.push(...membersOfLine[line]);
});
const ownWeight = (line) => (line.call == null && line.weight) || 0;
const sourceWeight = data.source?.reduce((sum, line) => sum + ownWeight(line), 0) || 1;
const openCalls = new Set();

function lineTitle(line) {
  const { place, code } = data.source[line];
  return code.startsWith(place) ? code : `${place}: ${code.trim()}`;
}

function selectLine(line, origin) {
  const { call } = data.source[line];
  if (call != null) setOpen(call, true);
  select(membersOfLine[line], lineTitle(line), origin, null);
}

function setOpen(call, isOpen) {
  if (isOpen) openCalls.add(call);
  else openCalls.delete(call);
  const rows = byId("rows");
  rows.querySelector(`[data-opens="${call}"]`)?.setAttribute("aria-expanded", isOpen);
  for (const row of rows.querySelectorAll(`[data-call="${call}"]`)) row.hidden = !isOpen;
}

function codeCell({ code, file }, line) {
  const onclick = () => setOpen(line, !openCalls.has(line));
  const attributes = { type: "button", class: "opener", tabindex: -1, "data-opens": line, onclick };
  const state = { "aria-expanded": openCalls.has(line), "aria-label": "Lines inside this call" };
  return [
    linesInside[line].length && html("button", { ...attributes, ...state }),
    file && html("small", {}, `${file} `),
    ...highlighted(code),
  ];
}

function sourceTable() {
  const columns = [
    "line",
    "code",
    "runs",
    "time",
    ...(nodes.actual ? ["actual"] : []),
    "bar",
    "memory",
    ...(data.source.some((line) => line["actual peak"]) ? ["peak", "actual peak"] : []),
  ];
  const rows = data.source.map((line, i) => ({
    cells: { ...line, code: codeCell(line, i) },
    line: i,
    call: line.call,
    heading: line.heading,
    members: membersOfLine[i],
    title: line.place && lineTitle(i),
    share: (line.weight ?? 0) / sourceWeight,
  }));
  return { columns, rows };
}

function rankedRow(name, members, seconds, bytes, more) {
  const share = seconds / (spent[root] || 1);
  const cells = {
    name,
    time: duration(seconds),
    share: hasTotal && percent(share),
    memory: bytes && memory(bytes),
  };
  return {
    cells: { ...cells, nodes: whole(members.length), ...more },
    members,
    share,
    title: name,
  };
}

function itemTable(items, nameOf, second) {
  const rows = heaviest(items, MOST_RANKED).map((item) => ({
    ...rankedRow(nameOf(item), nodesIn(item), spent[item], largest[item], {
      op: nodes.op[item],
      at: data.source?.[nodes.line[item]]?.place,
      time: timeOf(item),
    }),
    item,
  }));
  return { columns: ["name", ...second, "time", "bar", "share", "memory"], rows };
}

function opTable() {
  const byOp = new Map(nodes.op.map((op) => [op, []]));
  nodes.op.forEach((op, node) => byOp.get(op).push(node));
  const rows = [...byOp].map(([op, members]) => {
    const seconds = members.reduce((sum, node) => sum + spent[node], 0);
    const bytes = members.reduce((most, node) => Math.max(most, largest[node]), 0);
    return rankedRow(op || "(no type)", members, seconds, bytes);
  });
  rows.sort((a, b) => b.share - a.share).splice(MOST_RANKED);
  return { columns: ["name", "nodes", "time", "bar", "share", "memory"], rows };
}

function tables() {
  const hasOps = nodes.op.some(Boolean);
  const nodeTable = () =>
    itemTable(everyNode, titleOf, [data.source && "at", hasOps && "op"].filter(Boolean));
  if (data.source?.length <= SHORT_SOURCE)
    return { "Source and operators": () => [sourceTable(), nodeTable()] };
  if (data.source) return { Source: sourceTable, Operators: nodeTable };
  const scopes = new Map(data.tree.scopes);
  return {
    "Costliest nodes": nodeTable,
    ...(hasOps && { "Op types": opTable }),
    ...(scopes.size && { Scopes: () => itemTable(scopes.keys(), (x) => scopes.get(x), ["nodes"]) }),
  };
}

let shownRows = [];
const kindOf = (column) => `of-${column.replace(" ", "-")}`;

function rowElement(row, columns, scale) {
  const content = (column) => (column === "bar" ? bar(row.share / scale) : row.cells[column]);
  const cells = columns.map((column) => html("td", { class: kindOf(column) }, content(column)));
  const element = html("tr", { title: row.title, class: `heat${heatLevel(row.share)}` }, cells);
  if (row.call != null) {
    element.dataset.call = row.call;
    element.hidden = !openCalls.has(row.call);
  }
  if (row.members.length) {
    element.tabIndex = -1;
    element.onclick = () => select(row.members, row.title, "listing", row.item ?? null);
    shownRows.push({ ...row, element });
  }
  if (!row.heading) return element;
  return [html("tr", {}, html("th", { colspan: columns.length }, row.heading)), element];
}

function tableElement({ columns, rows }) {
  const scale = rows.reduce((most, row) => Math.max(most, row.share), 0) || 1;
  const names = { bar: " ", time: columns.includes("actual") ? "forecast" : "time" };
  const head = columns.map((x) => html("th", { class: kindOf(x), scope: "col" }, names[x] ?? x));
  const body = html(
    "tbody",
    {},
    rows.flatMap((row) => rowElement(row, columns, scale)),
  );
  return html("table", { role: "grid" }, html("thead", {}, html("tr", {}, head)), body);
}

function showTables(shown) {
  shownRows = [];
  byId("rows").replaceChildren(...[shown].flat().map(tableElement));
  byId("rows").scrollTop = 0;
  markRows();
  const stop = byId("rows").querySelector("[tabindex='0']");
  if (stop) scrollWithin(byId("rows"), stop);
}

const visibleRows = () => shownRows.filter((row) => !row.element.hidden);

// Start-up is not one of the user's lines, and an unfolded call is replaced by its own lines.
function costliestRow(rows) {
  const isLine = (row) => row.line > 0 && !openCalls.has(row.line);
  const byShare = [...rows].sort((a, b) => b.share - a.share);
  return byShare.find(isLine) ?? byShare[0];
}

// The table is one stop for Tab, on its costliest selected row, or else its costliest.
function markRows(origin) {
  const touched = (row) => row.members.some((node) => selection.held[node]);
  const marked = new Set(shownRows.filter(touched));
  const focused = shownRows.find((row) => row.element === document.activeElement);
  const stop =
    focused ?? costliestRow(visibleRows().filter(touched)) ?? costliestRow(visibleRows());
  for (const row of shownRows) {
    row.element.setAttribute("aria-selected", marked.has(row));
    row.element.tabIndex = row === stop ? 0 : -1;
  }
  if (marked.has(stop) && origin !== "listing") scrollWithin(byId("rows"), stop.element);
}

function onRowKey(event) {
  const rows = visibleRows();
  const at = rows.findIndex((row) => row.element === event.target);
  const opens = { ArrowRight: true, ArrowLeft: false }[event.key];
  if (opens !== undefined && linesInside?.[rows[at]?.line]?.length) setOpen(rows[at].line, opens);
  const moves = { ArrowUp: at - 1, ArrowDown: at + 1, Home: 0, End: rows.length - 1 };
  const row = rows[{ ...moves, Enter: at, " ": at }[event.key]];
  if (!row) return;
  event.preventDefault();
  row.element.focus();
  row.element.click();
}

function startListing() {
  const isCostly = (line) => data.source[line].weight >= LEAST_SHARE_TO_OPEN * sourceWeight;
  linesInside?.forEach((inside, line) => inside.length && isCostly(line) && openCalls.add(line));
  byId("legend").append(...data.legend.map((text) => html("p", {}, text)));
  const tabs = Object.entries(tables()).map(([name, table]) => {
    const onclick = (event) => {
      for (const tab of tabs) tab.setAttribute("aria-pressed", tab === event.target);
      showTables(table());
    };
    return html("button", { type: "button", class: "tab", onclick }, name);
  });
  byId("tabs").append(...tabs);
  byId("rows").addEventListener("keydown", onRowKey);
  watchers.push(markRows);
  tabs[0].click();
}
