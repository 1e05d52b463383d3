// The graph as SVG.

const drawn = new Map(); // each visible item's element and box, in the scene's coordinates
const ties = svg("g");
const MOST_TIES = 40;
let heatValues = spent;

function curveAlong(route, dx, dy) {
  const stretches = route.map(([x, from, to]) => [x + dx, from + dy, to + dy]);
  const steps = stretches.map(([x, from, to], i) => {
    if (!i) return `M${x} ${from}V${to}`;
    const [lastX, , lastY] = stretches[i - 1];
    const middle = (lastY + from) / 2;
    return `C${lastX} ${middle} ${x} ${middle} ${x} ${from}V${to}`;
  });
  return steps.join("");
}

function linkElement(link, dx, dy) {
  const kind = `link ${link.kind}${link.critical ? " critical" : ""}`;
  const about = `${counted(link.count, `${link.kind} edge`)}, ${memory(link.bytes)}`;
  return svg("path", { class: kind, d: curveAlong(link.route, dx, dy) }, svg("title", {}, about));
}

function itemElement({ item, x, y, width, height }) {
  const open = unfolded.has(item);
  const kinds = [open ? "frame" : "card", `heat${heatLevel(shareOf(heatValues, item))}`];
  if (onPath[item] && !open) kinds.push("critical");
  const sign = isGroup(item) && svg("text", { class: "sign", x: 8, y: 15 }, open ? "−" : "+");
  const time = timeOf(item);
  const size = isGroup(item)
    ? counted(sizes[item], "node")
    : largest[item] && memory(largest[item]);
  const figures = open
    ? svg("text", { class: "figures end", x: width - 8, y: 15 }, time)
    : svg("text", { class: "figures", x: sign ? 22 : 9, y: 29 }, size ? `${time} · ${size}` : time);
  return svg(
    "g",
    {
      class: `item ${kinds.join(" ")}`,
      "data-item": item,
      transform: `translate(${x - width / 2} ${y - height / 2})`,
    },
    svg("title", {}, titleOf(item)),
    svg("rect", { width, height, rx: 5 }),
    sign && svg("rect", { class: "handle", width: 21, height: 22 }),
    sign,
    svg("text", { class: "label", x: sign ? 22 : 9, y: 15 }, cardLabel(item)),
    figures,
  );
}

function drawGroup(group, dx, dy) {
  const { boxes, links, omitted } = layoutOf(group);
  scene.append(...links.map((link) => linkElement(link, dx, dy)));
  let hidden = omitted;
  for (const local of boxes) {
    const box = { ...local, x: local.x + dx, y: local.y + dy };
    const element = scene.appendChild(itemElement(box));
    drawn.set(box.item, { ...box, element });
    if (unfolded.has(box.item)) {
      const left = box.x - layoutOf(box.item).width / 2;
      hidden += drawGroup(box.item, left, box.y - box.height / 2 + FRAME.top);
    }
  }
  return hidden;
}

const keyHelp = byId("keys").textContent;

function drawGraph() {
  drawn.clear();
  scene.replaceChildren();
  const hidden = drawGroup(root, 0, 0);
  if (!nodeCount) scene.append(svg("text", { class: "empty" }, "This graph has no nodes."));
  scene.append(ties);
  byId("keys").textContent = hidden
    ? `${counted(hidden, "minor link")} not drawn · ${keyHelp}`
    : keyHelp;
  markSelection();
}

function markSelection() {
  for (const [item, { element }] of drawn) {
    const selected = unfolded.has(item) ? item === selection.item : selection.held[item] > 0;
    element.classList.toggle("selected", selected);
  }
  ties.replaceChildren(...tieElements());
}

// Links stop at frames, so a selected card shows where its own edges really lead.
function tieElements() {
  const { item, held } = selection;
  if (!drawn.has(item) || unfolded.has(item)) return [];
  const pairs = new Map();
  edges.source.forEach((source, edge) => {
    const target = edges.target[edge];
    if (held[source] === held[target] || pairs.size >= MOST_TIES) return;
    const ends = [visibleFor(source), visibleFor(target)];
    pairs.set(String(ends), ends);
  });
  return [...pairs.values()].map((ends) => {
    const [a, b] = ends.map((end) => drawn.get(end));
    const [from, to] = [a.y + a.height / 2, b.y - b.height / 2];
    const d = `M${a.x} ${from}C${a.x} ${from + 24} ${b.x} ${to - 24} ${b.x} ${to}`;
    return svg("path", { class: "tie", d });
  });
}
