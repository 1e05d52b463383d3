// Positions. Each unfolded group is laid out alone, with an unfolded child as one large box, so
// the work follows what is shown and not the size of the graph.

const CARD_HEIGHT = 36;
const GLYPH = 6.65; // the width of a character of an 11px monospace font
const LONGEST_LABEL = 30;
const FRAME = { top: 30, side: 12 };
const MOST_LINKS = 70; // dagre's time grows fast with edges, and more are unreadable anyway
const GAP = 12;

const cardLabel = (item) => shortened(labels[item], LONGEST_LABEL);

// The edges between the children of each group, as indices.
const edgesWithin = new Map();
const depths = [];
for (let group = root; group < parents.length; group++) {
  depths[group - root] = group === root ? 0 : depths[parents[group] - root] + 1;
}
const depthOf = (item) => (isGroup(item) ? depths[item - root] : depths[parents[item] - root] + 1);

function siblingsAbove(a, b) {
  while (parents[a] !== parents[b]) {
    if (depthOf(a) >= depthOf(b)) a = parents[a];
    else b = parents[b];
  }
  return [a, b];
}

const nextOnPath = new Map(data.critical.map((node, i) => [node, data.critical[i + 1]]));
edges.source.forEach((source, edge) => {
  const group = parents[siblingsAbove(source, edges.target[edge])[0]];
  if (!edgesWithin.has(group)) edgesWithin.set(group, []);
  edgesWithin.get(group).push(edge);
});

// One link stands for all the edges from one child to another. The most important come first.
function linksWithin(group) {
  const links = new Map();
  for (const edge of edgesWithin.get(group) ?? []) {
    const [source, target, kind] = [edges.source[edge], edges.target[edge], edges.kind[edge]];
    const [from, to] = siblingsAbove(source, target);
    if (from === to) continue;
    const key = `${from} ${to}`;
    if (!links.has(key)) links.set(key, { from, to, kind, bytes: 0, count: 0, critical: false });
    const link = links.get(key);
    if (link.kind !== "data" && kind !== "control") link.kind = kind;
    link.bytes += edges.bytes[edge];
    link.count += 1;
    link.critical ||= nextOnPath.get(source) === target;
  }
  return [...links.values()].sort((a, b) => b.critical - a.critical || b.bytes - a.bytes);
}

function boxOf(item) {
  const label = GLYPH * cardLabel(item).length + (isGroup(item) ? 34 : 20);
  if (!unfolded.has(item))
    return { item, width: Math.max(label, isGroup(item) ? 140 : 112), height: CARD_HEIGHT };
  const inner = layoutOf(item);
  const width = Math.max(inner.width + 2 * FRAME.side, label + 70);
  return { item, width, height: inner.height + FRAME.top + FRAME.side };
}

// Left to itself, dagre would break a loop anywhere, and not where its next iteration starts.
const downwards = ({ from, to, kind }) => (kind === "back" ? [to, from] : [from, to]).map(String);

function ranked(boxes, links) {
  if (!links.length) return { width: 0, height: 0 };
  const graph = new dagre.graphlib.Graph();
  graph.setGraph({ nodesep: GAP, edgesep: 5, ranksep: 24 });
  for (const box of boxes) graph.setNode(String(box.item), box);
  for (const link of links) graph.setEdge(...downwards(link), {});
  dagre.layout(graph);
  const rankHeights = new Map();
  for (const { y, height } of boxes) rankHeights.set(y, Math.max(height, rankHeights.get(y) ?? 0));
  for (const link of links) {
    const points = [...graph.edge(...downwards(link)).points];
    if (link.kind === "back") points.reverse();
    link.route = route(
      graph.node(String(link.from)),
      graph.node(String(link.to)),
      points,
      rankHeights,
    );
  }
  return graph.graph();
}

// Upright stretches, as [x, from y, to y]. Dagre gives one point in each rank, and a straight line
// between two would cut through a tall frame, so a link turns only between ranks.
function route(from, to, points, rankHeights) {
  const half = Math.sign(to.y - from.y) / 2;
  const reach = (y) => half * rankHeights.get(y);
  const passed = points.slice(1, -1).filter(({ y }) => rankHeights.has(y));
  const port = (box, { x }) =>
    box.x + clamped((x - box.x) / 3, 14 - box.width / 2, box.width / 2 - 14);
  const stretches = [
    [port(from, passed[0] ?? to), from.y + half * from.height, from.y + reach(from.y)],
    ...passed.map(({ x, y }) => [x, y - reach(y), y + reach(y)]),
    [port(to, passed.at(-1) ?? from), to.y - reach(to.y) - 10 * half, to.y - half * to.height],
  ];
  // A link that goes up may share its place with one that comes down.
  return half > 0 ? stretches : stretches.map(([x, ...ys]) => [x + 3, ...ys]);
}

// Children with no link would make one endless rank, so they go in rows below the rest.
function shelved(boxes, above) {
  const area = boxes.reduce((sum, box) => sum + box.width * box.height, 0);
  const limit = Math.max(above.width, 1.6 * Math.sqrt(area));
  let { width, height } = above;
  let [x, y] = [0, height && height + GAP];
  for (const box of boxes) {
    if (x && x + box.width > limit) [x, y] = [0, height + GAP];
    Object.assign(box, { x: x + box.width / 2, y: y + box.height / 2 });
    [width, height] = [Math.max(width, x + box.width), Math.max(height, y + box.height)];
    x += box.width + GAP;
  }
  return { width, height };
}

const layouts = new Map();

function layoutOf(group) {
  if (!layouts.has(group)) {
    const all = linksWithin(group);
    const links = all.slice(0, MOST_LINKS);
    const linked = new Set(links.flatMap((link) => [link.from, link.to]));
    const boxes = children[group].map(boxOf);
    const above = ranked(
      boxes.filter((box) => linked.has(box.item)),
      links,
    );
    const extent = shelved(
      boxes.filter((box) => !linked.has(box.item)),
      above,
    );
    layouts.set(group, { ...extent, boxes, links, omitted: all.length - links.length });
  }
  return layouts.get(group);
}

function setUnfolded(group, open) {
  if (!isGroup(group) || group === root || unfolded.has(group) === open) return;
  if (open) unfolded.add(group);
  else unfolded.delete(group);
  for (const above of ancestors(group)) layouts.delete(above);
}
